#include "gaussian/completion.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::gaussian {
namespace {

// Turns a positive definite matrix into minus its inverse, by sweeping each pivot (Goodnight 1979).
void sweep(Matrix<double> block) {
    const Index n = block.rows;
    for (Index k = 0; k < n; ++k) {
        const double inverse = 1 / block(k, k);
        double* pivot_row = block.row(k);
        for (Index i = 0; i < n; ++i) {
            if (i == k) continue;
            double* row = block.row(i);
            const double factor = row[k] * inverse;
            for (Index j = 0; j < n; ++j) row[j] -= factor * pivot_row[j];
            row[k] = factor;
        }
        for (Index j = 0; j < n; ++j) pivot_row[j] *= inverse;
        pivot_row[k] = -inverse;
    }
}

}  // namespace

void complete(Matrix<const double> rows, Matrix<const double> precision, Matrix<double> completed,
              Span<double> spread, int n_threads) {
    const Index width = rows.cols;
    const auto blocks = Blocks::of_size(rows.rows, std::max<Index>(256, rows.rows / 16));
    parallel_sum(blocks, n_threads, spread, [&](Block block, int, Span<double> sums) {
        std::vector<Index> gaps;
        std::vector<double> pulls(width);
        std::vector<double> cells;
        for (Index row = block.begin; row < block.end; ++row) {
            double* values = completed.row(row);
            gaps.clear();
            for (Index d = 0; d < width; ++d) {
                const bool is_gap = std::isnan(rows(row, d));
                values[d] = is_gap ? 0 : rows(row, d);
                if (is_gap) gaps.push_back(d);
            }
            const Index n = length(gaps);
            cells.resize(n * n);
            const Matrix<double> negated{cells.data(), n, n};
            for (Index i = 0; i < n; ++i) {
                const double* coupling = precision.row(gaps[i]);
                pulls[i] = (as_array(coupling, width) * as_array(values, width)).sum();
                for (Index j = 0; j < n; ++j) negated(i, j) = coupling[gaps[j]];
            }
            sweep(negated);
            for (Index i = 0; i < n; ++i) {
                for (Index j = 0; j < n; ++j) {
                    values[gaps[i]] += negated(i, j) * pulls[j];
                    sums[gaps[i] * width + gaps[j]] -= negated(i, j);
                }
            }
        }
    });
}

}  // namespace nar::gaussian
