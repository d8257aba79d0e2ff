// Instruments for the tilt: what the other cells say of a rating. Twins: tests/reference/tilt.py.
//
// A rating enters as two outcomes, its position on the scale and the square of that. `outcomes` has
// a row for each level.
#pragma once

#include <cstdint>

#include "core/sparse_rows.hpp"
#include "core/views.hpp"

namespace nar::selection {

inline constexpr int n_outcomes = 2;
inline constexpr int n_factors = 8;  // one for a user's mean of each outcome, and six for taste

// The counts and the summed outcomes of each item's chosen ratings.
struct ItemTotals {
    Span<const double> counts;
    Matrix<const double> sums;
};

// Takes from each chosen rating the generosity that its user's other ratings show. Adds the result
// to `sums`, which has a row for each level of each item, and its square to `squares`, by item.
void add_adjusted_outcomes(const Cells& cells, Matrix<const double> outcomes,
                           const ItemTotals& items, Matrix<double> sums, Matrix<double> squares);

// Users are dealt into folds, several times over. Each fold is predicted with the item factors of
// probabilistic PCA on the other folds.
struct Splits {
    Matrix<const std::int8_t> folds;  // repeats x users
    int n_folds;
    Matrix<const float> start;  // the first loadings, with a row for each repeat and item
    int n_iterations;
};

// Pairs that are not rated. An item below 0 is unknown.
struct Pairs {
    Span<const std::int32_t> users;
    Span<const std::int32_t> items;
};

// Each has a row for each repeat and cell, or repeat and pair.
struct Tastes {
    Matrix<float> users;  // the user's factors, from their other ratings
    // For each outcome, the item's loadings less their mean over the items that the user could have
    // rated in its place, weighted by popularity. Both are centred in the fold, or 0 if not
    // `usable`.
    Matrix<float> contrasts;
    Span<std::uint8_t> usable;
    Span<float> scores;  // the predicted position
    Span<float> pair_scores;
};

// With `only_stored`, a user could have rated only their stored cells. Otherwise every item.
void held_out_tastes(const Cells& cells, Matrix<const double> outcomes, bool only_stored,
                     const Splits& splits, const Pairs& pairs, const Tastes& tastes, int n_threads);

}  // namespace nar::selection
