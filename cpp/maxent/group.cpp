#include "maxent/group.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "maxent/newton.hpp"

namespace nar::maxent {
namespace {

// One species' objective, as passes over the domain.
class SpeciesObjective {
  public:
    SpeciesObjective(const Domain& domain, const Group& group, Index species, int n_threads)
        : domain_(domain),
          group_(group),
          n_records_(group.n_records[species]),
          n_threads_(n_threads),
          p_(domain.n_sites()) {
        for (Index curve = 0; curve < group.curves.rows; ++curve) {
            const double target = group.targets(species, curve);
            double offset = -target;
            for (Index j = 0; j < group.curves.cols; ++j) {
                if (group.curves(curve, j) == 0 || std::isnan(target)) continue;
                parts_.push_back({domain.features()[j], group.curves(curve, j), offset});
                feature_of_part_.push_back(j);
                offset = 0;
            }
            starts_.push_back(length(parts_));
        }
    }

    Span<const double> p() const { return p_; }
    double log_z() const { return log_z_; }

    // Also sets p and log Z.
    double value_at(const Eigen::VectorXd& weights) {
        std::vector<Term> terms;
        for (const Feature& feature : domain_.features()) terms.push_back({feature, 0, 0});
        for_each_part([&](Index curve, Index feature, const Term& part) {
            terms[feature].slope += weights[curve] * part.slope;
            terms[feature].offset += weights[curve] * part.offset;
        });
        log_z_ = domain_.distribution(terms, group_.log_effort, p_, n_threads_);
        return n_records_ * log_z_ + from_mean(weights).dot(prior_slope(weights)) / 2;
    }

    // The gradient at the weights last evaluated, and the Hessian of n log Z there.
    Eigen::VectorXd gradient(const Eigen::VectorXd& weights, double budget,
                             Matrix<double> information) const {
        std::vector<double> known(group_.curves.cols);
        std::vector<double> sums(group_.curves.cols);
        domain_.moments(p_, known, sums, n_threads_);
        std::vector<double> excess(group_.curves.rows);
        for_each_part([&](Index curve, Index feature, const Term& part) {
            excess[curve] += part.slope * sums[feature] + part.offset * known[feature];
        });
        domain_.covariance_of_sums(parts_, starts_, excess, p_, budget, information, n_threads_);
        as_array(information.data, information.size()) *= n_records_;
        return n_records_ * as_array(excess.data(), length(excess)).matrix() + prior_slope(weights);
    }

  private:
    template <class Body>
    void for_each_part(const Body& body) const {
        for (Index curve = 0; curve < group_.curves.rows; ++curve) {
            for (Index i = starts_[curve]; i < starts_[curve + 1]; ++i) {
                body(curve, feature_of_part_[i], parts_[i]);
            }
        }
    }

    Eigen::VectorXd from_mean(const Eigen::VectorXd& weights) const {
        return weights - as_array(group_.prior_mean).matrix();
    }

    Eigen::VectorXd prior_slope(const Eigen::VectorXd& weights) const {
        return as_matrix(group_.prior_precision).lazyProduct(from_mean(weights));
    }

    const Domain& domain_;
    const Group& group_;
    double n_records_;
    int n_threads_;
    // Each curve less its target is the sum of parts_[starts_[curve] : starts_[curve + 1]].
    std::vector<Term> parts_;
    std::vector<Index> feature_of_part_;
    std::vector<Index> starts_{0};
    std::vector<double> p_;
    double log_z_ = 0;
};

// Newton's method with Armijo's line search. It leaves `objective` evaluated at the result.
Eigen::VectorXd minimise(SpeciesObjective& objective, Eigen::VectorXd weights,
                         Matrix<const double> precision, NewtonLimits limits,
                         Matrix<double> information) {
    const Index n = weights.size();
    RowMajorMatrix<double> hessian(n, n);
    Eigen::VectorXd step(n);
    double value = objective.value_at(weights);
    for (Index iteration = 0; iteration < limits.max_steps; ++iteration) {
        const Eigen::VectorXd gradient = objective.gradient(weights, limits.budget, information);
        hessian = as_matrix(information) + as_matrix(precision);
        step = gradient;
        to_newton_step({hessian.data(), n, n}, Span<double>(step.data(), n));
        const double promised = -gradient.dot(step);
        if (!(promised > 2 * limits.tol)) break;
        double reach = 1;
        double trial = objective.value_at(weights + step);
        while (!(trial <= value - 1e-4 * reach * promised) && reach > 0) {
            reach = reach > 1e-9 ? reach / 2 : 0;
            trial = objective.value_at(weights + reach * step);
        }
        if (reach == 0) break;
        weights += reach * step;
        value = trial;
    }
    return weights;
}

}  // namespace

void fit_species(const Domain& domain, const Group& group, NewtonLimits limits, const GroupFit& fit,
                 int n_threads) {
    const Index n_species = group.targets.rows;
    const Index n = group.curves.rows;
    const int threads_of_one = n_species == 1 ? n_threads : 1;
    as_array(fit.expected).setZero();
    const Blocks blocks = Blocks::of_size(n_species, n_species / 64 + 1);
    parallel_sum(blocks, n_threads, fit.expected, [&](Block block, int, Span<double> expected) {
        for (Index species = block.begin; species < block.end; ++species) {
            SpeciesObjective objective(domain, group, species, threads_of_one);
            auto weights = as_array(fit.weights.row(species), n);
            weights = minimise(objective, weights, group.prior_precision, limits,
                               {fit.information.row(species), n, n});
            fit.log_z[species] = objective.log_z();
            as_array(expected) += group.n_records[species] * as_array(objective.p());
        }
    });
}

}  // namespace nar::maxent
