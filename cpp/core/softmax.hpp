// The one softmax. For kernel sources only.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/eigen.hpp"

namespace nar {

// exp(shifted), or exactly 0 below a cutoff. Eigen's vectorised exp gives subnormals there, not
// zeros, and these slow all later arithmetic.
template <class T>
EIGEN_ALWAYS_INLINE Eigen::Array<T, lanes, 1> exp_or_zero(
    const Eigen::Array<T, lanes, 1>& shifted) {
    constexpr T cutoff = std::is_same_v<T, float> ? -60 : -600;
    const Eigen::Array<T, lanes, 1> clipped = shifted.max(cutoff);
    return clipped.exp() * ((clipped - cutoff) * T{1e30F}).min(T{1});
}

// Turns log weights into probabilities in place, and returns the log of the weights' sum. At
// least one weight must be finite. The result does not depend on where the array starts.
template <class T>
T softmax(T* weights, Index size) {
    using Chunk = Eigen::Array<T, lanes, 1>;
    const Index whole = size / lanes * lanes;
    Chunk last = Chunk::Constant(std::numeric_limits<T>::lowest());
    for (Index i = whole; i < size; ++i) last[i - whole] = weights[i];

    Chunk tops = last;
    for (Index i = 0; i < whole; i += lanes) tops = tops.max(as_fixed<lanes>(weights + i));
    const T top = tops.maxCoeff();
    Chunk sums = Chunk::Zero();
    if (whole < size) sums = last = exp_or_zero<T>(last - top);
    for (Index i = 0; i < whole; i += lanes) {
        const Chunk powers = exp_or_zero<T>(as_fixed<lanes>(weights + i) - top);
        as_fixed<lanes>(weights + i) = powers;
        sums += powers;
    }
    const T sum = sums.sum();
    const T scale = 1 / sum;
    for (Index i = 0; i < whole; i += lanes) as_fixed<lanes>(weights + i) *= scale;
    for (Index i = whole; i < size; ++i) weights[i] = last[i - whole] * scale;
    return top + std::log(sum);
}

}  // namespace nar
