// Steps along a batch's gradient, with momentum and weight decay. For kernel sources only.
#pragma once

#include <vector>

#include "rbm/gradient.hpp"
#include "rbm/trainer.hpp"

namespace nar::rbm {

// Changes the machine, which must outlive it. Threads may move different items at once.
class Ascent {
  public:
    Ascent(Machine& machine, const Settings& settings);

    void move_shared(SharedGradient& gradient, Index n_users, Index n_cells, float learning_rate);

    // `n_ratings` is the item's number in all the batches of an epoch.
    void move_item(Index item, const ItemGradient& gradient, Index n_ratings, float learning_rate);

    void prefetch_item(Index item) const;

  private:
    Machine& machine_;
    Settings settings_;
    std::vector<float> line_;  // a unit vector that rises evenly over the levels
    AlignedVector<float> item_velocity_;
    SharedGradient shared_velocity_;
};

}  // namespace nar::rbm
