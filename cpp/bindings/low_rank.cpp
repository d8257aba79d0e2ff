#include "ordinal/low_rank.hpp"

#include "bindings/ranking.hpp"
#include "ordinal/inference.hpp"

namespace nar::bindings::for_low_rank {
namespace {

using namespace ordinal;
using ratings::Ranking;
using Doubles = Array<double>;
using Floats = Array<float>;
using Numbers = Array<std::int32_t>;

class CheckedRows {
  public:
    CheckedRows(Floats means, Floats variances, Floats noise)
        : means_(std::move(means)),
          variances_(std::move(variances)),
          noise_(std::move(noise)),
          view_{matrix(means_, variances_.size()), span(variances_),
                span(noise_, variances_.size())} {
        require(view_.means.cols >= 1, "a row needs a bias");
    }

    const Rows& view() const { return view_; }

  private:
    Floats means_;
    Floats variances_;
    Floats noise_;
    Rows view_;
};

LowRank model_of(const CheckedRows& users, const CheckedRows& items, const Floats& cuts,
                 const Numbers& rows) {
    require_size(users.view().means.cols, items.view().means.cols);
    require_within(span(rows), 0, users.view().means.rows, "a user is out of range");
    return {users.view(), items.view(), span(cuts)};
}

Span<const std::int32_t> items_of(const LowRank& model, const Numbers& columns, Index n_pairs) {
    require_within(span(columns, n_pairs), 0, model.items.means.rows, "an item is out of range");
    return span(columns);
}

Tilted tilted_of(const LowRank& model, const Doubles& values, const Doubles& weights) {
    return {span(values, length(model.cuts) + 1), span(weights, length(model.cuts) + 1)};
}

Doubles probabilities(const CheckedRows& users, const CheckedRows& items, const Floats& cuts,
                      const Numbers& rows, const Numbers& columns, int n_threads) {
    const LowRank model = model_of(users, items, cuts, rows);
    const auto left = span(rows);
    const auto right = items_of(model, columns, rows.size());
    auto result = empty<double>(rows.size(), cuts.size() + 1);
    const auto out = writable_matrix(result);
    without_gil([&] { level_probabilities(model, left, right, out, threads(n_threads)); });
    return result;
}

Doubles means(const CheckedRows& users, const CheckedRows& items, const Floats& cuts,
              const Doubles& values, const Doubles& weights, const Numbers& rows,
              const Numbers& columns, int n_threads) {
    const LowRank model = model_of(users, items, cuts, rows);
    const Tilted tilted = tilted_of(model, values, weights);
    const auto left = span(rows);
    const auto right = items_of(model, columns, rows.size());
    auto result = empty<double>(rows.size());
    const auto out = writable_span(result);
    without_gil([&] { mean_ratings(model, tilted, left, right, out, threads(n_threads)); });
    return result;
}

Lists by_rating(const CheckedRows& users, const CheckedRows& items, const Floats& cuts,
                const Doubles& values, const Doubles& weights, const Floats& grid_means,
                float first_score, float score_step, float first_log_variance,
                float log_variance_step, const Numbers& rows, const CheckedCells& barred,
                const Numbers& candidates, Index n, int n_threads) {
    const LowRank model = model_of(users, items, cuts, rows);
    const Tilted tilted = tilted_of(model, values, weights);
    const MeanGrid grid{matrix(grid_means), first_score, score_step, first_log_variance,
                        log_variance_step};
    require(grid.means.rows >= 2 && grid.means.cols >= 2, "the grid needs a cell");
    const auto members = span(rows);
    return ranked(barred, candidates, n, rows.size(), model.items.means.rows,
                  [&](const Ranking& ranking) {
                      rank_by_rating(model, tilted, grid, members, ranking, threads(n_threads));
                  });
}

Lists by_liking(const CheckedRows& users, const CheckedRows& items, float cut,
                const Floats& chances, const Numbers& rows, const CheckedCells& barred,
                const Numbers& candidates, Index n, int n_threads) {
    const Floats no_cuts;
    const LowRank model = model_of(users, items, no_cuts, rows);
    const auto table = matrix(chances, rows.size());
    const auto members = span(rows);
    return ranked(barred, candidates, n, rows.size(), std::min(table.cols, model.items.means.rows),
                  [&](const Ranking& ranking) {
                      rank_by_liking(model, cut, table, members, ranking, threads(n_threads));
                  });
}

std::tuple<Floats, Floats, Floats> infer(const CheckedRows& start, const CheckedRows& partners,
                                         const Floats& cuts, double shift,
                                         const CheckedCells& settled, const CheckedCells& fresh,
                                         const Doubles& covariance, const Doubles& moments,
                                         double noise_count, int n_threads) {
    const Rows& first = start.view();
    const Index n_rows = first.means.rows;
    const Index size = first.means.cols;
    const Evidence evidence{partners.view(), span(cuts), shift, settled.view(), fresh.view()};
    require_size(evidence.partners.means.cols, size);
    for (const Cells& cells : {evidence.settled, evidence.fresh}) {
        require(cells.n_rows() == n_rows && cells.n_columns <= evidence.partners.means.rows &&
                    cells.n_levels == cuts.size() + 1,
                "the cells do not fit the model");
    }
    const RowPrior prior{matrix(covariance, size, size), matrix(moments, size, size), noise_count};
    Floats means(std::vector<py::ssize_t>{n_rows, size}, first.means.data);
    Floats variances(n_rows, first.variances.data());
    Floats noise(n_rows, first.noise.data());
    const RowsOf<float> rows{writable_matrix(means), writable_span(variances),
                             writable_span(noise)};
    without_gil([&] { infer_rows(evidence, prior, rows, threads(n_threads)); });
    return {means, variances, noise};
}

void bind(py::module_& module) {
    py::class_<CheckedRows>(module, "Rows", py::module_local())
        .def(py::init<Floats, Floats, Floats>(), "means"_a, "variances"_a, "noise"_a);
    module.def("level_probabilities", &probabilities, "users"_a, "items"_a, "cuts"_a, "rows"_a,
               "columns"_a, "n_threads"_a);
    module.def("mean_ratings", &means, "users"_a, "items"_a, "cuts"_a, "values"_a, "weights"_a,
               "rows"_a, "columns"_a, "n_threads"_a);
    module.def("rank_by_rating", &by_rating, "users"_a, "items"_a, "cuts"_a, "values"_a,
               "weights"_a, "grid_means"_a, "first_score"_a, "score_step"_a, "first_log_variance"_a,
               "log_variance_step"_a, "rows"_a, "barred"_a, "candidates"_a, "n"_a, "n_threads"_a);
    module.def("rank_by_liking", &by_liking, "users"_a, "items"_a, "cut"_a, "chances"_a, "rows"_a,
               "barred"_a, "candidates"_a, "n"_a, "n_threads"_a);
    module.def("infer_rows", &infer, "start"_a, "partners"_a, "cuts"_a, "shift"_a, "settled"_a,
               "fresh"_a, "covariance"_a, "moments"_a, "noise_count"_a, "n_threads"_a);
}

const Family family{"low_rank", bind};

}  // namespace
}  // namespace nar::bindings::for_low_rank
