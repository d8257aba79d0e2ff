#include "ordinal/low_rank.hpp"

#include <cmath>

#include "core/parallel.hpp"
#include "ordinal/normal.hpp"
#include "ratings/shortlist.hpp"
#include "ratings/tiles.hpp"

namespace nar::ordinal {
namespace {

using ratings::Ranking;
using ratings::Shortlist;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr Index pairs_per_run = 64;

float score_of(const LowRank& model, Index user, Index item) {
    const float* left = model.users.means.row(user);
    const float* right = model.items.means.row(item);
    const Index rank = model.users.means.cols - 1;
    return left[0] + right[0] + (as_array(left + 1, rank) * as_array(right + 1, rank)).sum();
}

float variance_of(const LowRank& model, Index user, Index item) {
    return model.users.noise[user] + model.users.variances[user] + model.items.variances[item];
}

// The masses of the levels for a run of pairs, which are integrated together.
class LevelMasses {
  public:
    explicit LevelMasses(const LowRank& model)
        : model_(model),
          n_levels_(length(model.cuts) + 1),
          lower_(pairs_per_run * n_levels_),
          upper_(lower_.size()),
          masses_(lower_.size()) {}

    // Calls visit(i, masses) for each i below `count`, in order. pair(i) is its user and item.
    template <class Pair, class Visit>
    void for_each(Index count, const Pair& pair, const Visit& visit) {
        for (Index first = 0; first < count; first += pairs_per_run) {
            const Index size = std::min(pairs_per_run, count - first);
            for (Index i = 0; i < size; ++i) {
                const auto [user, item] = pair(first + i);
                set(i * n_levels_, user, item);
            }
            interval_masses(lower_.data(), upper_.data(), size * n_levels_, masses_.data());
            for (Index i = 0; i < size; ++i) visit(first + i, &masses_[i * n_levels_]);
        }
    }

  private:
    void set(Index place, Index user, Index item) {
        const float score = score_of(model_, user, item);
        const float root_precision = 1 / std::sqrt(variance_of(model_, user, item));
        lower_[place] = -infinity;
        for (Index j = 0; j + 1 < n_levels_; ++j) {
            upper_[place + j] = lower_[place + j + 1] = (model_.cuts[j] - score) * root_precision;
        }
        upper_[place + n_levels_ - 1] = infinity;
    }

    const LowRank& model_;
    Index n_levels_;
    std::vector<float> lower_, upper_, masses_;
};

double mean_of(const float* masses, const Tilted& tilted) {
    double total = 0;
    double above_lowest = 0;
    for (Index level = 0; level < length(tilted.values); ++level) {
        const double mass = masses[level] * tilted.weights[level];
        total += mass;
        above_lowest += mass * (tilted.values[level] - tilted.values[0]);
    }
    return tilted.values[0] + above_lowest / total;
}

// One user's search. A mean rating rises with the latent mean, so the corners of a cell of the grid
// bound it. The lower bounds make a first list, and only the items whose upper bound reaches that
// list's bar are integrated.
class RatingSearch {
  public:
    RatingSearch(const LowRank& model, const Tilted& tilted, const MeanGrid& grid,
                 const Ranking& ranking, Index position, Index user,
                 std::pair<float, float> item_variances)
        : model_(model),
          tilted_(tilted),
          grid_(grid),
          user_(user),
          bias_(model.users.means(user, 0)),
          variance_(model.users.noise[user] + model.users.variances[user]),
          slack_(1e-3F * (grid.means(grid.means.rows - 1, 0) - grid.means(0, 0))),
          first_column_(column_of(item_variances.first)),
          last_column_(column_of(item_variances.second)),
          most_waiting_(256 + 2 * ranking.items.cols) {
        bounds_.start(ranking, position);
        exact_.start(ranking, position);
    }

    // No item whose bias plus product of factors is below this can make the list.
    float floor() const { return floor_; }

