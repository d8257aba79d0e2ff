// One user's Gibbs chain. For kernel sources only.
#pragma once

#include <vector>

#include "core/eigen.hpp"
#include "core/random.hpp"
#include "rbm/parameters.hpp"

namespace nar::rbm {

using Lanes = Eigen::Array<float, lanes, 1>;

// Asks for an array's cache lines ahead of their use.
template <class T>
void prefetch(const T* data, Index size) {
    for (Index i = 0; i < size; i += 64 / sizeof(T)) Eigen::internal::prefetch(data + i);
}

// The parameters, with each row of weights padded by zeros to `width`.
struct Machine {
    Index n_items;
    Index n_levels;
    Index n_hidden;
    Index width;
    AlignedVector<float> weights;
    AlignedVector<float> hidden_bias;
    AlignedVector<float> tilt;

    explicit Machine(const Parameters<const float>& parameters);
    void copy_to(const Parameters<float>& parameters) const;

    Index item_size() const { return n_levels * width; }
    const float* of_item(Index item) const { return &weights[item * item_size()]; }
    const float* shared() const { return of_item(n_items); }
};

// Cells of one user.
struct Visible {
    const std::int32_t* items;
    const cell::Code* codes;
    Index size;

    static Visible of(const Cells& cells, Index user) {
        const Index first = cells.begin(user);
        return {cells.columns.data() + first, cells.codes.data() + first, cells.end(user) - first};
    }
};

// Holds scratch space, so each thread needs its own.
class alignas(64) Chain {
  public:
    explicit Chain(const Machine& machine);

    // Writes E[s | cells] to `means`, and how many cells are at each level to `counts`.
    void infer_hidden(Visible cells, float* means, float* counts) const;

    // Draws the hidden units with these means, and then a new code for each cell, which must be
    // known.
    void redraw(Visible cells, const float* means, Stream& stream, cell::Code* codes);

  private:
    const Machine& machine_;
    AlignedVector<float> states_;
    AlignedVector<float> shared_logits_;
    AlignedVector<float> logits_;  // levels x a run of cells

    void fill_logits(Visible run);
    void draw_levels(Visible run, Stream& stream, cell::Code* codes);
};

}  // namespace nar::rbm
