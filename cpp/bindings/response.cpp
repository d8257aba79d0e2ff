#include "bindings/arrays.hpp"
#include "response/scores.hpp"
#include "response/subspace.hpp"

namespace nar::bindings::for_response {
namespace {

using namespace py::literals;
using Numbers = Array<std::int32_t>;
using response::strip_width;

Matrix<const float> basis_of(const Array<float>& basis, Index n_rows) {
    const auto view = matrix(basis, n_rows);
    require(view.cols > 0 && view.cols % strip_width == 0, "a basis must be whole strips wide");
    return view;
}

Span<const std::int32_t> rows_of(const CheckedCells& cells, const Numbers& rows) {
    require_within(span(rows), 0, cells.view().n_rows(), "a user is out of range");
    return span(rows);
}

py::tuple item_sums(const CheckedCells& cells) {
    auto counts = empty<double>(cells.view().n_columns);
    auto diagonal = empty<double>(cells.view().n_columns);
    const auto counts_out = writable_span(counts);
    const auto diagonal_out = writable_span(diagonal);
    without_gil([&] { response::item_sums(cells.view(), counts_out, diagonal_out); });
    return py::make_tuple(counts, diagonal);
}

Array<double> gram_product(const CheckedCells& cells, const Array<float>& basis, int n_threads) {
    const auto in = basis_of(basis, cells.view().n_columns);
    auto product = empty<double>(in.rows, in.cols);
    const auto out = writable_matrix(product);
    without_gil([&] { response::gram_product(cells.view(), in, out, threads(n_threads)); });
    return product;
}

py::tuple user_sums(const CheckedCells& cells, const Numbers& rows, const Array<float>& basis,
                    int n_threads) {
    const auto in = basis_of(basis, cells.view().n_columns + 1);
    const auto users = rows_of(cells, rows);
    auto sums = empty<float>(rows.size(), in.cols);
    auto counts = empty<std::int32_t>(rows.size());
    const auto sums_out = writable_matrix(sums);
    const auto counts_out = writable_span(counts);
    without_gil([&] {
        response::user_sums(cells.view(), users, in, sums_out, counts_out, threads(n_threads));
    });
    return py::make_tuple(sums, counts);
}

py::tuple pair_scores(const CheckedCells& cells, const Numbers& rows, const Numbers& items,
                      const Array<float>& basis, const Array<float>& strengths,
                      const Array<float>& item_tails, bool fitted, int n_threads) {
    const auto vectors = basis_of(basis, cells.view().n_columns + 1);
    const response::Spectrum spectrum{.basis = vectors,
                                      .strengths = span(strengths, vectors.cols),
                                      .item_tails = span(item_tails, vectors.rows)};
    const response::Pairs pairs{.rows = rows_of(cells, rows), .items = span(items, rows.size())};
    require_within(pairs.items, 0, vectors.rows, "an item is out of range");
    auto scores = empty<float>(rows.size());
    auto rated = empty<bool>(rows.size());
    auto counts = empty<std::int32_t>(rows.size());
    const response::PairScores out{.scores = writable_span(scores),
                                   .rated = writable_span(rated),
                                   .user_counts = writable_span(counts)};
    without_gil([&] {
        response::pair_scores(cells.view(), spectrum, pairs, fitted, out, threads(n_threads));
    });
    return py::make_tuple(scores, rated, counts);
}

void bind(py::module_& module) {
    module.attr("strip_width") = strip_width;
    module.def("item_sums", &item_sums, "cells"_a);
    module.def("gram_product", &gram_product, "cells"_a, "basis"_a, "n_threads"_a);
    module.def("user_sums", &user_sums, "cells"_a, "rows"_a, "basis"_a, "n_threads"_a);
    module.def("pair_scores", &pair_scores, "cells"_a, "rows"_a, "items"_a, "basis"_a,
               "strengths"_a, "item_tails"_a, "fitted"_a, "n_threads"_a);
}

const Family family{"response", bind};

}  // namespace
}  // namespace nar::bindings::for_response
