// One half of a cluster that is being divided, and how well a user fits in it.
//
// Any measure of fit leaves split-merge exact, but splits are accepted only if it is close to the
// model's. With selection ignored it is the Dirichlet's predictive. Under CPT-v what a user rated
// tells as much as how, so the chosen cells of a slot count as Poisson events with the rate mu
// beta, where beta has a gamma prior. That costs nothing for the unrated cells.
#pragma once

#include <vector>

#include "dirichlet/sampler.hpp"

namespace nar::dirichlet {

class Side {
  public:
    // It starts with the strength of the prior, but at the profile of the `whole` cluster. From the
    // prior's own mean, the side that happened to get members first would fit everyone better.
    Side(const Data& data, const Cluster& whole, Span<const double> mu)
        : data_(data), mu_(mu), counts_(data.prior(whole.lean)), by_level_(data.n_levels()) {
        for (Index item = 0; item < data.n_items(); ++item) {
            strength_ += counts_[data.extra_slot(item)] / data.n_items();
        }
        for (Index item = 0; item < data.n_items(); ++item) {
            const Index first = data.first_slot(item);
            double total = 0;
            for (Index v = 0; v < data.n_levels(); ++v) {
                counts_[first + v] += whole.counts[first + v];
                if (!mu.empty()) counts_[first + v] /= exposure(v, whole.size);
                total += counts_[first + v];
            }
            for (Index v = 0; v < data.n_levels(); ++v) {
                by_level_[v] += counts_[first + v] *= counts_[data.extra_slot(item)] / total;
            }
        }
    }

    // log(size * P(the user's known cells | the members')), up to a constant.
    double log_weight(Index user) const {
        LogProduct weight;
        weight.times(static_cast<double>(size_));
        for_each_known(user, [&](Index item, cell::Code code) {
            const Index level = cell::level(code);
            weight.times(counts_[data_.first_slot(item) + level] /
                         (mu_.empty() ? counts_[data_.extra_slot(item)] : exposure(level, size_)));
        });
        double n_expected = 0;
        for (Index v = 0; v < length(mu_); ++v) {
            n_expected += mu_[v] * by_level_[v] / exposure(v, size_);
        }
        return weight.log() - n_expected;
    }

    // Adds a member for a `change` of 1, and removes one for -1.
    void count(Index user, int change) {
        size_ += change;
        for_each_known(user, [&](Index item, cell::Code code) {
            if (!mu_.empty() && !cell::is_chosen(code)) return;
            // Adding 1 and taking it away could round a tiny count to 0.
            double& own = counts_[data_.first_slot(item) + cell::level(code)];
            own = std::max(own + change, 1e-12);
            counts_[data_.extra_slot(item)] += change;
            by_level_[cell::level(code)] += change;
        });
    }

  private:
    double exposure(Index level, Index size) const { return strength_ + mu_[level] * size; }

    template <class Body>
    void for_each_known(Index user, const Body& body) const {
        const Cells& cells = data_.cells;
        for (Index i = cells.begin(user); i < cells.end(user); ++i) {
            if (cell::is_known(cells.codes[i])) body(cells.columns[i], cells.codes[i]);
        }
    }

    const Data& data_;
    Span<const double> mu_;
    std::vector<double> counts_;    // by slot, with each item's total in its extra one
    std::vector<double> by_level_;  // their sums over the items
    double strength_ = 0;           // of an item's prior
    Index size_ = 0;
};

}  // namespace nar::dirichlet
