// What is known of the missing cells of each tile of rows, for the kernels that predict.
#pragma once

#include <cmath>

#include "core/parallel.hpp"
#include "factors/tile.hpp"

namespace nar::factors {

// A tile with the moments of its factors under one component.
struct Posterior {
    explicit Posterior(const Terms& terms)
        : mixture(terms.mixture),
          tile(terms),
          means(mixture.shape.factors),
          covariances(packed(mixture.shape.factors, 0)),
          cross(mixture.shape.factors) {}

    void select(Index k) {
        component = k;
        first_cell = k * mixture.shape.columns;
        tile.factor_means(k, means.data());
        tile.factor_covariances(k, covariances.data());
    }

    const double* loading(Index d) const {
        return mixture.loadings + (first_cell + d) * mixture.shape.factors;
    }

    // The conditional moments of missing cells in columns d and e, for every row.
    Lanes mean(Index d) const {
        Lanes sum = Lanes::Constant(mixture.means[first_cell + d]);
        for (Index i = 0; i < length(means); ++i) sum += loading(d)[i] * means[i];
        return sum;
    }

    Lanes covariance(Index d, Index e) const {
        const double* left = loading(d);
        const double* right = loading(e);
        Lanes sum = Lanes::Constant(d == e ? std::exp(mixture.log_noise[first_cell + d]) : 0.0);
        for (Index i = 0; i < length(means); ++i) {
            for (Index j = 0; j < i; ++j) {
                sum += (left[i] * right[j] + left[j] * right[i]) * covariances[packed(i, j)];
            }
            sum += left[i] * right[i] * covariances[packed(i, i)];
        }
        return sum;
    }

    // Those of one missing cell, given also that the curve missed it.
    Moments cell(Index d) {
        if (!mixture.curve.covers(d)) return {mean(d), covariance(d, d)};
        const Moments f = project_factors(loading(d), length(means), means.data(),
                                          covariances.data(), cross.data());
        return tile.sites().cell(component, d, f);
    }

    const Mixture& mixture;
    Tile tile;
    LaneVector means;
    LaneVector covariances;
    LaneVector cross;
    Index component = 0;
    Index first_cell = 0;
};

// Calls body(posterior, first row) for each tile.
template <class Body>
void for_each_tile(const Mixture& mixture, Rows rows, int n_threads, const Body& body) {
    const Terms terms(mixture);
    PerThread<Posterior> posteriors(terms, n_threads);
    parallel_for(Blocks::of_size(rows.rows, Index{8} * tile_rows), n_threads,
                 [&](Block block, int thread) {
                     Posterior& posterior = posteriors[thread];
                     for (Index begin = block.begin; begin < block.end; begin += tile_rows) {
                         posterior.tile.load(rows, begin, block.end);
                         body(posterior, begin);
                     }
                 });
}

}  // namespace nar::factors
