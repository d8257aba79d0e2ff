#include "factors/discriminant.hpp"

#include "bindings/arrays.hpp"

namespace nar::bindings::for_discriminant {
namespace {

using Doubles = Array<double>;

struct DiscriminantArrays {
    Doubles log_weights;  // C
    Doubles means;        // C x D
    Doubles loadings;     // D x Q
    Doubles log_noise;    // D, of variances
};

factors::Discriminant view(const DiscriminantArrays& arrays) {
    const auto& [log_weights, means, loadings, log_noise] = arrays;
    const auto centres = matrix(means);
    const auto axes = matrix(loadings, centres.cols);
    require(centres.size() > 0, "the discriminant is empty");
    // Scratch grows with the square of the factors, so a small file could ask for any amount.
    require(axes.cols <= axes.rows, "the discriminant has more factors than columns");
    return {{{centres.rows, centres.cols, axes.cols},
             span(log_weights, centres.rows).data(),
             centres.data,
             axes.data,
             span(log_noise, centres.cols).data()}};
}

Doubles classify(const DiscriminantArrays& arrays, const Doubles& table, int n_threads) {
    const auto model = view(arrays);
    const auto rows = matrix(table, any_size, model.tied.shape.columns);
    auto log_probabilities = empty<double>(rows.rows, model.tied.shape.components);
    const auto out = writable_matrix(log_probabilities);
    without_gil([&] { factors::classify(model, rows, out, threads(n_threads)); });
    return log_probabilities;
}

py::tuple conditional_likelihood(const DiscriminantArrays& arrays, const Doubles& table,
                                 const Array<std::int32_t>& labels, int n_threads) {
    const auto model = view(arrays);
    const auto rows = matrix(table, any_size, model.tied.shape.columns);
    const auto classes = span(labels, rows.rows);
    auto gradient = empty<double>(model.n_parameters());
    const auto out = writable_span(gradient);
    const double value = without_gil([&] {
        return factors::conditional_likelihood(model, rows, classes, out, threads(n_threads));
    });
    return py::make_tuple(value, gradient);
}

void bind(py::module_& module) {
    py::class_<DiscriminantArrays>(module, "Model", py::module_local())
        .def(py::init<Doubles, Doubles, Doubles, Doubles>(), "log_weights"_a, "means"_a,
             "loadings"_a, "log_noise"_a);
    module.def("classify", &classify, "model"_a, "rows"_a, "n_threads"_a);
    module.def("conditional_likelihood", &conditional_likelihood, "model"_a, "rows"_a, "labels"_a,
               "n_threads"_a);
}

const Family family{"discriminant", bind};

}  // namespace
}  // namespace nar::bindings::for_discriminant
