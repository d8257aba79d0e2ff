#include "trees/trees.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace nar::trees {
namespace {

// Links can come from an altered file, so each one is checked as it is followed.
Index find_leaf(const Ensemble& ensemble, Index node, Span<const double> row) {
    for (Index parent = -1;;) {
        require(node > parent && node < ensemble.links.rows, "a tree has a broken link");
        const std::int32_t* links = ensemble.links.row(node);
        if (links[split_column] < 0) return node;
        require(links[split_column] < length(row), "a tree splits on a column that is not there");
        const double cell = row[links[split_column]];
        const Link side = cell <= ensemble.thresholds[node] ? if_at_most : if_above;
        parent = node;
        node = links[std::isnan(cell) ? if_missing : side];
    }
}

struct Split {
    double gain = 0;
    Index column = -1;
    int last_low_bin = 0;
    bool missing_is_low = false;
};

// Sums over rows are laid out as: the count, the gradients, the curvatures.
class Grower {
  public:
    Grower(Matrix<const std::uint8_t> bins, Matrix<const double> edges,
           Matrix<const double> gradients, Matrix<const double> curvatures, const Growth& growth)
        : bins_(bins),
          edges_(edges),
          gradients_(gradients),
          curvatures_(curvatures),
          growth_(growth),
          n_outputs_(gradients.cols),
          width_(1 + 2 * n_outputs_),
          stream_(growth.seed),
          columns_(bins.rows),
          histogram_((missing_bin + 1) * width_),
          total_(width_),
          low_(width_),
          low_or_missing_(width_) {
        std::iota(columns_.begin(), columns_.end(), 0);
    }

    Tree tree;

    std::int32_t add_node(Span<std::int32_t> rows, Index depth) {
        const auto node = static_cast<std::int32_t>(tree.thresholds.size());
        std::ranges::fill(total_, 0.0);
        for (const auto row : rows) add_row(row, total_.data());
        tree.links.insert(tree.links.end(), n_links, -1);
        tree.thresholds.push_back(0.0);
        for (Index k = 1; k <= n_outputs_; ++k) {
            tree.values.push_back(-total_[k] / (total_[k + n_outputs_] + growth_.ridge));
        }
        if (depth == growth_.max_depth || length(rows) < 2 * growth_.min_leaf_rows) return node;

        const Split split = best_split(rows);
        if (split.column < 0) return node;
        const auto high = std::ranges::stable_partition(rows, [&](std::int32_t row) {
            const int bin = bins_(split.column, row);
            return bin == missing_bin ? split.missing_is_low : bin <= split.last_low_bin;
        });
        const auto low_child = add_node(rows.first(rows.size() - high.size()), depth + 1);
        const auto high_child = add_node(rows.last(high.size()), depth + 1);
        const std::array links{static_cast<std::int32_t>(split.column), low_child, high_child,
                               split.missing_is_low ? low_child : high_child};
        std::ranges::copy(links, tree.links.begin() + Index{node} * n_links);
        tree.thresholds[node] = edges_(split.column, split.last_low_bin);
        return node;
    }

  private:
    void add_row(Index row, double* sums) const {
        sums[0] += 1;
        for (Index k = 0; k < n_outputs_; ++k) {
            sums[1 + k] += gradients_(row, k);
            sums[1 + n_outputs_ + k] += curvatures_(row, k);
        }
    }

    // Twice the fall in the loss's quadratic model, if the rows behind `low` and the other rows
    // each take a Newton step.
    double gain(const std::vector<double>& low) const {
        const double* g = &low[1];
        const double* all_g = &total_[1];
        const Index n = n_outputs_;
        const auto low_g = as_array(g, n);
        const auto high_g = as_array(all_g, n) - low_g;
        const auto low_h = as_array(g + n, n) + growth_.ridge;
        const auto high_h = as_array(all_g + n, n) - as_array(g + n, n) + growth_.ridge;
        return ((low_g.square() * high_h + high_g.square() * low_h) / (low_h * high_h)).sum();
    }

    void consider(const std::vector<double>& low, Split split, Split& best) const {
        const auto fewest = static_cast<double>(growth_.min_leaf_rows);
        if (low[0] < fewest || total_[0] - low[0] < fewest) return;
        split.gain = gain(low);
        if (split.gain > best.gain) best = split;
    }

    Split best_split(Span<const std::int32_t> rows) {
        Split best{.gain = gain(total_) + 1e-9};
        for (Index i = 0; i < growth_.columns_per_split; ++i) {
            std::swap(columns_[i], columns_[i + stream_.below(length(columns_) - i)]);
            try_column(columns_[i], rows, best);
        }
        return best;
    }

    // Leaves the histogram empty again.
    void try_column(Index column, Span<const std::int32_t> rows, Split& best) {
        const std::uint8_t* bins = bins_.row(column);
        for (const auto row : rows) add_row(row, &histogram_[bins[row] * width_]);
        double* missing = &histogram_[missing_bin * width_];
        std::ranges::fill(low_, 0.0);
        for (int bin = 0; bin < missing_bin && low_[0] + missing[0] < total_[0]; ++bin) {
            double* sums = &histogram_[bin * width_];
            if (sums[0] == 0) continue;
            for (Index k = 0; k < width_; ++k) {
                low_[k] += std::exchange(sums[k], 0.0);
                low_or_missing_[k] = low_[k] + missing[k];
            }
            // Where no row has a gap, later gaps follow the majority.
            consider(low_, {0, column, bin, missing[0] == 0 && 2 * low_[0] > total_[0]}, best);
            if (missing[0] > 0) consider(low_or_missing_, {0, column, bin, true}, best);
        }
        std::fill_n(missing, width_, 0.0);
    }

    Matrix<const std::uint8_t> bins_;
    Matrix<const double> edges_;
    Matrix<const double> gradients_;
    Matrix<const double> curvatures_;
    Growth growth_;
    Index n_outputs_;
    Index width_;
    Stream stream_;
    std::vector<Index> columns_;
    std::vector<double> histogram_;
    std::vector<double> total_;
    std::vector<double> low_;
    std::vector<double> low_or_missing_;
};

}  // namespace

void sum_leaves(const Ensemble& ensemble, Matrix<const double> rows, Matrix<double> sums,
                int n_threads) {
    parallel_for(Blocks::of_size(rows.rows, 512), n_threads, [&](Block block, int) {
        std::fill(sums.row(block.begin), sums.row(block.end), 0.0);
        for (const auto root : ensemble.roots) {
            for (Index i = block.begin; i < block.end; ++i) {
                const Index leaf =
                    find_leaf(ensemble, root, Span<const double>(rows.row(i), rows.cols));
                for (Index k = 0; k < sums.cols; ++k) sums(i, k) += ensemble.values(leaf, k);
            }
        }
    });
}

Tree grow(Matrix<const std::uint8_t> bins, Matrix<const double> edges,
          Matrix<const double> gradients, Matrix<const double> curvatures,
          Span<const std::int32_t> rows, const Growth& growth) {
    require_within(rows, 0, bins.cols, "a row is out of range");
    require(growth.max_depth >= 0 && growth.max_depth <= 30, "the depth must be from 0 to 30");
    require(growth.columns_per_split <= bins.rows, "more columns are asked for than there are");
    require(growth.min_leaf_rows > 0 && growth.ridge > 0, "leaves need rows and a positive ridge");
    std::vector<std::int32_t> order(rows.begin(), rows.end());
    Grower grower(bins, edges, gradients, curvatures, growth);
    grower.add_node(order, 0);
    return std::move(grower.tree);
}

}  // namespace nar::trees
