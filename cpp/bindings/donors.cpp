#include "donors/donors.hpp"

#include "bindings/arrays.hpp"

namespace nar::bindings::for_donors {
namespace {

using Doubles = Array<double>;
using Flags = Array<std::uint8_t>;
using Floats = Array<float>;
using Integers = Array<std::int32_t>;
using donors::Donors;
using donors::Regression;

py::tuple select_terms(const Floats& features, const Integers& rows, const Doubles& targets,
                       const Integers& candidates, const Flags& is_main, Index n_forced,
                       Index n_linear, Index n_products) {
    const auto table = matrix(features);
    const auto outputs = matrix(targets, any_size, rows.size());
    const auto marks = span(is_main, table.rows);
    const auto terms = without_gil([&, usable = span(candidates), fitted = span(rows)] {
        return donors::select_terms(table, usable, marks, fitted, outputs,
                                    {n_forced, n_linear, n_products});
    });
    return py::make_tuple(Integers(length(terms.ranked), terms.ranked.data()),
                          Integers({length(terms.pairs) / 2, Index{2}}, terms.pairs.data()));
}

Regression regress(const Floats& features, const Integers& rows, const Doubles& targets,
                   const Integers& linear, const Integers& pairs, const Doubles& weights,
                   const Integers& groups) {
    const auto table = matrix(features);
    const auto outputs = matrix(targets, any_size, rows.size());
    const auto sizes = span(weights, rows.size());
    const auto homes = span(groups, groups.size() == 0 ? 0 : rows.size());
    return without_gil([&, terms = span(linear), products = span(pairs), fitted = span(rows)] {
        return Regression(table, terms, products, fitted, outputs, sizes, homes);
    });
}

Doubles predict(const Regression& regression, const Floats& features, const Integers& rows) {
    auto predictions = empty<double>(regression.n_outputs(), rows.size());
    without_gil([&, table = matrix(features), wanted = span(rows),
                 out = writable_matrix(predictions)] { regression.predict(table, wanted, out); });
    return predictions;
}

Doubles leverages(const Regression& regression, const Floats& features, const Integers& rows) {
    auto result = empty<double>(rows.size());
    regression.leverages(matrix(features), span(rows), writable_span(result));
    return result;
}

donors::Evidence evidence(const Floats& features, const Integers& rows,
                          const Doubles& predictions) {
    return {matrix(features), span(rows), matrix(predictions, any_size, rows.size())};
}

Donors match(const Floats& features, const Integers& rows, const Doubles& predictions,
             const Integers& splitters, const Integers& sample, const Doubles& weights,
             const Integers& cells, const Doubles& scores, const Flags& is_mass,
             const Integers& outcomes, const Doubles& codes, bool has_scale) {
    const auto known = evidence(features, rows, predictions);
    const donors::Pool pool{
        span(cells, rows.size()),      span(scores),  span(is_mass, scores.size()),
        span(outcomes, scores.size()), matrix(codes), has_scale};
    const auto sizes = span(weights, rows.size());
    return without_gil([&, columns = span(splitters), shaping = span(sample)] {
        return Donors(known, columns, shaping, pool, sizes);
    });
}

py::tuple draw(const Donors& pool, const Floats& features, const Integers& rows,
               const Doubles& predictions, const Integers& heights, const Doubles& uniforms) {
    const auto recipients = evidence(features, rows, predictions);
    const auto marks = matrix(uniforms, 2 * heights.size(), rows.size());
    auto cells = empty<std::int32_t>(heights.size(), rows.size());
    auto scores = empty<double>(heights.size(), rows.size());
    without_gil([&, steps = span(heights), chosen = writable_matrix(cells),
                 beyond = writable_matrix(scores)] {
        pool.draw(recipients, steps, marks, chosen, beyond);
    });
    return py::make_tuple(cells, scores);
}

Doubles keyed_uniforms(const Array<std::uint64_t>& keys, std::uint64_t seed, Index count) {
    auto uniforms = empty<double>(count, keys.size());
    donors::keyed_uniforms(span(keys), seed, writable_matrix(uniforms));
    return uniforms;
}

void bind(py::module_& module) {
    module.def("select_terms", &select_terms, "features"_a, "rows"_a, "targets"_a, py::kw_only(),
               "candidates"_a, "is_main"_a, "n_forced"_a, "n_linear"_a, "n_products"_a);
    py::class_<Regression>(module, "Regression", py::module_local())
        .def(py::init(&regress), "features"_a, "rows"_a, "targets"_a, py::kw_only(), "linear"_a,
             "pairs"_a, "weights"_a, "groups"_a)
        .def("predict", &predict, "features"_a, "rows"_a)
        .def("leverages", &leverages, "features"_a, "rows"_a);
    py::class_<Donors>(module, "Donors", py::module_local())
        .def(py::init(&match), "features"_a, "rows"_a, "predictions"_a, py::kw_only(),
             "splitters"_a, "sample"_a, "weights"_a, "cells"_a, "scores"_a, "is_mass"_a,
             "outcomes"_a, "codes"_a, "has_scale"_a)
        .def("draw", &draw, "features"_a, "rows"_a, "predictions"_a, py::kw_only(), "heights"_a,
             "uniforms"_a);
    module.def("keyed_uniforms", &keyed_uniforms, "keys"_a, "seed"_a, "count"_a);
}

const Family family{"donors", bind};

}  // namespace
}  // namespace nar::bindings::for_donors
