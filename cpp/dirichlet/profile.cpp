#include "dirichlet/profile.hpp"

#include <algorithm>
#include <cmath>

namespace nar::dirichlet {
namespace {

constexpr int n_tries = 2;

// Independent gammas, each over its rate, scaled to sum to 1. Nothing is left at exactly 0.
template <class Rate>
void draw_scaled(const double* shapes, const Rate& rate, Span<float> out, Stream& stream) {
    std::array<double, cell::withheld> gammas;
    double total = 0;
    for (Index v = 0; v < length(out); ++v) {
        gammas[v] = std::max(stream.gamma(shapes[v]) / rate(v), 1e-300);
        total += gammas[v];
    }
    for (Index v = 0; v < length(out); ++v) {
        out[v] = static_cast<float>(std::max(gammas[v] / total, 1e-30));
    }
}

// Shares `count` out over the levels by one multinomial draw, and calls take(level, share).
template <class Odds, class Take>
void draw_multinomial(Index count, Index n_levels, const Odds& odds, Stream& stream,
                      const Take& take) {
    if (count == 0) return;
    std::array<double, cell::withheld> up_to;
    double total = 0;
    for (Index v = 0; v < n_levels; ++v) up_to[v] = total += odds(v);
    if (count <= 3 * n_levels) {  // a few uniforms cost less than a binomial for each level
        for (; count > 0; --count) {
            const double point = stream.uniform() * total;
            take(std::count_if(&up_to[0], &up_to[n_levels - 1],
                               [&](double edge) { return edge < point; }),
                 1.0);
        }
    }
    for (Index v = n_levels - 1; count > 0; --v) {
        const Index share = v == 0 ? count : stream.binomial(count, odds(v) / up_to[v]);
        take(v, static_cast<double>(share));
        count -= share;
    }
}

}  // namespace

void draw_dirichlet(const double* shapes, Span<float> out, Stream& stream) {
    draw_scaled(shapes, [](Index) { return 1.0; }, out, stream);
}

ProfilePosterior::ProfilePosterior(const double* prior, const std::int32_t* counts, Index size,
                                   Span<const double> mu)
    : mu_(mu),
      n_levels_(length(mu)),
      n_unrated_(size - counts[n_levels_]),
      n_withheld_(counts[n_levels_]) {
    for (Index v = 0; v < n_levels_; ++v) {
        shapes_[v] = prior[v] + counts[v];
        total_shape_ += shapes_[v];
        n_unrated_ -= counts[v];
    }
}

void ProfilePosterior::update(float* profile, float* posterior, double* unrated, double* withheld,
                              Stream& stream) const {
    ByLevel shapes;
    std::copy_n(shapes_.begin(), n_levels_, shapes.begin());
    const auto share_out = [&](Index count, double* totals, const auto& odds) {
        draw_multinomial(count, n_levels_, odds, stream, [&](Index v, double share) {
            shapes[v] += share;
            totals[v] += share;
        });
    };
    share_out(n_unrated_, unrated, [&](Index v) { return (1 - mu_[v]) * profile[v]; });
    share_out(n_withheld_, withheld, [&](Index v) { return mu_[v] * profile[v]; });
    for (Index v = 0; v < n_levels_; ++v) posterior[v] = static_cast<float>(shapes[v]);
    draw_dirichlet(shapes.data(), Span<float>(profile, n_levels_), stream);
}

// The posterior's mode in log-ratio coordinates is beta = a / (A rate), where A = sum a and
//     rate[v] = 1 + (mu[v] - p) (U / (1 - p) - W / p) / A.
// Its p is the root of sum_v a[v] (mu[v] - p) / rate[v], which falls. Newton's method finds it,
// inside a bracket. Any positive rates would be valid; these keep the weights even.
void ProfilePosterior::match_rates(ByLevel& rates) const {
    std::fill_n(rates.begin(), n_levels_, 1.0);
    auto [low, high] = std::ranges::minmax(mu_);
    const double unrated = n_unrated_ / total_shape_;
    const double withheld = n_withheld_ / total_shape_;
    double p = 0.5 * (low + high);
    for (int step = 0; step < 40; ++step) {
        const double tilt = unrated / (1 - p) - withheld / p;
        const double tilt_slope = unrated / ((1 - p) * (1 - p)) + withheld / (p * p);
        const auto rate = [&](Index v) { return 1 + (mu_[v] - p) * tilt; };
        double excess = 0;
        double fall = 0;
        double least_rate = 1;
        for (Index v = 0; v < n_levels_; ++v) {
            const double gap = mu_[v] - p;
            const double inverse = 1 / rate(v);
            excess += shapes_[v] * gap * inverse;
            fall += shapes_[v] * (1 + gap * gap * tilt_slope) * inverse * inverse;
            least_rate = std::min(least_rate, rate(v));
        }
        const bool valid = least_rate > 1e-9;
        if (valid) {
            for (Index v = 0; v < n_levels_; ++v) rates[v] = rate(v);
            if (std::abs(excess * tilt) < 0.02) return;
        }
        ((valid ? excess > 0 : tilt < 0) ? low : high) = p;
        p += excess / fall;
        if (!(valid && p > low && p < high)) p = 0.5 * (low + high);
    }
}

// The proposal's density over Dirichlet(a)'s is prod_v rate[v]^a[v] / (rate . beta)^A.
double ProfilePosterior::log_hidden_evidence(float* profile, bool proposed, Stream& stream) const {
    ByLevel rates;
    match_rates(rates);
    std::array<std::array<float, cell::withheld>, n_tries> tries;
    std::array<double, n_tries> weights{};
    for (int i = 0; i < n_tries; ++i) {
        const Span<float> beta(tries[i].data(), n_levels_);
        if (i == 0 && !proposed) {
            std::copy_n(profile, n_levels_, beta.begin());
        } else {
            draw_scaled(shapes_.data(), [&](Index v) { return rates[v]; }, beta, stream);
        }
        double rated = 0;
        double unrated = 0;
        double mean_rate = 0;
        for (Index v = 0; v < n_levels_; ++v) {
            rated += mu_[v] * beta[v];
            unrated += (1 - mu_[v]) * beta[v];
            mean_rate += rates[v] * beta[v];
        }
        const double total = rated + unrated;  // 1, but for rounding that the powers would magnify
        weights[i] = total_shape_ * std::log(mean_rate / total) +
                     n_unrated_ * std::log(unrated / total) +
                     (n_withheld_ > 0 ? n_withheld_ * std::log(rated / total) : 0);
    }
    const double top = std::ranges::max(weights);
    double sum = 0;
    for (double& weight : weights) sum += weight = std::exp(weight - top);
    if (proposed) {
        std::copy_n(tries[stream.categorical(weights.data(), n_tries)].begin(), n_levels_, profile);
    }
    double log_estimate = top + std::log(sum / n_tries);
    for (Index v = 0; v < n_levels_; ++v) log_estimate -= shapes_[v] * std::log(rates[v]);
    return log_estimate;
}

}  // namespace nar::dirichlet
