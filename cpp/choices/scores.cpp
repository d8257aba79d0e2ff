#include "choices/scores.hpp"

#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::choices {
namespace {

using Strip = Eigen::Array<float, panel_width, 1>;

constexpr Index line = 16;  // the floats in a line of the cache

// The mean of the embedding over a history.
void embed(const Catalogue& catalogue, const std::vector<Choice>& history, float* vector) {
    const Index rank = catalogue.embedding.cols;
    auto mean = as_array(vector, rank);
    mean.setZero();
    for (Index c = 0; c < length(history); ++c) {
        for (Index k = 0; c + 8 < length(history) && k < rank; k += line) {
            prefetch(catalogue.embedding.row(history[c + 8].item) + k);
        }
        mean += as_array(catalogue.embedding.row(history[c].item), rank);
    }
    mean /= static_cast<float>(std::max<Index>(length(history), 1));
}

// 1 for a user who is active now. It halves with each half-life since their newest choice.
float liveness(const Catalogue& catalogue, const Log& log, const std::vector<Choice>& history) {
    if (log.times.empty() || history.empty() || std::isinf(catalogue.half_life)) return 1;
    if (history[0].time >= catalogue.now) return 1;
    return static_cast<float>(std::exp2((history[0].time - catalogue.now) / catalogue.half_life));
}

// The newest `count` items, and those that are tied with them.
Span<const Choice> newest(const std::vector<Choice>& history, Index count) {
    const auto is_new = [&](const Choice& choice) { return choice.n_later < count; };
    return {history.begin(), std::ranges::partition_point(history, is_new)};
}

EIGEN_ALWAYS_INLINE void fetch(const Links& links, Index item) {
    const Index begin = links.begin(item);
    const Index end = links.end(item);
    const Index width = links.values.cols;
    for (Index e = begin; e < end; e += line) prefetch(&links.columns[e]);
    for (Index v = begin * width; v < end * width; v += line) prefetch(links.values.data + v);
}

// What a history's links add up to: for each such input, a plane with a value for every item.
class Sums {
  public:
    explicit Sums(const Catalogue& catalogue)
        : catalogue_(catalogue),
          stride_(length(catalogue.counts) + 16),  // planes should not share cache sets
          values_(stride_ * (catalogue.trends.empty() ? 3 : 7)) {}

    float* plane(int input) {
        return values_.data() + stride_ * (input < recent_weight ? input - 1 : input - 3);
    }

    static constexpr bool has(int input) {
        return (input >= weight && input <= follows) || (input >= recent_weight && input < trend);
    }

    void add(const std::vector<Choice>& history) {
        for_each_link(history, [](float& sum, float term) { sum += term; });
    }

    void clear(const std::vector<Choice>& history) {
        for_each_link(history, [](float& sum, float) { sum = 0; });
    }

  private:
    template <class Apply>
    void for_each_link(const std::vector<Choice>& history, const Apply& apply) {
        const Span<const Choice> many = newest(history, n_remembered);
        const float even = 1 / static_cast<float>(std::max<Index>(length(many), 1));
        for (Index c = 0; c < length(many); ++c) {
            // An item's links are seldom in the cache, and neither are their offsets.
            for (const Links* links : {&catalogue_.weights, &catalogue_.transitions}) {
                if (c + 6 < length(many)) prefetch(&links->offsets[many[c + 6].item]);
                if (c + 2 < length(many)) fetch(*links, many[c + 2].item);
            }
            along<1>(catalogue_.weights, many[c].item, even, plane(weight), apply);
            along<2>(catalogue_.transitions, many[c].item, even, plane(share), apply);
        }
        if (catalogue_.trends.empty()) return;
        const Span<const Choice> recent = newest(history, n_recent);
        float total = 0;
        for (const Choice& choice : recent) total += 1 / (1 + choice.age());
        for (const Choice& choice : recent) {
            const float part = 1 / ((1 + choice.age()) * total);
            along<1>(catalogue_.weights, choice.item, part, plane(recent_weight), apply);
            along<3>(catalogue_.transitions, choice.item, part, plane(recent_share), apply);
        }
    }

    // The first values of an item's links go to consecutive planes.
    template <int Count, class Apply>
    void along(const Links& links, Index item, float part, float* first, const Apply& apply) const {
        const Index stride = stride_;
        for (Index e = links.begin(item), end = links.end(item); e < end; ++e) {
            float* const sums = first + links.columns[e];
            const float* const values = links.values.row(e);
            for (int k = 0; k < Count; ++k) apply(sums[k * stride], part * values[k]);
        }
    }

