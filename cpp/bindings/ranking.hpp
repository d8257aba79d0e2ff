// What the bindings of the ranking kernels share.
#pragma once

#include "bindings/arrays.hpp"
#include "ratings/ranking.hpp"

namespace nar::bindings {

// Each list's items, and their scores.
using Lists = std::pair<Array<std::int32_t>, Array<double>>;

// Calls kernel(ranking) for `n_users` lists of `n`, from candidates below `n_items`.
template <class Kernel>
Lists ranked(const CheckedCells& barred, const Array<std::int32_t>& candidates, Index n,
             Index n_users, Index n_items, const Kernel& kernel) {
    require(n >= 1, "n must be at least 1");
    require_size(barred.view().n_rows(), n_users);
    require_within(span(candidates), 0, n_items, "a candidate is out of range");
    Lists lists{empty<std::int32_t>(n_users, n), empty<double>(n_users, n)};
    const SparseRows& barred_rows = barred.view();
    const ratings::Ranking ranking{barred_rows, span(candidates), writable_matrix(lists.first),
                                   writable_matrix(lists.second)};
    without_gil([&] { kernel(ranking); });
    return lists;
}

}  // namespace nar::bindings
