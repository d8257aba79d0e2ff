// The standard normal on intervals, many at a time, in single precision. Ends may be infinite.
#pragma once

#include "core/random.hpp"

namespace nar::ordinal {

// P(lower < x < upper), to about six digits even in the tails, and never below 1e-35.
void interval_masses(const float* lower, const float* upper, Index count, float* masses);

void log_interval_masses(const float* lower, const float* upper, Index count, float* logs);

// For both, `count` must be a multiple of 16.
void draw_normals(Index count, Stream& stream, float* draws);
void draw_log_uniforms(Index count, Stream& stream, float* draws);

// Returns the sum of the intervals' log masses.
double draw_truncated(const float* lower, const float* upper, Index count, Stream& stream,
                      float* draws);

}  // namespace nar::ordinal
