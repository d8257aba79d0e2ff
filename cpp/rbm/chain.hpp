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
    for (Index i = 0; i < size; i += 64 / sizeof(T)) nar::prefetch(data + i);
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

// Writes E[s | known cells] to `means`, and how many cells are at each level to `counts`.
void infer_hidden(const Machine& machine, Visible cells, float* means, float* counts);

// The two ends of a user's chain.
struct Contrast {
    Visible data;
    const cell::Code* redrawn;
    const float* means;  // a row for the data, then one for the redrawn cells

    // The part that is about the items from `first` up to `end`.
    Contrast within(Index first, Index end) const;
};

// Holds scratch space, so each thread needs its own.
class Chain {
  public:
    explicit Chain(const Machine& machine);

    // Gibbs steps from `data`, whose cells must be known. The result lasts until the next run.
    Contrast run(Visible data, Index n_steps, Stream& stream);

    // The last run's number of cells at each level, in the data and then after redrawing.
    const float* counts() const { return counts_.data(); }

  private:
    const Machine& machine_;
    std::vector<float> means_;
    std::vector<float> counts_;
    std::vector<cell::Code> redrawn_;
    std::vector<float> states_;
    std::vector<float> shared_logits_;
    AlignedVector<float> logits_;  // levels x a run of cells

    void redraw(Visible cells, const float* means, Stream& stream);
    void fill_logits(Visible run);
    void draw_levels(Visible run, Stream& stream, cell::Code* codes);
};

}  // namespace nar::rbm
