#include "ratings/ranking.hpp"

#include "core/parallel.hpp"
#include "ratings/shortlist.hpp"
#include "ratings/tiles.hpp"

namespace nar::ratings {
namespace {

// Calls fill(user, shortlist) for each user.
template <class Fill>
void rank_each(const Ranking& ranking, int n_threads, const Fill& fill) {
    const Index size = 1 + 100'000 / (length(ranking.candidates) + 1);
    parallel_for(Blocks::of_size(ranking.items.rows, size), n_threads, [&](Block block, int) {
        Shortlist shortlist;
        for (Index user = block.begin; user < block.end; ++user) {
            shortlist.start(ranking, user);
            fill(user, shortlist);
            shortlist.finish();
        }
    });
}

}  // namespace

void rank_scores(Matrix<const double> scores, const Ranking& ranking, int n_threads) {
    rank_each(ranking, n_threads, [&](Index user, Shortlist& shortlist) {
        for (Index c = 0; c < scores.cols; ++c) {
            shortlist.offer(ranking.candidates[c], scores(user, c));
        }
    });
}

void rank_table(Matrix<const float> table, const Ranking& ranking, int n_threads) {
    rank_each(ranking, n_threads, [&](Index user, Shortlist& shortlist) {
        for_each_above_bar(table.row(user), ranking.candidates, shortlist,
                           [&](std::int32_t item, float score) { shortlist.offer(item, score); });
    });
}

void rank_products(Matrix<const float> users, Matrix<const float> numerators,
                   Matrix<const float> denominators, const Ranking& ranking, int n_threads) {
    const auto blocks = Blocks::of_size(users.rows, users_per_block(users.rows, n_threads));
    parallel_for(blocks, n_threads, [&](Block block, int) {
        const Matrix<const float> own{users.row(block.begin), block.size(), users.cols};
        std::vector<Shortlist> shortlists(own.rows);
        for (Index i = 0; i < own.rows; ++i) shortlists[i].start(ranking, block.begin + i);
        Panel above(own.cols);
        Panel below(own.cols);
        const bool divides = denominators.size() > 0;
        for_each_panel(ranking.candidates, [&](Span<const std::int32_t> items) {
            above.load(numerators, items);
            if (divides) below.load(denominators, items);
            for (Index top = 0; top < own.rows; top += tile_users) {
                Tile tile = above.times(own, top);
                if (divides) {
                    const Tile divisor = below.times(own, top);
                    for (int i = 0; i < tile_users; ++i) tile[i] /= divisor[i];
                }
                for (Index i = 0; i < std::min<Index>(tile_users, own.rows - top); ++i) {
                    Shortlist& shortlist = shortlists[top + i];
                    if (tile[i].maxCoeff() <= shortlist.bar()) continue;
                    for (Index c = 0; c < length(items); ++c) shortlist.offer(items[c], tile[i][c]);
                }
            }
        });
        for (Shortlist& shortlist : shortlists) shortlist.finish();
    });
}

}  // namespace nar::ratings
