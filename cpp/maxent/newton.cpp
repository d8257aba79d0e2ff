#include "maxent/newton.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/eigen.hpp"

namespace nar::maxent {
namespace {

// The variables that are off their bound, with the factor R'R of their block of the Hessian.
// Adding or removing one costs a square of their number, where factoring anew would cost a cube.
class FreeSet {
  public:
    explicit FreeSet(Matrix<const double> hessian)
        : hessian_(hessian), factor_(Eigen::MatrixXd::Zero(hessian.rows, hessian.rows)) {}

    const std::vector<Index>& members() const { return members_; }

    void add(Index variable) {
        const Index n = length(members_);
        auto column = factor_.col(n);
        for (Index i = 0; i < n; ++i) {
            const double explained = factor_.col(i).head(i).dot(column.head(i));
            column[i] = (hessian_(variable, members_[i]) - explained) / factor_(i, i);
        }
        const double diagonal = hessian_(variable, variable);
        column[n] = std::sqrt(std::max(diagonal - column.head(n).squaredNorm(), 1e-14 * diagonal));
        members_.push_back(variable);
    }

    // Closes the gap, then rotates the factor back into a triangle.
    void remove(Index position) {
        members_.erase(members_.begin() + position);
        const Index n = length(members_);
        for (Index j = position; j < n; ++j) factor_.col(j) = factor_.col(j + 1);
        for (Index i = position; i < n; ++i) {
            const double radius = std::hypot(factor_(i, i), factor_(i + 1, i));
            const double cosine = factor_(i, i) / radius;
            const double sine = factor_(i + 1, i) / radius;
            for (Index j = i; j < n; ++j) {
                const double upper = factor_(i, j);
                factor_(i, j) = cosine * upper + sine * factor_(i + 1, j);
                factor_(i + 1, j) = cosine * factor_(i + 1, j) - sine * upper;
            }
        }
    }

    // The members' step to the minimum with the others held still.
    Eigen::VectorXd newton_step(const Eigen::VectorXd& gradient) const {
        const Index n = length(members_);
        Eigen::VectorXd step(n);
        for (Index i = 0; i < n; ++i) {
            const double explained = factor_.col(i).head(i).dot(step.head(i));
            step[i] = (-gradient[members_[i]] - explained) / factor_(i, i);
        }
        for (Index i = n - 1; i >= 0; --i) {
            step[i] /= factor_(i, i);
            step.head(i) -= step[i] * factor_.col(i).head(i);
        }
        return step;
    }

  private:
    Matrix<const double> hessian_;
    Eigen::MatrixXd factor_;
    std::vector<Index> members_;
};

}  // namespace

// A primal active-set method. Every move lowers the objective, so the cap on moves, which guards
// against cycles from rounding, still leaves a direction of descent.
void minimise_nonnegative(Matrix<const double> hessian, Span<const double> gradient,
                          Span<double> z) {
    const Index n = length(z);
    Eigen::VectorXd slope = as_array(gradient);
    FreeSet free(hessian);
    for (Index j = 0; j < n; ++j) {
        if (z[j] > 0) free.add(j);
    }
    for (Index move = 0; move < 10 * n; ++move) {
        const Eigen::VectorXd step = free.newton_step(slope);
        double reach = 1;
        Index blocking = -1;
        for (Index i = 0; i < step.size(); ++i) {
            if (z[free.members()[i]] + reach * step[i] < 0) {
                reach = -z[free.members()[i]] / step[i];
                blocking = i;
            }
        }
        for (Index i = 0; i < step.size(); ++i) {
            const Index j = free.members()[i];
            z[j] = i == blocking ? 0 : std::max(z[j] + reach * step[i], 0.0);
            slope += reach * step[i] * as_array(hessian.row(j), n).matrix();
        }
        if (blocking >= 0) {
            free.remove(blocking);
            continue;
        }
        for (const Index j : free.members()) slope[j] = 0;
        const Index steepest = std::min_element(slope.begin(), slope.end()) - slope.begin();
        if (!(slope[steepest] < -1e-15)) return;
        free.add(steepest);
    }
}

void to_newton_step(Matrix<const double> hessian, Span<double> gradient) {
    FreeSet free(hessian);
    for (Index j = 0; j < hessian.rows; ++j) free.add(j);
    as_array(gradient) = free.newton_step(as_array(gradient));
}

}  // namespace nar::maxent
