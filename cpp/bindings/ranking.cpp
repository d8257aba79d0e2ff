#include "bindings/ranking.hpp"

namespace nar::bindings::for_ranking {
namespace {

using ratings::Ranking;
using Numbers = Array<std::int32_t>;

Lists rank_scores(const Array<double>& scores, const CheckedCells& barred,
                  const Numbers& candidates, Index n, int n_threads) {
    const auto view = matrix(scores, any_size, candidates.size());
    return ranked(
        barred, candidates, n, view.rows, barred.view().n_columns,
        [&](const Ranking& ranking) { ratings::rank_scores(view, ranking, threads(n_threads)); });
}

Lists rank_table(const Array<float>& table, const CheckedCells& barred, const Numbers& candidates,
                 Index n, int n_threads) {
    const auto view = matrix(table);
    return ranked(barred, candidates, n, view.rows, view.cols, [&](const Ranking& ranking) {
        ratings::rank_table(view, ranking, threads(n_threads));
    });
}

Lists rank_products(const Array<float>& users, const Array<float>& numerators,
                    const std::optional<Array<float>>& denominators, const CheckedCells& barred,
                    const Numbers& candidates, Index n, int n_threads) {
    const auto left = matrix(users);
    const auto above = matrix(numerators, any_size, left.cols);
    const auto below =
        denominators ? matrix(*denominators, above.rows, above.cols) : Matrix<const float>{};
    return ranked(barred, candidates, n, left.rows, above.rows, [&](const Ranking& ranking) {
        ratings::rank_products(left, above, below, ranking, threads(n_threads));
    });
}

void bind(py::module_& module) {
    module.def("rank_scores", &rank_scores, "scores"_a, "barred"_a, "candidates"_a, "n"_a,
               "n_threads"_a);
    module.def("rank_table", &rank_table, "table"_a, "barred"_a, "candidates"_a, "n"_a,
               "n_threads"_a);
    module.def("rank_products", &rank_products, "users"_a, "numerators"_a, "denominators"_a,
               "barred"_a, "candidates"_a, "n"_a, "n_threads"_a);
}

const Family family{"ranking", bind};

}  // namespace
}  // namespace nar::bindings::for_ranking
