// Contrastive divergence on minibatches of users.
#pragma once

#include <cstdint>
#include <memory>

#include "rbm/parameters.hpp"

namespace nar::rbm {

// The prior on an item's own weights is Gaussian. Along the straight line over the levels its
// precision is `weight_decay`, and in the other directions it is that over `roughness`.
struct Settings {
    Index batch_size;
    Index cd_steps;
    float momentum;
    float weight_decay;
    float roughness;
    float damping;  // added to the number of terms by which a gradient is divided
};

// Keeps a view of the cells, none of which may be withheld, and a copy of the parameters.
class Trainer {
  public:
    Trainer(const Cells& cells, const Parameters<const float>& start, const Settings& settings);
    ~Trainer();

    // One pass over the users, in an order and with draws that `seed` decides.
    void run_epoch(float learning_rate, std::uint64_t seed, int n_threads);

    // `parameters` must have the shapes of the start.
    void copy_to(const Parameters<float>& parameters) const;

  private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace nar::rbm
