// Sums over users, from which the leading eigenvectors of the items' Gram matrix are found.
// With x the 0/1 row of the items that a user chose and n their number, G = sum of x x' / n^0.8.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/sparse_rows.hpp"

namespace nar::response {

// Rows of item vectors are padded to whole strips, which stay in registers.
inline constexpr Index strip_width = 32;

// A user who chose many items says less about each.
inline float user_weight(Index count) {
    return std::pow(static_cast<float>(std::max<Index>(count, 1)), -0.8F);
}

// How many users chose each item, and G's diagonal.
void item_sums(const Cells& cells, Span<double> counts, Span<double> diagonal);

// G times `basis` (items x width).
void gram_product(const Cells& cells, Matrix<const float> basis, Matrix<double> product,
                  int n_threads);

// For each of `rows`, the sum of `basis` over the items that the user chose, and their number.
void user_sums(const Cells& cells, Span<const std::int32_t> rows, Matrix<const float> basis,
               Matrix<float> sums, Span<std::int32_t> counts, int n_threads);

// The same for one user. Returns the number.
Index sum_chosen(const Cells& cells, Index row, Matrix<const float> basis, float* sum);

}  // namespace nar::response
