// A finite mixture of multinomials with value-dependent selection (Marlin 2008).
//
// beta[v,d,k] is the probability that item d has value v in component k, and mu[v,d] the
// probability that such a cell gets rated. A cell then has likelihood
//     mu beta if chosen,    (1 - mu) beta if a random rating,
//     m[d,k] = sum_v (1 - mu) beta if unrated,    1 - m[d,k] if withheld.
#pragma once

#include <algorithm>

#include "core/sparse_rows.hpp"

namespace nar::mixture {

// Probabilities are raised to this before a log, as maximum likelihood can make them exactly 0.
inline constexpr double least_probability = 1e-30;

// Each item has its own number of levels. A slot is one level of one item, and item d has the
// slots from offsets[d] to offsets[d + 1]. Its withheld cells share one more, n_slots() + d.
struct Levels {
    Span<const Index> offsets;

    Index n_items() const { return length(offsets) - 1; }
    Index n_slots() const { return offsets.back(); }
    Index begin(Index item) const { return offsets[item]; }
    Index end(Index item) const { return offsets[item + 1]; }

    Index slot(Index item, cell::Code code) const {
        if (!cell::is_known(code)) return n_slots() + item;
        require(cell::level(code) < end(item) - begin(item), "a cell's level is out of range");
        return begin(item) + cell::level(code);
    }

    void check() const {
        require(!offsets.empty() && offsets.front() == 0 &&
                    std::is_sorted(offsets.begin(), offsets.end()),
                "level offsets must rise from 0");
        require(n_slots() < INT32_MAX - n_items(), "there are too many items times levels");
    }
};

// beta[:,d,k] is Dirichlet, with parameter 1 + counts[slot] lean(v, k) for level v.
struct Prior {
    Span<const double> counts;
    Matrix<const double> lean;
};

struct Model {
    Levels levels;
    Span<const double> weights;  // one for each component
    Matrix<const double> beta;   // slots x components
    Span<const double> mu;       // one for each slot, or empty to ignore selection

    Index n_components() const { return length(weights); }
    bool has_selection() const { return !mu.empty(); }

    // The likelihood of an item's unrated and withheld cells in each component. Both are summed,
    // since taking one from 1 would lose a small one's digits.
    void hidden_likelihoods(Index item, double* unrated, double* withheld) const {
        const Index width = n_components();
        const double start = has_selection() ? least_probability : 1;
        std::fill_n(unrated, width, start);
        std::fill_n(withheld, width, start);
        if (!has_selection()) return;
        for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
            const double rated = mu[slot];
            const double* row = beta.row(slot);
            for (Index k = 0; k < width; ++k) {
                unrated[k] += (1 - rated) * row[k];
                withheld[k] += rated * row[k];
            }
        }
    }
};

}  // namespace nar::mixture
