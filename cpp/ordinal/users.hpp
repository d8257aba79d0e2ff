// The users' half of a sweep, for a batch of users with about equally many ratings. Step s of the
// pass holds the s-th rating of each. A user's vector is drawn one entry at a time, so a user costs
// ratings x factors, with no system to solve. For kernel sources.
#pragma once

#include <array>
#include <limits>

#include "ordinal/batch.hpp"

namespace nar::ordinal {

// The interval of each code's latent value, less the shift. A withheld cell pads a short row.
class Intervals {
  public:
    struct Ends {
        float lower = -std::numeric_limits<float>::infinity();
        float upper = std::numeric_limits<float>::infinity();
    };

    explicit Intervals(Thresholds thresholds) {
        for (Index j = 0; j < length(thresholds.cuts); ++j) {
            const double cut = thresholds.cuts[j];
            ends_[j].upper = ends_[j + 1].lower = static_cast<float>(cut);
            ends_[cell::random + j].upper = ends_[cell::random + j + 1].lower =
                static_cast<float>(cut - thresholds.shift);
        }
    }

    Ends operator[](cell::Code code) const { return ends_[code]; }

  private:
    std::array<Ends, Index{2} * cell::random> ends_;
};

// Scratch space for one thread.
class UserPass {
  public:
    // `items` has the biases as its extra, and a last row of zeros.
    UserPass(const Table& items, Index n_factors) : items_(&items), n_factors_(n_factors) {}

    // The user with the most ratings comes first.
    void start(const Cells& cells, Span<const std::int32_t> users, Span<const float> tau) {
        tau_ = 1;
        counts_.fill(0);
        for (Index lane = 0; lane < length(users); ++lane) {
            const Index first = cells.begin(users[lane]);
            rated_[lane] = cells.columns.data() + first;
            given_[lane] = cells.codes.data() + first;
            counts_[lane] = cells.end(users[lane]) - first;
            tau_[lane] = tau[users[lane]];
        }
        root_tau_ = tau_.sqrt();
        n_steps_ = counts_[0];
        stride_ = n_steps_ / 2 * 2 + 1;  // odd, to spread the columns over the cache
        if (stride_ <= length(scores_)) return;
        scores_.resize(stride_);
        tastes_.resize(stride_);
        residuals_.resize(stride_);
        columns_.resize((1 + items_->width) * stride_);
    }

    // `by_level` has a row for each of the `candidates`.
    void add_log_likelihoods(const Batches& vectors, Span<const Intervals> candidates,
                             Span<double> by_level) {
        const Index n_levels = length(by_level) / length(candidates);
        for (Index first = 0; first < n_steps_; first += tile) {
            const Index count = std::min(tile, n_steps_ - first);
            gather(vectors, first, count, 0);
            for (Index i = 0; i < length(candidates); ++i) {
                float* const logs = residuals_[0].data();
                set_intervals(candidates[i], scores_.data(), count);
                log_interval_masses(lower_[0].data(), upper_[0].data(), count * batch_size, logs);
                for (Index slot = 0; slot < count * batch_size; ++slot) {
                    const auto code = static_cast<cell::Code>(codes_[slot]);
                    if (cell::is_known(code))
                        by_level[i * n_levels + cell::level(code)] += logs[slot];
                }
            }
        }
    }

    // Returns the log-likelihood.
    double draw_latent_values(const Batches& vectors, const Intervals& intervals, Stream& stream) {
        const Batch deviation = 1 / root_tau_;
        double log_likelihood = 0;
        for (Index first = 0; first < n_steps_; first += tile) {
            const Index count = std::min(tile, n_steps_ - first);
            Batch* const scores = &scores_[first];
            Batch* const residuals = &residuals_[first];
            const Batch* const is_rating = column(0) + first;
            gather(vectors, first, count, first);
            set_intervals(intervals, scores, count);
            log_likelihood += draw_truncated(lower_[0].data(), upper_[0].data(), count * batch_size,
                                             stream, residuals->data());
            for (Index step = 0; step < count; ++step) {
                residuals[step] = residuals[step] * is_rating[step] * deviation;
                scores[step] += residuals[step];
            }
        }
        return log_likelihood;
    }

