#include "ordinal/sampler.hpp"

#include <numeric>

#include "core/parallel.hpp"
#include "ordinal/latent.hpp"
#include "ordinal/priors.hpp"
#include "ordinal/regression.hpp"

namespace nar::ordinal {
namespace {

enum Purpose { for_cuts, for_users, for_items, for_priors };

// A side's vectors in single precision, as the other side's regressions read them.
struct Table {
    Index width;
    AlignedVector<float> factors;
    std::vector<std::array<float, 2>> heads;  // the bias, and the scale of the row

    Table(Index n_rows, Index n_factors)
        : width(padded(n_factors)), factors(n_rows * width), heads(n_rows) {}

    Matrix<const float> view() const { return {factors.data(), length(heads), width}; }

    void set(Index row, Matrix<double> vectors, double scale) {
        heads[row] = {static_cast<float>(vectors(row, 0)), static_cast<float>(scale)};
        for (Index k = 1; k < vectors.cols; ++k) {
            factors[row * width + k - 1] = static_cast<float>(scale * vectors(row, k));
        }
    }
};

struct Scratch {
    Regression regression;
    Intervals intervals;
    std::vector<float> unit;
    std::vector<float> target;
    std::vector<double> mean;

    explicit Scratch(Index n_factors) : regression(n_factors), mean(n_factors + 1) {}

    void reserve(Index count) {
        if (count > length(unit)) unit.resize(count);
        if (count > length(target)) target.resize(count);
    }
};

// Few enough tasks that their partial sums are small, and enough to balance the threads.
Blocks tasks_for(Span<const Index> offsets) {
    constexpr Index row_cost = 32;
    const Index work = offsets.back() + row_cost * length(offsets);
    return Blocks::of_work(offsets, std::max<Index>(2048, work / 256), row_cost);
}

}  // namespace

class Sampler::Workspace {
  public:
    Workspace(const Cells& cells, const Features& user_features, const Features& item_features,
              Span<const double> cut_steps, Index n_factors, int n_threads)
        : cells_(cells),
          user_features_(user_features),
          item_features_(item_features),
          user_gram_(gram_matrix(user_features)),
          item_gram_(gram_matrix(item_features)),
          cut_steps_(cut_steps),
          users_(cells.n_rows(), n_factors),
          items_(item_features.values.rows, n_factors),
          latent_(cells.n_cells()),
          scratch_(n_threads, Scratch(n_factors)) {
        index_by_item();
        user_tasks_ = tasks_for(cells.offsets);
        item_tasks_ = tasks_for(item_offsets_);
    }

    double sweep(const State& state, std::uint64_t seed, Index number, int n_threads) {
        seed_ = combine_keys(seed, number);
        n_threads_ = std::min<int>(n_threads, length(scratch_));
        for (Index item = 0; item < state.items.vectors.rows; ++item) {
            items_.set(item, state.items.vectors, 1);
        }
        const double log_likelihood = draw_cuts(state, number % 2);
        const auto user_moments = draw_users(state);
        const auto item_moments = draw_items(state);

        Stream stream(seed_, for_priors);
        draw_side_prior(user_features_, user_gram_, user_moments, state.users, stream);
        draw_side_prior(item_features_, item_gram_, item_moments, state.items, stream);
        draw_noise_prior(state, stream);
        draw_shift(state, stream);
        return log_likelihood;
    }

  private:
    struct Asked {
        Index user;
        Index cell;
    };

    void index_by_item() {
        item_offsets_.assign(items_.heads.size() + 1, 0);
        for (const auto item : cells_.columns) ++item_offsets_[item + 1];
        std::exclusive_scan(item_offsets_.begin(), item_offsets_.end(), item_offsets_.begin(),
                            Index{0});
        raters_.resize(cells_.n_cells());
        places_.resize(cells_.n_cells());
        for (Index user = 0; user < cells_.n_rows(); ++user) {
            for (Index i = cells_.begin(user); i < cells_.end(user); ++i) {
                require(cell::is_known(cells_.codes[i]), "withheld cells must be left out");
                const Index position = item_offsets_[cells_.columns[i] + 1]++;
                raters_[position] = static_cast<std::int32_t>(user);
                places_[position] = static_cast<std::uint32_t>(i);
                if (!cell::is_chosen(cells_.codes[i])) asked_.push_back({user, i});
            }
        }
    }

