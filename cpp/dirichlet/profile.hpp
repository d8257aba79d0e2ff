// One item's profile in one cluster, under CPT-v. With a = phi + the known values, U unrated and W
// withheld cells, and p = sum_v mu[v] beta[v], its posterior is Dirichlet(a) (1 - p)^U p^W.
#pragma once

#include <array>

#include "core/random.hpp"
#include "core/sparse_rows.hpp"

namespace nar::dirichlet {

class ProfilePosterior {
  public:
    // `prior` and `counts` point at the item's slots, and `size` is the cluster's.
    ProfilePosterior(const double* prior, const std::int32_t* counts, Index size,
                     Span<const double> mu);

    // A Gibbs step. The hidden cells are given values, which are added by level to `unrated` and
    // `withheld`, and `profile` is drawn from the Dirichlet that results, `posterior`.
    void update(float* profile, float* posterior, double* unrated, double* withheld,
                Stream& stream) const;

    // Log of an importance-sampling estimate of E[(1 - p)^U p^W] under Dirichlet(a). If `proposed`,
    // `profile` becomes one of the draws, picked by weight. Otherwise it stands in for one of them.
    // A ratio of such estimates is an exact Metropolis-Hastings ratio (Andrieu and Roberts 2009).
    double log_hidden_evidence(float* profile, bool proposed, Stream& stream) const;

  private:
    using ByLevel = std::array<double, cell::withheld>;

    void match_rates(ByLevel& rates) const;

    Span<const double> mu_;
    Index n_levels_;
    ByLevel shapes_;
    double total_shape_ = 0;
    Index n_unrated_;
    Index n_withheld_;
};

// From the Dirichlet with these parameters.
void draw_dirichlet(const double* shapes, Span<float> out, Stream& stream);

}  // namespace nar::dirichlet
