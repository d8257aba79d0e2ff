// Decision trees over rows with gaps: the sum of an ensemble's leaves, and one boosting step.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::trees {

// A node's row of links. A leaf has a negative column; children come after their parent.
enum Link : std::uint8_t { split_column, if_at_most, if_above, if_missing, n_links };

struct Ensemble {
    Span<const std::int32_t> roots;
    Matrix<const std::int32_t> links;
    Span<const double> thresholds;
    Matrix<const double> values;  // nodes x outputs
};

// Writes, for each row, the sum of the values of the leaves that it reaches.
void sum_leaves(const Ensemble& ensemble, Matrix<const double> rows, Matrix<double> sums,
                int n_threads);

inline constexpr int missing_bin = 255;

struct Growth {
    Index max_depth;
    Index columns_per_split;
    Index min_leaf_rows;
    double ridge;
    std::uint64_t seed;
};

struct Tree {
    std::vector<std::int32_t> links;
    std::vector<double> thresholds;
    std::vector<double> values;
};

// The tree whose leaves are Newton steps on a loss with the given derivatives (rows x outputs).
// `bins` is columns x rows, and a cell is at most edges(column, b) if its bin is at most b.
Tree grow(Matrix<const std::uint8_t> bins, Matrix<const double> edges,
          Matrix<const double> gradients, Matrix<const double> curvatures,
          Span<const std::int32_t> rows, const Growth& growth);

}  // namespace nar::trees
