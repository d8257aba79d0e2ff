// Updates of the parameters that sit above the users and items. They need only sums over them.
#pragma once

#include "core/random.hpp"
#include "ordinal/state.hpp"

namespace nar::ordinal {

struct SideMoments {
    Index n_rows;
    Span<const std::int32_t> groups;  // features of one group share a precision
    Matrix<const double> gram;        // the features' products with each other
    // A row for each feature, with its products with the vectors, and a last row for their squares.
    Matrix<const double> moments;
};

// The precisions with the coefficients integrated out, then the coefficients, then the relevance.
void draw_side_prior(const SideMoments& given, const Prior& prior, Stream& stream);

// The scale by Gibbs and the shape by Metropolis, from the sums of `count` users' tau and log tau.
void draw_noise_prior(Index count, double sum, double sum_of_logs, NoisePrior& noise,
                      Stream& stream);

}  // namespace nar::ordinal
