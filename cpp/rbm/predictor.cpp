// The hidden units sum out: with q = P(z = 1 | known cells), one more cell takes level v with a
// probability in proportion to exp(bias[v]) times the product over units of 1 - q + q exp(w[v]).
#include "rbm/predictor.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/softmax.hpp"
#include "rbm/chain.hpp"

namespace nar::rbm {
namespace {

// With these bounds, four factors fit in a float, and a strip's 32 and a probability in a double.
constexpr float largest_weight = 20;
constexpr double least_probability = 1e-25;

// The mean product of the factors of the units that are on.
template <int Width>
double mean_product(const float* on, const float* factors) {
    Lanes product = Lanes::Ones();
    for (int k = 0; k < Width; k += lanes) {
        const auto probability = as_fixed<lanes>(on + k);
        product *= 1 - probability + probability * as_fixed<lanes>(factors + k);
    }
    std::array<double, lanes / 2> pairs;
    for (int i = 0; i < lanes / 2; ++i) pairs[i] = double{product[i]} * product[i + lanes / 2];
    return (pairs[0] * pairs[2]) * (pairs[1] * pairs[3]);
}

void normalise(double* weights, Index size) {
    double total = 0;
    for (Index v = 0; v < size; ++v) total += weights[v];
    const double scale = 1 / total;
    for (Index v = 0; v < size; ++v) weights[v] = std::max(weights[v] * scale, least_probability);
}

}  // namespace

struct Predictor::Tables {
    Machine machine;
    AlignedVector<float> factors;  // exp(w), laid out like the weights
    std::vector<double> priors;    // for each item, the softmax of its biases
    std::vector<double> tilts;     // the softmax of the tilt

    explicit Tables(const Parameters<const float>& parameters)
        : machine(parameters),
          factors(machine.weights.size()),
          priors(parameters.weights.rows),
          tilts(parameters.tilt.begin(), parameters.tilt.end()) {
        softmax(tilts.data(), machine.n_levels);
    }

    void fill(Index item) {
        const Index width = machine.width;
        const float own = item < machine.n_items ? 1 : 0;
        for (Index v = 0; v < machine.n_levels; ++v) {
            const Index row = item * machine.n_levels + v;
            auto weights = as_array(&factors[row * width], width);
            weights = as_array(machine.shared() + v * width, width) +
                      own * as_array(machine.of_item(item) + v * width, width);
            const float centred_bias = std::exchange(weights[machine.n_hidden], 0.0F);
            weights = weights.max(-largest_weight).min(largest_weight);
            priors[row] = centred_bias - 0.5 * weights.sum();
            weights = weights.exp();
        }
        softmax(&priors[item * machine.n_levels], machine.n_levels);
    }
};

Predictor::Predictor(const Parameters<const float>& parameters, int n_threads)
    : tables_(std::make_unique<Tables>(parameters)) {
    parallel_for(Blocks::of_size(parameters.n_items() + 1, 512), n_threads, [&](Block block, int) {
        for (Index item = block.begin; item < block.end; ++item) tables_->fill(item);
    });
}

Predictor::~Predictor() = default;

void Predictor::infer_hidden(const Cells& cells, Matrix<float> hidden, int n_threads) const {
    const Machine& machine = tables_->machine;
    parallel_for(Blocks::of_work(cells.offsets, 32768, 16), n_threads, [&](Block block, int) {
        std::vector<float> means(machine.width);
        std::vector<float> counts(machine.n_levels);
        for (Index user = block.begin; user < block.end; ++user) {
            rbm::infer_hidden(machine, Visible::of(cells, user), means.data(), counts.data());
            for (Index k = 0; k < hidden.cols; ++k) {
                hidden(user, k) = std::clamp(means[k] + 0.5F, 0.0F, 1.0F);
            }
        }
    });
}

void Predictor::predict(Matrix<const float> hidden, Span<const std::int32_t> rows,
                        Span<const std::int32_t> items, bool chosen, Matrix<double> probabilities,
                        int n_threads) const {
    const Machine& machine = tables_->machine;
    const Index n_levels = machine.n_levels;
    const auto first_row = [&](Index pair) {
        return (items[pair] < 0 ? machine.n_items : items[pair]) * n_levels;
    };
    // Each stage takes the whole block, so that the processor can overlap the pairs.
    parallel_for(Blocks::of_size(length(rows), 2048), n_threads, [&](Block block, int) {
        for (Index pair = block.begin; pair < block.end; ++pair) {
            const double* priors = &tables_->priors[first_row(pair)];
            for (Index v = 0; v < n_levels; ++v) {
                const double tilt = chosen ? 1 : tables_->tilts[v];
                probabilities(pair, v) = std::max(priors[v] * tilt, least_probability);
            }
        }
        for_each_strip(machine.width, [&](auto strip_width, Index first) {
            constexpr int Width = decltype(strip_width)::value;
            std::array<float, Width> on{};
            const Index n_units = std::min<Index>(Width, machine.n_hidden - first);
            for (Index pair = block.begin; pair < block.end; ++pair) {
                if (pair == block.begin || rows[pair] != rows[pair - 1]) {
                    std::copy_n(hidden.row(rows[pair]) + first, n_units, on.begin());
                }
                const float* factors = &tables_->factors[first_row(pair) * machine.width + first];
                for (Index v = 0; v < n_levels; ++v) {
                    probabilities(pair, v) *=
                        mean_product<Width>(on.data(), factors + v * machine.width);
                }
            }
            for (Index pair = block.begin; pair < block.end; ++pair) {
                normalise(probabilities.row(pair), n_levels);
            }
        });
    });
}

}  // namespace nar::rbm
