#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "trees/trees.hpp"

namespace nar::trees {
namespace {

struct Targets {
    Span<const std::int32_t> outputs;
    Span<const double> values;
    Span<const double> weights;
};

struct Sums {
    double rows = 0;
    double weight = 0;
    double value = 0;  // weighted

    Sums operator+(const Sums& other) const {
        return {rows + other.rows, weight + other.weight, value + other.value};
    }
};

// A node's rows are sorted by output, so each output that is present has one run of them.
struct Run {
    Index end;
    Sums total;
    Sums low;
    Sums missing;
};

struct Split {
    double gain = 0;
    Index column = -1;
    float threshold = 0;
    bool missing_is_low = false;
};

class Grower {
  public:
    Grower(Matrix<const float> columns, const Targets& targets, Index n_outputs,
           const Growth& growth, Index tree)
        : columns_(columns),
          targets_(targets),
          growth_(growth),
          stream_(growth.seed, tree),
          order_(columns.rows),
          means_((growth.max_depth + 2) * n_outputs),
          nodes_{n_outputs} {
        std::iota(order_.begin(), order_.end(), 0);
    }

    Nodes grow(Span<const std::int32_t> sorted_rows, Span<const double> overall_means) && {
        std::vector<std::int32_t> rows;
        for (const auto row : sorted_rows) {
            if (stream_.uniform() < growth_.row_share) rows.push_back(row);
        }
        spare_.resize(rows.size());
        cells_.resize(rows.size());
        weights_.resize(rows.size());
        values_.resize(rows.size());
        std::ranges::copy(overall_means, means_.begin());
        const std::int32_t root = add_node(rows, 0);
        nodes_.roots.push_back(root);
        return std::move(nodes_);
    }

  private:
    std::int32_t add_node(Span<std::int32_t> rows, Index depth) {
        const bool varies = gather(rows);
        const Span<double> means(&means_[(depth + 1) * nodes_.n_outputs], nodes_.n_outputs);
        const double* parent = means.data() - nodes_.n_outputs;
        const double unit = 1 / (total_.weight + growth_.prior_weight);
        for (Index k = 0; k < length(means); ++k) {
            means[k] = growth_.prior_weight * unit * parent[k];
        }
        for (const Run& run : runs_) {
            means[targets_.outputs[rows[run.end - 1]]] += run.total.value * unit;
        }
        const bool may_split =
            varies && depth < growth_.max_depth && length(rows) >= 2 * growth_.min_leaf_rows;
        const Split split = may_split ? best_split(rows) : Split{};
        if (split.column < 0) return nodes_.add_leaf(means, growth_.leaf_factor);

        const float* column = columns_.row(split.column);
        const Index n_low = partition(rows, spare_.data(), [&](std::int32_t row) {
            return split.missing_is_low ? !(column[row] > split.threshold)
                                        : column[row] <= split.threshold;
        });
        const auto node = nodes_.add_split(split.column, split.threshold);
        const auto low = add_node(rows.first(n_low), depth + 1);
        const auto high = add_node(rows.subspan(n_low), depth + 1);
        nodes_.set_children(node, low, high, split.missing_is_low);
        return node;
    }

    // Lines up the rows' weights and targets, and says whether the targets differ.
    bool gather(Span<const std::int32_t> rows) {
        runs_.clear();
        total_ = {};
        bool varies = false;
        for (Index i = 0; i < length(rows);) {
            const std::int32_t first = rows[i];
            Sums sums;
            for (; i < length(rows) && targets_.outputs[rows[i]] == targets_.outputs[first]; ++i) {
                const double value = targets_.values[rows[i]];
                varies |= value != targets_.values[first];
                weights_[i] = targets_.weights[rows[i]];
                values_[i] = weights_[i] * value;
                sums = sums + Sums{1, weights_[i], values_[i]};
            }
            runs_.push_back({i, sums, {}, {}});
            total_ = total_ + sums;
        }
        return varies || runs_.size() > 1;
    }

    Split best_split(Span<const std::int32_t> rows) {
        Split best;
        Index n_tried = 0;
        for (Index i = 0; i < length(order_) && n_tried < growth_.columns_per_split; ++i) {
            std::swap(order_[i], order_[i + stream_.below(length(order_) - i)]);
            n_tried += try_column(order_[i], rows, best) ? 1 : 0;
        }
        return best;
    }

