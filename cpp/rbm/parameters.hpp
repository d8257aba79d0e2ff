// A conditional RBM (Marlin 2008): binary hidden units, and a softmax unit for each known cell.
//
// Hidden units are centred, s = z - 1/2, and one more is always on, s = 1, so that its weights are
// the visible biases. A cell's weights w are the sum of its item's own and those that all share:
//     log P(x, z) = sum over cells of (w[item, x] . s + tilt[x] if unchosen) + c . s + constant
#pragma once

#include <cstdint>

#include "core/sparse_rows.hpp"

namespace nar::rbm {

template <class T>
struct Parameters {
    Matrix<T> weights;    // (items + 1) levels x (hidden + 1); the last item is the shared one
    Span<T> hidden_bias;  // c
    Span<T> tilt;         // for each level

    Index n_hidden() const { return length(hidden_bias); }
    Index n_levels() const { return length(tilt); }
    Index n_items() const { return weights.rows / n_levels() - 1; }

    void check() const {
        require(n_levels() >= 1 && n_levels() < cell::withheld,
                "the number of levels is out of range");
        require(n_hidden() >= 1 && weights.cols == n_hidden() + 1 && weights.rows >= n_levels() &&
                    weights.rows % n_levels() == 0,
                "the parameters of the RBM do not agree in shape");
    }
};

}  // namespace nar::rbm
