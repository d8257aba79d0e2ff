#include "trees/trees.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/parallel.hpp"

namespace nar::trees {
namespace {

constexpr Index tile = 256;
// From this many rows it is quicker to partition them at each split, so many at a time.
constexpr Index many_rows = 2048;
constexpr Index batch = 16384;
constexpr Index trees_per_pass = 32;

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
            const Index leaf = -1 - nodes[pair];
            if (leaf >= ensemble.values.rows) require(false, "a tree has a broken link");
            const float* values = ensemble.values.row(leaf);
            double* out = sums.row(row_of[pair]);
            for (Index k = 0; k < sums.cols; ++k) out[k] += values[k];
        }
    }
}

// Writes the leaf that each row reaches in one tree. A split moves a run of row numbers to the
// other of two lists, the low side from the front and the high side from the back.
void partition_rows(const Ensemble& ensemble, std::int32_t root, Matrix<const float> columns,
                    Matrix<std::uint16_t> lists, std::int32_t* leaves) {
    struct Run {
        std::int32_t node;
        Index list, begin, end;
    };
    std::iota(lists.row(0), lists.row(1), 0);
    std::vector<Run> pending{{root, 0, 0, columns.cols}};
    while (!pending.empty()) {
        const auto [node, list, begin, end] = pending.back();
        pending.pop_back();
        const std::uint16_t* from = lists.row(list);
        if (node < 0) {
            require(-1 - node < ensemble.values.rows, "a tree has a broken link");
            for (Index i = begin; i < end; ++i) leaves[from[i]] = -1 - node;
            continue;
        }
        require(node < ensemble.links.rows, "a tree has a broken link");
        const std::int32_t* links = ensemble.links.row(node);
        const Index column = static_cast<std::uint32_t>(links[split_column]);
        require(column < columns.rows, "a tree splits on a column that is not there");
        const float* cells = columns.row(column);
        const float threshold = ensemble.thresholds[node];
        std::uint16_t* to = lists.row(1 - list);
        Index low = begin;
        const auto split = [&](const auto& is_low) {
            // The two ends are written alike, and only one of them advances.
            for (Index i = begin, last = end - 1; i < end; ++i) {
                const std::uint16_t row = from[i];
                to[low] = to[last + low - i] = row;
                low += is_low(cells[row]) ? 1 : 0;
            }
        };
        if (links[if_missing] == links[if_at_most]) {
            split([&](float cell) { return !(cell > threshold); });
        } else {
            split([&](float cell) { return cell <= threshold; });
        }
        for (const Run& run : {Run{links[if_above], 1 - list, low, end},
                               Run{links[if_at_most], 1 - list, begin, low}}) {
            require(run.node < 0 || run.node > node, "a tree has a broken link");
            if (run.begin < run.end) pending.push_back(run);
        }
    }
}

// The same bits as sum_block, since each row adds its leaves in the trees' order.
void sum_batch(const Ensemble& ensemble, Matrix<const float> rows, Matrix<double> sums) {
    const Index n = rows.rows;
    std::vector<float> columns(rows.size());
    for (Index row = 0; row < n; ++row) {
        for (Index d = 0; d < rows.cols; ++d) columns[d * n + row] = rows(row, d);
    }
    std::vector<std::uint16_t> lists(2 * n);
    std::vector<std::int32_t> leaves(trees_per_pass * n);
    std::fill_n(sums.data, sums.size(), 0.0);
    for (Index first = 0; first < length(ensemble.roots); first += trees_per_pass) {
        const Index n_trees = std::min(trees_per_pass, length(ensemble.roots) - first);
        for (Index t = 0; t < n_trees; ++t) {
            partition_rows(ensemble, ensemble.roots[first + t], {columns.data(), rows.cols, n},
                           {lists.data(), 2, n}, &leaves[t * n]);
        }
        const Index step = std::max<Index>(2048 / std::max<Index>(sums.cols, 1), 1);
        for (Index top = 0; top < n; top += step) {
            const Index bottom = std::min(top + step, n);
            for (Index t = 0; t < n_trees; ++t) {
                const std::int32_t* leaf = &leaves[t * n];
                for (Index row = top; row < bottom && sums.cols == 1; ++row) {
                    sums.data[row] += ensemble.values.data[leaf[row]];
                }
                for (Index row = top; row < bottom && sums.cols > 1; ++row) {
                    const float* values = ensemble.values.row(leaf[row]);
                    for (Index k = 0; k < sums.cols; ++k) sums(row, k) += values[k];
                }
            }
        }
    }
}

}  // namespace

void sum_leaves(const Ensemble& ensemble, Matrix<const float> rows, Matrix<double> sums,
                int n_threads) {
    // Wide rows are not worth turning into columns for the few cells that the trees look at.
    const bool is_batch = rows.rows >= many_rows && rows.cols <= length(ensemble.roots);
    const Index size = is_batch ? rows.rows / (rows.rows / batch + 1) + 1 : tile;
    parallel_for(Blocks::of_size(rows.rows, size), n_threads, [&](Block block, int) {
        (is_batch ? sum_batch : sum_block)(ensemble,
                                           {rows.row(block.begin), block.size(), rows.cols},
                                           {sums.row(block.begin), block.size(), sums.cols});
    });
}

std::int32_t Nodes::add_leaf(Span<const double> outputs, double factor) {
    const auto leaf = static_cast<std::int32_t>(n_leaves());
    for (const double output : outputs) values.push_back(static_cast<float>(factor * output));
    return -1 - leaf;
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
