#include "bindings/arrays.hpp"
#include "piecewise/interpolation.hpp"

namespace nar::bindings::for_piecewise {
namespace {

Array<double> interpolate(const Array<double>& rows, const Array<double>& knots,
                          const Array<double>& heights) {
    const auto table = matrix(rows);
    const auto inputs = matrix(knots, table.cols);
    const auto outputs = matrix(heights, table.cols, inputs.cols);
    auto result = empty<double>(table.rows, table.cols);
    const auto out = writable_matrix(result);
    without_gil([&] { piecewise::interpolate(table, inputs, outputs, out); });
    return result;
}

void bind(py::module_& module) {
    module.def("interpolate", &interpolate, "rows"_a, "knots"_a, "heights"_a);
}

const Family family{"piecewise", bind};

}  // namespace
}  // namespace nar::bindings::for_piecewise
