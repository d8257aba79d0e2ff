// Ordered-probit factors. A rating is the interval between cut points in which
//     b[n] + c[d] + u[n] . w[d] + noise / sqrt(tau[n])
// falls. A user's vector (b, u) is normal about a linear function of their features, and so is an
// item's (c, w). A rating that was asked for has `shift` added to its score.
#pragma once

#include <cstdint>

#include "core/views.hpp"

namespace nar::ordinal {

// Gamma priors, by shape and rate.
struct GammaPrior {
    double shape;
    double rate;
};

inline constexpr GammaPrior precision_prior{1.5, 0.1};  // of each bias and factor about its mean
inline constexpr GammaPrior relevance_prior{1.5, 0.5};  // of a group of features' coefficients
inline constexpr GammaPrior noise_shape_prior{3, 0.4};  // tau ~ Gamma(shape, shape / mean)
inline constexpr GammaPrior noise_scale_prior{4, 4};    // 1 / mean
inline constexpr double shift_precision = 1;
// The masses that N(0, cut_spread^2) gives to the levels are Dirichlet(2).
inline constexpr double cut_spread = 1.5;

// The users' or the items' features. Those of one group share a precision.
struct Features {
    Matrix<const double> values;
    Span<const std::int32_t> groups;
};

// Column 0 is for the bias, and the others are for the factors.
struct Side {
    Matrix<double> vectors;
    Matrix<double> coefficients;  // a row for each feature
    Span<double> precisions;
    // A coefficient's precision is its column's times its group's here: row 0 for the bias, and
    // row 1 for all the factors.
    Matrix<double> relevance;
};

struct State {
    Side users;
    Side items;
    Span<double> tau;
    Span<double> cuts;
    double& noise_shape;
    double& noise_scale;
    double& shift;
};

}  // namespace nar::ordinal