    const Catalogue& catalogue_;
    Index stride_;
    AlignedVector<float> values_;
};

// The products of some users' vectors with a panel's, summed in the same order for any number.
template <int Users>
void multiply(Matrix<const float> users, Index top, const float* panel, Matrix<float> out,
              Index first_item) {
    // Twelve sums stay in registers.
    constexpr int width = Users == 1
                              ? panel_width
                              : std::clamp(EIGEN_MAX_STATIC_ALIGN_BYTES / 2, 8, int{panel_width});
    using Part = Eigen::Array<float, width, 1>;
    for (int first = 0; first < panel_width; first += width) {
        [&]<std::size_t... User>(std::index_sequence<User...>) {
            std::array<Part, Users> sums;
            (sums[User].setZero(), ...);
            for (Index k = 0; k < users.cols; ++k) {
                const Part items = as_fixed<width>(panel + k * panel_width + first);
                ((sums[User] += users(top + User, k) * items), ...);
            }
            ((as_fixed<width>(out.row(top + User) + first_item + first) = sums[User]), ...);
        }(std::make_index_sequence<Users>{});
    }
}

// A positive float's bits, read as an integer, are its base-2 logarithm made straight.
EIGEN_ALWAYS_INLINE float compress(float x) {
    const auto bits = std::bit_cast<std::int32_t>(1 + std::abs(x)) - std::bit_cast<int>(1.0F);
    return std::copysign(static_cast<float>(bits) * 0x1p-23F, x);
}

// The network for one user, with their activity taken into its constants.
template <int Inputs>
class UserNetwork {
  public:
    UserNetwork(const Network& network, float n_chosen, float liveness) {
        for (int k = 0; k < Inputs; ++k) gains_[k] = 1 / network.scales[k];
        if constexpr (Inputs > trend) gains_[trend] *= liveness;
        for (Index h = 0; h <= n_hidden; ++h) {
            std::copy_n(network.layers.row(h), Inputs + 1, layers_[h].data());
            layers_[h][Inputs] += layers_[h][activity] * compress(n_chosen * gains_[activity]);
        }
        std::ranges::copy(network.outputs, outputs_.begin());
    }

    // Turns a row of low-rank scores into probabilities, and leaves the sums at zero.
    void apply(const Catalogue& catalogue, Sums& sums, float* row) const {
        std::array<const float*, Inputs> planes{};
        for (int k = 0; k < Inputs; ++k) planes[k] = Sums::has(k) ? sums.plane(k) : row;
        planes[popularity] = catalogue.counts.data();
        if constexpr (Inputs > trend) planes[trend] = catalogue.trends.data();
        for (Index first = 0; first < length(catalogue.counts); first += panel_width) {
            std::array<Strip, Inputs> z;
            for (int k = 0; k < Inputs; ++k) {
                if (k == activity) continue;
                const float* const __restrict in = planes[k] + first;
                float* const __restrict out = z[k].data();
                const float gain = gains_[k];
                for (int c = 0; c < panel_width; ++c) out[c] = compress(in[c] * gain);
                if (Sums::has(k)) as_fixed<panel_width>(sums.plane(k) + first).setZero();
            }
            Strip log_odds = layer(0, z);
            std::array<Strip, n_hidden> units;
            for (Index h = 0; h < n_hidden; ++h) units[h] = layer(1 + h, z);
            for (Index h = 0; h < n_hidden; h += 2) {  // two softsigns share a division
                const Strip left = 1 + units[h].abs();
                const Strip right = 1 + units[h + 1].abs();
                log_odds +=
                    (outputs_[h] * units[h] * right + outputs_[h + 1] * units[h + 1] * left) /
                    (left * right);
            }
            as_fixed<panel_width>(row + first) = 1 / (1 + (-log_odds).min(60.0F).exp());
        }
    }

  private:
    EIGEN_ALWAYS_INLINE Strip layer(Index h, const std::array<Strip, Inputs>& z) const {
        Strip sum = Strip::Constant(layers_[h][Inputs]);
        for (int k = 0; k < Inputs; ++k) {
            if (k != activity) sum += layers_[h][k] * z[k];
        }
        return sum;
    }

