#include "gaussian/completion.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::gaussian {
namespace {

// Turns a positive definite matrix into minus its inverse, by sweeping each pivot (Goodnight 1979).
// Returns its log determinant.
double sweep(Matrix<double> block) {
    double log_det = 0;
    const Index n = block.rows;
    for (Index k = 0; k < n; ++k) {
        log_det += std::log(block(k, k));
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
    return log_det;
}

}  // namespace

double complete(Matrix<const double> rows, Matrix<const double> precision, Matrix<double> completed,
                Span<double> covariance, int n_threads) {
    const Index width = rows.cols;
    const auto blocks = Blocks::of_size(rows.rows, std::max<Index>(256, rows.rows / 16));
    std::vector<double> total(width * width + 1);
    parallel_sum(blocks, n_threads, total, [&](Block block, int, Span<double> sums) {
        std::vector<Index> missing;
        std::vector<Index> swept;  // the pattern that `cells` and `log_det` belong to
        std::vector<double> pulls(width);
        std::vector<double> cells;
        double log_det = 0;
        for (Index row = block.begin; row < block.end; ++row) {
            double* values = completed.row(row);
            missing.clear();
            for (Index d = 0; d < width; ++d) {
                const bool is_missing = std::isnan(rows(row, d));
                values[d] = is_missing ? 0 : rows(row, d);
                if (is_missing) missing.push_back(d);
            }
            const Index n = length(missing);
            cells.resize(n * n);
            const Matrix<double> negated{cells.data(), n, n};
            if (missing != swept) {
                for (Index i = 0; i < n; ++i) {
                    for (Index j = 0; j < n; ++j) negated(i, j) = precision(missing[i], missing[j]);
                }
                log_det = sweep(negated);
                swept = missing;
            }
            for (Index i = 0; i < n; ++i) {
                pulls[i] =
                    (as_array(precision.row(missing[i]), width) * as_array(values, width)).sum();
            }
            for (Index i = 0; i < n; ++i) {
                for (Index j = 0; j < n; ++j) {
                    values[missing[i]] += negated(i, j) * pulls[j];
                    sums[missing[i] * width + missing[j]] -= negated(i, j);
                }
            }
            sums.back() += log_det;
        }
    });
    std::copy_n(total.begin(), covariance.size(), covariance.begin());
    return total.back();
}

}  // namespace nar::gaussian
