// A matrix product for operands too small to repay Eigen's packing, over chosen inner indices.
#pragma once

#include <array>

#include "core/eigen.hpp"

namespace nar::factors {

// Entry (i, c) is the sum over l in `inner` of left[i * row_step + l * inner_step] * right(l, c).
// `right` and `out` are row-major with `width` columns, a multiple of 8. Each entry is summed in
// the order of `inner`, whatever its place.
struct Product {
    const double* left;
    Index row_step;
    Index inner_step;
    const double* right;
    Index width;
    Span<const Index> inner;

    void add_to(double* out, Index n_rows) const { run<true>(out, n_rows); }
    void write_to(double* out, Index n_rows) const { run<false>(out, n_rows); }

  private:
    // As many rows of sums as twelve registers hold.
    static constexpr int tallest = EIGEN_MAX_STATIC_ALIGN_BYTES >= 32 ? 6 : 3;

    template <bool Adding, int Height = tallest>
    void run(double* out, Index n_rows, Index row = 0) const {
        for (; row + Height <= n_rows; row += Height) {
            for (Index column = 0; column < width; column += lanes) {
                block<Adding, Height>(out, row, column);
            }
        }
        if constexpr (Height > 1) run<Adding, Height - 1>(out, n_rows, row);
    }

    template <bool Adding, int Height>
    void block(double* out, Index row, Index column) const {
        using Strip = Eigen::Array<double, lanes, 1>;
        double* const corner = out + row * width + column;
        std::array<Strip, Height> sums;
        for (int i = 0; i < Height; ++i) {
            if constexpr (Adding) {
                sums[i] = as_fixed<lanes>(corner + i * width);
            } else {
                sums[i].setConstant(0);
            }
        }
        for (const Index l : inner) {
            const Strip strip = as_fixed<lanes>(right + l * width + column);
            const double* const scales = left + row * row_step + l * inner_step;
            for (int i = 0; i < Height; ++i) sums[i] += scales[i * row_step] * strip;
        }
        for (int i = 0; i < Height; ++i) as_fixed<lanes>(corner + i * width) = sums[i];
    }
};

}  // namespace nar::factors
