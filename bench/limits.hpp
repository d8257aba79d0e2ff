// What the machine can do at best, to set beside a kernel's time.
#pragma once

#include <numeric>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "factors/product.hpp"
#include "harness.hpp"

namespace nar::bench {

// One table row of `width` floats added up for each rating, with nothing else in the way.
inline double gather_seconds(const Cells& cells, Index width, Index repeats, int n_threads) {
    constexpr int ahead = 32;
    const AlignedVector<float> table(cells.n_columns * cells.n_levels * width, 1.0F);
    const Matrix<const float> rows{table.data(), cells.n_columns * cells.n_levels, width};
    std::vector<std::int32_t> slots(cells.n_cells() + ahead);
    for (Index i = 0; i < cells.n_cells(); ++i) {
        slots[i] = cells.columns[i] * cells.n_levels + cells.codes[i];
    }
    std::vector<double> total(width);
    const auto add_block = [&](Block block, int, Span<double> partial) {
        add_rows<ahead>(rows, Span<const std::int32_t>(slots).subspan(block.begin, block.size()),
                        partial.data());
    };
    return median_seconds(repeats, [&] {
        parallel_sum(Blocks::of_size(cells.n_cells(), 65536), n_threads, total, add_block);
    });
}

// Multiply-adds per second of a product whose operands stay in the first-level cache.
inline double peak_rate(int n_threads) {
    constexpr Index height = 6, width = 8, depth = 128, repeats = 20'000;
    const double seconds = median_seconds(5, [&] {
        parallel_for(n_threads, n_threads, [](Index, int) {
            const AlignedVector<double> operand(width * depth, 1e-3);
            AlignedVector<double> out(height * width);
            std::vector<Index> inner(depth);
            std::iota(inner.begin(), inner.end(), 0);
            const factors::Product product{operand.data(), 1, height, operand.data(), width, inner};
            for (Index i = 0; i < repeats; ++i) product.add_to(out.data(), height);
            require(out[0] > 0, "the product was not computed");
        });
    });
    return static_cast<double>(n_threads * repeats * height * width * depth) / seconds;
}

// Reading an array once.
inline double read_seconds(Span<const double> values, Index repeats, int n_threads) {
    double total = 0;
    const auto add_block = [&](Block block, int, Span<double> partial) {
        partial[0] = as_array(values.subspan(block.begin, block.size())).sum();
    };
    return median_seconds(repeats, [&] {
        parallel_sum(Blocks::of_size(length(values), 65536), n_threads, Span<double>(&total, 1),
                     add_block);
    });
}

}  // namespace nar::bench
