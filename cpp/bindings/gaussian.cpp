#include "bindings/arrays.hpp"
#include "gaussian/completion.hpp"

namespace nar::bindings::for_gaussian {
namespace {

py::tuple expect(const Array<double>& rows, const Array<double>& precision, int n_threads) {
    const auto table = matrix(rows);
    const auto couplings = matrix(precision, table.cols, table.cols);
    auto completed = empty<double>(table.rows, table.cols);
    auto covariance = empty<double>(table.cols, table.cols);
    const auto out = writable_matrix(completed);
    const auto sums = writable_span(covariance);
    const double log_det = without_gil(
        [&] { return gaussian::complete(table, couplings, out, sums, threads(n_threads)); });
    return py::make_tuple(completed, covariance, log_det);
}

void bind(py::module_& module) {
    module.def("expect", &expect, "rows"_a, "precision"_a, "n_threads"_a);
}

const Family family{"gaussian", bind};

}  // namespace
}  // namespace nar::bindings::for_gaussian
