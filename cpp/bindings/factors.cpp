#include <optional>

#include "bindings/arrays.hpp"
#include "factors/mixture.hpp"

namespace nar::bindings::for_factors {
namespace {

using Doubles = Array<double>;
using Keys = Array<std::uint64_t>;

struct MixtureArrays {
    Doubles log_weights;
    Doubles means;
    Doubles loadings;
    Doubles log_noise;
    std::optional<Doubles> curve;  // the intercepts, and under them the slopes
};

struct PriorArrays {
    double count;
    Doubles spreads;
    Doubles noise_floors;
    bool isotropic;
};

factors::Prior view(const PriorArrays& arrays, Index n_columns) {
    const auto& [count, spreads, noise_floors, isotropic] = arrays;
    return {count, span(spreads, n_columns), span(noise_floors, n_columns), isotropic};
}

factors::Mixture view(const MixtureArrays& arrays) {
    const auto& [log_weights, means, loadings, log_noise, curve_rows] = arrays;
    require(loadings.ndim() == 3, "the loadings must have three dimensions");
    const factors::Shape shape{loadings.shape(0), loadings.shape(1), loadings.shape(2)};
    require(shape.components > 0 && shape.columns > 0, "the mixture is empty");
    require(shape.factors <= shape.columns, "the mixture has more factors than columns");
    factors::Curve curve;
    if (curve_rows) {
        const auto rows = matrix(*curve_rows, 2, shape.columns);
        curve = {rows.row(0), rows.row(1)};
    }
    return {shape,
            span(log_weights, shape.components).data(),
            matrix(means, shape.components, shape.columns).data,
            loadings.data(),
            matrix(log_noise, shape.components, shape.columns).data,
            curve};
}

py::tuple expect(const MixtureArrays& arrays, const Doubles& table, const Doubles& row_weights,
                 int n_threads) {
    const auto mixture = view(arrays);
    const auto shape = mixture.shape;
    const auto rows = matrix(table, any_size, shape.columns);
    const auto weights = span(row_weights, row_weights.size() == 0 ? 0 : rows.rows);
    auto moments = empty<double>(shape.components, shape.n_moments(), shape.moment_width());
    auto curve_sums = empty<double>(mixture.curve ? shape.columns : 0, factors::n_curve_sums);
    const auto sums = writable_span(moments);
    const auto derivatives = writable_span(curve_sums);
    const double log_likelihood = without_gil([&] {
        return factors::expect(mixture, rows, weights, sums, derivatives, threads(n_threads));
    });
    return py::make_tuple(log_likelihood, moments, curve_sums);
}

py::dict maximise(const Doubles& moments, Index n_columns, Index n_factors,
                  const PriorArrays& prior_arrays, int n_threads) {
    require(moments.ndim() == 3 && n_factors >= 0 && n_factors <= n_columns && n_columns > 0,
            "the moments do not fit the mixture");
    const factors::Shape shape{moments.shape(0), n_columns, n_factors};
    const auto prior = view(prior_arrays, n_columns);
    require_size(moments.shape(1), shape.n_moments());
    require_size(moments.shape(2), shape.moment_width());
    auto log_weights = empty<double>(shape.components);
    auto means = empty<double>(shape.components, shape.columns);
    auto loadings = empty<double>(shape.components, shape.columns, n_factors);
    auto log_noise = empty<double>(shape.components, shape.columns);
    const factors::Parameters<double> update{shape, log_weights.mutable_data(),
                                             means.mutable_data(), loadings.mutable_data(),
                                             log_noise.mutable_data()};
    const auto sums = span(moments);
    without_gil([&] { factors::maximise(sums, prior, update, threads(n_threads)); });
    return py::dict("log_weights"_a = log_weights, "means"_a = means, "loadings"_a = loadings,
                    "log_noise"_a = log_noise);
}

py::tuple score(const MixtureArrays& arrays, const Doubles& table, int n_threads) {
    const auto mixture = view(arrays);
    const auto rows = matrix(table, any_size, mixture.shape.columns);
    auto log_densities = empty<double>(rows.rows);
    auto responsibilities = empty<double>(rows.rows, mixture.shape.components);
    auto scores = empty<double>(rows.rows, mixture.shape.factors);
    const auto densities = writable_span(log_densities);
    const auto chances = writable_matrix(responsibilities);
    const auto means = writable_matrix(scores);
    without_gil(
        [&] { factors::score(mixture, rows, densities, chances, means, threads(n_threads)); });
    return py::make_tuple(log_densities, responsibilities, scores);
}

py::tuple impute(const MixtureArrays& arrays, const Doubles& table, int n_threads) {
    const auto mixture = view(arrays);
    const auto rows = matrix(table, any_size, mixture.shape.columns);
    auto means = empty<double>(rows.rows, rows.cols);
    auto variances = empty<double>(rows.rows, rows.cols);
    const auto first = writable_matrix(means);
    const auto second = writable_matrix(variances);
    without_gil([&] { factors::impute(mixture, rows, first, second, threads(n_threads)); });
    return py::make_tuple(means, variances);
}

Keys row_keys(const Doubles& table) {
    const auto rows = matrix(table);
    auto keys = empty<std::uint64_t>(rows.rows);
    factors::row_keys(rows, writable_span(keys));
    return keys;
}

Doubles sample(const MixtureArrays& arrays, const Doubles& table, const Keys& row_keys,
               std::uint64_t seed, Index n_draws, int n_threads) {
    const auto mixture = view(arrays);
    const auto rows = matrix(table, any_size, mixture.shape.columns);
    const auto keys = span(row_keys, rows.rows);
    require(n_draws >= 0, "the number of draws is negative");
    auto draws = empty<double>(n_draws, rows.rows, rows.cols);
    const Matrix<double> out{draws.mutable_data(), n_draws * rows.rows, rows.cols};
    without_gil([&] { factors::sample(mixture, rows, keys, seed, out, threads(n_threads)); });
    return draws;
}

Doubles level_probabilities(const MixtureArrays& arrays, const Doubles& table, Index first,
                            const Doubles& codes, const Doubles& log_shares, int n_threads) {
    const auto mixture = view(arrays);
    const auto rows = matrix(table, any_size, mixture.shape.columns);
    const auto points = matrix(codes);
    require(points.rows > 0 && points.cols > 0 && first >= 0 && first <= rows.cols - points.cols,
            "the category lies outside the table");
    const factors::Category category{first, points,
                                     matrix(log_shares, mixture.shape.components, points.rows)};
    auto probabilities = empty<double>(rows.rows, points.rows);
    const auto out = writable_matrix(probabilities);
    without_gil(
        [&] { factors::level_probabilities(mixture, rows, category, out, threads(n_threads)); });
    return probabilities;
}

Array<Index> draw_levels(const Doubles& chances, const Keys& keys, std::uint64_t seed) {
    const auto rows = matrix(chances);
    require(rows.cols > 0, "there is no level to draw");
    auto levels = empty<Index>(rows.rows);
    factors::draw_levels(rows, span(keys, rows.rows), seed, writable_span(levels));
    return levels;
}

double log_prior(const MixtureArrays& arrays, const PriorArrays& prior) {
    const auto mixture = view(arrays);
    return factors::log_prior(mixture, view(prior, mixture.shape.columns));
}

void bind(py::module_& module) {
    py::class_<MixtureArrays>(module, "Model", py::module_local())
        .def(py::init<Doubles, Doubles, Doubles, Doubles, std::optional<Doubles>>(),
             "log_weights"_a, "means"_a, "loadings"_a, "log_noise"_a, "curve"_a = py::none());
    py::class_<PriorArrays>(module, "Prior", py::module_local())
        .def(py::init<double, Doubles, Doubles, bool>(), "count"_a, "spreads"_a, "noise_floors"_a,
             "isotropic"_a);
    module.def("expect", &expect, "model"_a, "rows"_a, "weights"_a, "n_threads"_a);
    module.def("maximise", &maximise, "moments"_a, "n_columns"_a, "n_factors"_a, "prior"_a,
               "n_threads"_a);
    module.def("log_prior", &log_prior, "model"_a, "prior"_a);
    module.def("score", &score, "model"_a, "rows"_a, "n_threads"_a);
    module.def("impute", &impute, "model"_a, "rows"_a, "n_threads"_a);
    module.def("row_keys", &row_keys, "rows"_a);
    module.def("sample", &sample, "model"_a, "rows"_a, "keys"_a, "seed"_a, "n_draws"_a,
               "n_threads"_a);
    module.def("level_probabilities", &level_probabilities, "model"_a, "rows"_a, "first"_a,
               "codes"_a, "log_shares"_a, "n_threads"_a);
    module.def("draw_levels", &draw_levels, "chances"_a, "keys"_a, "seed"_a);
}

const Family family{"factors", bind};

}  // namespace
}  // namespace nar::bindings::for_factors
