#include "ordinal/inference.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <tuple>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::ordinal {
namespace {

constexpr int most_noise_steps = 6;
constexpr double noise_tolerance = 0.05;  // of its logarithm
constexpr Index most_settled = 192;       // of a row's ratings stand in for the curvature of all

// The first derivative of log P(lower < z < upper) by z's mean, and minus the second.
struct Pull {
    double slope;
    double curvature;
};

Pull pull_of(double lower, double upper, double mean, double variance) {
    const double root_precision = 1 / std::sqrt(variance);
    double from = (lower - mean) * root_precision;
    double to = (upper - mean) * root_precision;
    // Mirrored to lie mostly below 0, where small masses keep their digits.
    const double sign = from > -to ? -1 : 1;
    if (sign < 0) std::tie(from, to) = std::pair{-to, -from};
    from = std::max(from, -40.0);
    to = std::min(to, 40.0);
    const double mass =
        0.5 * (std::erfc(-to / std::numbers::sqrt2) - std::erfc(-from / std::numbers::sqrt2));
    if (!(mass > 1e-200)) return {sign * to * root_precision, 1 / variance};  // as good as a point
    const auto density = [&](double x) {
        return std::exp(-0.5 * x * x) * std::numbers::inv_sqrtpi / (std::numbers::sqrt2 * mass);
    };
    const double at_from = density(from);
    const double at_to = density(to);
    const double slope = at_from - at_to;
    const double curvature = slope * slope + to * at_to - from * at_from;
    return {sign * slope * root_precision, std::clamp(curvature, 0.0, 1.0) / variance};
}

// A normal belief about one row's bias and factors, revised one rating at a time.
class RowBelief {
  public:
    RowBelief(const Evidence& evidence, const RowPrior& prior)
        : evidence_(evidence),
          prior_(prior),
          size_(prior.covariance.rows),
          width_(padded(size_)),
          covariance_(size_ * width_),
          mean_(width_),
          partner_(width_),
          gain_(width_) {}

    void infer(RowsOf<float> rows, Index row) {
        noise_ = rows.noise[row];
        const bool is_new = evidence_.settled.end(row) == evidence_.settled.begin(row);
        double doubt_before = 0;
        for (int step = 1;; ++step) {
            restart(rows, row, is_new);
            const double noise_count = prior_.noise_count + add_settled(row);
            if (!is_new) doubt_before = doubt();
            const Worth worth = revise_sites(row);
            if (step == most_noise_steps || !(noise_ > 0)) break;
            const double change = log_noise_step(rows, row, is_new, noise_count, worth);
            if (!(std::abs(change) > noise_tolerance)) break;
            noise_ *= std::exp(change);
        }
        revise_sites(row);
        std::copy_n(mean_.begin(), size_, rows.means.row(row));
        rows.noise[row] = static_cast<float>(noise_);
        rows.variances[row] = static_cast<float>(
            doubt_before > 0 ? rows.variances[row] * doubt() / doubt_before : doubt());
    }

    // After `infer`: the mean with each fresh rating's site taken out.
    void write_cavities(Index row, Matrix<float> means) {
        for (Index i = 0; i < length(sites_); ++i) {
            const auto [mean, variance] =
                look_at(evidence_.fresh.columns[evidence_.fresh.begin(row) + i]);
            const auto [precision, shift] = sites_[i];
            const double step = (precision * mean - shift) / (1 - precision * variance);
            for (Index j = 0; j < size_; ++j) {
                means(i, j) = static_cast<float>(mean_[j] + step * gain_[j]);
            }
        }
    }

  private:
    using Lanes = Eigen::Array<double, lanes, 1>;

    // The normal factor exp(shift s - precision s^2 / 2) that stands for a rating with score s.
    struct Site {
        double precision = 0;
        double shift = 0;
    };

    // How many exact values some ratings are worth: for a mean, and for the noise.
    struct Worth {
        double terms = 0;
        double information = 0;
    };

