#include "response/subspace.hpp"

#include <algorithm>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::response {
namespace {

using Strip = Eigen::Array<float, strip_width, 1>;

// The rows of a strip, which lie `stride` apart, summed over a user's chosen items.
Index sum_strip(const Cells& cells, Index row, const float* strip, Index stride, Strip& sum) {
    Strip total = Strip::Zero();
    Index count = 0;
    for (Index c = cells.begin(row), end = cells.end(row); c < end; ++c) {
        if (!cell::is_chosen(cells.codes[c])) continue;
        total += as_fixed<strip_width>(strip + cells.columns[c] * stride);
        ++count;
    }
    sum = total;
    return count;
}

}  // namespace

void item_sums(const Cells& cells, Span<double> counts, Span<double> diagonal) {
    std::ranges::fill(counts, 0);
    std::ranges::fill(diagonal, 0);
    for (Index row = 0; row < cells.n_rows(); ++row) {
        Index count = 0;
        for (Index c = cells.begin(row); c < cells.end(row); ++c) {
            count += cell::is_chosen(cells.codes[c]);
        }
        const double weight = user_weight(count);
        for (Index c = cells.begin(row); c < cells.end(row); ++c) {
            if (!cell::is_chosen(cells.codes[c])) continue;
            counts[cells.columns[c]] += 1;
            diagonal[cells.columns[c]] += weight;
        }
    }
}

void gram_product(const Cells& cells, Matrix<const float> basis, Matrix<double> product,
                  int n_threads) {
    // A task is a strip for a group of users, with sums of its own. Groups are large enough for
    // those sums to take about two bytes for each cell.
    const Index n_items = basis.rows;
    const Index n_strips = basis.cols / strip_width;
    const auto groups = Blocks::of_work(
        cells.offsets, std::max({128 * n_items, cells.n_cells() / 32, Index{50'000}}));
    std::vector<AlignedVector<float>> partials(groups.size() * n_strips);
    parallel_for(length(partials), n_threads, [&](Index task, int) {
        const Block group = groups[task / n_strips];
        const float* const strip = basis.data + task % n_strips * strip_width;
        partials[task].assign(n_items * strip_width, 0.0F);
        float* const partial = partials[task].data();
        for (Index row = group.begin; row < group.end; ++row) {
            Strip sum;
            const Index count = sum_strip(cells, row, strip, basis.cols, sum);
            const Strip weighted = sum * user_weight(count);
            for (Index c = cells.begin(row), end = cells.end(row); c < end; ++c) {
                if (!cell::is_chosen(cells.codes[c])) continue;
                as_fixed<strip_width>(partial + cells.columns[c] * strip_width) += weighted;
            }
        }
    });
    parallel_for(Blocks::of_size(n_items, 1024), n_threads, [&](Block items, int) {
        std::fill(product.row(items.begin), product.row(items.end), 0.0);
        for (Index task = 0; task < length(partials); ++task) {
            for (Index item = items.begin; item < items.end; ++item) {
                const float* const part = &partials[task][item * strip_width];
                double* const total = product.row(item) + task % n_strips * strip_width;
                for (Index k = 0; k < strip_width; ++k) total[k] += part[k];
            }
        }
    });
}

Index sum_chosen(const Cells& cells, Index row, Matrix<const float> basis, float* sum) {
    Index count = 0;
    for (Index first = 0; first < basis.cols; first += strip_width) {
        Strip strip;
        count = sum_strip(cells, row, basis.data + first, basis.cols, strip);
        as_fixed<strip_width>(sum + first) = strip;
    }
    return count;
}

void user_sums(const Cells& cells, Span<const std::int32_t> rows, Matrix<const float> basis,
               Matrix<float> sums, Span<std::int32_t> counts, int n_threads) {
    parallel_for(Blocks::of_size(length(rows), 128), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) {
            counts[i] = static_cast<std::int32_t>(sum_chosen(cells, rows[i], basis, sums.row(i)));
        }
    });
}

}  // namespace nar::response
