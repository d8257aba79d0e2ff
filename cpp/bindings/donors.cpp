#include "donors/donors.hpp"

#include "bindings/arrays.hpp"

namespace nar::bindings::for_donors {
namespace {

using Doubles = Array<double>;
using Integers = Array<std::int32_t>;

py::tuple grow(const Doubles& donors, const Doubles& recipients, const Doubles& ranks,
               const Integers& classes, Index n_guides, Index leaf_rows, Index fewest_rows,
               double significance, int n_threads) {
    const auto known = matrix(donors);
    const auto wanted = matrix(recipients, known.rows);
    const donors::Targets targets{span(ranks, known.cols), span(classes, known.cols)};
    const donors::Growth growth{n_guides, leaf_rows, fewest_rows, significance};
    const auto tree = without_gil(
        [&] { return donors::grow(known, wanted, targets, growth, threads(n_threads)); });
    const Index width = donors::n_links;
    return py::make_tuple(Integers(known.cols, tree.order.data()),
                          Integers({length(tree.links) / width, width}, tree.links.data()),
                          Integers(wanted.cols, tree.leaves.data()));
}

Integers draw(const Integers& order, const Integers& links, const Integers& leaves,
              const Doubles& weights, const Doubles& outcomes, const Doubles& donor_leanings,
              const Doubles& recipient_leanings, const Doubles& uniforms, Index height) {
    const auto rows = span(order);
    const auto nodes = matrix(links, any_size, donors::n_links);
    const auto places = span(leaves);
    const auto lent = matrix(outcomes, any_size, weights.size());
    const donors::Chances chances{span(weights), lent, matrix(donor_leanings, lent.rows, lent.cols),
                                  matrix(recipient_leanings, lent.rows, length(places))};
    const auto marks = span(uniforms, length(places));
    auto drawn = empty<std::int32_t>(length(places));
    const auto out = writable_span(drawn);
    without_gil([&] { donors::draw(rows, nodes, places, height, chances, marks, out); });
    return drawn;
}

Doubles keyed_uniforms(const Array<std::uint64_t>& keys, std::uint64_t seed) {
    auto uniforms = empty<double>(keys.size());
    donors::keyed_uniforms(span(keys), seed, writable_span(uniforms));
    return uniforms;
}

void bind(py::module_& module) {
    module.def("grow", &grow, "donors"_a, "recipients"_a, py::kw_only(), "ranks"_a, "classes"_a,
               "n_guides"_a, "leaf_rows"_a, "fewest_rows"_a, "significance"_a, "n_threads"_a);
    module.def("draw", &draw, "order"_a, "links"_a, "leaves"_a, py::kw_only(), "weights"_a,
               "outcomes"_a, "donor_leanings"_a, "recipient_leanings"_a, "uniforms"_a, "height"_a);
    module.def("keyed_uniforms", &keyed_uniforms, "keys"_a, "seed"_a);
}

const Family family{"donors", bind};

}  // namespace
}  // namespace nar::bindings::for_donors
