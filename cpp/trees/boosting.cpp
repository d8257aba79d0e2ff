#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/eigen.hpp"
#include "core/random.hpp"
#include "trees/trees.hpp"

namespace nar::trees {
namespace {

struct Split {
    double gain = 0;
    Index column = -1;
    int last_low_bin = 0;
    bool missing_is_low = false;
};

// Sums over rows are laid out as: the count, the gradients, the curvatures, and a spare number.
// With one output they fill one register, and `Width` is 4; otherwise it is dynamic.
template <int Width>
class Booster {
  public:
    Booster(Matrix<const std::uint8_t> bins, Matrix<const float> edges, Matrix<double> scores,
            const Growth& growth)
        : bins_(bins),
          edges_(edges),
          scores_(scores),
          growth_(growth),
          stream_(growth.seed),
          columns_(bins.rows),
          spare_(bins.cols),
          steps_(scores.cols),
          derivatives_(Table::Zero(width(), bins.cols)),
          histogram_(Table::Zero(width(), missing_bin + 1)),
          total_(Sums::Zero(width())),
          low_(total_),
          low_or_missing_(total_),
          nodes_{scores.cols} {}

    Nodes run(Loss loss, Matrix<const double> targets, Span<const double> weights) && {
        std::vector<std::int32_t> rows(bins_.cols);
        for (Index round = 0; round < growth_.n_trees; ++round) {
            stream_ = Stream(growth_.seed, growth_.first_tree + round);
            std::iota(columns_.begin(), columns_.end(), 0);
            std::iota(rows.begin(), rows.end(), 0);
            const Span<std::int32_t> all(rows);
            const Index n_seen = partition(all, spare_.data(), [&](std::int32_t) {
                return stream_.uniform() < growth_.row_share;
            });
            for (const auto row : all.first(n_seen)) {
                differentiate(loss, row, targets.row(row), weights[row]);
            }
            const std::int32_t root = add_node(all.first(n_seen), all.subspan(n_seen), 0);
            nodes_.roots.push_back(root);
        }
        return std::move(nodes_);
    }

  private:
    using Sums = Eigen::Array<double, Width, 1>;
    using Table = Eigen::Array<double, Width, Eigen::Dynamic>;

    Index n_outputs() const { return Width == 4 ? 1 : scores_.cols; }
    Index width() const { return 2 + 2 * n_outputs(); }

    void differentiate(Loss loss, Index row, const double* targets, double weight) {
        const Index n = n_outputs();
        const double* scores = scores_.row(row);
        double* out = &derivatives_(0, row);
        double* means = out + 1;
        if (loss == Loss::softmax) {
            as_array(means, n) = (as_array(scores, n) - as_array(scores, n).maxCoeff()).exp();
            as_array(means, n) /= as_array(means, n).sum();
        }
        out[0] = 1;
        for (Index k = 0; k < n; ++k) {
            if (loss == Loss::logistic) means[k] = 1 / (1 + std::exp(-scores[k]));
            if (loss == Loss::squared) means[k] = scores[k];
            out[1 + n + k] = loss == Loss::squared ? weight : weight * means[k] * (1 - means[k]);
            out[1 + k] = weight * (means[k] - targets[k]);
        }
    }

    // The tree is fitted to `rows`. The `others` only go along, to have their scores updated.
    std::int32_t add_node(Span<std::int32_t> rows, Span<std::int32_t> others, Index depth) {
        total_.setZero();
        for (const auto row : rows) total_ += derivatives_.col(row);
        const bool may_split =
            depth < growth_.max_depth && length(rows) >= 2 * growth_.min_leaf_rows;
        const Split split = may_split ? best_split(rows) : Split{};
        if (split.column < 0) return add_leaf(rows, others);

        // Adding 1 wraps the missing bin round to below all others.
        const int shift = split.missing_is_low ? 1 : 0;
        const std::uint8_t* bins = bins_.row(split.column);
        const auto is_low = [=](std::int32_t row) {
            return static_cast<std::uint8_t>(bins[row] + shift) <= split.last_low_bin + shift;
        };
        const Index n_low = partition(rows, spare_.data(), is_low);
        const Index n_others = partition(others, spare_.data(), is_low);
        const auto node = nodes_.add_split(split.column, edges_(split.column, split.last_low_bin));
        const auto low = add_node(rows.first(n_low), others.first(n_others), depth + 1);
        const auto high = add_node(rows.subspan(n_low), others.subspan(n_others), depth + 1);
        nodes_.set_children(node, low, high, split.missing_is_low);
        return node;
    }

