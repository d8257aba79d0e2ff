#include <map>
#include <string>

#include "bindings/arrays.hpp"
#include "core/extrapolation.hpp"
#include "core/random.hpp"

namespace nar::bindings::for_common {
namespace {

using Doubles = Array<double>;

Iterates iterates(const Doubles& first, const Doubles& second, const Doubles& third) {
    return {span(first), span(second, first.size()), span(third, first.size())};
}

// One draw from each of `count` keyed streams, or all from one, for tests of the distributions.
Doubles draw(const std::string& name, const std::vector<double>& parameters, Index count,
             std::uint64_t seed, bool keyed) {
    using Parameters = const std::vector<double>&;
    static const std::map<std::string, double (*)(Stream&, Parameters)> distributions{
        {"uniform", [](Stream& s, Parameters) { return s.uniform(); }},
        {"normal", [](Stream& s, Parameters) { return s.normal(); }},
        {"exponential", [](Stream& s, Parameters) { return s.exponential(); }},
        {"gamma", [](Stream& s, Parameters p) { return s.gamma(p.at(0)); }},
        {"beta", [](Stream& s, Parameters p) { return s.beta(p.at(0), p.at(1)); }},
        {"binomial",
         [](Stream& s, Parameters p) -> double { return s.binomial(p.at(0), p.at(1)); }},
        {"categorical",
         [](Stream& s, Parameters p) -> double { return s.categorical(p.data(), length(p)); }},
    };
    const auto distribution = distributions.at(name);
    auto draws = empty<double>(count);
    Stream stream(seed);
    for (Index i = 0; i < count; ++i) {
        if (keyed) stream = Stream(seed, i);
        draws.mutable_data()[i] = distribution(stream, parameters);
    }
    return draws;
}

auto motion(const Doubles& first, const Doubles& second, const Doubles& third, int n_threads) {
    const auto path = iterates(first, second, third);
    return without_gil([&] { return squared_motion(path, threads(n_threads)); });
}

Doubles leap(const Doubles& first, const Doubles& second, const Doubles& third, double step,
             int n_threads) {
    const auto path = iterates(first, second, third);
    Doubles result(std::vector<py::ssize_t>(first.shape(), first.shape() + first.ndim()));
    const auto out = writable_span(result);
    without_gil([&] { extrapolate(path, step, out, threads(n_threads)); });
    return result;
}

void bind(py::module_& module) {
    py::class_<CheckedCells>(module, "Cells", py::module_local())
        .def(py::init<Array<Index>, Array<std::int32_t>, Array<cell::Code>, Index, Index>(),
             "offsets"_a, "items"_a, "codes"_a, "n_items"_a, "n_levels"_a);
    module.def("draw", &draw, "name"_a, "parameters"_a, "count"_a, "seed"_a, "keyed"_a);
    module.def("squared_motion", &motion, "first"_a, "second"_a, "third"_a, "n_threads"_a);
    module.def("extrapolate", &leap, "first"_a, "second"_a, "third"_a, "step"_a, "n_threads"_a);
}

const Family family{"common", bind};

}  // namespace
}  // namespace nar::bindings::for_common
