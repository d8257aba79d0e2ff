// The subproblems of Newton steps. Twin: minimise_nonnegative in tests/reference/maxent.py.
#pragma once

#include "core/views.hpp"

namespace nar::maxent {

// Moves z to the minimum over z >= 0 of g'd + d'Hd / 2, where d is the change in z and H is
// positive definite. Entries that end on the bound are exactly 0.
void minimise_nonnegative(Matrix<const double> hessian, Span<const double> gradient,
                          Span<double> z);

// Replaces the gradient g with the step -H^-1 g, where H is positive definite.
void to_newton_step(Matrix<const double> hessian, Span<double> gradient);

}  // namespace nar::maxent