    void offer(std::int32_t item, float product, LevelMasses& masses) {
        if (bounds_.is_barred(item)) return;
        const Index column = column_of(model_.items.variances[item]);
        if (column < 0) {
            waiting_.emplace_back(item, infinity);
        } else {
            const float* below = grid_.means.row(row_of(bias_ + product)) + column;
            const float* above = below + grid_.means.cols;
            const float most = std::max(above[0], above[1]) + slack_;
            if (most < bar()) return;
            waiting_.emplace_back(item, most);
            bounds_.offer(item, std::min(below[0], below[1]) - slack_);
        }
        if (length(waiting_) >= most_waiting_) integrate(masses);
        raise_floor();
    }

    void finish(LevelMasses& masses) {
        integrate(masses);
        exact_.finish();
    }

  private:
    double bar() const { return std::max(bounds_.bar(), exact_.bar()); }

    // The cell's first column, or -1 off the grid.
    Index column_of(float item_variance) const {
        const float place = (std::log(variance_ + item_variance) - grid_.first_log_variance) /
                            grid_.log_variance_step;
        return place >= 0 && place < grid_.means.cols - 1 ? static_cast<Index>(place) : -1;
    }

    Index row_of(float score) const {
        const float place = 1 + (score - grid_.first_score) / grid_.score_step;
        return place > 0 ? static_cast<Index>(std::min<float>(place, grid_.means.rows - 2)) : 0;
    }

    void raise_floor() {
        if (first_column_ < 0 || last_column_ < first_column_) return;
        const auto is_hopeless = [&](Index row) {
            if (row > grid_.means.rows - 2) return false;
            const float* means = grid_.means.row(row);
            return *std::max_element(means + first_column_, means + last_column_ + 2) + slack_ <
                   bar();
        };
        const Index before = hopeless_row_;
        while (is_hopeless(hopeless_row_ + 1)) {
            Index step = 1;
            while (is_hopeless(hopeless_row_ + 2 * step)) step *= 2;
            hopeless_row_ += step;
        }
        if (hopeless_row_ == before) return;
        floor_ = grid_.first_score + (hopeless_row_ - 1) * grid_.score_step - bias_;
    }

    void integrate(LevelMasses& masses) {
        std::erase_if(waiting_, [&](const auto& entry) { return entry.second < bar(); });
        masses.for_each(
            length(waiting_), [&](Index i) { return std::pair{user_, Index{waiting_[i].first}}; },
            [&](Index i, const float* each) {
                exact_.offer(waiting_[i].first, mean_of(each, tilted_));
            });
        waiting_.clear();
    }