    // To the row's first mean and the prior's covariance, for the present noise.
    void restart(RowsOf<float> rows, Index row, bool is_new) {
        const double reach = noise_ > 0 ? std::sqrt(noise_) : 1;
        const double growth = is_new && noise_ > 0 ? std::sqrt(noise_ / rows.noise[row]) : 1;
        for (Index j = 0; j < size_; ++j) {
            mean_[j] = rows.means(row, j) * (j > 0 ? growth : 1);
            double* line = &covariance_[j * width_];
            as_array(line, size_) = as_array(prior_.covariance.row(j), size_) * (j > 0 ? reach : 1);
            as_array(line + 1, size_ - 1) *= reach;
        }
        sites_.assign(evidence_.fresh.end(row) - evidence_.fresh.begin(row), {});
    }

    // A step of MacKay's fixed point for the noise, which scales the factors too: what the ratings
    // and the prior show of its square, over how many terms that is worth. Coarse levels slow
    // that step, so it is lengthened to Fisher's.
    double log_noise_step(RowsOf<float> rows, Index row, bool is_new, double noise_count,
                          Worth worth) {
        const Cells& cells = evidence_.fresh;
        const float* first = rows.means.row(row);
        double squares = noise_count * rows.noise[row] / noise_;
        for (Index cell = cells.begin(row); cell < cells.end(row); ++cell) {
            const float* partner = evidence_.partners.means.row(cells.columns[cell]);
            const auto taste_of = [&](const auto* means) {
                return std::inner_product(partner + 1, partner + size_, means + 1, 0.0);
            };
            const double taste = taste_of(mean_.data());
            const Site& site = sites_[cell - cells.begin(row)];
            const double slope = site.shift - site.precision * (mean_[0] + taste);
            // What the settled ratings have fixed does not scale with the noise.
            squares += slope * (noise_ * slope + taste - (is_new ? 0 : taste_of(first)));
        }
        const double bias_terms = 1 - covariance_[0] / prior_.covariance(0, 0);
        const double n_terms = noise_count + worth.terms - bias_terms;
        const double stride = n_terms / (noise_count + worth.information - bias_terms);
        return std::clamp(stride * std::log(std::max(squares / n_terms, 0.1)), -1.5, 1.5);
    }

    // The variance of the row's score, averaged over the partners.
    double doubt() const {
        double sum = 0;
        for (Index j = 0; j < size_; ++j) {
            sum +=
                (as_array(&covariance_[j * width_], size_) * as_array(prior_.moments.row(j), size_))
                    .sum();
        }
        return sum;
    }

    // Loads a partner, and returns the mean and the variance of the score less its bias.
    std::pair<double, double> look_at(Index partner) {
        std::copy_n(evidence_.partners.means.row(partner), size_, partner_.begin());
        partner_[0] = 1;
        for (Index first = 0; first < width_; first += lanes) {
            Lanes even = Lanes::Zero();
            Lanes odd = Lanes::Zero();
            const double* column = &covariance_[first];
            Index j = 0;
            for (; j + 1 < size_; j += 2) {
                even += partner_[j] * as_fixed<lanes>(column + j * width_);
                odd += partner_[j + 1] * as_fixed<lanes>(column + (j + 1) * width_);
            }
            if (j < size_) even += partner_[j] * as_fixed<lanes>(column + j * width_);
            as_fixed<lanes>(&gain_[first]) = even + odd;
        }
        const auto x = as_array(partner_.data(), width_);
        return {(x * as_array(mean_.data(), width_)).sum(),
                (x * as_array(gain_.data(), width_)).sum()};
    }

    // covariance -= weight gain gain'
    void narrow(double weight) {
        for (Index first = 0; first < width_; first += lanes) {
            const Lanes strip = weight * as_fixed<lanes>(&gain_[first]);
            double* column = &covariance_[first];
            for (Index j = 0; j < size_; ++j)
                as_fixed<lanes>(column + j * width_) -= gain_[j] * strip;
        }
    }

