#include "response/scores.hpp"

#include <algorithm>
#include <array>
#include <utility>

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

// Six users by two registers of items keep twelve sums in registers.
constexpr Index tile_users = 6;
constexpr int tile_items = std::clamp(2 * EIGEN_MAX_STATIC_ALIGN_BYTES / 4, 8, int{strip_width});
using Strip = Eigen::Array<float, strip_width, 1>;
using Tile = std::array<Strip, tile_users>;

void multiply(const std::array<const float*, tile_users>& users, const float* panel, Index depth,
              Tile& tile) {
    using Part = Eigen::Array<float, tile_items, 1>;
    for (int first = 0; first < strip_width; first += tile_items) {
        [&]<std::size_t... User>(std::index_sequence<User...>) {
            std::array<Part, tile_users> sums;
            (sums[User].setZero(), ...);
            for (Index k = 0; k < depth; ++k) {
                const Part items = as_fixed<tile_items>(panel + k * strip_width + first);
                ((sums[User] += users[User][k] * items), ...);
            }
            ((as_fixed<tile_items>(tile[User].data() + first) = sums[User]), ...);
        }(std::make_index_sequence<tile_users>{});
    }
}

// A curve as a constant and a sum of ramps, which needs no look-up for each value.
class Ramps {
  public:
    explicit Ramps(const Curve& curve) {
        double constant = curve.values[0];
        for (Index j = 1; j < length(curve.knots); ++j) {
            const double low = curve.knots[j - 1];
            const double slope = (curve.values[j] - curve.values[j - 1]) / (curve.knots[j] - low);
            ramps_.push_back({static_cast<float>(low), static_cast<float>(curve.knots[j]),
                              static_cast<float>(slope)});
            constant -= slope * low;
        }
        constant_ = static_cast<float>(constant);
    }

    Strip operator()(const Strip& x) const {
        Strip sum = Strip::Constant(constant_);
        for (const Ramp& ramp : ramps_) sum += ramp.slope * x.max(ramp.low).min(ramp.high);
        return sum;
    }

  private:
    struct Ramp {
        float low;
        float high;
        float slope;
    };
    std::vector<Ramp> ramps_;
    float constant_ = 0;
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

void chances(Matrix<const float> users, Span<const float> user_offsets, Matrix<const float> panels,
             const Curve& link, const Curve& correction, Matrix<float> table, int n_threads) {
    const Ramps linked(link);
    const Ramps corrected(correction);
    // A block of users shares each panel while it is in the first-level cache.
    parallel_for(Blocks::of_size(users.rows, 4 * tile_users), n_threads, [&](Block block, int) {
        for (Index first = 0; first < table.cols; first += strip_width) {
            const float* const panel = panels.row(first / strip_width);
            const Strip item_offsets = as_fixed<strip_width>(panel + users.cols * strip_width);
            for (Index user = block.begin; user < block.end; user += tile_users) {
                std::array<const float*, tile_users> rows{};
                for (Index j = 0; j < tile_users; ++j) {
                    rows[j] = users.row(std::min(user + j, block.end - 1));
                }
                Tile tile;
                multiply(rows, panel, users.cols, tile);
                for (Index j = 0; j < std::min(tile_users, block.end - user); ++j) {
                    const Strip log_odds =
                        corrected(linked(tile[j]) + item_offsets + user_offsets[user + j]);
                    const Strip chance = 1 / (1 + (-log_odds).exp());
                    float* const out = table.row(user + j) + first;
                    if (first + strip_width <= table.cols) {
                        as_fixed<strip_width>(out) = chance;
                    } else {
                        std::copy_n(chance.data(), table.cols - first, out);
                    }
                }
            }
        }
    });
}

}  // namespace nar::response
