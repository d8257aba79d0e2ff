// The ratings and the base measure, laid out for the samplers. All chains share one copy.
#pragma once

#include <cstdint>
#include <vector>

#include "core/parallel.hpp"
#include "core/sparse_rows.hpp"

namespace nar::dirichlet {

// Tables have a slot for each level of an item, and then an extra one. With selection, the extra
// slot counts the item's withheld cells. Without, it counts the known ones, so that a known cell
// has two slots, and a withheld cell none.
class Data {
  public:
    // `phi` is leans x (items x levels). The base measure picks a lean uniformly, and then
    // each item's profile from the Dirichlet with those parameters. Keeps a view of `cells`.
    Data(const Cells& cells, Matrix<const double> phi, bool with_selection);

    Index n_users() const { return cells.n_rows(); }
    Index n_items() const { return cells.n_columns; }
    Index n_levels() const { return cells.n_levels; }
    Index n_leans() const { return length(priors_); }
    Index n_slots() const { return first_slot(n_items()); }
    Index first_slot(Index item) const { return item * (n_levels() + 1); }
    Index extra_slot(Index item) const { return first_slot(item) + n_levels(); }

    Span<const std::int32_t> slots_of(Index user) const {
        return {slots_.data() + offsets_[user], slots_.data() + offsets_[user + 1]};
    }

    // phi by slot, with the item's total in the extra one.
    const std::vector<double>& prior(Index lean) const { return priors_[lean]; }

    // log P(a cluster's known values), with their profile integrated out.
    double log_marginal(Span<const std::int32_t> counts, Index lean, Block items) const;

    Cells cells;
    bool with_selection;

    std::vector<double> chosen;  // the number of known cells of each kind, by level
    std::vector<double> random;
    Blocks item_blocks;

  private:
    std::vector<std::vector<double>> priors_;
    std::vector<Index> offsets_{0};
    std::vector<std::int32_t> slots_;
};

}  // namespace nar::dirichlet