    Pull pull_of_cell(const Cells& cells, Index cell, double mean, double variance) const {
        constexpr double far = std::numeric_limits<double>::infinity();
        const Rows& partners = evidence_.partners;
        const Index partner = cells.columns[cell];
        const int level = cell::level(cells.codes[cell]);
        const double shift = cell::is_chosen(cells.codes[cell]) ? 0 : evidence_.shift;
        return pull_of(level > 0 ? evidence_.cuts[level - 1] : -far,
                       level < length(evidence_.cuts) ? evidence_.cuts[level] : far,
                       mean + partners.means(partner, 0) + shift,
                       variance + noise_ + partners.noise[partner] + partners.variances[partner]);
    }

    // Returns how many exact values they are worth for the noise.
    double add_settled(Index row) {
        const Cells& cells = evidence_.settled;
        const Index count = cells.end(row) - cells.begin(row);
        const Index n_taken = std::min(count, most_settled);
        double information = 0;
        for (Index i = 0; i < n_taken; ++i) {
            const Index cell = cells.begin(row) + i * count / n_taken;
            if (!cell::is_known(cells.codes[cell])) continue;
            const auto [mean, variance] = look_at(cells.columns[cell]);
            const double precision = pull_of_cell(cells, cell, mean, 0).curvature * count / n_taken;
            narrow(precision / (1 + precision * variance));
            information += precision * precision * noise_ * noise_ * n_taken / count;
        }
        return information;
    }

    // One pass over the fresh ratings.
    Worth revise_sites(Index row) {
        const Cells& cells = evidence_.fresh;
        Worth worth;
        for (Index cell = cells.begin(row); cell < cells.end(row); ++cell) {
            if (!cell::is_known(cells.codes[cell])) continue;
            Site& site = sites_[cell - cells.begin(row)];
            const auto [mean, variance] = look_at(cells.columns[cell]);
            // The belief without this rating, and then the moments that the rating gives it.
            const double rest = 1 - site.precision * variance;
            const double cavity_mean = (mean - site.shift * variance) / rest;
            const double cavity_variance = variance / rest;
            const auto [slope, curvature] = pull_of_cell(cells, cell, cavity_mean, cavity_variance);
            const double kept = 1 - curvature * cavity_variance;
            const Site revised{curvature / kept, (slope + curvature * cavity_mean) / kept};

            const double more = revised.precision - site.precision;
            const double damping = 1 / (1 + more * variance);
            as_array(mean_.data(), width_) += (revised.shift - site.shift - more * mean) * damping *
                                              as_array(gain_.data(), width_);
            narrow(more * damping);
            site = revised;
            const double share = curvature * (noise_ + cavity_variance);
            worth.terms += share;
            worth.information += share * share;
        }
        return worth;
    }

    const Evidence& evidence_;
    const RowPrior& prior_;
    Index size_;
    Index width_;
    AlignedVector<double> covariance_, mean_, partner_;
    AlignedVector<double> gain_;  // covariance times partner
    std::vector<Site> sites_;
    double noise_ = 0;
};

}  // namespace

void infer_rows(const Evidence& evidence, const RowPrior& prior, RowsOf<float> rows,
                int n_threads) {
    const Cells& fresh = evidence.fresh;
    parallel_for(Blocks::of_work(fresh.offsets, 512, 8), n_threads, [&](Block block, int) {
        RowBelief belief(evidence, prior);
        for (Index row = block.begin; row < block.end; ++row) {
            if (fresh.end(row) > fresh.begin(row)) belief.infer(rows, row);
        }
    });
}

void leave_out_each(const Evidence& evidence, const RowPrior& prior, RowsOf<float> row,
                    Matrix<float> means) {
    RowBelief belief(evidence, prior);
    belief.infer(row, 0);
    belief.write_cavities(0, means);
}

}  // namespace nar::ordinal
