// Updates of the parameters that sit above the users and items.
#pragma once

#include <vector>

#include "core/random.hpp"
#include "ordinal/state.hpp"

namespace nar::ordinal {

// What a side's prior needs from its vectors: for each feature its products with the columns, and
// then the columns' sums of squares.
inline Index n_moments(const Side& side) { return side.coefficients.size() + side.vectors.cols; }

void add_moments(const Features& features, const Side& side, Index row, Span<double> moments);

void prior_mean(const Features& features, const Side& side, Index row, double* mean);

// The features' products with each other.
std::vector<double> gram_matrix(const Features& features);

// The precisions with the coefficients integrated out, then the coefficients, then the relevance.
void draw_side_prior(const Features& features, Span<const double> gram, Span<const double> moments,
                     const Side& side, Stream& stream);

// The scale of the users' noise by Gibbs, and its shape by Metropolis.
void draw_noise_prior(const State& state, Stream& stream);

// The terms of the cut points' log prior that hold cut j.
double log_cut_prior(Span<const double> cuts, Index j);

}  // namespace nar::ordinal
