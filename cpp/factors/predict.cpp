#include <array>
#include <bit>
#include <cmath>

#include "core/random.hpp"
#include "factors/posterior.hpp"

namespace nar::factors {
namespace {

// A draw of one row's factors, less their mean: U'^-1 diag(p)^-1/2 z has covariance M^-1.
void draw_deviations(const Lanes* triangle, Index row, Stream& stream, Span<double> deviations) {
    for (Index j = length(deviations) - 1; j >= 0; --j) {
        deviations[j] = stream.normal() * std::sqrt(triangle[packed(j, j)][row]);
        for (Index i = j + 1; i < length(deviations); ++i) {
            deviations[j] -= triangle[packed(i, j)][row] * deviations[i];
        }
    }
}

}  // namespace

void score(const Mixture& mixture, Rows rows, Span<double> log_densities,
           Matrix<double> responsibilities, Matrix<double> factors, int n_threads) {
    const Index n_components = mixture.shape.components;
    for_each_tile(mixture, rows, n_threads, [&](Posterior& posterior, Index begin) {
        const Tile& tile = posterior.tile;
        std::array<Index, tile_rows> best{};
        for (Index row = 0; row < tile.size(); ++row) {
            const double* chances = tile.responsibilities(row);
            log_densities[begin + row] = tile.log_density(row);
            if (mixture.curve) {
                log_densities[begin + row] +=
                    log_detected(mixture, rows.row(begin + row), 1, nullptr);
            }
            std::copy_n(chances, n_components, responsibilities.row(begin + row));
            best[row] = std::max_element(chances, chances + n_components) - chances;
        }
        for (Index k = 0; k < n_components; ++k) {
            tile.factor_means(k, posterior.means.data());
            for (Index row = 0; row < tile.size(); ++row) {
                if (best[row] != k) continue;
                for (Index i = 0; i < factors.cols; ++i) {
                    factors(begin + row, i) = posterior.means[i][row];
                }
            }
        }
    });
}

void impute(const Mixture& mixture, Rows rows, Matrix<double> means, Matrix<double> variances,
            int n_threads) {
    for_each_tile(mixture, rows, n_threads, [&](Posterior& posterior, Index begin) {
        const Tile& tile = posterior.tile;
        // West's running mean and sum of squares, which lose nothing far from zero.
        LaneVector centres(rows.cols, Lanes::Zero());
        LaneVector spreads(rows.cols, Lanes::Zero());
        Lanes total = Lanes::Zero();
        for (Index k = 0; k < mixture.shape.components; ++k) {
            Lanes chances = Lanes::Zero();
            for (Index row = 0; row < tile.size(); ++row) {
                chances[row] = tile.responsibilities(row)[k];
            }
            total += chances;
            const Lanes shares = chances / total.max(1e-300);
            posterior.select(k);
            for (Index d = 0; d < rows.cols; ++d) {
                const Moments cell = posterior.cell(d);
                const Lanes step = cell.mean - centres[d];
                centres[d] += shares * step;
                spreads[d] += chances * (1 - shares) * step * step;
                spreads[d] += chances * cell.variance;
            }
        }
        for (Index row = 0; row < tile.size(); ++row) {
            for (Index d = 0; d < rows.cols; ++d) {
                const double cell = rows(begin + row, d);
                means(begin + row, d) = std::isnan(cell) ? centres[d][row] : cell;
                variances(begin + row, d) = std::isnan(cell) ? spreads[d][row] : 0;
            }
        }
    });
}

void row_keys(Rows rows, Span<std::uint64_t> keys) {
    for (Index row = 0; row < rows.rows; ++row) {
        std::uint64_t key = 0;
        for (Index d = 0; d < rows.cols; ++d) {
            const double cell = rows(row, d) + 0.0;  // no negative zero
            key = combine_keys(key, std::isnan(cell) ? 1 : std::bit_cast<std::uint64_t>(cell));
        }
        keys[row] = key;
    }
}

void sample(const Mixture& mixture, Rows rows, Span<const std::uint64_t> keys, std::uint64_t seed,
            Matrix<double> draws, int n_threads) {
    const Shape shape = mixture.shape;
    std::vector<double> deviations(shape.components * shape.columns);
    for (Index cell = 0; cell < length(deviations); ++cell) {
        deviations[cell] = std::exp(0.5 * mixture.log_noise[cell]);
    }
    for_each_tile(mixture, rows, n_threads, [&](Posterior& posterior, Index begin) {
        const Tile& tile = posterior.tile;
        LaneVector means(shape.components * shape.factors);
        for (Index k = 0; k < shape.components; ++k) {
            tile.factor_means(k, means.data() + k * shape.factors);
        }
        std::vector<double> factors(shape.factors);
        const auto complete = [&](Index row, Stream stream, double* cells) {
            const Index k = stream.categorical(tile.responsibilities(row), shape.components);
            draw_deviations(tile.decomposition(k), row, stream, factors);
            for (Index i = 0; i < shape.factors; ++i)
                factors[i] += means[k * shape.factors + i][row];
            for (Index d = 0; d < shape.columns; ++d) {
                cells[d] = rows(begin + row, d);
                if (!std::isnan(cells[d])) continue;
                const Index cell = k * shape.columns + d;
                const double* loading = mixture.loadings + cell * shape.factors;
                const bool is_undetected = mixture.curve.covers(d);
                double deviation = is_undetected ? 0 : deviations[cell] * stream.normal();
                for (Index i = 0; i < shape.factors; ++i) deviation += loading[i] * factors[i];
                cells[d] = mixture.means[cell] + deviation;
                if (is_undetected) {
                    cells[d] =
                        draw_undetected(mixture.curve, d, cells[d], deviations[cell], stream);
                }
            }
        };
        for (Index copy = 0; copy < draws.rows / rows.rows; ++copy) {
            for (Index row = 0; row < tile.size(); ++row) {
                complete(row, Stream(seed, keys[begin + row], copy),
                         draws.row(copy * rows.rows + begin + row));
            }
        }
    });
}

}  // namespace nar::factors
