// The vector arithmetic of SQUAREM (Varadhan and Roland 2008). From three successive EM iterates,
// r = second - first is the velocity and v = third - 2 second + first the acceleration.
#pragma once

#include <array>

#include "core/views.hpp"

namespace nar {

struct Iterates {
    Span<const double> first;
    Span<const double> second;
    Span<const double> third;
};

// |r|^2 and |v|^2.
std::array<double, 2> squared_motion(const Iterates& iterates, int n_threads);

// out = first + 2 step r + step^2 v. A step of 1 gives the third iterate.
void extrapolate(const Iterates& iterates, double step, Span<double> out, int n_threads);

}  // namespace nar
