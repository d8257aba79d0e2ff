// The E-step of one Gaussian, at a cost that grows with a row's gaps and not with its factors.
#pragma once

#include "core/views.hpp"

namespace nar::gaussian {

// With the precision P, the gaps m of a centred row have the covariance inv(P_mm) and the mean
// -inv(P_mm) P_mo x_o. Writes the rows with those means, and adds the covariances to `spread`.
void complete(Matrix<const double> rows, Matrix<const double> precision, Matrix<double> completed,
              Span<double> spread, int n_threads);

}  // namespace nar::gaussian
