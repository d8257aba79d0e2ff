#include <optional>
#include <tuple>

#include "bindings/arrays.hpp"
#include "choices/counts.hpp"
#include "choices/scores.hpp"

namespace nar::bindings::for_choices {
namespace {

using Numbers = Array<std::int32_t>;
using Times = std::optional<Array<double>>;
using LinkArrays = std::tuple<Array<Index>, Numbers, Array<float>>;
using choices::panel_width;

// The kernels check each row that they read.
choices::Log log_of(const Array<Index>& offsets, const Numbers& items, const Times& times,
                    Index n_items) {
    require(offsets.size() > 0 && n_items >= 0, "a log needs offsets");
    return {{span(offsets), span(items), n_items},
            times ? span(*times, items.size()) : Span<const double>{}};
}

choices::Links links_of(const LinkArrays& arrays, Index n_items, Index n_values) {
    const auto& [offsets, items, values] = arrays;
    const choices::Links links{{span(offsets, n_items + 1), span(items), n_items},
                               matrix(values, items.size(), n_values)};
    links.check_rows();
    return links;
}

Array<float> cooccurrences(const Array<Index>& offsets, const Numbers& items, Index n_items,
                           int n_threads) {
    const choices::Log rows = log_of(offsets, items, {}, n_items);
    rows.check_rows();
    auto gram = empty<float>(n_items, n_items);
    const auto out = writable_matrix(gram);
    without_gil([&] { choices::cooccurrences(rows, out, threads(n_threads)); });
    return gram;
}

py::tuple transitions(const Array<Index>& offsets, const Numbers& items, const Times& times,
                      Index n_items, Index n_partners, std::uint64_t seed, int n_threads) {
    const choices::Log log = log_of(offsets, items, times, n_items);
    log.check_rows();
    auto partners = empty<std::int32_t>(n_items, n_partners);
    auto after = empty<float>(n_items, n_partners);
    auto before = empty<float>(n_items, n_partners);
    auto totals = empty<float>(n_items, 2);
    const choices::Transitions out{.partners = writable_matrix(partners),
                                   .after = writable_matrix(after),
                                   .before = writable_matrix(before),
                                   .totals = writable_matrix(totals)};
    without_gil([&] { choices::transitions(log, seed, out, threads(n_threads)); });
    return py::make_tuple(partners, after, before, totals);
}

class Catalogue {
  public:
    Catalogue(Array<float> embedding, Array<float> panels, LinkArrays weights,
              LinkArrays transitions, Array<float> counts, Array<float> trends, double now,
              double half_life)
        : embedding_(std::move(embedding)),
          panels_(std::move(panels)),
          weights_(std::move(weights)),
          transitions_(std::move(transitions)),
          counts_(std::move(counts)),
          trends_(std::move(trends)) {
        const auto vectors = matrix(embedding_);
        const Index n_panels = (vectors.rows + panel_width - 1) / panel_width;
        view_ = {.embedding = vectors,
                 .panels = matrix(panels_, n_panels, vectors.cols * panel_width),
                 .weights = links_of(weights_, vectors.rows, 1),
                 .transitions = links_of(transitions_, vectors.rows, 3),
                 .counts = span(counts_, n_panels * panel_width),
                 .trends = span(trends_, trends_.size() == 0 ? 0 : n_panels * panel_width),
                 .now = now,
                 .half_life = half_life};
    }

    Array<float> inputs(const Array<Index>& offsets, const Numbers& chosen, const Times& times,
                        const Numbers& rows, const Numbers& items, int n_threads) const {
        const choices::Log log = log_of(offsets, chosen, times, view_.embedding.rows);
        const auto users = span(rows);
        const auto columns = span(items, rows.size());
        require_within(columns, -1, log.n_columns, "an item is out of range");
        auto result = empty<float>(view_.n_inputs(), rows.size());
        const auto out = writable_matrix(result);
        without_gil(
            [&] { choices::pair_inputs(view_, log, users, columns, out, threads(n_threads)); });
        return result;
    }

    Array<float> probabilities(const Array<Index>& offsets, const Numbers& chosen,
                               const Times& times, const Numbers& rows, const Array<float>& scales,
                               const Array<float>& layers, const Array<float>& outputs,
                               int n_threads) const {
        const choices::Log log = log_of(offsets, chosen, times, view_.embedding.rows);
        const choices::Network network{
            .scales = span(scales, view_.n_inputs()),
            .layers = matrix(layers, choices::n_hidden + 1, view_.n_inputs() + 1),
            .outputs = span(outputs, choices::n_hidden)};
        const auto users = span(rows);
        auto table = empty<float>(rows.size(), log.n_columns);
        const auto out = writable_matrix(table);
        without_gil(
            [&] { choices::probabilities(view_, network, log, users, out, threads(n_threads)); });
        return table;
    }

  private:
    Array<float> embedding_;
    Array<float> panels_;
    LinkArrays weights_;
    LinkArrays transitions_;
    Array<float> counts_;
    Array<float> trends_;
    choices::Catalogue view_;
};

void bind(py::module_& module) {
    module.attr("panel_width") = panel_width;
    module.def("cooccurrences", &cooccurrences, "offsets"_a, "items"_a, "n_items"_a, "n_threads"_a);
    module.def("transitions", &transitions, "offsets"_a, "items"_a, "times"_a, "n_items"_a,
               "n_partners"_a, "seed"_a, "n_threads"_a);
    py::class_<Catalogue>(module, "Catalogue", py::module_local())
        .def(py::init<Array<float>, Array<float>, LinkArrays, LinkArrays, Array<float>,
                      Array<float>, double, double>(),
             "embedding"_a, "panels"_a, "weights"_a, "transitions"_a, "counts"_a, "trends"_a,
             "now"_a, "half_life"_a)
        .def("inputs", &Catalogue::inputs, "offsets"_a, "chosen"_a, "times"_a, "rows"_a, "items"_a,
             "n_threads"_a)
        .def("probabilities", &Catalogue::probabilities, "offsets"_a, "chosen"_a, "times"_a,
             "rows"_a, "scales"_a, "layers"_a, "outputs"_a, "n_threads"_a);
}

const Family family{"choices", bind};

}  // namespace
}  // namespace nar::bindings::for_choices