    std::array<float, Inputs> gains_{};
    std::array<std::array<float, Inputs + 1>, n_hidden + 1> layers_{};
    std::array<float, n_hidden> outputs_{};
};

// Users who share each panel while it is in the first-level cache.
constexpr Index tile_users = 6;
constexpr Index block_users = 2 * tile_users;

// One thread's memory for `probabilities`.
struct Workspace {
    Workspace(const Catalogue& catalogue, Index n_users)
        : sums(catalogue),
          vectors(n_users * catalogue.embedding.cols),
          scores(n_users * length(catalogue.counts)) {}

    Sums sums;
    std::array<std::vector<Choice>, block_users> histories;
    std::vector<float> vectors;
    AlignedVector<float> scores;
};

template <int Inputs>
void score_block(const Catalogue& catalogue, const Network& network, const Log& log,
                 Span<const std::int32_t> rows, Matrix<float> table, Workspace& space) {
    const Matrix<float> vectors{space.vectors.data(), table.rows, catalogue.embedding.cols};
    const Matrix<float> scores{space.scores.data(), table.rows, length(catalogue.counts)};
    for (Index i = 0; i < table.rows; ++i) {
        read_history(log, rows[i], space.histories[i]);
        embed(catalogue, space.histories[i], vectors.row(i));
    }
    for (Index p = 0; p < catalogue.panels.rows; ++p) {
        const float* const panel = catalogue.panels.row(p);
        Index top = 0;
        for (; top + tile_users <= table.rows; top += tile_users) {
            multiply<tile_users>(vectors, top, panel, scores, p * panel_width);
        }
        for (; top < table.rows; ++top) multiply<1>(vectors, top, panel, scores, p * panel_width);
    }
    for (Index i = 0; i < table.rows; ++i) {
        const std::vector<Choice>& history = space.histories[i];
        const UserNetwork<Inputs> own(network, static_cast<float>(history.size()),
                                      liveness(catalogue, log, history));
        space.sums.add(history);
        own.apply(catalogue, space.sums, scores.row(i));
        std::copy_n(scores.row(i), table.cols, table.row(i));
    }
}

}  // namespace

void pair_inputs(const Catalogue& catalogue, const Log& log, Span<const std::int32_t> rows,
                 Span<const std::int32_t> items, Matrix<float> out, int n_threads) {
    const Index rank = catalogue.embedding.cols;
    const auto blocks = Blocks::of_size(length(rows), 4096);
    std::vector<std::optional<Sums>> of_thread(n_threads);
    parallel_for(blocks, n_threads, [&](Block block, int thread) {
        auto& own = of_thread[thread];
        Sums& sums = own ? *own : own.emplace(catalogue);
        std::vector<Choice> history;
        std::vector<float> vector(rank);
        float live = 1;
        for (Index i = block.begin; i < block.end; ++i) {
            if (i == block.begin || rows[i] != rows[i - 1]) {
                sums.clear(history);
                read_history(log, rows[i], history);
                sums.add(history);
                embed(catalogue, history, vector.data());
                live = liveness(catalogue, log, history);
            }
            const Index item = items[i];
            for (int k = 0; k < out.rows; ++k) {
                out(k, i) = item >= 0 && Sums::has(k) ? sums.plane(k)[item] : 0;
            }
            out(activity, i) = static_cast<float>(history.size());
            if (item < 0) continue;
            const float* const column =
                catalogue.panels.row(item / panel_width) + item % panel_width;
            float product = 0;
            for (Index k = 0; k < rank; ++k) product += vector[k] * column[k * panel_width];
            out(low_rank, i) = product;
            out(popularity, i) = catalogue.counts[item];
            if (out.rows > trend) out(trend, i) = live * catalogue.trends[item];
        }
        sums.clear(history);
    });
}

void probabilities(const Catalogue& catalogue, const Network& network, const Log& log,
                   Span<const std::int32_t> rows, Matrix<float> table, int n_threads) {
    const auto score =
        catalogue.trends.empty() ? score_block<recent_weight> : score_block<n_inputs>;
    std::vector<std::optional<Workspace>> of_thread(n_threads);
    parallel_for(Blocks::of_size(table.rows, block_users), n_threads, [&](Block block, int thread) {
        auto& own = of_thread[thread];
        Workspace& space = own ? *own : own.emplace(catalogue, std::min(table.rows, block_users));
        score(catalogue, network, log, rows.subspan(block.begin, block.size()),
              {table.row(block.begin), block.size(), table.cols}, space);
    });
}

}  // namespace nar::choices
