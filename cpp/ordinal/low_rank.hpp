// The small posterior of ordinal factors. The latent value of a pair is normal, with the mean
//     user bias + item bias + user factors . item factors
// and a variance that is the user's plus the item's. The twins are in tests/reference/low_rank.py.
#pragma once

#include <cstdint>

#include "ratings/ranking.hpp"

namespace nar::ordinal {

// Users or items.
template <class T>
struct RowsOf {
    Matrix<T> means;    // the bias, and then the factors
    Span<T> variances;  // of the row's scores, from what is not known about it
    Span<T> noise;      // of a user's ratings about their scores; 0 for an item
};
using Rows = RowsOf<const float>;

struct LowRank {
    Rows users;
    Rows items;
    Span<const float> cuts;
};

// A rating's mean is sum(p weights values) / sum(p weights), where the weights are the tilt's.
struct Tilted {
    Span<const double> values;
    Span<const double> weights;
};

// Twin: `level_probabilities`.
void level_probabilities(const LowRank& model, Span<const std::int32_t> users,
                         Span<const std::int32_t> items, Matrix<double> probabilities,
                         int n_threads);

// Twin: `mean_ratings`.
void mean_ratings(const LowRank& model, const Tilted& tilted, Span<const std::int32_t> users,
                  Span<const std::int32_t> items, Span<double> means, int n_threads);

// Mean ratings on a grid. Row j has the latent mean first_score + (j - 1) score_step, but for the
// first and the last, which stand for infinity. Column k has the log variance
// first_log_variance + k log_variance_step.
struct MeanGrid {
    Matrix<const float> means;
    float first_score;
    float score_step;
    float first_log_variance;
    float log_variance_step;
};

// The items with the highest `mean_ratings`, exactly. The grid only rules items out, so that the
// time hardly depends on the number of levels. Twin: `best_items` of `mean_ratings`.
void rank_by_rating(const LowRank& model, const Tilted& tilted, const MeanGrid& grid,
                    Span<const std::int32_t> users, const ratings::Ranking& ranking, int n_threads);

// By chances(i, item) P(latent value > cut), where `chances` has a row for each of `users`.
// Twin: `best_items` of that product.
void rank_by_liking(const LowRank& model, float cut, Matrix<const float> chances,
                    Span<const std::int32_t> users, const ratings::Ranking& ranking, int n_threads);

}  // namespace nar::ordinal
