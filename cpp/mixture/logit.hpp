// The M-step of Logit-vd selection, mu[v,d] = sigmoid(sigma[v] + omega[d]): a binomial regression
// of the expected chosen cells out of the chosen and unchosen, with Gaussian priors about 0.
#pragma once

#include "core/views.hpp"

namespace nar::mixture {

struct LogitProblem {
    Matrix<const double> chosen;  // items x levels
    Matrix<const double> unchosen;
    double sigma_precision;
    double omega_precision;
    bool hold_sigma;
};

// One Newton step in place, halved until it does not lower the objective.
void update_logit(const LogitProblem& problem, Span<double> sigma, Span<double> omega,
                  int n_threads);

}  // namespace nar::mixture
