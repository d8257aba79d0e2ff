// The factor discriminant, x | c ~ N(mean_c, L L' + diag(noise)), on rows whose missing cells are
// NaN. C classes share one covariance over D columns, with Q factors.
#pragma once

#include <cstdint>

#include "factors/mixture.hpp"

namespace nar::factors {

// As a mixture with a component for each class, but with one D x Q array of loadings and one of
// D log noise variances. The log weights need not be normalised.
struct Discriminant {
    Mixture tied;

    // Gradients hold the log weights, the means, the loadings and the log noise, in that order.
    Index n_parameters() const {
        const auto [n_classes, n_columns, n_factors] = tied.shape;
        return n_classes + n_columns * (n_classes + n_factors + 1);
    }
};

// log P(class | known cells), rows x classes.
void classify(const Discriminant& model, Rows rows, Matrix<double> log_probabilities,
              int n_threads);

// Returns the sum of log P(label | known cells), and fills in its gradient.
double conditional_likelihood(const Discriminant& model, Rows rows, Span<const std::int32_t> labels,
                              Span<double> gradient, int n_threads);

}  // namespace nar::factors
