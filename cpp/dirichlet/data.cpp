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
    require(phi.rows >= 1 && phi.cols == n_items() * n_levels(), "the prior has the wrong shape");
    for (Index lean = 0; lean < phi.rows; ++lean) {
        auto& by_slot = priors_.emplace_back(n_slots());
        for (Index item = 0; item < n_items(); ++item) {
            for (Index v = 0; v < n_levels(); ++v) {
                const double count = phi(lean, item * n_levels() + v);
                require(count >= 1e-9 && count <= 1e9, "the prior is out of range");
                by_slot[first_slot(item) + v] = count;
                by_slot[extra_slot(item)] += count;
            }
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

double Data::log_marginal(Span<const std::int32_t> counts, Index lean, Block items) const {
    const auto& phi = prior(lean);
    LogProduct above;
    LogProduct below;
    for (Index item = items.begin; item < items.end; ++item) {
        if (!with_selection && counts[extra_slot(item)] == 0) continue;
        Index known = 0;
        for (Index slot = first_slot(item); slot < extra_slot(item); ++slot) {
            above.times_rising(phi[slot], counts[slot]);
            known += counts[slot];
        }
        below.times_rising(phi[extra_slot(item)], known);
    }
    return above.log() - below.log();
}

}  // namespace nar::dirichlet
