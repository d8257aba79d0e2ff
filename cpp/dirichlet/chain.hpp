// A Markov chain on the posterior of a Dirichlet process mixture of multinomials (Marlin 2008).
//
// A cluster's profile beta[v,d] is the probability that item d has value v. Under CPT-v, mu[v] is
// the probability that such a cell gets rated, and alpha is the concentration.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dirichlet/data.hpp"

namespace nar::dirichlet {

struct Settings {
    std::uint64_t seed = 0;
    Index n_split_merge = 0;          // proposals in each sweep
    bool learn_concentration = true;  // under a Gamma(1, 1) prior
    bool learn_response = true;       // under Beta(2, 2) priors
    bool reassign = true;             // off, to test split-merge on its own
    Index room = INT32_MAX;           // std::bad_alloc beyond this many clusters
};

struct Start {
    Span<const std::int32_t> labels;  // each user's cluster, from 0
    Span<const std::int32_t> leans;   // one for each cluster
    double concentration = 1;
    Span<const double> response;   // mu; empty if selection is ignored
    Matrix<const float> profiles;  // clusters x (items x levels); empty to have them drawn
};

struct Summary {
    Index n_clusters = 0;
    double concentration = 0;
    double log_probability = 0;  // of the data and the partition; given beta and mu under CPT-v
    double log_likelihood = 0;   // of each user under the mixture as they met it, summed
    Index n_splits = 0;          // accepted so far
    Index n_merges = 0;
    std::vector<double> response;
};

class Chain {
  public:
    virtual ~Chain() = default;

    // The same seed gives the same chain for any number of threads.
    virtual void sweep(int n_threads) = 0;
    virtual Summary summary() const = 0;
    virtual const Data& data() const = 0;

    // Each user's cluster, numbered as the rows of `describe`.
    virtual void label(Span<std::int32_t> labels) const = 0;

    virtual std::vector<Index> leans() const = 0;

    // A row of items x levels for each cluster: the parameters of its profile's Dirichlet
    // posterior or, if `drawn` and there is selection, the profile itself.
    virtual void describe(Matrix<float> rows, bool drawn) const = 0;
};

// `data` must outlive the chain.
std::unique_ptr<Chain> collapsed_chain(const Data& data, const Settings& settings,
                                       const Start& start);
std::unique_ptr<Chain> auxiliary_chain(const Data& data, const Settings& settings,
                                       const Start& start);

// One sweep of each chain. Threads take whole chains, or share each if that keeps more of them
// busy.
void sweep_all(Span<Chain* const> chains, int n_threads);

}  // namespace nar::dirichlet
