#include <Eigen/Cholesky>
#include <cmath>

#include "core/random.hpp"
#include "core/softmax.hpp"
#include "factors/posterior.hpp"

namespace nar::factors {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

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
