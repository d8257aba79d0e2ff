// The Gibbs sampler of ordered-probit factors.
#pragma once

#include <memory>

#include "core/sparse_rows.hpp"
#include "ordinal/state.hpp"

namespace nar::ordinal {

// Keeps views of its arguments, and scratch space that chains may share if they take turns.
class Sampler {
  public:
    // No cell may be withheld. The features may have rows for more items than the cells name.
    // `cut_steps` are the spreads of the cut points' Metropolis proposals.
    Sampler(const Cells& cells, const Features& user_features, const Features& item_features,
            Span<const double> cut_steps, Index n_factors, int n_threads);
    ~Sampler();

    // Updates the state in place, and returns the ratings' log-likelihood before the sweep.
    double sweep(const State& state, std::uint64_t seed, Index number, int n_threads);

  private:
    class Workspace;
    std::unique_ptr<Workspace> workspace_;
};

}  // namespace nar::ordinal
