#include "response/scores.hpp"

#include <algorithm>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "response/subspace.hpp"

namespace nar::response {
namespace {

// A rated cell also moved the eigenvectors. To first order, its direct effect on a component is
// multiplied by s / (s - tail), where `tail` is the typical eigenvalue, outside the basis, of its
// user or item. `feedback` allows for the higher orders: with it, scores match those of fits that
// hold the cells out. The cap keeps the ratio away from its pole.
constexpr float feedback = 1.3F;
constexpr float largest_tail = 0.9F;  // of the last eigenvalue

class UserScores {
  public:
    UserScores(const Cells& cells, const Spectrum& spectrum)
        : cells_(cells),
          spectrum_(spectrum),
          strengths_(as_array(spectrum.strengths)),
          shrinkage_(1 - spectrum.strengths.back() / strengths_),
          sum_(strengths_.size()) {}

    Index start(Index row) {
        const Index count = sum_chosen(cells_, row, spectrum_.basis, sum_.data());
        weight_ = user_weight(count);
        const float leverage = weight_ * (sum_.square() / strengths_).sum();
        tail_ = capped(weight_ * (count - sum_.square().sum()) / std::max(1 - leverage, 0.05F));
        return count;
    }

    float of_unrated(Index item) const { return (shrinkage_ * sum_ * vector(item)).sum(); }

    float of_folded_in(Index item) const {
        return (shrinkage_ * (sum_ - vector(item)) * vector(item)).sum();
    }

    // The user's sum less the item's part in it, times the item's vector less the user's part.
    float of_fitted(Index item) const {
        const float item_tail = capped(spectrum_.item_tails[item]);
        return (shrinkage_ * (sum_ - vector(item) * strengths_ / (strengths_ - tail_)) *
                (vector(item) - weight_ * sum_ / (strengths_ - item_tail)))
            .sum();
    }

  private:
    Eigen::Map<const Eigen::ArrayXf> vector(Index item) const {
        return {spectrum_.basis.row(item), spectrum_.basis.cols};
    }

    float capped(float tail) const {
        return std::min(std::max(feedback * tail, 0.0F), largest_tail * spectrum_.strengths.back());
    }

    const Cells& cells_;
    const Spectrum& spectrum_;
    Eigen::ArrayXf strengths_;
    Eigen::ArrayXf shrinkage_;
    Eigen::ArrayXf sum_;
    float weight_ = 0;
    float tail_ = 0;
};

}  // namespace

void pair_scores(const Cells& cells, const Spectrum& spectrum, const Pairs& pairs, bool fitted,
                 const PairScores& out, int n_threads) {
    parallel_for(Blocks::of_size(length(pairs.rows), 2048), n_threads, [&](Block block, int) {
        UserScores user(cells, spectrum);
        Index count = 0;
        for (Index i = block.begin; i < block.end; ++i) {
            const Index row = pairs.rows[i];
            const Index item = pairs.items[i];
            if (i == block.begin || row != pairs.rows[i - 1]) count = user.start(row);
            const Index place = cells.find(row, item);
            out.rated[i] = place >= 0 && cell::is_chosen(cells.codes[place]);
            out.user_counts[i] = static_cast<std::int32_t>(count);
            out.scores[i] = !out.rated[i] ? user.of_unrated(item)
                            : fitted      ? user.of_fitted(item)
                                          : user.of_folded_in(item);
        }
    });
}

}  // namespace nar::response
