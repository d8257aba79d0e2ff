#include "rbm/ascent.hpp"

#include <algorithm>
#include <cmath>

namespace nar::rbm {
namespace {

// Adding this and taking it away turns a velocity that is decaying into slow subnormals to zero.
constexpr float tiny = 1e-20F;

}  // namespace

Ascent::Ascent(Machine& machine, const Settings& settings)
    : machine_(machine),
      settings_(settings),
      line_(machine.n_levels),
      item_velocity_(machine.n_items * machine.item_size()),
      shared_velocity_(machine) {
    const Index n = machine.n_levels;
    const double norm = std::sqrt(std::max(n * (n * n - 1) / 12.0, 0.5));
    for (Index v = 0; v < n; ++v) line_[v] = (v - (n - 1) / 2.0) / norm;
}

void Ascent::move_shared(SharedGradient& gradient, Index n_users, Index n_cells,
                         float learning_rate) {
    const auto move = [&](float* values, float* velocity, const float* sums, Index size,
                          float n_terms) {
        const float rate = learning_rate / (n_terms + settings_.damping);
        for (Index i = 0; i < size; ++i) {
            velocity[i] = settings_.momentum * velocity[i] + rate * sums[i] + tiny - tiny;
            values[i] += velocity[i];
        }
    };
    move(&machine_.weights[item_velocity_.size()], shared_velocity_.weights(), gradient.weights(),
         machine_.item_size(), n_cells);
    move(machine_.hidden_bias.data(), shared_velocity_.hidden_bias(), gradient.hidden_bias(),
         machine_.n_hidden, n_users);
    move(machine_.tilt.data(), shared_velocity_.tilt(), gradient.tilt(), machine_.n_levels,
         gradient.n_unchosen());
}

// The step is the log posterior's gradient times the prior's covariance. A batch carries the same
// share of the item's prior as it does of the item's ratings.
void Ascent::move_item(Index item, const ItemGradient& gradient, Index n_ratings,
                       float learning_rate) {
    const Settings settings = settings_;
    const Index n_levels = machine_.n_levels;
    const Index width = machine_.width;
    const float count = gradient.n_cells(item);
    const float decay = settings.weight_decay * count / n_ratings;
    const float rate = learning_rate / (count + decay + settings.damping);
    const float unit = gradient.unit();
    const float* line = line_.data();
    const std::int32_t* sums = gradient.of_item(item);
    float* velocity = &item_velocity_[item * machine_.item_size()];
    float* weights = &machine_.weights[item * machine_.item_size()];
    for (Index k = 0; k < width; k += lanes) {
        const auto at = [&](float* rows, Index v) { return as_fixed<lanes>(rows + v * width + k); };
        const auto sum = [&](Index v) {
            Lanes converted;
            for (int i = 0; i < lanes; ++i) converted[i] = sums[v * width + k + i];
            return converted;
        };
        Lanes slope = Lanes::Zero();
        for (Index v = 0; v < n_levels; ++v) slope += line[v] * sum(v);
        slope *= (1 - settings.roughness) * unit;
        for (Index v = 0; v < n_levels; ++v) {
            const Lanes pull =
                line[v] * slope + settings.roughness * unit * sum(v) - decay * at(weights, v);
            const Lanes step = settings.momentum * at(velocity, v) + rate * pull + tiny - tiny;
            at(velocity, v) = step;
            at(weights, v) += step;
        }
    }
}

void Ascent::prefetch_item(Index item) const {
    prefetch(machine_.of_item(item), machine_.item_size());
    prefetch(&item_velocity_[item * machine_.item_size()], machine_.item_size());
}

}  // namespace nar::rbm
