#include <Eigen/Cholesky>
#include <bit>
#include <cmath>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/softmax.hpp"
#include "factors/tile.hpp"

namespace nar::factors {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// A tile with the moments of its factors under one component.
struct Posterior {
    explicit Posterior(const Terms& terms)
        : mixture(terms.mixture),
          tile(terms),
          means(mixture.shape.factors),
          covariances(packed(mixture.shape.factors, 0)) {}

    void select(Index k) {
        first_cell = k * mixture.shape.columns;
        tile.factor_means(k, means.data());
        tile.factor_covariances(k, covariances.data());
    }

    const double* loading(Index d) const {
        return mixture.loadings + (first_cell + d) * mixture.shape.factors;
    }

    // The conditional moments of missing cells in columns d and e, for every row.
    Lanes mean(Index d) const {
        Lanes sum = Lanes::Constant(mixture.means[first_cell + d]);
        for (Index i = 0; i < length(means); ++i) sum += loading(d)[i] * means[i];
        return sum;
    }

    Lanes covariance(Index d, Index e) const {
        const double* left = loading(d);
        const double* right = loading(e);
        Lanes sum = Lanes::Constant(d == e ? std::exp(mixture.log_noise[first_cell + d]) : 0.0);
        for (Index i = 0; i < length(means); ++i) {
            for (Index j = 0; j < i; ++j) {
                sum += (left[i] * right[j] + left[j] * right[i]) * covariances[packed(i, j)];
            }
            sum += left[i] * right[i] * covariances[packed(i, i)];
        }
        return sum;
    }

    const Mixture& mixture;
    Tile tile;
    LaneVector means;
    LaneVector covariances;
    Index first_cell = 0;
};

// Calls body(posterior, first row) for each tile.
template <class Body>
void for_each_tile(const Mixture& mixture, Rows rows, int n_threads, const Body& body) {
    const Terms terms(mixture);
    PerThread<Posterior> posteriors(terms, n_threads);
    parallel_for(Blocks::of_size(rows.rows, Index{8} * tile_rows), n_threads,
                 [&](Block block, int thread) {
                     Posterior& posterior = posteriors[thread];
                     for (Index begin = block.begin; begin < block.end; begin += tile_rows) {
                         posterior.tile.load(rows, begin, block.end);
                         body(posterior, begin);
                     }
                 });
}

// A draw of one row's factors, less their mean: U'^-1 diag(p)^-1/2 z has covariance M^-1.
void draw_deviations(const Lanes* triangle, Index row, Stream& stream, Span<double> deviations) {
    for (Index j = length(deviations) - 1; j >= 0; --j) {
        deviations[j] = stream.normal() * std::sqrt(triangle[packed(j, j)][row]);
        for (Index i = j + 1; i < length(deviations); ++i) {
            deviations[j] -= triangle[packed(i, j)][row] * deviations[i];
        }
    }
}

// Minus half the squared Mahalanobis distance of each row of `points`. `points` is overwritten.
void closeness(MatrixXd& points, const MatrixXd& covariance, VectorXd& result) {
    const MatrixXd root = covariance.llt().matrixL();
    result.setZero();
    for (Index i = 0; i < points.cols(); ++i) {
        for (Index j = 0; j < i; ++j) points.col(i) -= root(i, j) * points.col(j);
        points.col(i) *= 1 / root(i, i);
        result -= 0.5 * points.col(i).cwiseAbs2();
    }
}

// Levels x K: log share of the level, less the log density of its code with nothing known.
MatrixXd level_offsets(const Mixture& mixture, const Category& category) {
    const auto [n_components, n_columns, n_factors] = mixture.shape;
    const Index width = category.codes.cols;
    MatrixXd offsets = as_matrix(category.log_shares).transpose();
    VectorXd marginal(category.codes.rows);
    for (Index k = 0; k < n_components; ++k) {
        const Index cell = k * n_columns + category.first;
        const MatrixXd loadings =
            as_matrix(Rows{mixture.loadings + cell * n_factors, width, n_factors});
        MatrixXd covariance = loadings * loadings.transpose();
        MatrixXd points = as_matrix(category.codes);
        for (Index i = 0; i < width; ++i) {
            covariance(i, i) += std::exp(mixture.log_noise[cell + i]);
            points.col(i).array() -= mixture.means[cell + i];
        }
        closeness(points, covariance, marginal);
        offsets.col(k) -= marginal;
    }
    return offsets;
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
                const Lanes step = posterior.mean(d) - centres[d];
                centres[d] += shares * step;
                spreads[d] += chances * (1 - shares) * step * step;
                spreads[d] += chances * posterior.covariance(d, d);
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
                double deviation = deviations[cell] * stream.normal();
                for (Index i = 0; i < shape.factors; ++i) deviation += loading[i] * factors[i];
                cells[d] = mixture.means[cell] + deviation;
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

// Within a component, P(level | known) is in proportion to share(level) p(known | code), and by
// Bayes' rule p(known | code) is in proportion to p(code | known) / p(code), both Gaussian. With
// one component this is linear discriminant analysis on whichever cells are known.
void level_probabilities(const Mixture& mixture, Rows rows, const Category& category,
                         Matrix<double> probabilities, int n_threads) {
    constexpr double negligible = 1e-6;
    const Index n_levels = category.codes.rows;
    const Index width = category.codes.cols;
    const MatrixXd codes = as_matrix(category.codes);
    const MatrixXd offsets = level_offsets(mixture, category);
    as_matrix(probabilities).setZero();
    for_each_tile(mixture, rows, n_threads, [&](Posterior& posterior, Index begin) {
        LaneVector means(width);
        LaneVector covariances(packed(width, 0));
        MatrixXd points(n_levels, width);
        MatrixXd covariance(width, width);
        VectorXd chances(n_levels);
        for (Index k = 0; k < mixture.shape.components; ++k) {
            posterior.select(k);
            for (Index i = 0; i < width; ++i) {
                means[i] = posterior.mean(category.first + i);
                for (Index j = 0; j <= i; ++j) {
                    covariances[packed(i, j)] =
                        posterior.covariance(category.first + i, category.first + j);
                }
            }
            for (Index row = 0; row < posterior.tile.size(); ++row) {
                const double weight = posterior.tile.responsibilities(row)[k];
                if (weight < negligible) continue;
                for (Index i = 0; i < width; ++i) {
                    points.col(i) = codes.col(i).array() - means[i][row];
                    for (Index j = 0; j < width; ++j) {
                        covariance(i, j) = covariances[symmetric(i, j)][row];
                    }
                }
                closeness(points, covariance, chances);
                chances += offsets.col(k);
                softmax(chances.data(), n_levels);
                double* sums = probabilities.row(begin + row);
                for (Index level = 0; level < n_levels; ++level)
                    sums[level] += weight * chances[level];
            }
        }
    });
}

void draw_levels(Rows chances, Span<const std::uint64_t> keys, std::uint64_t seed,
                 Span<Index> levels) {
    for (Index row = 0; row < chances.rows; ++row) {
        levels[row] = Stream(seed, keys[row]).categorical(chances.row(row), chances.cols);
    }
}

}  // namespace nar::factors
