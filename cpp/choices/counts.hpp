// Which items the same users chose, and in what order.
#pragma once

#include "choices/history.hpp"

namespace nar::choices {

// gram(a, b) counts the rows that have both columns. Only the upper triangle is written.
void cooccurrences(const SparseRows& rows, Matrix<float> gram, int n_threads);

// Two items of one user count as a pair if they are at most this many steps apart.
inline constexpr Index window = 20;

// A row for each item a, with its most frequent partners b in ascending order, and then -1.
struct Transitions {
    Matrix<std::int32_t> partners;
    Matrix<float> after;   // the weight of "a, then b"
    Matrix<float> before;  // the weight of "b, then a"
    Matrix<float> totals;  // of the two, over all of a's partners
};

// A pair d steps apart weighs d^-0.7. Tied items are put in a random order, stand a third of their
// number apart, and count half each way.
void transitions(const Log& log, std::uint64_t seed, const Transitions& out, int n_threads);

}  // namespace nar::choices
