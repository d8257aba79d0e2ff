// The tree whose leaves hold like donors. The twin is tests/reference/donors.py.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::donors {

// What is known of the donors' cells: a score that orders them, and a class for each level or
// point mass.
struct Targets {
    std::vector<double> ranks;
    std::vector<std::int32_t> classes;
};

// The nodes lie in preorder, so the low child follows its parent. The root is its own parent.
struct Node {
    std::int32_t parent = 0;
    std::int32_t column = -1;  // none in a leaf
    std::int32_t high = 0;
    float threshold = 0;
};

// Splits a node where the donors' cells clearly differ, and otherwise at the median of the
// prediction that varies most, so that no leaf is made alike by chance. `columns` is columns x
// donors, and its last `n_predictions` are predictions of the cell.
std::vector<Node> grow(Matrix<const float> columns, Index n_predictions, const Targets& targets);

// The positions of `cells` in ascending order, with ties as they came.
void sort_positions(Span<const float> cells, Span<std::int32_t> positions);

}  // namespace nar::donors
