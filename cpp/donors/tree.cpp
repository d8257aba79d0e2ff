#include "donors/tree.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace nar::donors {
namespace {

// Predictions were fitted to the donors, so of two near equals the plain column is the safer split.
constexpr double prediction_discount = 0.95;
// The fewest donors on either side of a split that has evidence, and of one that has none.
constexpr Index fewest_rows = 4;
constexpr Index fewest_leaf_rows = 8;

// The first `n_low` donors of a node, in the order of `column`, go to the low side.
struct Split {
    Index column = -1;
    Index n_low = 0;
    double evidence = 0;
};

struct Range {
    Index begin, end;

    Index size() const { return end - begin; }
};

struct Totals {
    double mean_rank = 0;
    double squares = 0;
    std::vector<std::int32_t> classes;  // those that occur
};

class Grower {
  public:
    Grower(Matrix<const float> donors, Index n_predictions, const Targets& targets)
        : donors_(donors),
          n_predictions_(n_predictions),
          targets_(targets),
          leaf_rows_(std::max(static_cast<Index>(std::sqrt(donors.cols)), fewest_leaf_rows)),
          significance_(std::sqrt(9 + 2 * std::log(donors.rows))),  // 3, and more for each column
          sorted_(donors.size()),
          is_low_(donors.cols),
          x_log_x_(donors.cols + 1),
          counts_(*std::ranges::max_element(targets.classes) + 1),
          low_counts_(counts_),
          spare_(donors.cols) {
        for (Index n = 1; n <= donors.cols; ++n) x_log_x_[n] = n * std::log(n);
        for (Index column = 0; column < donors.rows; ++column) {
            sort_positions(Span<const float>(donors.row(column), donors.cols),
                           rows_of({0, donors.cols}, column));
        }
    }

    std::vector<Node> grow() {
        std::vector<Node> nodes;
        std::vector<std::pair<Range, std::int32_t>> pending{{{0, donors_.cols}, 0}};
        while (!pending.empty()) {
            const auto [range, parent] = pending.back();
            pending.pop_back();
            const auto id = static_cast<std::int32_t>(nodes.size());
            nodes.push_back({.parent = parent});
            nodes[parent].high = id;  // the high child comes last
            if (const Split split = choose_split(range); split.column >= 0) {
                nodes[id].column = static_cast<std::int32_t>(split.column);
                nodes[id].threshold = divide(range, split);
                pending.push_back({{range.begin + split.n_low, range.end}, id});
                pending.push_back({{range.begin, range.begin + split.n_low}, id});
            }
        }
        return nodes;
    }

  private:
    Span<std::int32_t> rows_of(Range node, Index column) {
        return Span<std::int32_t>(sorted_).subspan(column * donors_.cols + node.begin, node.size());
    }

    Split choose_split(Range node) {
        if (node.size() < 2 * fewest_rows) return {};
        const Totals totals = count(node);
        const bool is_pure = length(totals.classes) == 1 && totals.squares == 0;
        Split best;
        for (Index column = 0; column < donors_.rows && !is_pure; ++column) {
            const Split split = best_cut(node, column, totals);
            if (split.evidence > best.evidence) best = split;
        }
        for (const auto kind : totals.classes) counts_[kind] = 0;
        if (is_pure) return {};
        return best.evidence > significance_ ? best : median_cut(node);
    }

    // Leaves the size of each class in counts_.
    Totals count(Range node) {
        const auto rows = rows_of(node, 0);
        const double origin = targets_.ranks[rows[0]];
        Totals totals;
        double sum = 0;
        for (const auto row : rows) {
            const double rank = targets_.ranks[row] - origin;
            sum += rank;
            totals.squares += rank * rank;
            const auto kind = targets_.classes[row];
            if (counts_[kind]++ == 0) totals.classes.push_back(kind);
        }
        totals.mean_rank = origin + sum / node.size();
        totals.squares -= sum * sum / node.size();
        return totals;
    }

