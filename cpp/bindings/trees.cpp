#include "trees/trees.hpp"

#include "bindings/arrays.hpp"

namespace nar::bindings::for_trees {
namespace {

using Doubles = Array<double>;
using Integers = Array<std::int32_t>;

Doubles sum_leaves(const Integers& roots, const Integers& links, const Doubles& thresholds,
                   const Doubles& values, const Doubles& rows, int n_threads) {
    const Index n_nodes = thresholds.size();
    const trees::Ensemble ensemble{span(roots), matrix(links, n_nodes, trees::n_links),
                                   span(thresholds), matrix(values, n_nodes)};
    const auto table = matrix(rows);
    auto sums = empty<double>(table.rows, ensemble.values.cols);
    const auto out = writable_matrix(sums);
    without_gil([&] { trees::sum_leaves(ensemble, table, out, threads(n_threads)); });
    return sums;
}

py::tuple grow(const Array<std::uint8_t>& bins, const Doubles& edges, const Doubles& gradients,
               const Doubles& curvatures, const Integers& rows, Index max_depth,
               Index columns_per_split, Index min_leaf_rows, double ridge, std::uint64_t seed) {
    const auto binned = matrix(bins);
    const auto cuts = matrix(edges, binned.rows, trees::missing_bin);
    const auto first = matrix(gradients, binned.cols);
    const auto second = matrix(curvatures, binned.cols, first.cols);
    const auto sample = span(rows);
    const trees::Growth growth{max_depth, columns_per_split, min_leaf_rows, ridge, seed};
    const auto tree =
        without_gil([&] { return trees::grow(binned, cuts, first, second, sample, growth); });
    const Index n_nodes = length(tree.thresholds);
    return py::make_tuple(Integers({n_nodes, Index{trees::n_links}}, tree.links.data()),
                          Doubles(n_nodes, tree.thresholds.data()),
                          Doubles({n_nodes, first.cols}, tree.values.data()));
}

void bind(py::module_& module) {
    module.attr("missing_bin") = trees::missing_bin;
    module.def("sum_leaves", &sum_leaves, "roots"_a, "links"_a, "thresholds"_a, "values"_a,
               "rows"_a, "n_threads"_a);
    module.def("grow", &grow, py::arg("bins"), py::arg("edges"), py::arg("gradients"),
               py::arg("curvatures"), py::arg("rows"), py::kw_only(), py::arg("max_depth"),
               py::arg("columns_per_split"), py::arg("min_leaf_rows"), py::arg("ridge"),
               py::arg("seed"));
}

const Family family{"trees", bind};

}  // namespace
}  // namespace nar::bindings::for_trees
