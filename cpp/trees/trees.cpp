#include "trees/trees.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"

namespace nar::trees {
namespace {

constexpr Index tile = 256;

// Pairs of a tree and a row go down side by side, a level at a time, so that no step waits for the
// one before it. Links can come from an altered file, so each is checked as it is followed.
void descend(const Ensemble& ensemble, Matrix<const float> rows, const std::int32_t* row_of,
             Span<std::int32_t> nodes) {
    std::array<std::int32_t, tile> open{};
    Index n_open = 0;
    for (Index pair = 0; pair < length(nodes); ++pair) {
        open[n_open] = static_cast<std::int32_t>(pair);
        n_open += nodes[pair] >= 0 ? 1 : 0;
    }
    while (n_open > 0) {
        Index n_left = 0;
        bool forward = true;
        for (Index i = 0; i < n_open; ++i) {
            const std::int32_t pair = open[i];
            const std::int32_t node = nodes[pair];
            if (node >= ensemble.links.rows) require(false, "a tree has a broken link");
            const std::int32_t* links = ensemble.links.data + Index{node} * n_links;
            const Index column = static_cast<std::uint32_t>(links[split_column]);
            if (column >= rows.cols) require(false, "a tree splits on a column that is not there");
            const float cell = rows(row_of[pair], column);
            const std::int32_t next =
                links[if_at_most + static_cast<int>(cell > ensemble.thresholds[node]) +
                      2 * static_cast<int>(std::isnan(cell))];
            forward &= static_cast<std::uint32_t>(next) > static_cast<std::uint32_t>(node);
            nodes[pair] = next;
            open[n_left] = pair;
            n_left += next >= 0 ? 1 : 0;
        }
        require(forward, "a tree has a broken link");
        n_open = n_left;
    }
}

void sum_block(const Ensemble& ensemble, Matrix<const float> rows, Matrix<double> sums) {
    const Index trees_per_tile = tile / rows.rows;
    std::array<std::int32_t, tile> row_of{};
    std::array<std::int32_t, tile> nodes{};
    for (Index pair = 0; pair < tile; ++pair) {
        row_of[pair] = static_cast<std::int32_t>(pair % rows.rows);
    }
    std::fill_n(sums.data, sums.size(), 0.0);
    for (Index first = 0; first < length(ensemble.roots); first += trees_per_tile) {
        const Index n_trees = std::min(trees_per_tile, length(ensemble.roots) - first);
        for (Index t = 0; t < n_trees; ++t) {
            std::fill_n(&nodes[t * rows.rows], rows.rows, ensemble.roots[first + t]);
        }
        const Index n_pairs = n_trees * rows.rows;
        descend(ensemble, rows, row_of.data(), Span<std::int32_t>(nodes.data(), n_pairs));
        for (Index pair = 0; pair < n_pairs; ++pair) {
            const Index leaf = ~nodes[pair];
            if (leaf >= ensemble.values.rows) require(false, "a tree has a broken link");
            const float* values = ensemble.values.row(leaf);
            double* out = sums.row(row_of[pair]);
            for (Index k = 0; k < sums.cols; ++k) out[k] += values[k];
        }
    }
}

}  // namespace

void sum_leaves(const Ensemble& ensemble, Matrix<const float> rows, Matrix<double> sums,
                int n_threads) {
    parallel_for(Blocks::of_size(rows.rows, tile), n_threads, [&](Block block, int) {
        sum_block(ensemble, {rows.row(block.begin), block.size(), rows.cols},
                  {sums.row(block.begin), block.size(), sums.cols});
    });
}

std::int32_t Nodes::add_leaf(Span<const double> outputs, double factor) {
    const auto leaf = static_cast<std::int32_t>(n_leaves());
    for (const double output : outputs) values.push_back(static_cast<float>(factor * output));
    return ~leaf;
}

std::int32_t Nodes::add_split(Index column, float threshold) {
    links.insert(links.end(), n_links, static_cast<std::int32_t>(column));
    thresholds.push_back(threshold);
    return static_cast<std::int32_t>(thresholds.size() - 1);
}

void Nodes::set_children(std::int32_t split, std::int32_t low, std::int32_t high,
                         bool missing_is_low) {
    std::int32_t* row = &links[Index{split} * n_links];
    row[if_at_most] = low;
    row[if_above] = high;
    row[if_missing] = missing_is_low ? low : high;
}

void Nodes::append(const Nodes& other) {
    require(n_leaves() + other.n_leaves() < std::numeric_limits<std::int32_t>::max(),
            "the trees have too many leaves");
    const auto splits_before = static_cast<std::int32_t>(thresholds.size());
    const auto leaves_before = static_cast<std::int32_t>(n_leaves());
    const auto moved = [&](std::int32_t node) {
        return node < 0 ? node - leaves_before : node + splits_before;
    };
    for (const auto root : other.roots) roots.push_back(moved(root));
    for (Index i = 0; i < length(other.links); ++i) {
        links.push_back(i % n_links == split_column ? other.links[i] : moved(other.links[i]));
    }
    thresholds.insert(thresholds.end(), other.thresholds.begin(), other.thresholds.end());
    values.insert(values.end(), other.values.begin(), other.values.end());
}

void Growth::check(Index n_rows, Index n_columns) const {
    require(n_rows > 0 && n_rows < std::numeric_limits<std::int32_t>::max(),
            "trees need from 1 to 2^31 rows");
    require(n_trees >= 0, "the number of trees cannot be negative");
    require(max_depth >= 0 && max_depth <= 200, "the depth must be from 0 to 200");
    require(columns_per_split <= n_columns, "more columns are asked for than there are");
    require(min_leaf_rows > 0 && prior_weight > 0, "leaves need rows and a positive prior weight");
}

}  // namespace nar::trees
