#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <cmath>
#include <numbers>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "factors/mixture.hpp"

namespace nar::factors {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// Less weight than this, in rows, counts as none.
constexpr double no_weight = 1e-10;

// The update of one component.
class Component {
  public:
    Component(Index k, Span<const double> moments, const Prior& prior,
              const Parameters<double>& update)
        : shape_(update.shape),
          prior_(prior),
          moments_{moments.data() + k * shape_.n_moments() * shape_.moment_width(),
                   shape_.n_moments(), shape_.moment_width()},
          means_(update.means + k * shape_.columns, shape_.columns),
          loadings_(update.loadings + k * shape_.columns * shape_.factors, shape_.columns,
                    shape_.factors),
          log_noise_(update.log_noise + k * shape_.columns, shape_.columns),
          gram_(shape_.factors + 1, shape_.factors + 1) {}

    double weight() const { return moments_(shape_.n_products() - 1, shape_.columns); }

    // Regresses each column on (factors, 1) over the rows that observe it.
    void regress() {
        const Index n_factors = shape_.factors;
        Eigen::ArrayXd errors(shape_.columns);
        Eigen::ArrayXd counts(shape_.columns);
        VectorXd cross(n_factors + 1);
        VectorXd solution(n_factors + 1);
        Eigen::LLT<MatrixXd> cholesky(n_factors + 1);
        const double count = std::max(prior_.count, no_weight);
        for (Index d = 0; d < shape_.columns; ++d) {
            read_gram(d);
            counts[d] = gram_(n_factors, n_factors) + count;
            const double ridge = count * prior_.spreads[d];
            gram_.diagonal().array() += ridge;
            for (Index i = 0; i <= n_factors; ++i) cross[i] = moments_(shape_.n_products() + i, d);
            solution = cholesky.compute(gram_).solve(cross);
            if (cholesky.info() != Eigen::Success) solution.setZero();
            loadings_.row(d) = solution.head(n_factors);
            means_[d] = solution[n_factors];
            errors[d] = moments_(shape_.n_moments() - 1, d) + ridge - solution.dot(cross);
        }
        const auto floors = as_array(prior_.noise_floors);
        if (prior_.isotropic) {
            log_noise_.setConstant(
                std::log(std::max(errors.sum() / counts.sum(), floors.maxCoeff())));
        } else {
            for (Index d = 0; d < shape_.columns; ++d) {
                log_noise_[d] = std::log(std::max(errors[d] / counts[d], floors[d]));
            }
        }
    }

    // Parameter expansion (Liu, Rubin and Wu 1998): fit the factors' own mean and covariance too,
    // and fold them into the loadings. Plain EM does this only slowly when the noise is small.
    // Both steps maximise the penalised objective, which therefore still never falls.
    void expand() {
        const Index n_factors = shape_.factors;
        const double n = weight();
        if (n_factors == 0 || n < 1e-6) return;
        read_gram(shape_.columns);
        const VectorXd sum = gram_.row(n_factors).head(n_factors);
        // Copies, because Eigen's order of summation depends on an array's alignment.
        const MatrixXd loadings = loadings_;
        const VectorXd means = means_;
        const VectorXd precisions = (-log_noise_.array()).exp() * as_array(prior_.spreads);
        const MatrixXd scaled = prior_.count * (precisions.asDiagonal() * loadings);
        const MatrixXd penalty = scaled.transpose() * loadings;

        const MatrixXd stiffness = penalty + n * MatrixXd::Identity(n_factors, n_factors);
        const VectorXd centre = stiffness.llt().solve(sum - scaled.transpose() * means);
        const MatrixXd scatter = gram_.topLeftCorner(n_factors, n_factors) +
                                 (n * centre - sum) * centre.transpose() - centre * sum.transpose();

        // The covariance S solves n S + S penalty S = scatter.
        const Eigen::LLT<MatrixXd> cholesky(scatter);
        if (cholesky.info() != Eigen::Success) return;
        const MatrixXd root = cholesky.matrixL();
        const Eigen::SelfAdjointEigenSolver<MatrixXd> eigen(root.transpose() * penalty * root);
        const VectorXd roots = 2 / (n + (n * n + 4 * eigen.eigenvalues().array().max(0.0)).sqrt());
        const MatrixXd axes = root * eigen.eigenvectors();
        const Eigen::LLT<MatrixXd> covariance(axes * roots.asDiagonal() * axes.transpose());
        if (covariance.info() != Eigen::Success) return;
        means_ += VectorXd(loadings * centre);
        loadings_ = MatrixXd(loadings * MatrixXd(covariance.matrixL()));
    }

  private:
    void read_gram(Index d) {
        for (Index i = 0; i <= shape_.factors; ++i) {
            for (Index j = 0; j <= i; ++j) gram_(i, j) = gram_(j, i) = moments_(packed(i, j), d);
        }
    }

    Shape shape_;
    const Prior& prior_;
    Matrix<const double> moments_;
    Eigen::Map<VectorXd> means_;
    Eigen::Map<RowMajorMatrix<double>> loadings_;
    Eigen::Map<VectorXd> log_noise_;
    MatrixXd gram_;
};

}  // namespace

double log_prior(const Mixture& mixture, const Prior& prior) {
    const auto [n_components, n_columns, n_factors] = mixture.shape;
    double total = 0;
    for (Index k = 0; k < n_components; ++k) total += mixture.log_weights[k];
    for (Index cell = 0; cell < n_components * n_columns; ++cell) {
        double error = 1 + mixture.means[cell] * mixture.means[cell];
        for (const double loading :
             Span<const double>(mixture.loadings + cell * n_factors, n_factors)) {
            error += loading * loading;
        }
        error *= prior.spreads[cell % n_columns];
        const double log_noise = mixture.log_noise[cell];
        total -= 0.5 * (std::log(2 * std::numbers::pi) + log_noise + error * std::exp(-log_noise));
    }
    return prior.count * total;
}

void maximise(Span<const double> moments, const Prior& prior, const Parameters<double>& update,
              int n_threads) {
    const Index n_components = update.shape.components;
    std::vector<double> weights(n_components);
    const bool worth_threads = length(moments) > 2048;
    parallel_for(n_components, worth_threads ? n_threads : 1, [&](Index k, int) {
        Component component(k, moments, prior, update);
        component.regress();
        component.expand();
        weights[k] = component.weight() + std::max(prior.count, no_weight);
    });
    double total = 0;
    for (const double weight : weights) total += weight;
    for (Index k = 0; k < n_components; ++k) update.log_weights[k] = std::log(weights[k] / total);
}

}  // namespace nar::factors
