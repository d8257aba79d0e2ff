#include "trees/trees.hpp"

#include "bindings/arrays.hpp"

namespace nar::bindings::for_trees {
namespace {

using Doubles = Array<double>;
using Floats = Array<float>;
using Integers = Array<std::int32_t>;

Doubles sum_leaves(const Integers& roots, const Integers& links, const Floats& thresholds,
                   const Floats& values, const Floats& rows, int n_threads) {
    const trees::Ensemble ensemble{span(roots), matrix(links, thresholds.size(), trees::n_links),
                                   span(thresholds), matrix(values)};
    const auto table = matrix(rows);
    auto sums = empty<double>(table.rows, ensemble.values.cols);
    const auto out = writable_matrix(sums);
    without_gil([&] { trees::sum_leaves(ensemble, table, out, threads(n_threads)); });
    return sums;
}

py::tuple as_arrays(const trees::Nodes& nodes) {
    const Index n_splits = length(nodes.thresholds);
    return py::make_tuple(Integers(length(nodes.roots), nodes.roots.data()),
                          Integers({n_splits, Index{trees::n_links}}, nodes.links.data()),
                          Floats(n_splits, nodes.thresholds.data()),
                          Floats({nodes.n_leaves(), nodes.n_outputs}, nodes.values.data()));
}

py::tuple extra_trees(const Floats& columns, const Integers& outputs, Index n_outputs,
                      const Doubles& values, const Doubles& weights, const trees::Growth& growth,
                      int n_threads) {
    const auto table = matrix(columns);
    const auto places = span(outputs, table.cols);
    const auto targets = span(values, table.cols);
    const auto row_weights = span(weights, table.cols);
    return as_arrays(without_gil([&] {
        return trees::extra_trees(table, places, n_outputs, targets, row_weights, growth,
                                  threads(n_threads));
    }));
}

py::tuple boost(const Array<std::uint8_t>& bins, const Floats& edges, bool are_classes,
                const Doubles& targets, const Doubles& weights, Doubles& scores,
                const trees::Growth& growth) {
    const auto binned = matrix(bins);
    const auto cuts = matrix(edges, binned.rows, trees::missing_bin);
    const auto wanted = matrix(targets, binned.cols);
    const auto row_weights = span(weights, binned.cols);
    const auto sums = writable_matrix(scores, binned.cols, wanted.cols);
    const auto of_classes = wanted.cols == 1 ? trees::Loss::logistic : trees::Loss::softmax;
    const auto loss = are_classes ? of_classes : trees::Loss::squared;
    return as_arrays(without_gil(
        [&] { return trees::boost(binned, cuts, loss, wanted, row_weights, sums, growth); }));
}

void bind(py::module_& module) {
    module.attr("missing_bin") = trees::missing_bin;
    py::class_<trees::Growth>(module, "Growth", py::module_local())
        .def(py::init<Index, Index, Index, Index, Index, double, double, double, std::uint64_t>(),
             "first_tree"_a, "n_trees"_a, "max_depth"_a, "columns_per_split"_a, "min_leaf_rows"_a,
             "row_share"_a, "prior_weight"_a, "leaf_factor"_a, "seed"_a);
    module.def("sum_leaves", &sum_leaves, "roots"_a, "links"_a, "thresholds"_a, "values"_a,
               "rows"_a, "n_threads"_a);
    module.def("extra_trees", &extra_trees, "columns"_a, "outputs"_a, "n_outputs"_a, "values"_a,
               "weights"_a, "growth"_a, "n_threads"_a);
    module.def("boost", &boost, "bins"_a, "edges"_a, "are_classes"_a, "targets"_a, "weights"_a,
               py::arg("scores").noconvert(), "growth"_a);
}

const Family family{"trees", bind};

}  // namespace
}  // namespace nar::bindings::for_trees