    // The evidence for a cut is the larger of two normal deviates: sqrt(n R^2) for the ranks, and
    // sqrt(G) - sqrt(df) + 1 for the classes, whose likelihood-ratio statistic is G.
    Split best_cut(Range node, Index column, const Totals& totals) {
        const auto rows = rows_of(node, column);
        const float* cells = donors_.row(column);
        const Index n = node.size();
        Split by_rank{column};
        Split by_class{column};
        double low_sum = 0;
        double log_likelihood = x_log_x_[n];
        for (Index n_low = 1; n_low <= n - fewest_rows; ++n_low) {
            const auto row = rows[n_low - 1];
            const auto kind = targets_.classes[row];
            const Index low = low_counts_[kind]++;
            const Index high = counts_[kind] - low;
            log_likelihood += x_log_x_[low + 1] - x_log_x_[low];
            log_likelihood += x_log_x_[high - 1] - x_log_x_[high];
            low_sum += targets_.ranks[row] - totals.mean_rank;
            if (n_low < fewest_rows || cells[row] == cells[rows[n_low]]) continue;
            const double between = low_sum * low_sum / static_cast<double>(n_low * (n - n_low));
            const double gain = log_likelihood - x_log_x_[n_low] - x_log_x_[n - n_low];
            if (between > by_rank.evidence) by_rank = {column, n_low, between};
            if (gain > by_class.evidence) by_class = {column, n_low, gain};
        }
        for (const auto kind : totals.classes) low_counts_[kind] = 0;

        const Index df = length(totals.classes) - 1;
        by_rank.evidence =
            totals.squares > 0 ? n * std::sqrt(by_rank.evidence / totals.squares) : 0;
        by_class.evidence = df > 0 ? std::sqrt(2 * by_class.evidence) - std::sqrt(df) + 1 : 0;
        Split best = by_class.evidence > by_rank.evidence ? by_class : by_rank;
        if (column >= donors_.rows - n_predictions_) best.evidence *= prediction_discount;
        return best;
    }

    Split median_cut(Range node) {
        Split best;
        const Index n = node.size();
        for (Index column = donors_.rows - n_predictions_; column < donors_.rows; ++column) {
            const auto rows = rows_of(node, column);
            const auto cell = [&](Index i) { return donors_(column, rows[i]); };
            Index cut = 0;
            for (Index i = leaf_rows_; i <= n - leaf_rows_; ++i) {
                const bool is_nearer = std::abs(2 * i - n) < std::abs(2 * cut - n);
                if (is_nearer && cell(i - 1) < cell(i)) cut = i;
            }
            const double spread = cell(n - 1 - n / 8) - cell(n / 8);
            if (cut > 0 && spread > best.evidence) best = {column, cut, spread};
        }
        return best;
    }

    // Keeps each column's donors sorted on both sides, and returns the threshold.
    float divide(Range node, const Split& split) {
        const auto rows = rows_of(node, split.column);
        const float low = donors_(split.column, rows[split.n_low - 1]);
        const float high = donors_(split.column, rows[split.n_low]);
        for (Index i = 0; i < node.size(); ++i) is_low_[rows[i]] = i < split.n_low ? 1 : 0;
        for (Index column = 0; column < donors_.rows; ++column) {
            const auto part = rows_of(node, column);
            Index n_low = 0;
            Index n_high = 0;
            for (const auto row : part) {
                part[n_low] = spare_[n_high] = row;
                n_low += is_low_[row];
                n_high += 1 - is_low_[row];
            }
            std::copy_n(spare_.begin(), n_high, part.begin() + n_low);
        }
        const float middle = std::midpoint(low, high);
        return middle < high ? middle : low;
    }

    Matrix<const float> donors_;
    Index n_predictions_;
    const Targets& targets_;
    Index leaf_rows_;
    double significance_;
    std::vector<std::int32_t> sorted_;  // columns x donors
    std::vector<std::uint8_t> is_low_;
    std::vector<double> x_log_x_;
    std::vector<std::int32_t> counts_, low_counts_, spare_;
};

}  // namespace

std::vector<Node> grow(Matrix<const float> columns, Index n_predictions, const Targets& targets) {
    const auto is_finite = [](float cell) { return std::isfinite(cell); };
    require(std::all_of(columns.data, columns.data + columns.size(), is_finite),
            "the donors' features and predictions must be finite");
    return Grower(columns, n_predictions, targets).grow();
}

// A radix sort, a byte at a time, of keys whose bits are in the order of the floats.
void sort_positions(Span<const float> cells, Span<std::int32_t> positions) {
    std::vector<std::uint64_t> items(cells.size());
    std::vector<std::uint64_t> spare(cells.size());
    std::array<std::array<std::int32_t, 256>, 4> starts{};
    for (Index i = 0; i < length(cells); ++i) {
        const auto bits = std::bit_cast<std::uint32_t>(cells[i] + 0.0F);
        const std::uint32_t key = bits ^ ((bits >> 31) != 0 ? 0xffffffff : 0x80000000);
        items[i] = std::uint64_t{key} << 32 | static_cast<std::uint64_t>(i);
        for (unsigned byte = 0; byte < 4; ++byte) ++starts[byte][key >> (8U * byte) & 255U];
    }
    for (unsigned byte = 0; byte < 4; ++byte) {
        auto& next = starts[byte];
        std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
        for (const auto item : items) spare[next[item >> (32U + 8U * byte) & 255U]++] = item;
        items.swap(spare);
    }
    for (Index i = 0; i < length(cells); ++i) positions[i] = static_cast<std::int32_t>(items[i]);
}

}  // namespace nar::donors