    std::int32_t add_leaf(Span<const std::int32_t> rows, Span<const std::int32_t> others) {
        const Index n = n_outputs();
        for (Index k = 0; k < n; ++k) {
            steps_[k] =
                -growth_.leaf_factor * total_[1 + k] / (total_[1 + n + k] + growth_.prior_weight);
        }
        for (const auto some : {rows, others}) {
            for (const auto row : some) {
                for (Index k = 0; k < n; ++k) scores_(row, k) += steps_[k];
            }
        }
        return nodes_.add_leaf(steps_, 1);
    }

    // Twice the fall in the loss's quadratic model, if the rows behind `low` and the other rows
    // each take a Newton step.
    double gain(const Sums& low) const {
        const auto term = [&](auto low_g, auto all_g, auto low_h, auto all_h) {
            const auto low_ridged = low_h + growth_.prior_weight;
            const auto high_ridged = all_h - low_h + growth_.prior_weight;
            return (low_g * low_g * high_ridged + (all_g - low_g) * (all_g - low_g) * low_ridged) /
                   (low_ridged * high_ridged);
        };
        if constexpr (Width == 4) {
            return term(low[1], total_[1], low[2], total_[2]);
        } else {
            const Index n = n_outputs();
            return term(low.segment(1, n), total_.segment(1, n), low.segment(1 + n, n),
                        total_.segment(1 + n, n))
                .sum();
        }
    }

    void consider(const Sums& low, Split split, Split& best) const {
        const auto fewest = static_cast<double>(growth_.min_leaf_rows);
        if (low[0] < fewest || total_[0] - low[0] < fewest) return;
        split.gain = gain(low);
        // Splits that part the rows alike differ only by rounding, and the first of them stays.
        if (split.gain > best.gain * (1 + 1e-10)) best = split;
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
        double* const histogram = histogram_.data();
        const double* const derivatives = derivatives_.data();
        const Index stride = width();
        for (const auto row : rows) {
            Eigen::Map<Sums>(histogram + bins[row] * stride, stride) +=
                Eigen::Map<const Sums>(derivatives + row * stride, stride);
        }
        auto missing = histogram_.col(missing_bin);
        // Listed without a branch, since in a small node the empty bins come at random.
        std::array<std::uint8_t, missing_bin + 1> used{};
        Index n_used = 0;
        double n_seen = missing[0];
        for (int bin = 0; bin < missing_bin && n_seen < total_[0]; ++bin) {
            used[n_used] = static_cast<std::uint8_t>(bin);
            n_used += histogram[bin * stride] > 0 ? 1 : 0;
            n_seen += histogram[bin * stride];
        }
        low_.setZero();
        for (const int bin : Span<const std::uint8_t>(used.data(), n_used)) {
            low_ += histogram_.col(bin);
            histogram_.col(bin).setZero();
            // Where no row has a missing value, later ones follow the majority.
            consider(low_, {0, column, bin, missing[0] == 0 && 2 * low_[0] > total_[0]}, best);
            if (missing[0] > 0) {
                low_or_missing_ = low_ + missing;
                consider(low_or_missing_, {0, column, bin, true}, best);
            }
        }
        missing.setZero();
    }

    Matrix<const std::uint8_t> bins_;
    Matrix<const float> edges_;
    Matrix<double> scores_;
    Growth growth_;
    Stream stream_;
    std::vector<Index> columns_;
    std::vector<std::int32_t> spare_;
    std::vector<double> steps_;
    Table derivatives_;
    Table histogram_;
    Sums total_;
    Sums low_;
    Sums low_or_missing_;
    Nodes nodes_;
};

}  // namespace

Nodes boost(Matrix<const std::uint8_t> bins, Matrix<const float> edges, Loss loss,
            Matrix<const double> targets, Span<const double> weights, Matrix<double> scores,
            const Growth& growth) {
    growth.check(bins.cols, bins.rows);
    require(scores.cols > 0, "boosting needs an output");
    if (scores.cols == 1)
        return Booster<4>(bins, edges, scores, growth).run(loss, targets, weights);
    return Booster<Eigen::Dynamic>(bins, edges, scores, growth).run(loss, targets, weights);
}

}  // namespace nar::trees
