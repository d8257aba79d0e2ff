#include "mixture/logit.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::mixture {
namespace {

using Eigen::ArrayXd;

Blocks item_blocks(Index n_items) { return Blocks::of_size(n_items, 512); }

double objective(const LogitProblem& problem, const ArrayXd& sigma, const ArrayXd& omega,
                 int n_threads) {
    double total = -0.5 * (problem.sigma_precision * sigma.square().sum() +
                           problem.omega_precision * omega.square().sum());
    const auto add_items = [&](Block block, int, Span<double> partial) {
        for (Index d = block.begin; d < block.end; ++d) {
            for (Index v = 0; v < sigma.size(); ++v) {
                const double x = sigma[v] + omega[d];
                const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
                partial[0] +=
                    problem.chosen(d, v) * (x - softplus) - problem.unchosen(d, v) * softplus;
            }
        }
    };
    parallel_sum(item_blocks(omega.size()), n_threads, Span<double>(&total, 1), add_items);
    return total;
}

// The Hessian is diagonal in omega, so omega is eliminated and a levels x levels system remains.
void newton_direction(const LogitProblem& problem, const ArrayXd& sigma, const ArrayXd& omega,
                      ArrayXd& sigma_step, ArrayXd& omega_step, int n_threads) {
    const Index size = sigma.size();
    Eigen::MatrixXd coupling(size, omega.size());
    std::vector<double> system((size + 1) * size);  // the matrix, then the right-hand side
    const auto add_items = [&](Block block, int, Span<double> partial) {
        Eigen::VectorXd slope(size);
        Eigen::VectorXd curvature(size);
        for (Index d = block.begin; d < block.end; ++d) {
            for (Index v = 0; v < size; ++v) {
                const double mu = 1 / (1 + std::exp(-sigma[v] - omega[d]));
                const double trials = problem.chosen(d, v) + problem.unchosen(d, v);
                slope[v] = problem.chosen(d, v) - trials * mu;
                curvature[v] = trials * mu * (1 - mu);
            }
            const double stiffness = curvature.sum() + problem.omega_precision;
            omega_step[d] = (slope.sum() - problem.omega_precision * omega[d]) / stiffness;
            coupling.col(d) = curvature / stiffness;
            for (Index v = 0; v < size; ++v) {
                for (Index w = 0; w < size; ++w)
                    partial[v * size + w] -= curvature[v] * coupling(w, d);
                partial[v * size + v] += curvature[v];
                partial[size * size + v] += slope[v] - curvature[v] * omega_step[d];
            }
        }
    };
    parallel_sum(item_blocks(omega.size()), n_threads, system, add_items);
    if (problem.hold_sigma) return;
    Eigen::MatrixXd reduced = Eigen::Map<Eigen::MatrixXd>(system.data(), size, size);
    reduced.diagonal().array() += problem.sigma_precision;
    const ArrayXd gradient = as_array(&system[size * size], size) - problem.sigma_precision * sigma;
    sigma_step = Eigen::VectorXd(reduced.llt().solve(gradient.matrix()));
    for (Index d = 0; d < omega.size(); ++d)
        omega_step[d] -= coupling.col(d).dot(sigma_step.matrix());
}

}  // namespace

void update_logit(const LogitProblem& problem, Span<double> sigma, Span<double> omega,
                  int n_threads) {
    const ArrayXd old_sigma = as_array(sigma);
    const ArrayXd old_omega = as_array(omega);
    ArrayXd sigma_step = ArrayXd::Zero(length(sigma));
    ArrayXd omega_step(length(omega));
    newton_direction(problem, old_sigma, old_omega, sigma_step, omega_step, n_threads);
    const double before = objective(problem, old_sigma, old_omega, n_threads);
    for (int halvings = 0; halvings < 20; ++halvings) {
        const ArrayXd new_sigma = old_sigma + std::ldexp(1.0, -halvings) * sigma_step;
        const ArrayXd new_omega = old_omega + std::ldexp(1.0, -halvings) * omega_step;
        const double after = objective(problem, new_sigma, new_omega, n_threads);
        if (after >= before - 1e-13 * std::abs(before)) {  // rounding is no reason to halve
            as_array(sigma) = new_sigma;
            as_array(omega) = new_omega;
            return;
        }
    }
}

}  // namespace nar::mixture
