// Many species on one domain, with a Gaussian prior on their weights.
// Twin: fit_species in tests/reference/maxent.py.
#pragma once

#include "maxent/domain.hpp"

namespace nar::maxent {

struct Group {
    // Curves x features. A curve is a weighted sum of the features of one layer.
    Matrix<const double> curves;
    // Species x curves: the mean over the records that know the curve, or NaN if none does.
    Matrix<const double> targets;
    Span<const double> n_records;
    Span<const double> log_effort;  // at each site
    Span<const double> prior_mean;
    Matrix<const double> prior_precision;
};

struct NewtonLimits {
    Index max_steps;
    double tol;     // on the fall in the objective that a step promises, in nats
    double budget;  // of sites for each Hessian
};

struct GroupFit {
    Matrix<double> weights;      // species x curves; holds the start on entry
    Matrix<double> information;  // species x curves^2: the Hessian of n log Z at the last step
    Span<double> log_z;
    Span<double> expected;  // sum of n p over the species, at each site
};

// For each species, Newton steps on  n log Z(w) + (w - mean)' precision (w - mean) / 2,  where
// Z = sum over sites of effort * exp(sum over the curves known there of w (curve - target)).
void fit_species(const Domain& domain, const Group& group, NewtonLimits limits, const GroupFit& fit,
                 int n_threads);

}  // namespace nar::maxent