    // Leaves each cell's score in latent_.
    void score_cells(const State& state, Block block) {
        for (Index user = block.begin; user < block.end; ++user) {
            users_.set(user, state.users.vectors, 1);
            const float* factors = users_.view().row(user);
            const float bias = users_.heads[user][0];
            for (Index i = cells_.begin(user); i < cells_.end(user); ++i) {
                const Index item = cells_.columns[i];
                latent_[i] = bias + items_.heads[item][0] +
                             dot(factors, items_.view().row(item), items_.width);
            }
        }
    }

    // For every code, the two edges of its level less the shift, so that the scores need none.
    static std::vector<float> edges_by_code(Span<const double> cuts, double shift) {
        const auto edges = edges_of(length(cuts), [&](Index j) { return cuts[j]; });
        std::vector<float> table(Index{2} * cell::random);
        for (Index j = 0; j < length(edges); ++j) {
            table[j] = edges[j];
            table[cell::random + j] = edges[j] - static_cast<float>(shift);
        }
        return table;
    }

    // Returns the number of cells in the block.
    Index set_intervals(const State& state, Block block, const std::vector<float>& edges,
                        Intervals& intervals) const {
        const Index first = cells_.begin(block.begin);
        const Index count = cells_.begin(block.end) - first;
        intervals.reserve(count);
        for (Index user = block.begin; user < block.end; ++user) {
            const auto root_tau = static_cast<float>(std::sqrt(state.tau[user]));
            for (Index i = cells_.begin(user); i < cells_.end(user); ++i) {
                intervals.set(i - first, &edges[cells_.codes[i]], latent_[i], root_tau);
            }
        }
        return count;
    }

    // Metropolis with the latent values integrated out. No rating touches two cut points of one
    // parity, so those are proposed together and accepted one by one.
    double draw_cuts(const State& state, Index parity) {
        const Span<double> cuts = state.cuts;
        const Index n_levels = length(cuts) + 1;
        Stream stream(seed_, for_cuts);
        std::vector<double> proposed(cuts.begin(), cuts.end());
        for (Index j = parity % length(cuts); j < length(cuts); j += 2) {
            const double cut = cuts[j] + cut_steps_[j] * stream.normal();
            const bool in_order =
                (j == 0 || cut > cuts[j - 1]) && (j + 1 == length(cuts) || cut < cuts[j + 1]);
            if (in_order) proposed[j] = cut;
        }

        const std::array edges{edges_by_code(cuts, state.shift),
                               edges_by_code(proposed, state.shift)};
        std::vector<double> by_level(2 * n_levels);  // the log-likelihoods now, then as proposed
        parallel_sum(
            user_tasks_, n_threads_, by_level, [&](Block block, int thread, Span<double> sums) {
                Intervals& intervals = scratch_[thread].intervals;
                score_cells(state, block);
                const cell::Code* codes = cells_.codes.data() + cells_.begin(block.begin);
                for (Index version = 0; version < 2; ++version) {
                    const Index count = set_intervals(state, block, edges[version], intervals);
                    intervals.take_log_masses(count);
                    add_by_level(codes, intervals.values.data(), count,
                                 sums.subspan(version * n_levels, n_levels));
                }
            });

        const auto gain = [&](Index level) { return by_level[n_levels + level] - by_level[level]; };
        for (Index j = parity % length(cuts); j < length(cuts); j += 2) {
            const double log_ratio =
                gain(j) + gain(j + 1) + log_cut_prior(proposed, j) - log_cut_prior(cuts, j);
            if (log_ratio > -stream.exponential()) cuts[j] = proposed[j];
        }
        return std::accumulate(by_level.begin(), by_level.begin() + n_levels, 0.0);
    }

    // Four sets of sums take turns, so that equal levels in a row do not wait on each other.
    static void add_by_level(const cell::Code* codes, const float* values, Index count,
                             Span<double> sums) {
        std::array<std::array<double, cell::random>, 4> turns{};
        for (Index i = 0; i < count; ++i) turns[i % 4][cell::level(codes[i])] += values[i];
        for (const auto& turn : turns) {
            for (Index level = 0; level < length(sums); ++level) sums[level] += turn[level];
        }
    }

