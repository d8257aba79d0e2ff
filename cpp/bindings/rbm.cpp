#include <memory>

#include "bindings/arrays.hpp"
#include "rbm/predictor.hpp"
#include "rbm/trainer.hpp"

namespace nar::bindings::for_rbm {
namespace {

using namespace rbm;
using Floats = Array<float>;

Parameters<const float> checked(const Floats& weights, const Floats& hidden_bias,
                                const Floats& tilt) {
    const Parameters<const float> parameters{matrix(weights), span(hidden_bias), span(tilt)};
    parameters.check();
    return parameters;
}

struct Shape {
    Index n_items;
    Index n_levels;
    Index n_hidden;

    explicit Shape(const Parameters<const float>& parameters)
        : n_items(parameters.n_items()),
          n_levels(parameters.n_levels()),
          n_hidden(parameters.n_hidden()) {}

    const Cells& fitting(const CheckedCells& cells) const {
        require_size(cells.view().n_columns, n_items);
        require_size(cells.view().n_levels, n_levels);
        return cells.view();
    }
};

class BoundTrainer {
  public:
    BoundTrainer(const CheckedCells& cells, const Parameters<const float>& start,
                 const Settings& settings)
        : shape_(start), trainer_(shape_.fitting(cells), start, settings) {}

    py::dict run_epoch(float learning_rate, std::uint64_t seed, int n_threads) {
        auto weights = empty<float>((shape_.n_items + 1) * shape_.n_levels, shape_.n_hidden + 1);
        auto hidden_bias = empty<float>(shape_.n_hidden);
        auto tilt = empty<float>(shape_.n_levels);
        const Parameters<float> out{writable_matrix(weights), writable_span(hidden_bias),
                                    writable_span(tilt)};
        without_gil([&] {
            trainer_.run_epoch(learning_rate, seed, threads(n_threads));
            trainer_.copy_to(out);
        });
        return py::dict("weights"_a = weights, "hidden_bias"_a = hidden_bias, "tilt"_a = tilt);
    }

  private:
    Shape shape_;
    Trainer trainer_;
};

class BoundPredictor {
  public:
    BoundPredictor(const Parameters<const float>& parameters, int n_threads)
        : shape_(parameters), predictor_(parameters, threads(n_threads)) {}

    Floats infer_hidden(const CheckedCells& checked_cells, int n_threads) const {
        const Cells& cells = shape_.fitting(checked_cells);
        auto hidden = empty<float>(cells.n_rows(), shape_.n_hidden);
        const auto out = writable_matrix(hidden);
        without_gil([&] { predictor_.infer_hidden(cells, out, threads(n_threads)); });
        return hidden;
    }

    Array<double> predict(const Floats& hidden, const Array<std::int32_t>& rows,
                          const Array<std::int32_t>& items, bool chosen, int n_threads) const {
        const auto states = matrix(hidden, any_size, shape_.n_hidden);
        const auto pair_rows = span(rows);
        const auto pair_items = span(items, rows.size());
        require_within(pair_rows, 0, states.rows, "a user is out of range");
        require_within(pair_items, -1, shape_.n_items, "an item is out of range");
        auto probabilities = empty<double>(rows.size(), shape_.n_levels);
        const auto out = writable_matrix(probabilities);
        without_gil([&] {
            predictor_.predict(states, pair_rows, pair_items, chosen, out, threads(n_threads));
        });
        return probabilities;
    }

  private:
    Shape shape_;
    Predictor predictor_;
};

void bind(py::module_& module) {
    py::class_<Settings>(module, "Settings", py::module_local())
        .def(py::init<Index, Index, float, float, float, float>(), "batch_size"_a, "cd_steps"_a,
             "momentum"_a, "weight_decay"_a, "roughness"_a, "damping"_a);
    py::class_<BoundTrainer>(module, "Trainer", py::module_local())
        .def(py::init([](const CheckedCells& cells, const Settings& settings, const Floats& weights,
                         const Floats& hidden_bias, const Floats& tilt) {
                 const auto start = checked(weights, hidden_bias, tilt);
                 return without_gil(
                     [&] { return std::make_unique<BoundTrainer>(cells, start, settings); });
             }),
             "cells"_a, "settings"_a, "weights"_a, "hidden_bias"_a, "tilt"_a,
             py::keep_alive<1, 2>())
        .def("run_epoch", &BoundTrainer::run_epoch, "learning_rate"_a, "seed"_a, "n_threads"_a);
    py::class_<BoundPredictor>(module, "Predictor", py::module_local())
        .def(py::init([](const Floats& weights, const Floats& hidden_bias, const Floats& tilt,
                         int n_threads) {
                 const auto parameters = checked(weights, hidden_bias, tilt);
                 return without_gil(
                     [&] { return std::make_unique<BoundPredictor>(parameters, n_threads); });
             }),
             "weights"_a, "hidden_bias"_a, "tilt"_a, "n_threads"_a)
        .def("infer_hidden", &BoundPredictor::infer_hidden, "cells"_a, "n_threads"_a)
        .def("predict", &BoundPredictor::predict, "hidden"_a, "rows"_a, "items"_a, "chosen"_a,
             "n_threads"_a);
}

const Family family{"rbm", bind};

}  // namespace
}  // namespace nar::bindings::for_rbm
