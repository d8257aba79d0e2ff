#include "ratings/ranking.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::ratings {
namespace {

// The best candidates that one user has been offered so far, in a heap with the worst on top.
// Candidates come in ascending order, so one cursor walks along the user's barred items.
class Shortlist {
  public:
    void start(const Ranking& ranking, Index position) {
        ranking_ = &ranking;
        position_ = position;
        barred_ = ranking.barred.columns.data() + ranking.barred.begin(ranking.rows[position]);
        barred_end_ = ranking.barred.columns.data() + ranking.barred.end(ranking.rows[position]);
        heap_.clear();
        heap_.reserve(ranking.items.cols);
        bar_ = -std::numeric_limits<double>::infinity();
    }

    // The score to beat.
    double bar() const { return bar_; }

    void offer(Index candidate, double score) {
        if (!(score > bar_)) return;
        const std::int32_t item = ranking_->candidates[candidate];
        while (barred_ != barred_end_ && *barred_ < item) ++barred_;
        if (barred_ != barred_end_ && *barred_ == item) return;
        if (full()) {
            replace_worst({-score, item});
        } else {
            heap_.emplace_back(-score, item);
            if (full()) std::make_heap(heap_.begin(), heap_.end());
        }
        if (full()) bar_ = -heap_.front().first;
    }

    void finish() {
        std::sort(heap_.begin(), heap_.end());
        heap_.resize(ranking_->items.cols, {0.0, -1});
        for (Index rank = 0; rank < length(heap_); ++rank) {
            ranking_->scores(position_, rank) = -heap_[rank].first;
            ranking_->items(position_, rank) = heap_[rank].second;
        }
    }

  private:
    using Entry = std::pair<double, std::int32_t>;

    bool full() const { return length(heap_) == ranking_->items.cols; }

    void replace_worst(Entry entry) {
        Index hole = 0;
        for (Index child = 1; child < length(heap_); child = 2 * hole + 1) {
            if (child + 1 < length(heap_)) child += heap_[child] < heap_[child + 1];
            if (!(entry < heap_[child])) break;
            heap_[hole] = heap_[child];
            hole = child;
        }
        heap_[hole] = entry;
    }

    const Ranking* ranking_ = nullptr;
    Index position_ = 0;
    const std::int32_t* barred_ = nullptr;
    const std::int32_t* barred_end_ = nullptr;
    std::vector<Entry> heap_;
    double bar_ = 0;
};

// Three users by 32 items fill twelve of AVX2's sixteen registers.
constexpr int tile_users = 3;
constexpr int tile_items = 32;
using Strip = Eigen::Array<float, tile_items, 1>;
using Tile = std::array<Strip, tile_users>;
using TileUsers = std::array<const float*, tile_users>;

EIGEN_ALWAYS_INLINE Tile multiply(const TileUsers& users, const float* panel, Index depth) {
    Strip first = Strip::Zero();
    Strip second = Strip::Zero();
    Strip third = Strip::Zero();
    for (Index k = 0; k < depth; ++k) {
        const auto row = as_fixed<tile_items>(panel + k * tile_items);
        first += users[0][k] * row;
        second += users[1][k] * row;
        third += users[2][k] * row;
    }
    return {first, second, third};
}

// Columns regrouped into contiguous panels of tile_items, with the last one padded by ones.
AlignedVector<float> panels_of(Matrix<const float> table) {
    const Index n_panels = (table.cols + tile_items - 1) / tile_items;
    AlignedVector<float> panels(n_panels * table.rows * tile_items, 1.0F);
    for (Index first = 0; first < table.cols; first += tile_items) {
        for (Index k = 0; k < table.rows; ++k) {
            std::copy_n(table.row(k) + first, std::min<Index>(tile_items, table.cols - first),
                        &panels[first * table.rows + k * tile_items]);
        }
    }
    return panels;
}

}  // namespace

void rank_scores(Matrix<const double> scores, const Ranking& ranking, int n_threads) {
    const auto blocks = Blocks::of_size(scores.rows, 1 + 100'000 / (scores.cols + 1));
    parallel_for(blocks, n_threads, [&](Block block, int) {
        Shortlist shortlist;
        for (Index user = block.begin; user < block.end; ++user) {
            shortlist.start(ranking, user);
            for (Index c = 0; c < scores.cols; ++c) shortlist.offer(c, scores(user, c));
            shortlist.finish();
        }
    });
}

void rank_products(Matrix<const float> users, Matrix<const float> numerators,
                   Matrix<const float> denominators, const Ranking& ranking, int n_threads) {
    const auto above = panels_of(numerators);
    const auto below = panels_of(denominators);
    const Index depth = users.cols;
    // A block of users shares each panel while it is in the first-level cache.
    parallel_for(Blocks::of_size(users.rows, 96), n_threads, [&](Block block, int) {
        std::vector<Shortlist> shortlists(block.size());
        for (Index i = 0; i < block.size(); ++i) shortlists[i].start(ranking, block.begin + i);
        for (Index first = 0; first < numerators.cols; first += tile_items) {
            const Index width = std::min<Index>(tile_items, numerators.cols - first);
            for (Index top = 0; top < block.size(); top += tile_users) {
                TileUsers rows{};
                for (int i = 0; i < tile_users; ++i) {
                    rows[i] = users.row(std::min(block.begin + top + i, block.end - 1));
                }
                Tile tile = multiply(rows, above.data() + first * depth, depth);
                if (!below.empty()) {
                    const Tile divisor = multiply(rows, below.data() + first * depth, depth);
                    for (int i = 0; i < tile_users; ++i) tile[i] /= divisor[i];
                }
                for (Index i = 0; i < std::min<Index>(tile_users, block.size() - top); ++i) {
                    Shortlist& shortlist = shortlists[top + i];
                    if (tile[i].maxCoeff() <= shortlist.bar()) continue;
                    for (Index c = 0; c < width; ++c) shortlist.offer(first + c, tile[i][c]);
                }
            }
        }
        for (Shortlist& shortlist : shortlists) shortlist.finish();
    });
}

}  // namespace nar::ratings