    // The latent values, then each user's noise, then their vector.
    std::vector<double> draw_users(const State& state) {
        const auto edges = edges_by_code(state.cuts, state.shift);
        std::vector<double> moments(n_moments(state.users));
        parallel_sum(
            user_tasks_, n_threads_, moments, [&](Block block, int thread, Span<double> sums) {
                Scratch& scratch = scratch_[thread];
                Stream stream(seed_, for_users, block.index);
                scratch.intervals.draw(set_intervals(state, block, edges, scratch.intervals),
                                       stream);
                const float* noise = scratch.intervals.values.data();
                for (Index user = block.begin; user < block.end; ++user) {
                    const Index first = cells_.begin(user);
                    const Index count = cells_.end(user) - first;
                    const auto spread = static_cast<float>(1 / std::sqrt(state.tau[user]));
                    scratch.reserve(count);
                    for (Index i = 0; i < count; ++i) {
                        latent_[first + i] += spread * noise[i];
                        scratch.target[i] =
                            latent_[first + i] - items_.heads[cells_.columns[first + i]][0];
                        scratch.unit[i] = 1;
                    }
                    double& tau = state.tau[user];
                    tau = draw_tau(noise, count, tau, state.noise_shape, state.noise_scale, stream);
                    noise += count;

                    scratch.regression.clear();
                    scratch.regression.add({items_.view(), cells_.columns.data() + first,
                                            scratch.unit.data(), scratch.target.data(), count},
                                           tau);
                    draw_vector(user_features_, state.users, user, scratch, stream, sums);
                    users_.set(user, state.users.vectors, std::sqrt(tau));
                }
            });
        return moments;
    }

    // The users' rows are scaled by sqrt(tau), so every observation has unit precision.
    std::vector<double> draw_items(const State& state) {
        constexpr Index piece = 256;  // stays in the first-level cache between its uses
        std::vector<double> moments(n_moments(state.items));
        parallel_sum(
            item_tasks_, n_threads_, moments, [&](Block block, int thread, Span<double> sums) {
                Scratch& scratch = scratch_[thread];
                scratch.reserve(piece);
                Stream stream(seed_, for_items, block.index);
                for (Index item = block.begin; item < block.end; ++item) {
                    scratch.regression.clear();
                    const Index end = item_offsets_[item + 1];
                    for (Index first = item_offsets_[item]; first < end; first += piece) {
                        const Index count = std::min(piece, end - first);
                        for (Index i = 0; i < count; ++i) {
                            const auto [bias, scale] = users_.heads[raters_[first + i]];
                            scratch.unit[i] = scale;
                            scratch.target[i] = scale * (latent_[places_[first + i]] - bias);
                        }
                        scratch.regression.add({users_.view(), &raters_[first], scratch.unit.data(),
                                                scratch.target.data(), count},
                                               1);
                    }
                    draw_vector(item_features_, state.items, item, scratch, stream, sums);
                }
            });
        return moments;
    }

    static void draw_vector(const Features& features, const Side& side, Index row, Scratch& scratch,
                            Stream& stream, Span<double> moments) {
        prior_mean(features, side, row, scratch.mean.data());
        scratch.regression.draw(scratch.mean.data(), side.precisions.data(), stream,
                                side.vectors.row(row));
        add_moments(features, side, row, moments);
    }

    void draw_shift(const State& state, Stream& stream) const {
        double precision = shift_precision;
        double sum = 0;
        for (const auto [user, cell] : asked_) {
            const double* left = state.users.vectors.row(user);
            const double* right = state.items.vectors.row(cells_.columns[cell]);
            const double score = std::inner_product(left + 1, left + state.users.vectors.cols,
                                                    right + 1, left[0] + right[0]);
            precision += state.tau[user];
            sum += state.tau[user] * (latent_[cell] + state.shift - score);
        }
        state.shift = sum / precision + stream.normal() / std::sqrt(precision);
    }

    Cells cells_;
    Features user_features_;
    Features item_features_;
    std::vector<double> user_gram_;
    std::vector<double> item_gram_;
    Span<const double> cut_steps_;

    // The cells by item: who rated it, and where that cell is among all the cells.
    std::vector<Index> item_offsets_;
    std::vector<std::int32_t> raters_;
    std::vector<std::uint32_t> places_;
    std::vector<Asked> asked_;
    Blocks user_tasks_;
    Blocks item_tasks_;

    Table users_;
    Table items_;
    std::vector<float> latent_;  // less the shift
    std::vector<Scratch> scratch_;
    std::uint64_t seed_ = 0;
    int n_threads_ = 1;
};

Sampler::Sampler(const Cells& cells, const Features& user_features, const Features& item_features,
                 Span<const double> cut_steps, Index n_factors, int n_threads) {
    require(cells.n_cells() <= UINT32_MAX, "ordinal factors take at most 4,294,967,295 ratings");
    workspace_ = std::make_unique<Workspace>(cells, user_features, item_features, cut_steps,
                                             n_factors, n_threads);
}

Sampler::~Sampler() = default;

double Sampler::sweep(const State& state, std::uint64_t seed, Index number, int n_threads) {
    return workspace_->sweep(state, seed, number, n_threads);
}

}  // namespace nar::ordinal
