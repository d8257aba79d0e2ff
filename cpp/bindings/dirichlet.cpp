#include <algorithm>
#include <optional>
#include <string>

#include "bindings/arrays.hpp"
#include "dirichlet/chain.hpp"
#include "dirichlet/predictor.hpp"

namespace nar::bindings::for_dirichlet {
namespace {

using namespace dirichlet;
using Integers = Array<std::int32_t>;

std::unique_ptr<Data> make_data(const CheckedCells& checked, const Array<double>& phi,
                                bool with_selection) {
    const Cells& cells = checked.view();
    const auto prior = matrix(phi);
    return without_gil([&] { return std::make_unique<Data>(cells, prior, with_selection); });
}

std::unique_ptr<Chain> make_chain(const Data& data, const Settings& settings,
                                  const Integers& labels, const Integers& leans,
                                  double concentration, const std::vector<double>& response,
                                  const std::optional<Array<float>>& profiles) {
    const Start start{span(labels), span(leans), concentration, response,
                      profiles ? matrix(*profiles) : Matrix<const float>{}};
    const auto make = data.with_selection ? auxiliary_chain : collapsed_chain;
    return without_gil([&] { return make(data, settings, start); });
}

std::vector<Summary> sweep(const std::vector<Chain*>& chains, int n_threads) {
    for (Chain* chain : chains) {
        require(chain != nullptr && std::ranges::count(chains, chain) == 1, "chains must differ");
    }
    without_gil([&] { sweep_all(chains, threads(n_threads)); });
    std::vector<Summary> summaries;
    summaries.reserve(chains.size());
    for (const Chain* chain : chains) summaries.push_back(chain->summary());
    return summaries;
}

Integers labels_of(const Chain& chain) {
    auto labels = empty<std::int32_t>(chain.data().n_users());
    chain.label(writable_span(labels));
    return labels;
}

Array<float> describe(const Chain& chain, bool drawn) {
    const Data& data = chain.data();
    auto rows = empty<float>(chain.summary().n_clusters, data.n_items() * data.n_levels());
    chain.describe(writable_matrix(rows), drawn);
    return rows;
}

// The arrays must be kept alive, and so cannot be converted.
std::unique_ptr<Predictor> make_predictor(const Array<Index>& offsets, const Array<double>& masses,
                                          const Array<float>& counts, const Array<float>& response,
                                          Index n_levels, bool members_mix) {
    const Samples samples{span(offsets),  span(masses),
                          matrix(counts), matrix(response, any_size, matrix(counts).cols),
                          n_levels,       members_mix};
    require(n_levels > 0 && n_levels < cell::withheld && samples.counts.rows % n_levels == 0 &&
                (!samples.has_selection() || samples.response.rows == n_levels),
            "the samples do not have this many levels");
    require(samples.n_items() >= 1, "the samples need an item");
    require(samples.n_mixed_sweeps() >= 1 && samples.offsets.front() == 0 &&
                samples.offsets.back() == samples.n_mixed_atoms() &&
                samples.n_mixed_atoms() <= samples.n_atoms() &&
                std::ranges::adjacent_find(samples.offsets, std::greater_equal{}) ==
                    samples.offsets.end(),
            "each kept sweep needs clusters of its own");
    return without_gil([&] { return std::make_unique<Predictor>(samples); });
}

// Only the atoms of the users at `rows` are checked, since only those are read.
Users checked_users(const Predictor& predictor, const CheckedCells& checked, const Integers& atoms,
                    bool complete, Span<const std::int32_t> rows) {
    const Samples& samples = predictor.samples();
    const Users users{checked.view(), matrix(atoms, checked.view().n_rows()), complete};
    require_size(users.cells.n_columns, samples.n_items());
    require_size(users.cells.n_levels, samples.n_levels);
    require_within(rows, 0, users.cells.n_rows(), "a user is out of range");
    for (Index i = 0; i < length(rows); ++i) {
        if (i > 0 && rows[i] == rows[i - 1]) continue;
        require_within(Span<const std::int32_t>(users.atoms.row(rows[i]), users.atoms.cols), 0,
                       samples.n_atoms(), "a cluster is out of range");
    }
    return users;
}

Array<float> weigh(const Predictor& predictor, const CheckedCells& cells, const Integers& atoms,
                   bool complete, const Integers& rows, int n_threads) {
    const auto members = span(rows);
    const Users users = checked_users(predictor, cells, atoms, complete, members);
    const Samples& samples = predictor.samples();
    auto weights = empty<float>(
        rows.size(), predictor.mixes(users) ? samples.n_mixed_atoms() : samples.n_atoms());
    const auto out = writable_matrix(weights);
    without_gil([&] { predictor.weigh(users, members, out, threads(n_threads)); });
    return weights;
}

py::tuple predict(const Predictor& predictor, const CheckedCells& cells, const Integers& atoms,
                  bool complete, const Integers& rows, const Integers& items,
                  const std::string& given, int n_threads) {
    const Predictor::Pairs pairs{span(rows), span(items, rows.size())};
    const Users users = checked_users(predictor, cells, atoms, complete, pairs.rows);
    require_within(pairs.items, -1, users.cells.n_columns, "an item is out of range");
    const auto kind = mixture::given_named(given);
    auto probabilities = empty<double>(rows.size(), users.cells.n_levels);
    auto responses = empty<double>(rows.size());
    const auto probabilities_out = writable_matrix(probabilities);
    const auto responses_out = writable_span(responses);
    without_gil([&] {
        predictor.predict(users, pairs, kind, probabilities_out, responses_out, threads(n_threads));
    });
    return py::make_tuple(probabilities, responses);
}

void bind(py::module_& module) {
    py::class_<Data>(module, "Data", py::module_local())
        .def(py::init(&make_data), "cells"_a, "prior"_a, "with_selection"_a,
             py::keep_alive<1, 2>());
    py::class_<Settings>(module, "Settings", py::module_local())
        .def(py::init<std::uint64_t, Index, bool, bool, bool, Index>(), "seed"_a, "n_split_merge"_a,
             "learn_concentration"_a, "learn_response"_a, "reassign"_a = true,
             "room"_a = Settings{}.room);
    py::class_<Summary>(module, "Summary", py::module_local())
        .def_readonly("n_clusters", &Summary::n_clusters)
        .def_readonly("concentration", &Summary::concentration)
        .def_readonly("log_probability", &Summary::log_probability)
        .def_readonly("log_likelihood", &Summary::log_likelihood)
        .def_readonly("n_splits", &Summary::n_splits)
        .def_readonly("n_merges", &Summary::n_merges)
        .def_readonly("response", &Summary::response);
    py::class_<Chain>(module, "Chain", py::module_local())
        .def(py::init(&make_chain), "data"_a, "settings"_a, "labels"_a, "leans"_a,
             "concentration"_a, "response"_a, "profiles"_a = py::none(), py::keep_alive<1, 2>())
        .def("labels", &labels_of)
        .def("leans", &Chain::leans)
        .def("describe", &describe, "drawn"_a = false);
    py::class_<Predictor>(module, "Predictor", py::module_local())
        .def(py::init(&make_predictor), "offsets"_a.noconvert(), "masses"_a.noconvert(),
             "counts"_a.noconvert(), "response"_a.noconvert(), "n_levels"_a, "members_mix"_a,
             py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>(),
             py::keep_alive<1, 5>())
        .def("weigh", &weigh, "cells"_a, "atoms"_a, "complete"_a, "rows"_a, "n_threads"_a)
        .def("predict", &predict, "cells"_a, "atoms"_a, "complete"_a, "rows"_a, "items"_a,
             "given"_a, "n_threads"_a);
    module.def("sweep", &sweep, "chains"_a, "n_threads"_a);
}

const Family family{"dirichlet", bind};

}  // namespace
}  // namespace nar::bindings::for_dirichlet
