// Ordered-probit factors. A rating is the interval between cut points in which
//     b[n] + c[d] + u[n] . w[d] + noise / sqrt(tau[n])
// falls. An item's vector (c, w) is normal about a linear function of its features, and so is a
// user's (b, u sqrt(tau)): who uses more of the scale by chance also does so by taste.
// A rating that was asked for has `shift` added to its score.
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
inline constexpr GammaPrior noise_shape_prior{3, 0.4};
inline constexpr GammaPrior noise_scale_prior{4, 4};

// Column 0 is for the bias, and the others are for the factors.
struct Prior {
    Matrix<double> coefficients;  // a row for each feature
    Span<double> precisions;
    // A coefficient's precision is its column's times its group's here: row 0 for the bias, and
    // row 1 for all the factors.
    Matrix<double> relevance;
};

// tau ~ Gamma(shape, rate = shape * scale)
struct NoisePrior {
    double shape;
    double scale;
};

// The users or the items.
struct Side {
    Matrix<float> vectors;
    Matrix<const float> features;
    Prior prior;
};

struct Thresholds {
    Span<const double> cuts;
    double shift;
};

// What the ratings' likelihood depends on.
struct Scores {
    Matrix<const float> users;
    Matrix<const float> items;
    Span<const float> tau;
    Thresholds thresholds;
};

}  // namespace nar::ordinal
