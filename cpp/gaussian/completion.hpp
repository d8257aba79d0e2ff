// The E-step of one Gaussian, at a cost that grows with a row's missing cells.
#pragma once

#include "core/views.hpp"

namespace nar::gaussian {

// With the precision P, the missing cells m of a centred row have the covariance inv(P_mm) and the
// mean -inv(P_mm) P_mo x_o. Writes the rows with those means and the sum of those covariances, and
// returns the sum of log det P_mm. Adjacent rows with one pattern share the inverse.
double complete(Matrix<const double> rows, Matrix<const double> precision, Matrix<double> completed,
                Span<double> covariance, int n_threads);

}  // namespace nar::gaussian