    // One threshold, uniform over the column's range. A constant column does not count as a try.
    bool try_column(Index column, Span<const std::int32_t> rows, Split& best) {
        const float* all_cells = columns_.row(column);
        float lowest = std::numeric_limits<float>::max();
        float highest = -lowest;
        Index n_missing = 0;
        for (Index i = 0; i < length(rows); ++i) {
            const float cell = cells_[i] = all_cells[rows[i]];
            lowest = cell < lowest ? cell : lowest;
            highest = cell > highest ? cell : highest;
            n_missing += std::isnan(cell) ? 1 : 0;
        }
        if (lowest > highest || (lowest == highest && n_missing == 0)) return false;
        const auto threshold =
            static_cast<float>(std::lerp(double{lowest}, double{highest}, stream_.uniform()));

        Index begin = 0;
        double n_low = 0;
        for (Run& run : runs_) {
            run.low = sum_where(begin, run.end, [&](float cell) { return cell <= threshold; });
            run.missing = n_missing > 0
                              ? sum_where(begin, run.end, [](float x) { return std::isnan(x); })
                              : Sums{};
            n_low += run.low.rows;
            begin = run.end;
        }
        // Where no row has a missing value, later ones follow the majority.
        consider({0, column, threshold, n_missing == 0 && 2 * n_low > total_.rows}, best);
        if (n_missing > 0) consider({0, column, threshold, true}, best);
        return true;
    }

    template <class Test>
    Sums sum_where(Index begin, Index end, const Test& test) const {
        static constexpr double as_number[] = {0, 1};  // a branch here would be mispredicted
        Sums sums;
        for (Index i = begin; i < end; ++i) {
            const double chosen = as_number[static_cast<int>(test(cells_[i]))];
            sums = sums + Sums{chosen, chosen * weights_[i], chosen * values_[i]};
        }
        return sums;
    }

    // The fall in the weighted sum of squares, up to a constant. For classes it is Gini's.
    void consider(Split split, Split& best) const {
        Sums low;
        double low_squares = 0;
        double high_squares = 0;
        for (const Run& run : runs_) {
            const Sums part = split.missing_is_low ? run.low + run.missing : run.low;
            low = low + part;
            low_squares += part.value * part.value;
            high_squares += (run.total.value - part.value) * (run.total.value - part.value);
        }
        const auto fewest = static_cast<double>(growth_.min_leaf_rows);
        const double high_weight = total_.weight - low.weight;
        if (low.rows < fewest || total_.rows - low.rows < fewest) return;
        if (low.weight <= 0 || high_weight <= 0) return;
        split.gain = low_squares / low.weight + high_squares / high_weight;
        // Columns that part the rows alike differ only by rounding, and the first of them stays.
        if (best.column < 0 || split.gain > best.gain * (1 + 1e-10)) best = split;
    }

    Matrix<const float> columns_;
    Targets targets_;
    Growth growth_;
    Stream stream_;
    std::vector<Index> order_;
    std::vector<double> means_;  // of the overall sample, and of each node down to this one
    Nodes nodes_;
    std::vector<std::int32_t> spare_;
    std::vector<float> cells_;
    std::vector<double> weights_;
    std::vector<double> values_;
    std::vector<Run> runs_;
    Sums total_;
};

}  // namespace

Nodes extra_trees(Matrix<const float> columns, Span<const std::int32_t> outputs, Index n_outputs,
                  Span<const double> values, Span<const double> weights, const Growth& growth,
                  int n_threads) {
    growth.check(columns.cols, columns.rows);
    require_within(outputs, 0, n_outputs, "a class is out of range");
    std::vector<std::int32_t> rows(columns.cols);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::stable_sort(rows, {}, [&](std::int32_t row) { return outputs[row]; });
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<double> means(n_outputs);
    for (const auto row : rows) means[outputs[row]] += weights[row] * values[row] / total;

    std::vector<Nodes> trees(growth.n_trees);
    parallel_for(growth.n_trees, n_threads, [&](Index tree, int) {
        trees[tree] =
            Grower(columns, {outputs, values, weights}, n_outputs, growth, growth.first_tree + tree)
                .grow(rows, means);
    });
    Nodes forest{n_outputs};
    for (Nodes& tree : trees) forest.append(std::exchange(tree, {}));
    return forest;
}

}  // namespace nar::trees
