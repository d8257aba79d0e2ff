// From the items' eigenvectors to scores for pairs.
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

}  // namespace nar::response
