#include "factors/detection.hpp"

#include <cmath>
#include <numbers>

namespace nar::factors {
namespace {

// A fixed number keeps each row's result independent of its tile. The likelihoods are
// log-concave, so a fourth sweep moves a mean by far less than the approximation's own error.
constexpr int n_sweeps = 3;

constexpr double log_root_two_pi = 0.9189385332046727;
constexpr double far_tail = -30;  // Phi underflows a little beyond
constexpr double certain = 8.5;   // where Phi rounds to 1

// Phi(z) and phi(z) / Phi(z).
class Probit {
  public:
    explicit Probit(double z) : z_(z) {
        if (z < far_tail) {
            ratio_ = -z - 1 / (z + 2 / (z + 3 / z));  // Laplace's continued fraction
        } else if (z < certain) {
            mass_ = 0.5 * std::erfc(-z / std::numbers::sqrt2);
            ratio_ = std::exp(log_density()) / mass_;
        }
    }

    double ratio() const { return ratio_; }
    double log_mass() const {
        return z_ < far_tail ? log_density() - std::log(ratio_) : std::log(mass_);
    }

  private:
    double log_density() const { return -0.5 * z_ * z_ - log_root_two_pi; }

    double z_;
    double mass_ = 1;
    double ratio_ = 0;
};

// A standard normal below `limit`. In the tail it is Robert's (1995) exponential rejection.
double normal_below(double limit, Stream& stream) {
    if (!std::isfinite(limit)) return limit;
    while (limit > 0) {
        if (const double u = stream.normal(); u < limit) return u;
    }
    const double rate = 0.5 * (std::hypot(limit, 2.0) - limit);
    while (true) {
        const double excess = stream.exponential() / rate;
        const double miss = excess - 1 / rate;
        if (miss * miss < 2 * stream.exponential()) return limit - excess;
    }
}

}  // namespace

Moments project_factors(const double* loading, Index n_factors, const Lanes* means,
                        const Lanes* covariances, Lanes* cross) {
    Moments f{Lanes::Zero(), Lanes::Zero()};
    for (Index i = 0; i < n_factors; ++i) {
        Lanes sum = Lanes::Zero();
        for (Index j = 0; j < n_factors; ++j) sum += loading[j] * covariances[symmetric(i, j)];
        cross[i] = sum;
        f.mean += loading[i] * means[i];
        f.variance += loading[i] * sum;
    }
    return f;
}

Sites::Sites(const Mixture& mixture) : mixture_(mixture), cross_(mixture.shape.factors) {
    if (!mixture.curve) return;
    const Index n_cells = mixture.shape.components * mixture.shape.columns;
    noise_.resize(n_cells);
    for (Index cell = 0; cell < n_cells; ++cell) noise_[cell] = std::exp(mixture.log_noise[cell]);
    shares_.resize(n_cells, Lanes::Zero());
    pulls_.resize(n_cells, Lanes::Zero());
}

Lanes Sites::fit(Index k, Span<const Index> columns, const Lanes* known, Lanes* means,
                 Lanes* covariances) {
    const Index first = k * mixture_.shape.columns;
    for (const Index d : columns) {
        shares_[first + d].setZero();
        pulls_[first + d].setZero();
    }
    Lanes log_scale = Lanes::Zero();
    for (int sweep = 1; sweep <= n_sweeps; ++sweep) {
        for (const Index d : columns) {
            update(first + d, known[d], means, covariances,
                   sweep == n_sweeps ? &log_scale : nullptr);
        }
    }
    return log_scale;
}

// The moments of f without its own site.
Moments Sites::cavity(Index cell, const Moments& f) const {
    const Lanes relative = f.variance / noise_[cell];
    const Lanes inflation = (1 - shares_[cell] * relative).max(1e-12).inverse();
    return {(f.mean - pulls_[cell] * relative) * inflation, f.variance * inflation};
}

// Matches the moments of cavity times likelihood, whose mass is Phi(z). With g and -h the first
// two derivatives of its logarithm in the cavity's mean, the site has the precision h / (1 - h v).
void Sites::update(Index cell, const Lanes& known, Lanes* means, Lanes* covariances,
                   Lanes* log_scale) {
    const Index n_factors = mixture_.shape.factors;
    const Index d = cell % mixture_.shape.columns;
    const double slope = mixture_.curve.slopes[d];
    const double index = mixture_.curve.intercepts[d] + slope * mixture_.means[cell];
    const double noise = noise_[cell];
    const Moments f = project_factors(mixture_.loadings + cell * n_factors, n_factors, means,
                                      covariances, cross_.data());
    const auto [m, v] = cavity(cell, f);
    const Lanes shrink = (1 + slope * slope * (v + noise)).sqrt().inverse();
    const Lanes z = -(index + slope * m) * shrink;
    Lanes ratio = Lanes::Zero();
    for (Index row = 0; row < tile_rows; ++row) {
        if (known[row] != 0) continue;
        const Probit probit(z[row]);
        ratio[row] = probit.ratio();
        if (log_scale != nullptr) (*log_scale)[row] += probit.log_mass();
    }
    const Lanes g = -slope * shrink * ratio;
    const Lanes h = (slope * shrink).square() * (ratio * (ratio + z)).max(0.0).min(1.0);
    const Lanes kept = (1 - h * v).max(1e-12);
    const Lanes precision = h / kept;
    const Lanes pull = (g + h * m) / kept;
    if (log_scale != nullptr) {  // less the log mass of cavity times site
        const Lanes exponent = pull * (2 * m + pull * v) - precision * m * m;
        *log_scale -= (known == 0).select(0.5 * (kept.log() + kept * exponent), 0.0);
    }

    const Lanes more_precision = precision - shares_[cell] / noise;
    const Lanes more_pull = pull - pulls_[cell] / noise;
    const Lanes damping = (1 + more_precision * f.variance).inverse();
    const Lanes step = (more_pull - more_precision * f.mean) * damping;
    for (Index i = 0; i < n_factors; ++i) {
        means[i] += step * cross_[i];
        const Lanes scaled = more_precision * damping * cross_[i];
        for (Index j = 0; j <= i; ++j) covariances[packed(i, j)] -= scaled * cross_[j];
    }
    shares_[cell] = noise * precision;
    pulls_[cell] = noise * pull;
}

// Under its site, y given f is N(mean + (1 - share) f + pull, (1 - share) noise).
Moments Sites::cell(Index k, Index d, const Moments& f) const {
    const Index cell = k * mixture_.shape.columns + d;
    const Lanes rest = 1 - shares_[cell];
    return {mixture_.means[cell] + rest * f.mean + pulls_[cell],
            rest * (rest * f.variance + noise_[cell])};
}

// The derivatives of log Phi(z) follow from g and h, which the site still holds: g / b in the
// intercept, and y times that in the slope, for y = mean + variance (g - h / g).
void Sites::add_derivatives(Index k, Index d, const Moments& f, const Lanes& weights,
                            double* sums) const {
    const Index cell = k * mixture_.shape.columns + d;
    const double slope = mixture_.curve.slopes[d];
    const auto [m, v] = cavity(cell, f);
    const Lanes scale = (noise_[cell] + shares_[cell] * v).inverse();
    const Lanes g = (pulls_[cell] - shares_[cell] * m) * scale;
    const Lanes h = shares_[cell] * scale;
    const Lanes y = mixture_.means[cell] + m + (v + noise_[cell]) * (g != 0).select(g - h / g, 0.0);
    const Lanes gradient = weights * g / slope;
    const Lanes curvature = weights * h / slope / slope;
    double* own = sums + d * n_curve_sums;
    own[0] += gradient.sum();
    own[1] += (gradient * y).sum();
    own[2] += curvature.sum();
    own[3] += (curvature * y).sum();
    own[4] += (curvature * y * y).sum();
}

double log_detected(const Mixture& mixture, const double* cells, double weight, double* sums) {
    double total = 0;
    for (Index d = 0; d < mixture.shape.columns; ++d) {
        const double y = cells[d];
        if (std::isnan(y) || !mixture.curve.covers(d)) continue;
        const double z = mixture.curve.intercepts[d] + mixture.curve.slopes[d] * y;
        const Probit probit(z);
        total += probit.log_mass();
        if (sums == nullptr) continue;
        const double gradient = weight * probit.ratio();
        const double curvature = gradient * (probit.ratio() + z);
        double* own = sums + d * n_curve_sums;
        own[0] += gradient;
        own[1] += gradient * y;
        own[2] += curvature;
        own[3] += curvature * y;
        own[4] += curvature * y * y;
    }
    return total;
}

// The cell is missing if a + b y + e < 0, for a standard normal e. That sum is drawn first.
double draw_undetected(const Curve& curve, Index d, double centre, double deviation,
                       Stream& stream) {
    const double steepness = curve.slopes[d] * deviation;
    const double s = std::hypot(1.0, steepness);
    const double u = normal_below(-(curve.intercepts[d] + curve.slopes[d] * centre) / s, stream);
    return centre + deviation * (steepness * u + stream.normal()) / s;
}

}  // namespace nar::factors
