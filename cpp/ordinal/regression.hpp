// The Gaussian conditional of one user's or item's vector, (bias, factors). For kernel sources.
#pragma once

#include <array>
#include <cmath>

#include "core/eigen.hpp"
#include "core/random.hpp"

namespace nar::ordinal {

// Observations target[i] ~ N(unit[i] bias + partners[rows[i]] . factors, 1 / precision). The rows
// of `partners` are padded with zeros.
struct Observations {
    Matrix<const float> partners;
    const std::int32_t* rows;
    const float* unit;
    const float* target;
    Index count;
};

// Scratch space for one thread.
class Regression {
  public:
    explicit Regression(Index n_factors)
        : n_factors_(n_factors),
          size_(n_factors + 1),
          stride_(padded(n_factors + 2)),
          system_(stride_ * stride_),
          inverse_diagonal_(size_),
          solution_(size_) {}

    void clear() { std::fill(system_.begin(), system_.end(), 0.0); }

    // Single-precision sums are flushed to the system in short runs.
    void add(const Observations& data, double precision) {
        for (Index first = 0; first < data.count; first += run) {
            const Observations part{data.partners, data.rows + first, data.unit + first,
                                    data.target + first, std::min(run, data.count - first)};
            for (Index strip = 0; strip < n_factors_; strip += lanes) {
                add_bias_and_target(part, strip, precision);
                for (Index top = 0; top <= strip; top += lanes)
                    add_tile(part, top, strip, precision);
            }
        }
    }

    // Draws (bias, factors) under independent normal priors, given in that order too.
    void draw(const double* prior_mean, const double* prior_precision, Stream& stream,
              double* out) {
        const auto place = [&](Index j) { return j == n_factors_ ? 0 : j + 1; };
        for (Index j = 0; j < size_; ++j) {
            row(j)[j] += prior_precision[place(j)];
            row(j)[size_] += prior_precision[place(j)] * prior_mean[place(j)];
        }
        factorise(prior_precision, place);
        // With U'U the precision and U'y the right-hand side, solve U x = y + noise.
        for (Index j = size_ - 1; j >= 0; --j) {
            double rest = row(j)[size_] + stream.normal();
            for (Index i = size_ - 1; i > j; --i) rest -= row(j)[i] * solution_[i];
            out[place(j)] = solution_[j] = rest * inverse_diagonal_[j];
        }
    }

  private:
    static constexpr Index run = 128;
    using Lanes = Eigen::Array<float, lanes, 1>;

    // The upper triangle of the precision, with the factors first and the bias last, and then the
    // right-hand side as one more column.
    double* row(Index j) { return &system_[j * stride_]; }

    void add_bias_and_target(const Observations& data, Index strip, double precision) {
        Lanes with_bias = Lanes::Zero();
        Lanes with_target = Lanes::Zero();
        float bias_bias = 0;
        float bias_target = 0;
        for (Index i = 0; i < data.count; ++i) {
            const auto x = as_fixed<lanes>(data.partners.row(data.rows[i]) + strip);
            with_bias += data.unit[i] * x;
            with_target += data.target[i] * x;
            bias_bias += data.unit[i] * data.unit[i];
            bias_target += data.unit[i] * data.target[i];
        }
        for (Index j = strip; j < std::min(strip + lanes, n_factors_); ++j) {
            row(j)[n_factors_] += precision * with_bias[j - strip];
            row(j)[size_] += precision * with_target[j - strip];
        }
        if (strip > 0) return;
        row(n_factors_)[n_factors_] += precision * bias_bias;
        row(n_factors_)[size_] += precision * bias_target;
    }

    void add_tile(const Observations& data, Index top, Index strip, double precision) {
        std::array<Lanes, lanes> tile;
        tile.fill(Lanes::Zero());
        for (Index i = 0; i < data.count; ++i) {
            const float* partner = data.partners.row(data.rows[i]);
            const Lanes x = as_fixed<lanes>(partner + strip);
            for (int j = 0; j < lanes; ++j) tile[j] += partner[top + j] * x;
        }
        for (int j = 0; j < lanes; ++j) {
            const Eigen::Array<double, lanes, 1> sums = tile[j].cast<double>();
            as_fixed<lanes>(row(top + j) + strip) += precision * sums;
        }
    }

    // Cholesky in place, which also solves for the last column. Rounding in the sums could make a
    // pivot negative; in exact arithmetic none is below its prior precision.
    template <class Place>
    void factorise(const double* prior_precision, const Place& place) {
        using Quad = Eigen::Array<double, 4, 1>;
        for (Index j = 0; j < size_; ++j) {
            for (Index first = j / 4 * 4; first <= size_; first += 4) {
                Quad rest = as_fixed<4>(row(j) + first);
                for (Index k = 0; k < j; ++k) rest -= row(k)[j] * as_fixed<4>(row(k) + first);
                if (first <= j) {
                    const double pivot = std::max(rest[j - first], prior_precision[place(j)]);
                    inverse_diagonal_[j] = 1 / std::sqrt(pivot);
                }
                as_fixed<4>(row(j) + first) = rest * inverse_diagonal_[j];
            }
        }
    }

    Index n_factors_;
    Index size_;
    Index stride_;
    AlignedVector<double> system_;
    std::vector<double> inverse_diagonal_;
    std::vector<double> solution_;
};

}  // namespace nar::ordinal
