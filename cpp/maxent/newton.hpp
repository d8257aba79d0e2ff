// The subproblem of a projected Newton step.
#pragma once

#include "core/views.hpp"

namespace nar::maxent {

// Moves z to the minimum over z >= 0 of g'd + d'Hd / 2, where d is the change in z and H is
// positive definite. Entries that end on the bound are exactly 0.
void minimise_nonnegative(Matrix<const double> hessian, Span<const double> gradient,
                          Span<double> z);

}  // namespace nar::maxent
