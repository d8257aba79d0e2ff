#include "choices/counts.hpp"

#include <array>
#include <numeric>

#include "core/parallel.hpp"
#include "core/random.hpp"

namespace nar::choices {
namespace {

// For each column, the entries that have it.
struct Postings {
    std::vector<Index> offsets;
    std::vector<Index> entries;

    template <class ColumnOf>
    Postings(Index n_entries, Index n_columns, const ColumnOf& column_of) : offsets(n_columns + 1) {
        for (Index e = 0; e < n_entries; ++e) {
            if (column_of(e) >= 0) ++offsets[column_of(e) + 1];
        }
        std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
        entries.resize(offsets.back());
        std::vector<Index> next(offsets);
        for (Index e = 0; e < n_entries; ++e) {
            if (column_of(e) >= 0) entries[next[column_of(e)]++] = e;
        }
    }

    Span<const Index> of(Index column) const {
        return Span<const Index>(entries).subspan(offsets[column],
                                                  offsets[column + 1] - offsets[column]);
    }
};

struct Step {
    std::int32_t item = -1;  // between two users
    float age = 0;
    float spread = 0;  // its share of the mean distance between tied items
};

// Every user's items, newest first, with at least one empty step before and after each user.
std::vector<Step> sequences(const Log& log, std::uint64_t seed, int n_threads) {
    std::vector<Step> steps(log.n_cells() + log.n_rows() + 1);
    parallel_for(Blocks::of_work(log.offsets, 50'000), n_threads, [&](Block block, int) {
        std::vector<Choice> history;
        for (Index row = block.begin; row < block.end; ++row) {
            read_history(log, row, history);
            Stream stream(seed, row);
            Step* const own = steps.data() + log.begin(row) + row + 1;
            for (Index c = 0; c < length(history); ++c) {
                const Choice& choice = history[c];
                own[c] = {choice.item, choice.age(), static_cast<float>(choice.n_tied + 1) / 6};
                const auto n_so_far = static_cast<std::uint64_t>(c - choice.n_later + 1);
                std::swap(own[c], own[choice.n_later + stream.bits() % n_so_far]);
            }
        }
    });
    return steps;
}

// d^-0.7 for d of 1 and more. Distances are whole sixths, so that the near ones are tabled.
class Decay {
  public:
    Decay() {
        for (Index k = 0; k < length(table_); ++k) table_[k] = exact(static_cast<float>(k) / 6);
    }

    float operator()(float distance) const {
        const auto sixths = static_cast<Index>(6 * distance + 0.25F);
        return sixths < length(table_) ? table_[sixths] : exact(distance);
    }

  private:
    static float exact(float distance) { return std::pow(std::max(distance, 1.0F), -0.7F); }

    std::array<float, 4096> table_{};
};

// One item's weights with all others.
class Tally {
  public:
    explicit Tally(Index n_items) : weights_(n_items) {}

    // `lead` is how many steps later the partner came.
    void add(std::int32_t partner, float lead, float weight) {
        Weights& sums = weights_[partner];
        if (sums.both() == 0) seen_.push_back(partner);
        const double later = lead > 0 ? 1 : lead < 0 ? 0 : 0.5;
        sums.after += later * weight;
        sums.before += (1 - later) * weight;
    }

    void move_to(const Transitions& out, Index item) {
        Weights total;
        for (const std::int32_t partner : seen_) {
            total.after += weights_[partner].after;
            total.before += weights_[partner].before;
        }
        out.totals(item, 0) = static_cast<float>(total.after);
        out.totals(item, 1) = static_cast<float>(total.before);
        const Index n_kept = std::min(length(seen_), out.partners.cols);
        // Ties go by a hash, so that low ids gain nothing.
        const auto rank = [&](std::int32_t partner) {
            return std::pair{-weights_[partner].both(), combine_keys(item, partner)};
        };
        std::ranges::nth_element(seen_, seen_.begin() + n_kept, {}, rank);
        std::sort(seen_.begin(), seen_.begin() + n_kept);
        for (Index k = 0; k < out.partners.cols; ++k) {
            const Weights sums = k < n_kept ? weights_[seen_[k]] : Weights{};
            out.partners(item, k) = k < n_kept ? seen_[k] : -1;
            out.after(item, k) = static_cast<float>(sums.after);
            out.before(item, k) = static_cast<float>(sums.before);
        }
        for (const std::int32_t partner : seen_) weights_[partner] = {};
        seen_.clear();
    }

  private:
    struct Weights {
        double after = 0;
        double before = 0;

        double both() const { return after + before; }
    };
    std::vector<Weights> weights_;
    std::vector<std::int32_t> seen_;
};

}  // namespace

void cooccurrences(const SparseRows& rows, Matrix<float> gram, int n_threads) {
    // A task sums some rows of the matrix, few enough to stay in the second-level cache.
    parallel_for(Blocks::of_size(gram.rows, 48), n_threads, [&](Block block, int) {
        std::vector<std::int32_t> counts(block.size() * gram.cols);
        for (Index row = 0; row < rows.n_rows(); ++row) {
            const std::int32_t* const end = rows.columns.data() + rows.end(row);
            const std::int32_t* a =
                std::lower_bound(rows.columns.data() + rows.begin(row), end, block.begin);
            for (; a != end && *a >= block.begin && *a < block.end; ++a) {
                std::int32_t* const own = counts.data() + (*a - block.begin) * gram.cols;
                for (const std::int32_t* b = a; b != end; ++b) ++own[*b];
            }
        }
        std::ranges::transform(counts, gram.row(block.begin),
                               [](std::int32_t count) { return static_cast<float>(count); });
    });
}

void transitions(const Log& log, std::uint64_t seed, const Transitions& out, int n_threads) {
    const std::vector<Step> steps = sequences(log, seed, n_threads);
    const Postings postings(length(steps), log.n_columns, [&](Index e) { return steps[e].item; });
    const Decay decay;
    const auto blocks = Blocks::of_work(postings.offsets, 20'000);
    std::vector<Tally> tallies(std::min<Index>(n_threads, blocks.size()), Tally(log.n_columns));
    parallel_for(blocks, n_threads, [&](Block block, int thread) {
        Tally& tally = tallies[thread];
        for (Index item = block.begin; item < block.end; ++item) {
            for (const Index place : postings.of(item)) {
                const Step& own = steps[place];
                for (const Index direction : {-1, 1}) {
                    for (Index d = 1; d <= window; ++d) {
                        const Step& other = steps[place + direction * d];
                        if (other.item < 0) break;
                        const float lead = own.age - other.age;
                        const float distance = std::max(std::abs(lead), own.spread + other.spread);
                        tally.add(other.item, lead, decay(distance));
                    }
                }
            }
            tally.move_to(out, item);
        }
    });
}

}  // namespace nar::choices
