// From the items' eigenvectors to scores for pairs, and to chances for whole rows of users.
#pragma once

#include "core/sparse_rows.hpp"

namespace nar::response {

struct Spectrum {
    Matrix<const float> basis;     // V, a row for each item and one for an unknown item
    Span<const float> strengths;   // the eigenvalues s, none of them below the last
    Span<const float> item_tails;  // each item's typical eigenvalue outside the basis
};

struct Pairs {
    Span<const std::int32_t> rows;  // runs of one user share the work
    Span<const std::int32_t> items;
};

struct PairScores {
    Span<float> scores;
    Span<bool> rated;
    Span<std::int32_t> user_counts;  // with the pair's own cell
};

// The sum over k of (1 - s_last / s_k) z_k V[item, k], where z sums V over the user's other items.
// If the basis was `fitted` to these cells, what a rated cell added to it is taken out as well.
void pair_scores(const Cells& cells, const Spectrum& spectrum, const Pairs& pairs, bool fitted,
                 const PairScores& out, int n_threads);

// Straight between its knots, which ascend, and level beyond them.
struct Curve {
    Span<const double> knots;
    Span<const double> values;
};

// chances[u, i] = logistic(correction(user_offsets[u] + the item's offset + link(user . item))).
// A row of `panels` holds strip_width items: their vectors by component, and then their offsets.
void chances(Matrix<const float> users, Span<const float> user_offsets, Matrix<const float> panels,
             const Curve& link, const Curve& correction, Matrix<float> table, int n_threads);

}  // namespace nar::response
