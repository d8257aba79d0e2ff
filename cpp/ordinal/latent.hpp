// The latent values behind a run of ratings. For kernel sources only.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "core/eigen.hpp"
#include "ordinal/normal.hpp"

namespace nar::ordinal {

// The cut points, between minus and plus infinity: level v lies between edges v and v + 1.
template <class Cut>
std::vector<float> edges_of(Index n_cuts, const Cut& cut) {
    std::vector<float> edges(n_cuts + 2, std::numeric_limits<float>::infinity());
    edges[0] = -edges[0];
    for (Index j = 0; j < n_cuts; ++j) edges[j + 1] = static_cast<float>(cut(j));
    return edges;
}

// The dot product of two padded rows.
inline float dot(const float* left, const float* right, Index width) {
    Eigen::Array<float, lanes, 1> sum = as_fixed<lanes>(left) * as_fixed<lanes>(right);
    for (Index k = lanes; k < width; k += lanes) {
        sum += as_fixed<lanes>(left + k) * as_fixed<lanes>(right + k);
    }
    return sum.sum();
}

// Scratch space for the ratings' intervals, in units of their noise.
struct Intervals {
    std::vector<float> lower;
    std::vector<float> upper;
    std::vector<float> values;

    void reserve(Index count) {
        if (count <= length(values)) return;
        for (auto* array : {&lower, &upper, &values}) array->resize(count);
    }

    void set(Index i, const float* level_edges, float score, float root_tau) {
        lower[i] = (level_edges[0] - score) * root_tau;
        upper[i] = (level_edges[1] - score) * root_tau;
    }

    void draw(Index count, Stream& stream) {
        draw_truncated(lower.data(), upper.data(), count, stream, values.data());
    }
};

// A user's noise precision, given their noise terms as `standard` draws under the old one.
inline double draw_tau(const float* standard, Index count, double tau, double shape, double scale,
                       Stream& stream) {
    double even = 0;
    double odd = 0;
    Index i = 0;
    for (; i + 1 < count; i += 2) {
        even += standard[i] * standard[i];
        odd += standard[i + 1] * standard[i + 1];
    }
    if (i < count) even += standard[i] * standard[i];
    const double drawn =
        stream.gamma(shape + 0.5 * count) / (shape * scale + 0.5 * (even + odd) / tau);
    return std::max(drawn, 1e-12);
}

}  // namespace nar::ordinal
