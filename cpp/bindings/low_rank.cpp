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
using Arrays = std::tuple<Floats, Floats, Floats>;  // of some rows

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

class CheckedInference {
  public:
    CheckedInference(const CheckedRows& start, const CheckedRows& partners, Floats cuts,
                     double shift, const CheckedCells& settled, const CheckedCells& fresh,
                     Doubles covariance, Doubles moments, double noise_count)
        : start_(start.view()),
          cuts_(std::move(cuts)),
          covariance_(std::move(covariance)),
          moments_(std::move(moments)),
          evidence_{partners.view(), span(cuts_), shift, settled.view(), fresh.view()},
          prior_{matrix(covariance_, size(), size()), matrix(moments_, size(), size()),
                 noise_count} {
        require_size(evidence_.partners.means.cols, size());
        for (const Cells& cells : {evidence_.settled, evidence_.fresh}) {
            require(cells.n_rows() == start_.means.rows &&
                        cells.n_columns <= evidence_.partners.means.rows &&
                        cells.n_levels == cuts_.size() + 1,
                    "the cells do not fit the model");
        }
    }

    Arrays rows(int n_threads) const {
        return run(
            [&](RowsOf<float> rows) { infer_rows(evidence_, prior_, rows, threads(n_threads)); });
    }

    std::pair<Arrays, Floats> leaving_out_each() const {
        require_size(start_.means.rows, 1);
        auto means = empty<float>(evidence_.fresh.n_cells(), size());
        const auto out = writable_matrix(means);
        return {run([&](RowsOf<float> row) { leave_out_each(evidence_, prior_, row, out); }),
                means};
    }

  private:
    Index size() const { return start_.means.cols; }

    template <class Kernel>
    Arrays run(const Kernel& kernel) const {
        const Index n_rows = start_.means.rows;
        Floats means(std::vector<py::ssize_t>{n_rows, size()}, start_.means.data);
        Floats variances(n_rows, start_.variances.data());
        Floats noise(n_rows, start_.noise.data());
        const RowsOf<float> rows{writable_matrix(means), writable_span(variances),
                                 writable_span(noise)};
        without_gil([&] { kernel(rows); });
        return {means, variances, noise};
    }

    Rows start_;
    Floats cuts_;
    Doubles covariance_;
    Doubles moments_;
    Evidence evidence_;
    RowPrior prior_;
};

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
    py::class_<CheckedInference>(module, "Inference", py::module_local())
        .def(py::init<const CheckedRows&, const CheckedRows&, Floats, double, const CheckedCells&,
                      const CheckedCells&, Doubles, Doubles, double>(),
             "start"_a, "partners"_a, "cuts"_a, "shift"_a, "settled"_a, "fresh"_a, "covariance"_a,
             "moments"_a, "noise_count"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
             py::keep_alive<1, 6>(), py::keep_alive<1, 7>())
        .def("rows", &CheckedInference::rows, "n_threads"_a)
        .def("leaving_out_each", &CheckedInference::leaving_out_each);
}

const Family family{"low_rank", bind};

}  // namespace
}  // namespace nar::bindings::for_low_rank