    // Metropolis on x = log(new tau / old tau), whose log density is
    //     shape x - rate e^x + pull e^(x / 2).
    // The factors times the root of tau are held. Given the factors themselves, whose prior scales
    // with tau, that of a user with few ratings could barely move.
    void draw_tau(RowBatch& rows, NoisePrior noise, Stream& stream) {
        Batch squares;  // of the latent values less the biases
        Batch products;
        Batch taste_squares;
        for (Index step = 0; step < n_steps_; ++step) {
            const Batch taste = tastes_[step];
            const Batch rest = residuals_[step] + taste;
            squares += rest * rest;
            products += rest * taste;
            taste_squares += taste * taste;
        }
        Batch shape;
        for (int lane = 0; lane < batch_size; ++lane) {
            shape[lane] = static_cast<float>(noise.shape + 0.5 * counts_[lane]);
        }
        const Batch rate = tau_ * (static_cast<float>(noise.shape * noise.scale) + 0.5F * squares);
        const Batch pull = tau_ * products;
        const Batch error = 1 / (shape + 0.25F * tau_ * taste_squares).sqrt();

        Batch x;
        Batch density = pull - rate;
        // In standard errors. The long one is for a far start.
        constexpr std::array<float, RowBatch::spare_normals> steps{5, 2};
        std::array<Batch, steps.size()> log_uniforms;
        draw_log_uniforms(length(steps) * batch_size, stream, log_uniforms[0].data());
        for (Index i = 0; i < length(steps); ++i) {
            const Batch proposal = min(x + steps[i] * error * rows.normals(n_factors_ + 1 + i), 30);
            const Batch root = (0.5F * proposal).exp();
            const Batch proposed = shape * proposal + root * (pull - rate * root);
            const Batch accepted = mask_of_less(log_uniforms[i], proposed - density);
            x += masked(proposal - x, accepted);
            density += masked(proposed - density, accepted);
        }
        tau_ = min(max(tau_ * x.exp(), 1e-12F), 1e12F);
        const Batch stretch = root_tau_ / tau_.sqrt();
        root_tau_ = tau_.sqrt();
        for (Index k = 1; k <= n_factors_; ++k) rows.vectors[k] = rows.vectors[k] * stretch;
        for (Index step = 0; step < n_steps_; ++step) {
            residuals_[step] += (1 - stretch) * tastes_[step];
        }
    }

    void draw_vectors(RowBatch& rows, const Prior& prior, float overshoot) {
        const Batch variance = 1 / tau_;
        const Batch deviation = root_tau_ * variance;
        Batch* const residuals = residuals_.data();
        Batch change;
        for (Index k = 0; k <= n_factors_; ++k) {
            const Batch* const x = column(k);
            const Batch* const before = column(std::max<Index>(k - 1, 0));
            Batch squares;
            Batch products;
            for (Index step = 0, end = n_steps_; step < end; ++step) {
                const Batch partner = x[step];
                const Batch residual = residuals[step] - change * before[step];
                residuals[step] = residual;
                squares += partner * partner;
                products += partner * residual;
            }
            // Precisions are in units of tau. The factors' prior scales with it, and the bias's
            // not.
            const auto lambda = static_cast<float>(prior.precisions[k]);
            const Batch weight = k == 0 ? lambda * variance : Batch(lambda);
            const Batch centre = k == 0 ? rows.means[0] : rows.means[k] * deviation;
            const Batch old = rows.vectors[k];
            const Batch inverse = 1 / (squares + weight);
            const Batch lead = (products + squares * (old - centre)) * inverse;
            const Batch error = rows.normals(k) * (inverse * variance).sqrt();
            rows.vectors[k] = RowBatch::overrelaxed(old, centre + lead, error, overshoot);
            change = rows.vectors[k] - old;
            if (k > 0) continue;
            const Batch share = squares * inverse;
            bias_score_ = 0.5F * (lambda * lead * lead - share);
            bias_information_ = 0.5F * share * share;
        }
    }

    // What the items are regressed on, in units of the noise: each latent value less its user's
    // bias, and the users' factors. The table's extra is the root of tau.
    void write_for_items(const RowBatch& rows, Batch* targets, Table& users, Index first) const {
        for (Index step = 0; step < n_steps_; ++step) {
            targets[step] = root_tau_ * (scores_[step] - rows.vectors[0]);
        }
        std::copy_n(root_tau_.data(), batch_size, &users.extra[first]);
        for (int k = 0; k < n_factors_; k += packet_size) {
            float* const corner = &users.factors[first * users.width + k];
            for_each_column(
                batch_size, 1 + k, [&](Index entry) { return rows.vectors[entry].data(); },
                [&](Index lane, Packet factors) {
                    simd::pstore(corner + lane * users.width,
                                 simd::pmul(factors, simd::pset1<Packet>(root_tau_[lane])));
                });
        }
    }

