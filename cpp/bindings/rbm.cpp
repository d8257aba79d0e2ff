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

    py::tuple run_epoch(float learning_rate, std::uint64_t seed, int n_threads) {
        auto weights = empty<float>((shape_.n_items + 1) * shape_.n_levels, shape_.n_hidden + 1);
        auto hidden_bias = empty<float>(shape_.n_hidden);
        auto tilt = empty<float>(shape_.n_levels);
        const Parameters<float> out{writable_matrix(weights), writable_span(hidden_bias),
                                    writable_span(tilt)};
        without_gil([&] {
            trainer_.run_epoch(learning_rate, seed, threads(n_threads));
            trainer_.copy_to(out);
        });
        return py::make_tuple(weights, hidden_bias, tilt);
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
        .def(py::init<Index, Index, float, float, float, float>(), py::arg("batch_size"),
             py::arg("cd_steps"), py::arg("momentum"), py::arg("weight_decay"),
             py::arg("roughness"), py::arg("damping"));
    py::class_<BoundTrainer>(module, "Trainer", py::module_local())
        .def(py::init([](const CheckedCells& cells, const Settings& settings, const Floats& weights,
                         const Floats& hidden_bias, const Floats& tilt) {
                 const auto start = checked(weights, hidden_bias, tilt);
                 return without_gil(
                     [&] { return std::make_unique<BoundTrainer>(cells, start, settings); });
             }),
             py::keep_alive<1, 2>())
        .def("run_epoch", &BoundTrainer::run_epoch);
    py::class_<BoundPredictor>(module, "Predictor", py::module_local())
        .def(py::init([](const Floats& weights, const Floats& hidden_bias, const Floats& tilt,
                         int n_threads) {
            const auto parameters = checked(weights, hidden_bias, tilt);
            return without_gil(
                [&] { return std::make_unique<BoundPredictor>(parameters, n_threads); });
        }))
        .def("infer_hidden", &BoundPredictor::infer_hidden)
        .def("predict", &BoundPredictor::predict);
}

const Family family{"rbm", bind};

}  // namespace
}  // namespace nar::bindings::for_rbm