    const LowRank& model_;
    const Tilted& tilted_;
    const MeanGrid& grid_;
    Index user_;
    float bias_;
    float variance_;
    float slack_;  // for rounding, and for the bend of the mean along a cell's variances
    Index first_column_;
    Index last_column_;
    Index most_waiting_;
    Index hopeless_row_ = 0;
    float floor_ = -infinity;
    Shortlist bounds_;
    Shortlist exact_;
    std::vector<std::pair<std::int32_t, float>> waiting_;  // items, with their upper bounds
};

std::pair<float, float> range_of(Span<const float> values, Span<const std::int32_t> places) {
    std::pair range{infinity, -infinity};
    for (const auto place : places) {
        range = {std::min(range.first, values[place]), std::max(range.second, values[place])};
    }
    return range;
}

template <class Visit>
void for_each_pair(const LowRank& model, Span<const std::int32_t> users,
                   Span<const std::int32_t> items, int n_threads, const Visit& visit) {
    parallel_for(Blocks::of_size(length(users), 4096), n_threads, [&](Block block, int) {
        LevelMasses(model).for_each(
            block.size(),
            [&](Index i) { return std::pair{users[block.begin + i], items[block.begin + i]}; },
            [&](Index i, const float* masses) { visit(block.begin + i, masses); });
    });
}

}  // namespace

void level_probabilities(const LowRank& model, Span<const std::int32_t> users,
                         Span<const std::int32_t> items, Matrix<double> probabilities,
                         int n_threads) {
    for_each_pair(model, users, items, n_threads, [&](Index pair, const float* masses) {
        double total = 0;
        for (Index level = 0; level < probabilities.cols; ++level) total += masses[level];
        const double share = 1 / total;
        for (Index level = 0; level < probabilities.cols; ++level) {
            probabilities(pair, level) = share * masses[level];
        }
    });
}

void mean_ratings(const LowRank& model, const Tilted& tilted, Span<const std::int32_t> users,
                  Span<const std::int32_t> items, Span<double> means, int n_threads) {
    for_each_pair(model, users, items, n_threads,
                  [&](Index pair, const float* masses) { means[pair] = mean_of(masses, tilted); });
}

void rank_by_rating(const LowRank& model, const Tilted& tilted, const MeanGrid& grid,
                    Span<const std::int32_t> users, const Ranking& ranking, int n_threads) {
    using namespace ratings;
    const Index depth = model.users.means.cols;
    const auto item_variances = range_of(model.items.variances, ranking.candidates);
    if (length(users) == 1) {  // who would not repay the transposing of the items
        RatingSearch search(model, tilted, grid, ranking, 0, users[0], item_variances);
        LevelMasses masses(model);
        const float bias = model.users.means(users[0], 0);
        for (const std::int32_t item : ranking.candidates) {
            const float product = score_of(model, users[0], item) - bias;
            if (product >= search.floor()) search.offer(item, product, masses);
        }
        search.finish(masses);
        return;
    }
    const auto blocks = Blocks::of_size(length(users), users_per_block(length(users), n_threads));
    parallel_for(blocks, n_threads, [&](Block block, int) {
        std::vector<float> vectors(block.size() * depth);
        std::vector<RatingSearch> searches;
        searches.reserve(block.size());
        for (Index i = 0; i < block.size(); ++i) {
            const Index user = users[block.begin + i];
            std::copy_n(model.users.means.row(user), depth, &vectors[i * depth]);
            vectors[i * depth] = 1;  // takes up the item's bias
            searches.emplace_back(model, tilted, grid, ranking, block.begin + i, user,
                                  item_variances);
        }
        LevelMasses masses(model);
        Panel panel(depth);
        for_each_panel(ranking.candidates, [&](Span<const std::int32_t> items) {
            panel.load(model.items.means, items);
            for (Index top = 0; top < block.size(); top += tile_users) {
                const Tile tile = panel.times({vectors.data(), block.size(), depth}, top);
                for (Index i = 0; i < std::min<Index>(tile_users, block.size() - top); ++i) {
                    RatingSearch& search = searches[top + i];
                    if (tile[i].maxCoeff() < search.floor()) continue;
                    for (Index c = 0; c < length(items); ++c) {
                        if (tile[i][c] >= search.floor())
                            search.offer(items[c], tile[i][c], masses);
                    }
                }
            }
        });
        for (RatingSearch& search : searches) search.finish(masses);
    });
}

// The chance of liking is at most 1, so it is needed only where that of rating is above the bar.
void rank_by_liking(const LowRank& model, float cut, Matrix<const float> chances,
                    Span<const std::int32_t> users, const Ranking& ranking, int n_threads) {
    parallel_for(Blocks::of_size(length(users), 8), n_threads, [&](Block block, int) {
        Shortlist shortlist;
        for (Index i = block.begin; i < block.end; ++i) {
            shortlist.start(ranking, i);
            ratings::for_each_above_bar(
                chances.row(i), ranking.candidates, shortlist,
                [&](std::int32_t item, float chance) {
                    if (shortlist.is_barred(item)) return;
                    const float distance = (cut - score_of(model, users[i], item)) /
                                           std::sqrt(2 * variance_of(model, users[i], item));
                    shortlist.offer(item, 0.5 * chance * std::erfc(distance));
                });
            shortlist.finish();
        }
    });
}

}  // namespace nar::ordinal
