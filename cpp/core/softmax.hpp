// The one softmax. For kernel sources only.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/eigen.hpp"

namespace nar {

// Turns log weights into probabilities in place, and returns the log of the weights' sum. At
// least one weight must be finite. The result does not depend on where the array starts.
template <class T>
T softmax(T* weights, Index size) {
    // Eigen's vectorised exp gives subnormals, not zeros, and these slow all later arithmetic.
    constexpr T cutoff = std::is_same_v<T, float> ? -60 : -600;
    using Chunk = Eigen::Array<T, lanes, 1>;
    const T top = *std::max_element(weights, weights + size);
    T sum = 0;
    for (Index first = 0; first < size; first += lanes) {
        const Index count = std::min<Index>(lanes, size - first);
        Chunk shifted;
        for (int i = 0; i < lanes; ++i) shifted[i] = i < count ? weights[first + i] - top : cutoff;
        Chunk powers = shifted.max(cutoff).exp();
        for (int i = 0; i < lanes; ++i) powers[i] = shifted[i] > cutoff ? powers[i] : T{0};
        sum += powers.sum();
        for (Index i = 0; i < count; ++i) weights[first + i] = powers[i];
    }
    const T scale = 1 / sum;
    for (Index i = 0; i < size; ++i) weights[i] *= scale;
    return top + std::log(sum);
}

}  // namespace nar
