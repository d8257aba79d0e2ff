#include <array>
#include <mutex>
#include <optional>
#include <string>

#include "bindings/arrays.hpp"
#include "mixture/expectation.hpp"
#include "mixture/logit.hpp"
#include "mixture/maximization.hpp"
#include "mixture/predictor.hpp"

namespace nar::bindings::for_mixture {
namespace {

using namespace mixture;
using Doubles = Array<double>;

Levels checked_levels(const Array<Index>& offsets) {
    const Levels levels{span(offsets)};
    levels.check();
    return levels;
}

// A model's arrays, kept alive and checked against each other.
class CheckedModel {
  public:
    CheckedModel(Array<Index> offsets, Doubles weights, Doubles beta, std::optional<Doubles> mu)
        : offsets_(std::move(offsets)),
          weights_(std::move(weights)),
          beta_(std::move(beta)),
          mu_(std::move(mu)) {
        require(weights_.size() >= 1, "a mixture needs a component");
        view_.levels = checked_levels(offsets_);
        view_.weights = span(weights_);
        view_.beta = matrix(beta_, view_.levels.n_slots(), weights_.size());
        if (mu_) view_.mu = span(*mu_, view_.levels.n_slots());
    }

    const Model& view() const { return view_; }

  private:
    Array<Index> offsets_;
    Doubles weights_;
    Doubles beta_;
    std::optional<Doubles> mu_;
    Model view_;
};

struct PriorArrays {
    Doubles counts;
    Doubles lean;

