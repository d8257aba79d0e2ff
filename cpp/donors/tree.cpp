#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "donors/donors.hpp"

namespace nar::donors {
namespace {

// Guides were fitted to the donors, so of two near equals the plain column is the safer split.
constexpr double guide_discount = 0.95;
constexpr Index most_donors = 1'000'000'000;
constexpr Index cells_for_threads = 50'000;

// The first `n_low` donors of a node, in the order of `column`, go to the low side.
struct Split {
    Index column = -1;
    Index n_low = 0;
    double evidence = 0;
};

struct Node {
    std::int32_t parent;
    Index begin, end;
    Index first_recipient, end_recipient;

    Index size() const { return end - begin; }
};

struct Totals {
    double mean_rank = 0;
    double squares = 0;
    std::vector<std::int32_t> classes;  // those that occur
};

class Grower {
  public:
    Grower(Matrix<const double> donors, Matrix<const double> recipients, const Targets& targets,
           const Growth& growth, int n_threads)
        : donors_(donors),
          recipients_(recipients),
          targets_(targets),
          growth_(growth),
          n_threads_(n_threads),
          sorted_(donors.size()),
          waiting_(recipients.cols),
          is_low_(donors.cols),
          x_log_x_(donors.cols + 1),
          counts_(*std::ranges::max_element(targets.classes) + 1),
          low_counts_(n_threads, counts_),
          spare_(n_threads),
          splits_(donors.rows) {
        std::iota(waiting_.begin(), waiting_.end(), 0);
        for (Index n = 1; n <= donors.cols; ++n) x_log_x_[n] = n * std::log(n);
        each_column(donors.cols, [&](Index column, int) { sort_donors(column); });
    }

    Tree grow() {
        Tree tree;
        tree.leaves.resize(recipients_.cols);
        std::vector<Node> pending{{0, 0, donors_.cols, 0, recipients_.cols}};
        while (!pending.empty()) {
            const Node node = pending.back();
            pending.pop_back();
            const auto id = static_cast<std::int32_t>(length(tree.links) / n_links);
            for (const Index link : {node.begin, node.end, Index{node.parent}}) {
                tree.links.push_back(static_cast<std::int32_t>(link));
            }
            if (const Split split = choose_split(node); split.column >= 0) {
                const Index middle = node.begin + split.n_low;
                const Index first_high = divide(node, split);
                pending.push_back({id, middle, node.end, first_high, node.end_recipient});
                pending.push_back({id, node.begin, middle, node.first_recipient, first_high});
                continue;
            }
            for (Index i = node.first_recipient; i < node.end_recipient; ++i) {
                tree.leaves[waiting_[i]] = id;
            }
        }
        tree.order.assign(sorted_.end() - donors_.cols, sorted_.end());
        return tree;
    }

  private:
    template <class Body>
    void each_column(Index n_rows, const Body& body) {
        const bool is_large = n_rows * donors_.rows >= cells_for_threads;
        parallel_for(donors_.rows, is_large ? n_threads_ : 1, body);
    }

    Span<std::int32_t> rows_of(const Node& node, Index column) {
        return Span<std::int32_t>(sorted_).subspan(column * donors_.cols + node.begin, node.size());
    }

    void sort_donors(Index column) {
        std::vector<std::pair<double, std::int32_t>> cells(donors_.cols);
        for (std::int32_t row = 0; row < donors_.cols; ++row) {
            cells[row] = {donors_(column, row), row};
        }
        std::sort(cells.begin(), cells.end());
        for (Index i = 0; i < donors_.cols; ++i) {
            sorted_[column * donors_.cols + i] = cells[i].second;
        }
    }

    Split choose_split(const Node& node) {
        if (node.size() < 2 * growth_.fewest_rows) return {};
        const Totals totals = count(node);
        const bool is_pure = length(totals.classes) == 1 && totals.squares == 0;
        if (!is_pure) {
            each_column(node.size(), [&](Index column, int thread) {
                splits_[column] = best_cut(node, column, totals, low_counts_[thread]);
            });
        }
        for (const auto kind : totals.classes) counts_[kind] = 0;
        if (is_pure) return {};
        const Split best = *std::ranges::max_element(splits_, {}, &Split::evidence);
        return best.evidence > growth_.significance ? best : median_cut(node);
    }

