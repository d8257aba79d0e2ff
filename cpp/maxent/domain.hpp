// The passes over a finite domain that maximum entropy needs. Features are never stored.
// Twin: the matrix that expand in tests/reference/maxent.py writes out.
#pragma once

#include <cstdint>
#include <vector>

#include "maxent/features.hpp"

namespace nar::maxent {

class Domain {
  public:
    // The sites' values must outlive the domain, and lie within their clamps.
    Domain(Sites sites, std::vector<Feature> features, int n_threads);

    Index n_sites() const { return sites_.values.rows; }
    Span<const Feature> features() const { return features_; }

    // The dual objective: sets p = exp(log_prior + sum of terms) / Z, and returns log Z.
    double distribution(Span<const Term> terms, Span<const double> log_prior, Span<double> p,
                        int n_threads) const;

    // What its gradient is made of: sum p o and sum p o f, for each feature f with indicator o.
    void moments(Span<const double> p, Span<double> known, Span<double> sums, int n_threads) const;

    // sum p o (f - mean)^2 for each feature.
    void squared_deviations(Span<const double> p, Span<const double> means, Span<double> sums,
                            int n_threads) const;

    // Its Hessian: the covariance of the terms under p, about their `means`. A site is visited with
    // probability min(1, budget * p) and reweighted, so at most about `budget` sites are.
    void covariance(Span<const Term> terms, Span<const double> means, Span<const double> p,
                    double budget, Matrix<double> result, int n_threads) const;

    // The same for the sums of terms[starts[j] : starts[j + 1]].
    void covariance_of_sums(Span<const Term> terms, Span<const Index> starts,
                            Span<const double> means, Span<const double> p, double budget,
                            Matrix<double> result, int n_threads) const;

  private:
    Index bin_of(Index layer, double x) const;

    Sites sites_;
    std::vector<Feature> features_;
    std::vector<Index> products_;
    // Each layer's knots cut it into bins (edge, next edge], then one more holds the unknown.
    std::vector<std::vector<double>> edges_;
    std::vector<Index> first_bin_{0};
    std::vector<std::uint16_t> bins_;  // sites x layers
};

}  // namespace nar::maxent
