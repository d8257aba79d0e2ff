// Ensembles of decision trees over rows with missing values: extra trees, gradient boosting, and
// the sum of an ensemble's leaves.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::trees {

// A split's row of links. A root or a child is a later split's number, or ~leaf if it is negative.
enum Link : std::uint8_t { split_column, if_at_most, if_above, if_missing, n_links };

struct Ensemble {
    Span<const std::int32_t> roots;
    Matrix<const std::int32_t> links;
    Span<const float> thresholds;
    Matrix<const float> values;  // leaves x outputs
};

// Writes, for each row, the sum of the values of the leaves that it reaches.
void sum_leaves(const Ensemble& ensemble, Matrix<const float> rows, Matrix<double> sums,
                int n_threads);

// An ensemble as it is grown.
struct Nodes {
    Index n_outputs = 1;
    std::vector<std::int32_t> roots{};
    std::vector<std::int32_t> links{};
    std::vector<float> thresholds{};
    std::vector<float> values{};

    Index n_leaves() const { return length(values) / n_outputs; }
    std::int32_t add_leaf(Span<const double> outputs, double factor);
    std::int32_t add_split(Index column, float threshold);
    void set_children(std::int32_t split, std::int32_t low, std::int32_t high, bool missing_is_low);
    void append(const Nodes& other);
};

struct Growth {
    Index first_tree;  // which keys the random stream of the first of `n_trees`
    Index n_trees;
    Index max_depth;
    Index columns_per_split;
    Index min_leaf_rows;
    double row_share;  // the probability that a tree sees a row
    double prior_weight;
    double leaf_factor;  // multiplies every leaf
    std::uint64_t seed;

    void check(Index n_rows, Index n_columns) const;
};

// Extremely randomised trees (Geurts, Ernst and Wehenkel 2006). `columns` is columns x rows. Row i
// has the target values[i] in the output outputs[i], and 0 in the others: so a class is an output,
// and a regression has one. Each node's mean has its parent's as a prior worth `prior_weight`.
Nodes extra_trees(Matrix<const float> columns, Span<const std::int32_t> outputs, Index n_outputs,
                  Span<const double> values, Span<const double> weights, const Growth& growth,
                  int n_threads);

inline constexpr int missing_bin = 255;

enum class Loss : std::uint8_t { squared, logistic, softmax };

// Rounds of Newton boosting, which add to `scores` (rows x outputs, like `targets`). One tree
// serves all outputs, and `prior_weight` is the ridge penalty on its leaves. `bins` is columns x
// rows, and a cell is at most edges(column, b) if its bin is at most b.
Nodes boost(Matrix<const std::uint8_t> bins, Matrix<const float> edges, Loss loss,
            Matrix<const double> targets, Span<const double> weights, Matrix<double> scores,
            const Growth& growth);

// Moves the rows for which is_low(row) holds to the front, in order, and returns their number.
template <class Test>
Index partition(Span<std::int32_t> rows, std::int32_t* spare, const Test& is_low) {
    Index n_low = 0;
    Index n_high = 0;
    for (const std::int32_t row : rows) {
        const Index low = is_low(row) ? 1 : 0;
        rows[n_low] = row;
        spare[n_high] = row;
        n_low += low;
        n_high += 1 - low;
    }
    for (Index i = 0; i < n_high; ++i) rows[n_low + i] = spare[i];
    return n_low;
}

}  // namespace nar::trees