    Prior view(const Model& model) const {
        const Prior prior{span(counts, model.levels.n_slots()),
                          matrix(lean, any_size, model.n_components())};
        for (Index item = 0; item < model.levels.n_items(); ++item) {
            require(model.levels.end(item) - model.levels.begin(item) <= prior.lean.rows,
                    "the prior has too few levels");
        }
        return prior;
    }
};

py::dict margins(const CheckedCells& cells, const Array<Index>& offsets) {
    const Levels levels = checked_levels(offsets);
    require_size(cells.view().n_columns, levels.n_items());
    auto chosen = empty<double>(levels.n_slots());
    auto random = empty<double>(levels.n_slots());
    auto withheld = empty<double>(levels.n_items());
    const std::array out{writable_span(chosen), writable_span(random), writable_span(withheld)};
    without_gil([&] { count_margins(cells.view(), levels, out[0], out[1], out[2]); });
    return py::dict("chosen"_a = chosen, "random"_a = random, "withheld"_a = withheld);
}

// Dask may run two tasks on one partition at once, and they would share its scratch space.
struct LockedExpectation : Expectation {
    using Expectation::Expectation;
    std::mutex lock;
};

std::unique_ptr<LockedExpectation> make_expectation(const CheckedCells& cells,
                                                    const Array<Index>& offsets, Index n_components,
                                                    bool with_withheld, int n_threads) {
    const Levels levels = checked_levels(offsets);
    return without_gil([&] {
        return std::make_unique<LockedExpectation>(cells.view(), levels, n_components,
                                                   with_withheld, threads(n_threads));
    });
}

py::dict run_expectation(LockedExpectation& pass, const CheckedModel& checked,
                         const PriorArrays& prior_arrays, int n_threads) {
    const Model& model = checked.view();
    require(model.n_components() == pass.n_components() &&
                std::ranges::equal(model.levels.offsets, pass.levels().offsets),
            "the model does not have the shape of this fit");
    const auto prior = prior_arrays.view(model);
    auto counts = empty<double>(pass.n_count_rows(), pass.n_components());
    auto sizes = empty<double>(pass.n_components());
    const auto counts_out = writable_matrix(counts);
    const auto sizes_out = writable_span(sizes);
    const Objective objective = without_gil([&] {
        const std::scoped_lock guard(pass.lock);
        return pass.run(model, prior, counts_out, sizes_out, threads(n_threads));
    });
    return py::dict("counts"_a = counts, "sizes"_a = sizes,
                    "log_likelihood"_a = objective.log_likelihood,
                    "log_prior"_a = objective.log_prior);
}

py::tuple update(const CheckedModel& checked, const PriorArrays& prior_arrays,
                 const Doubles& counts, const Doubles& sizes, int n_threads) {
    const Model& model = checked.view();
    const Index n_slots = model.levels.n_slots();
    const auto prior = prior_arrays.view(model);
    const auto sums = matrix(counts, any_size, model.n_components());
    if (sums.rows != n_slots) require_size(sums.rows, n_slots + model.levels.n_items());
    const auto totals = span(sizes, model.n_components());
    auto beta = empty<double>(n_slots, model.n_components());
    auto withheld = empty<double>(n_slots);
    auto unrated = empty<double>(n_slots);
    const auto beta_out = writable_matrix(beta);
    const HiddenCounts hidden{writable_span(withheld), writable_span(unrated)};
    without_gil(
        [&] { update_profiles(model, prior, sums, totals, beta_out, hidden, threads(n_threads)); });
    return py::make_tuple(beta, withheld, unrated);
}

void repair(Doubles beta, const Array<Index>& offsets, const Doubles& safe, int n_threads) {
    const Levels levels = checked_levels(offsets);
    const auto fallback = matrix(safe, levels.n_slots());
    require(fallback.cols >= 1, "a mixture needs a component");
    const auto in_place = writable_matrix(beta, fallback.rows, fallback.cols);
    without_gil([&] { repair_profiles(levels, fallback, in_place, threads(n_threads)); });
}

py::tuple logit_step(const Doubles& chosen, const Doubles& unchosen, const Doubles& sigma,
                     const Doubles& omega, double sigma_precision, double omega_precision,
                     bool hold_sigma, int n_threads) {
    const LogitProblem problem{matrix(chosen, omega.size(), sigma.size()),
                               matrix(unchosen, omega.size(), sigma.size()), sigma_precision,
                               omega_precision, hold_sigma};
    Doubles new_sigma(sigma.size(), sigma.data());
    Doubles new_omega(omega.size(), omega.data());
    const auto sigma_out = writable_span(new_sigma);
    const auto omega_out = writable_span(new_omega);
    without_gil([&] { update_logit(problem, sigma_out, omega_out, threads(n_threads)); });
    return py::make_tuple(new_sigma, new_omega);
}

const Cells& cells_for(const Predictor& predictor, const CheckedCells& cells) {
    require_size(cells.view().n_columns, predictor.model().levels.n_items());
    return cells.view();
}

py::tuple posteriors(const Predictor& predictor, const CheckedCells& checked, bool complete,
                     int n_threads) {
    const Cells& cells = cells_for(predictor, checked);
    auto responsibilities = empty<double>(cells.n_rows(), predictor.model().n_components());
    auto log_likelihoods = empty<double>(cells.n_rows());
    const auto rows_out = writable_matrix(responsibilities);
    const auto logs_out = writable_span(log_likelihoods);
    without_gil(
        [&] { predictor.posteriors(cells, complete, rows_out, logs_out, threads(n_threads)); });
    return py::make_tuple(responsibilities, log_likelihoods);
}

py::tuple predict(const Predictor& predictor, const CheckedCells& checked, bool complete,
                  const Doubles& responsibilities, const Array<std::int32_t>& rows,
                  const Array<std::int32_t>& items, const std::string& given, int n_threads) {
    const Cells& cells = cells_for(predictor, checked);
    const auto weights = matrix(responsibilities, cells.n_rows(), predictor.model().n_components());
    const Predictor::Pairs pairs{span(rows), span(items, rows.size())};
    require_within(pairs.rows, 0, cells.n_rows(), "a user is out of range");
    require_within(pairs.items, 0, cells.n_columns, "an item is out of range");
    const Given kind = given_named(given);
    auto probabilities = empty<double>(rows.size(), cells.n_levels);
    auto responses = empty<double>(rows.size());
    const auto probabilities_out = writable_matrix(probabilities);
    const auto responses_out = writable_span(responses);
    without_gil([&] {
        predictor.predict(cells, complete, weights, pairs, kind, probabilities_out, responses_out,
                          threads(n_threads));
    });
    return py::make_tuple(probabilities, responses);
}

void bind(py::module_& module) {
    py::class_<CheckedModel>(module, "Model", py::module_local())
        .def(py::init<Array<Index>, Doubles, Doubles, std::optional<Doubles>>(), "level_offsets"_a,
             "weights"_a, "profiles"_a, "response"_a);
    py::class_<PriorArrays>(module, "Prior", py::module_local())
        .def(py::init<Doubles, Doubles>(), "counts"_a, "lean"_a);
    py::class_<LockedExpectation>(module, "Expectation", py::module_local())
        .def(py::init(&make_expectation), "cells"_a, "level_offsets"_a, "n_components"_a,
             "with_withheld"_a, "n_threads"_a)
        .def("run", &run_expectation, "model"_a, "prior"_a, "n_threads"_a);
    py::class_<Predictor>(module, "Predictor", py::module_local())
        .def(py::init([](const CheckedModel& model, int n_threads) {
                 return without_gil(
                     [&] { return std::make_unique<Predictor>(model.view(), threads(n_threads)); });
             }),
             "model"_a, "n_threads"_a, py::keep_alive<1, 2>())
        .def("posteriors", &posteriors, "cells"_a, "complete"_a, "n_threads"_a)
        .def("predict", &predict, "cells"_a, "complete"_a, "responsibilities"_a, "rows"_a,
             "items"_a, "given"_a, "n_threads"_a);
    module.def("count_margins", &margins, "cells"_a, "level_offsets"_a);
    module.def("update_profiles", &update, "model"_a, "prior"_a, "counts"_a, "sizes"_a,
               "n_threads"_a);
    module.def("repair_profiles", &repair, "profiles"_a.noconvert(), "level_offsets"_a, "safe"_a,
               "n_threads"_a);
    module.def("update_logit", &logit_step, "chosen"_a, "unchosen"_a, "value_effects"_a,
               "item_effects"_a, "value_precision"_a, "item_precision"_a, "hold_values"_a,
               "n_threads"_a);
}

const Family family{"mixture", bind};

}  // namespace
}  // namespace nar::bindings::for_mixture
