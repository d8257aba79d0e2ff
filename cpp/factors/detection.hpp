// Missing cells under a detection curve, P(known | y) = Phi(a + b y).
//
// Given the factors t, a missing cell has the likelihood Phi(-(a + b (mean + f)) / s) in f = L t,
// with s^2 = 1 + b^2 noise. Expectation propagation (Minka 2001) replaces it with a Gaussian site
// exp((pull f - share f^2 / 2) / noise). A known cell would have a share of 1, so the factors'
// posterior keeps its form, with missing cells that are partly known.
#pragma once

#include <vector>

#include "core/random.hpp"
#include "factors/lanes.hpp"
#include "factors/mixture.hpp"

namespace nar::factors {

// The mean and variance of a scalar in each row.
struct Moments {
    Lanes mean;
    Lanes variance;
};

// The moments of f = L t. `cross` receives Cov[t, f].
Moments project_factors(const double* loading, Index n_factors, const Lanes* means,
                        const Lanes* covariances, Lanes* cross);

// The sites of one tile, for each component and column. They are 0 at a known cell.
class Sites {
  public:
    explicit Sites(const Mixture& mixture);

    // Fits component k's sites in `columns`. `means` and `covariances` start as the factors'
    // moments given the known cells, and are used up. Returns the sum of the sites' log scales.
    Lanes fit(Index k, Span<const Index> columns, const Lanes* known, Lanes* means,
              Lanes* covariances);

    const Lanes* shares(Index k) const { return &shares_[k * mixture_.shape.columns]; }
    const Lanes* pulls(Index k) const { return &pulls_[k * mixture_.shape.columns]; }

    // The moments of a missing cell, from those of its f.
    Moments cell(Index k, Index d, const Moments& f) const;

    // Adds column d's missing cells to the curve's sums, each with its weight.
    void add_derivatives(Index k, Index d, const Moments& f, const Lanes& weights,
                         double* sums) const;

  private:
    Moments cavity(Index cell, const Moments& f) const;
    void update(Index cell, const Lanes& known, Lanes* means, Lanes* covariances, Lanes* log_scale);

    Mixture mixture_;
    std::vector<double> noise_;
    LaneVector shares_, pulls_, cross_;
};

// The log probability that a row's known cells were detected. Unless `sums` is null, they are
// added to the curve's sums with `weight`.
double log_detected(const Mixture& mixture, const double* cells, double weight, double* sums);

// A draw of y from N(centre, deviation^2), given that column d failed to detect it.
double draw_undetected(const Curve& curve, Index d, double centre, double deviation,
                       Stream& stream);

}  // namespace nar::factors
