#include "bindings/arrays.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/posterior.hpp"

namespace nar::bindings::for_ordinal {
namespace {

using namespace ordinal;
using Doubles = Array<double>;
using Floats = Array<float>;
using Numbers = Array<std::int32_t>;

Samples<const float> samples(const Floats& array, Index channels, Index count) {
    require(array.ndim() == 3, "samples must have three dimensions");
    require_size(array.shape(1), channels);
    require_size(array.shape(2), count);
    return {array.data(), array.shape(0), array.shape(1), array.shape(2)};
}

Posterior posterior_of(const Floats& items, const Floats& cuts) {
    const auto kept = samples(items, any_size, any_size);
    require(kept.channels >= 2 && kept.count >= 1, "there must be a factor and a sample");
    return {kept, matrix(cuts, any_size, kept.count)};
}

Samples<const float> users_of(const Floats& users, const Posterior& posterior,
                              const Numbers& rows) {
    const auto kept = samples(users, posterior.items.channels + 1, posterior.items.count);
    require_within(span(rows), 0, kept.rows, "a user is out of range");
    return kept;
}

Doubles predict_pairs(const Floats& items, const Floats& cuts, const Floats& users,
                      const Numbers& rows, const Numbers& columns, int n_threads) {
    const Posterior posterior = posterior_of(items, cuts);
    const auto kept = users_of(users, posterior, rows);
    const Pairs pairs{span(rows), span(columns, rows.size())};
    require_within(pairs.items, 0, posterior.items.rows, "an item is out of range");
    auto probabilities = empty<double>(rows.size(), posterior.cuts.rows + 1);
    const auto out = writable_matrix(probabilities);
    without_gil([&] { predict(posterior, kept, pairs, out, threads(n_threads)); });
    return probabilities;
}

Floats fold_in_users(const Floats& items, const Floats& cuts, const Floats& coefficients,
                     const Floats& precisions, const Floats& noise, const CheckedCells& checked,
                     const Doubles& features, std::uint64_t seed, int n_threads) {
    const Posterior posterior = posterior_of(items, cuts);
    const Index size = posterior.items.channels;
    const Index count = posterior.items.count;
    const auto shape_and_scale = span(noise, 2 * count);
    const UserPrior prior{samples(coefficients, size, count), matrix(precisions, size, count),
                          shape_and_scale.first(count), shape_and_scale.last(count)};
    const Cells& cells = checked.view();
    require(cells.n_columns <= posterior.items.rows && cells.n_levels == posterior.cuts.rows + 1,
            "the cells do not fit the model");
    const auto values = matrix(features, cells.n_rows(), prior.coefficients.rows);
    auto users = empty<float>(cells.n_rows(), size + 1, count);
    const Samples<float> out{users.mutable_data(), cells.n_rows(), size + 1, count};
    without_gil([&] { fold_in(posterior, prior, cells, values, seed, out, threads(n_threads)); });
    return users;
}

// For tests: the log mass of each interval, and a draw from it.
py::tuple truncated_normal(const Floats& lower, const Floats& upper, std::uint64_t seed) {
    const Index count = length(span(upper, lower.size()));
    auto logs = empty<float>(count);
    auto draws = empty<float>(count);
    Stream stream(seed);
    log_interval_masses(lower.data(), upper.data(), count, logs.mutable_data());
    draw_truncated(lower.data(), upper.data(), count, stream, draws.mutable_data());
    return py::make_tuple(logs, draws);
}

void bind(py::module_& module) {
    module.def("predict", &predict_pairs, "items"_a, "cuts"_a, "users"_a, "rows"_a, "columns"_a,
               "n_threads"_a);
    module.def("fold_in", &fold_in_users, "items"_a, "cuts"_a, "coefficients"_a, "precisions"_a,
               "noise"_a, "cells"_a, "features"_a, "seed"_a, "n_threads"_a);
    module.def("truncated_normal", &truncated_normal, "lower"_a, "upper"_a, "seed"_a);
}

const Family family{"ordinal", bind};

}  // namespace
}  // namespace nar::bindings::for_ordinal
