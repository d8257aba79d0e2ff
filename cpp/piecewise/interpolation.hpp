// A piecewise linear function for each column of a table.
#pragma once

#include "core/views.hpp"

namespace nar::piecewise {

// Column d's function goes through the points (knots(d, k), heights(d, k)), with the knots in
// order, and is flat beyond their ends. A missing value stays missing.
void interpolate(Matrix<const double> rows, Matrix<const double> knots,
                 Matrix<const double> heights, Matrix<double> out);

}  // namespace nar::piecewise
