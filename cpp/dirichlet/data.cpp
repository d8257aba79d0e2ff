#include "dirichlet/data.hpp"

#include "dirichlet/log_product.hpp"

namespace nar::dirichlet {

Data::Data(const Cells& cells, Matrix<const double> phi, bool with_selection)
    : cells(cells),
      with_selection(with_selection),
      chosen(cells.n_levels),
      random(cells.n_levels),
      item_blocks(Blocks::of_size(n_items(), std::clamp<Index>(n_items() / 16, 1, 128))) {
    require(n_users() >= 1 && n_items() >= 1, "there must be a user and an item");
    require(n_slots() < INT32_MAX && n_users() < INT32_MAX, "there are too many users or items");
    prior.resize(n_slots());
    for (Index item = 0; item < n_items(); ++item) {
        for (Index v = 0; v < n_levels(); ++v) {
            require(phi(item, v) >= 1e-9 && phi(item, v) <= 1e9, "the prior is out of range");
            prior[first_slot(item) + v] = phi(item, v);
            prior[extra_slot(item)] += phi(item, v);
        }
    }
    slots_.reserve(cells.n_cells() * (with_selection ? 1 : 2));
    for (Index user = 0; user < n_users(); ++user) {
        for (Index i = cells.begin(user); i < cells.end(user); ++i) {
            const Index item = cells.columns[i];
            const cell::Code code = cells.codes[i];
            require(i == cells.begin(user) || cells.columns[i - 1] < item, "items must ascend");
            if (cell::is_known(code)) {
                ++(cell::is_chosen(code) ? chosen : random)[cell::level(code)];
                slots_.push_back(static_cast<std::int32_t>(first_slot(item) + cell::level(code)));
            }
            if (cell::is_known(code) != with_selection) {
                slots_.push_back(static_cast<std::int32_t>(extra_slot(item)));
            }
        }
        offsets_.push_back(length(slots_));
    }
}

double Data::log_marginal(Span<const std::int32_t> counts, Block items) const {
    LogProduct above;
    LogProduct below;
    for (Index item = items.begin; item < items.end; ++item) {
        Index known = 0;
        for (Index slot = first_slot(item); slot < extra_slot(item); ++slot) {
            above.times_rising(prior[slot], counts[slot]);
            known += counts[slot];
        }
        below.times_rising(prior[extra_slot(item)], known);
    }
    return above.log() - below.log();
}

}  // namespace nar::dirichlet
