#include "piecewise/interpolation.hpp"

#include <cmath>

namespace nar::piecewise {
namespace {

double height_at(double x, const double* knots, const double* heights, Index n_knots) {
    if (std::isnan(x)) return x;
    Index k = 0;  // the last knot that is at most x, or else the first
    for (Index n = n_knots; n > 1; n -= n / 2) k += knots[k + n / 2] <= x ? n / 2 : 0;
    if (k == n_knots - 1 || x <= knots[k]) return heights[k];
    return heights[k] + (x - knots[k]) / (knots[k + 1] - knots[k]) * (heights[k + 1] - heights[k]);
}

}  // namespace

void interpolate(Matrix<const double> rows, Matrix<const double> knots,
                 Matrix<const double> heights, Matrix<double> out) {
    require(knots.cols > 0, "a function needs a knot");
    for (Index i = 0; i < rows.rows; ++i) {
        for (Index d = 0; d < rows.cols; ++d) {
            out(i, d) = height_at(rows(i, d), knots.row(d), heights.row(d), knots.cols);
        }
    }
}

}  // namespace nar::piecewise
