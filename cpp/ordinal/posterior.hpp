// Predictions from the samples in a file of format 1, which run along the last axis of each array.
#pragma once

#include <cstdint>

#include "core/sparse_rows.hpp"

namespace nar::ordinal {

// rows x channels x samples
template <class T>
struct Samples {
    T* data;
    Index rows;
    Index channels;
    Index count;

    T* at(Index row, Index channel) const { return data + (row * channels + channel) * count; }
};

// An item's channels are its bias and factors. A user has one more: the square root of tau.
struct Posterior {
    Samples<const float> items;
    Matrix<const float> cuts;
};

struct Pairs {
    Span<const std::int32_t> users;
    Span<const std::int32_t> items;
};

// Each level's probability, averaged over the samples.
void predict(const Posterior& posterior, Samples<const float> users, Pairs pairs,
             Matrix<double> probabilities, int n_threads);

struct UserPrior {
    Samples<const float> coefficients;  // a row for each feature
    Matrix<const float> precisions;
    Span<const float> noise_shape;
    Span<const float> noise_scale;
};

// Samples new users, by one Gibbs step under each kept sample in turn. Their latent values carry
// over between samples, which a rotation of the factors leaves alone. A user's stream is keyed by
// their cells. Cells that are not chosen ratings are skipped.
void fold_in(const Posterior& posterior, const UserPrior& prior, const Cells& cells,
             Matrix<const double> features, std::uint64_t seed, Samples<float> users,
             int n_threads);

}  // namespace nar::ordinal