    // Leaves the size of each class in counts_.
    Totals count(const Node& node) {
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
    Split best_cut(const Node& node, Index column, const Totals& totals,
                   std::vector<std::int32_t>& low_counts) {
        const auto rows = rows_of(node, column);
        const double* cells = donors_.row(column);
        const Index n = node.size();
        Split by_rank{column};
        Split by_class{column};
        double low_sum = 0;
        double log_likelihood = x_log_x_[n];
        for (Index n_low = 1; n_low <= n - growth_.fewest_rows; ++n_low) {
            const auto row = rows[n_low - 1];
            const auto kind = targets_.classes[row];
            const Index low = low_counts[kind]++;
            const Index high = counts_[kind] - low;
            log_likelihood += x_log_x_[low + 1] - x_log_x_[low];
            log_likelihood += x_log_x_[high - 1] - x_log_x_[high];
            low_sum += targets_.ranks[row] - totals.mean_rank;
            if (n_low < growth_.fewest_rows || cells[row] == cells[rows[n_low]]) continue;
            const double between = low_sum * low_sum / static_cast<double>(n_low * (n - n_low));
            const double gain = log_likelihood - x_log_x_[n_low] - x_log_x_[n - n_low];
            if (between > by_rank.evidence) by_rank = {column, n_low, between};
            if (gain > by_class.evidence) by_class = {column, n_low, gain};
        }
        for (const auto kind : totals.classes) low_counts[kind] = 0;

        const Index df = length(totals.classes) - 1;
        by_rank.evidence =
            totals.squares > 0 ? n * std::sqrt(by_rank.evidence / totals.squares) : 0;
        by_class.evidence = df > 0 ? std::sqrt(2 * by_class.evidence) - std::sqrt(df) + 1 : 0;
        Split best = by_class.evidence > by_rank.evidence ? by_class : by_rank;
        if (column >= donors_.rows - growth_.n_guides) best.evidence *= guide_discount;
        return best;
    }

    Split median_cut(const Node& node) {
        Split best;
        const Index n = node.size();
        for (Index column = donors_.rows - growth_.n_guides; column < donors_.rows; ++column) {
            const auto rows = rows_of(node, column);
            const auto cell = [&](Index i) { return donors_(column, rows[i]); };
            Index cut = 0;
            for (Index i = growth_.leaf_rows; i <= n - growth_.leaf_rows; ++i) {
                const bool is_nearer = std::abs(2 * i - n) < std::abs(2 * cut - n);
                if (is_nearer && cell(i - 1) < cell(i)) cut = i;
            }
            const double spread = cell(n - 1 - n / 8) - cell(n / 8);
            if (cut > 0 && spread > best.evidence) best = {column, cut, spread};
        }
        return best;
    }

    // Keeps each column's donors sorted on both sides. Returns where the high recipients begin.
    Index divide(const Node& node, const Split& split) {
        const auto rows = rows_of(node, split.column);
        const double threshold = std::midpoint(donors_(split.column, rows[split.n_low - 1]),
                                               donors_(split.column, rows[split.n_low]));
        for (Index i = 0; i < node.size(); ++i) is_low_[rows[i]] = i < split.n_low ? 1 : 0;
        each_column(node.size(), [&](Index column, int thread) {
            const auto part = rows_of(node, column);
            auto& high = spare_[thread];
            high.resize(donors_.cols);
            Index n_low = 0;
            Index n_high = 0;
            for (const auto row : part) {
                part[n_low] = high[n_high] = row;
                n_low += is_low_[row];
                n_high += 1 - is_low_[row];
            }
            std::copy_n(high.begin(), n_high, part.begin() + n_low);
        });
        const auto goes_low = [&](Index row) {
            return recipients_(split.column, row) <= threshold;
        };
        const auto first = waiting_.begin();
        return std::partition(first + node.first_recipient, first + node.end_recipient, goes_low) -
               first;
    }

    Matrix<const double> donors_;
    Matrix<const double> recipients_;
    Targets targets_;
    Growth growth_;
    int n_threads_;
    std::vector<std::int32_t> sorted_;  // columns x donors
    std::vector<Index> waiting_;        // recipients, by node
    std::vector<std::uint8_t> is_low_;
    std::vector<double> x_log_x_;
    std::vector<std::int32_t> counts_;
    std::vector<std::vector<std::int32_t>> low_counts_, spare_;  // for each thread
    std::vector<Split> splits_;
};

bool all_finite(Span<const double> cells) {
    return std::ranges::all_of(cells, [](double cell) { return std::isfinite(cell); });
}

}  // namespace

Tree grow(Matrix<const double> donors, Matrix<const double> recipients, const Targets& targets,
          const Growth& growth, int n_threads) {
    require(donors.size() > 0 && donors.cols < most_donors, "a tree needs donors and columns");
    require(growth.n_guides >= 0 && growth.n_guides <= donors.rows, "a guide is not a column");
    require(growth.fewest_rows > 0 && growth.fewest_rows <= growth.leaf_rows &&
                growth.leaf_rows < most_donors,
            "leaves need rows");
    require(growth.significance >= 1, "the significance must be at least 1");
    require(all_finite(Span<const double>(donors.data, donors.size())) && all_finite(targets.ranks),
            "the donors' cells must be finite");
    require_within(targets.classes, 0, donors.cols, "a class is out of range");
    return Grower(donors, recipients, targets, growth, n_threads).grow();
}

}  // namespace nar::donors
