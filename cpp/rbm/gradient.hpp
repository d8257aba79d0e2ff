// Sums of contrastive divergence's statistics: their values at the data, less those at the end of
// the chain. For kernel sources only.
#pragma once

#include <vector>

#include "rbm/chain.hpp"

namespace nar::rbm {

// For the parameters that are not an item's own.
class SharedGradient {
  public:
    explicit SharedGradient(const Machine& machine);

    // With the `counts` of the chain that made the contrast.
    void add(const Contrast& contrast, const float* counts);
    void add(const SharedGradient& other);

    float* weights() { return sums_.data(); }
    float* hidden_bias() { return weights() + n_levels_ * width_; }
    float* tilt() { return hidden_bias() + width_; }
    float& n_unchosen() { return tilt()[n_levels_]; }

  private:
    Index n_levels_;
    Index width_;
    AlignedVector<float> sums_;
};

// For the items' own weights. The sums are in fixed point, so their order does not matter. Threads
// may work on different items at once.
class ItemGradient {
  public:
    ItemGradient(const Machine& machine, Index most_users);

    // Appends to `touched` each item that had no cell until now.
    void add(const Contrast& contrast, std::vector<std::int32_t>& touched);

    // Moves the sums of the items from `first` up to `end` out of `other`.
    void take(ItemGradient& other, Index first, Index end);
    void clear(Index item);

    const std::int32_t* of_item(Index item) const { return &sums_[item * n_levels_ * width_]; }
    float unit() const { return unit_; }  // what a sum of 1 stands for
    Index n_cells(Index item) const { return counts_[item]; }

  private:
    Index n_levels_;
    Index width_;
    float unit_;
    AlignedVector<std::int32_t> sums_;
    AlignedVector<std::int32_t> counts_;
};

}  // namespace nar::rbm