    // As in `UserTotals`.
    const Batch& bias_score() const { return bias_score_; }
    const Batch& bias_information() const { return bias_information_; }
    const Batch& tau() const { return tau_; }
    const Batch& root_tau() const { return root_tau_; }

  private:
    static constexpr Index tile = 16;  // steps that stay in the first-level cache

    // What multiplies entry k of the users' vectors.
    Batch* column(Index k) { return &columns_[k * stride_]; }

    // The codes of some steps, and their scores and columns, which go from the step `place` on.
    void gather(const Batches& vectors, Index first, Index count, Index place) {
        const float* const biases = items_->extra.data();
        const auto padding = static_cast<std::int32_t>(length(items_->extra) - 1);
        float* const scores = scores_[place].data();
        for (Index lane = 0; lane < batch_size; ++lane) {
            const Index n_own = std::clamp<Index>(counts_[lane] - first, 0, count);
            const std::int32_t* const rated = rated_[lane];
            const cell::Code* const given = given_[lane];
            if (const Index ahead = first + 3 * tile; ahead < counts_[lane]) {
                prefetch(rated + ahead);
                prefetch(given + ahead);
            }
            for (Index step = 0, slot = lane; step < n_own; ++step, slot += batch_size) {
                const std::int32_t item = rated[first + step];
                partners_[slot] = item;
                codes_[slot] = given[first + step];
                scores[slot] = biases[item];
            }
            for (Index step = n_own; step < count; ++step) {
                partners_[step * batch_size + lane] = padding;
                codes_[step * batch_size + lane] = cell::withheld;
                scores[step * batch_size + lane] = 0;
            }
        }
        float* const columns = column(0)[place].data();
        for (Index slot = 0; slot < count * batch_size; ++slot) {
            columns[slot] = static_cast<float>(static_cast<int>(codes_[slot] != cell::withheld));
        }

        const float* const factors = items_->factors.data();
        float* const tastes = tastes_[place].data();
        const float* const own = vectors[0].data();
        const Index width = items_->width;
        const Index stride = stride_ * batch_size;
        const Index n_factors = n_factors_;
        for (Index slot = 0; slot < count * batch_size; slot += packet_size) {
            const float* entry = own + slot % batch_size;
            float* out = columns + slot;
            const Packet biases_of_both =
                simd::padd(simd::pload<Packet>(scores + slot), simd::pload<Packet>(entry));
            Sum taste;
            for_each_column(
                n_factors, 0, [&](Index lane) { return factors + partners_[slot + lane] * width; },
                [&](Index, Packet x) {
                    simd::pstore(out += stride, x);
                    taste.add(x, simd::pload<Packet>(entry += batch_size));
                });
            simd::pstore(tastes + slot, taste.value);
            simd::pstore(scores + slot, simd::padd(biases_of_both, taste.value));
        }
    }

    // In which each rating's noise lies, in its own units.
    void set_intervals(const Intervals& intervals, const Batch* scores, Index count) {
        float* const lower = lower_[0].data();
        float* const upper = upper_[0].data();
        for (Index slot = 0; slot < count * batch_size; ++slot) {
            const Intervals::Ends ends = intervals[static_cast<cell::Code>(codes_[slot])];
            lower[slot] = ends.lower;
            upper[slot] = ends.upper;
        }
        const Batch root_tau = root_tau_;
        for (Index step = 0; step < count; ++step) {
            lower_[step] = root_tau * (lower_[step] - scores[step]);
            upper_[step] = root_tau * (upper_[step] - scores[step]);
        }
    }

    Batch tau_, root_tau_;
    Batch bias_score_, bias_information_;
    std::array<Batch, tile> lower_, upper_;
    std::array<std::int32_t, tile * batch_size> partners_{}, codes_{};
    std::array<const std::int32_t*, batch_size> rated_{};
    std::array<const cell::Code*, batch_size> given_{};
    std::array<Index, batch_size> counts_{};
    const Table* items_;
    Index n_factors_;
    Index n_steps_ = 0;
    Index stride_ = 0;
    Batches columns_;
    Batches scores_;  // which become the latent values
    Batches tastes_;  // the factors' part of the scores
    Batches residuals_;
};

}  // namespace nar::ordinal
