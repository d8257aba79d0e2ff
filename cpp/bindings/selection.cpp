#include "bindings/arrays.hpp"
#include "selection/instruments.hpp"

namespace nar::bindings::for_selection {
namespace {

using namespace selection;

template <class T>
Array<T> zeros(Index rows, Index cols) {
    auto array = empty<T>(rows, cols);
    std::fill_n(array.mutable_data(), array.size(), T{});
    return array;
}

py::tuple adjusted_outcomes(const CheckedCells& checked, const Array<double>& outcomes,
                            const Array<double>& item_counts, const Array<double>& item_sums) {
    const Cells& cells = checked.view();
    const auto by_level = matrix(outcomes, cells.n_levels, n_outcomes);
    const ItemTotals items{span(item_counts, cells.n_columns),
                           matrix(item_sums, cells.n_columns, n_outcomes)};
    auto sums = zeros<double>(cells.n_columns * cells.n_levels, n_outcomes);
    auto squares = zeros<double>(cells.n_columns, n_outcomes);
    const auto sums_view = writable_matrix(sums);
    const auto squares_view = writable_matrix(squares);
    without_gil([&] { add_adjusted_outcomes(cells, by_level, items, sums_view, squares_view); });
    return py::make_tuple(sums, squares);
}

py::dict tastes(const CheckedCells& checked, const Array<double>& outcomes, bool only_stored,
                const Array<std::int8_t>& folds, int n_folds, const Array<float>& start,
                int n_iterations, const Array<std::int32_t>& pair_users,
                const Array<std::int32_t>& pair_items, int n_threads) {
    const Cells& cells = checked.view();
    const auto by_level = matrix(outcomes, cells.n_levels, n_outcomes);
    const auto fold_of = matrix(folds, any_size, cells.n_rows());
    const Index n_repeats = fold_of.rows;
    require(n_folds > 0, "there must be a fold");
    require_within(span(folds), 0, n_folds, "a fold is out of range");
    const Splits splits{fold_of, n_folds, matrix(start, n_repeats * cells.n_columns, n_factors),
                        n_iterations};
    const Pairs pairs{span(pair_users), span(pair_items, pair_users.size())};
    require_within(pairs.users, 0, cells.n_rows(), "a user is out of range");
    require_within(pairs.items, -1, cells.n_columns, "an item is out of range");

    const Index n_rows = n_repeats * cells.n_cells();
    auto users = zeros<float>(n_rows, n_factors);
    auto contrasts = zeros<float>(n_rows, Index{n_outcomes} * n_factors);
    auto usable = zeros<std::uint8_t>(n_repeats, cells.n_cells());
    auto scores = zeros<float>(n_repeats, cells.n_cells());
    auto pair_scores = zeros<float>(n_repeats, pair_users.size());
    const Tastes out{writable_matrix(users), writable_matrix(contrasts), writable_span(usable),
                     writable_span(scores), writable_span(pair_scores)};
    without_gil([&] {
        held_out_tastes(cells, by_level, only_stored, splits, pairs, out, threads(n_threads));
    });
    return py::dict("users"_a = users, "contrasts"_a = contrasts, "usable"_a = usable,
                    "scores"_a = scores, "pair_scores"_a = pair_scores);
}

void bind(py::module_& module) {
    module.attr("n_factors") = n_factors;
    module.def("adjusted_outcomes", &adjusted_outcomes, "cells"_a, "outcomes"_a, "item_counts"_a,
               "item_sums"_a);
    module.def("tastes", &tastes, "cells"_a, "outcomes"_a, "only_stored"_a, "folds"_a, "n_folds"_a,
               "start"_a, "n_iterations"_a, "pair_users"_a, "pair_items"_a, "n_threads"_a);
}

const Family family{"selection", bind};

}  // namespace
}  // namespace nar::bindings::for_selection
