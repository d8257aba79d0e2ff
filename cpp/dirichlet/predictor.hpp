// Predictions that average over the kept sweeps.
#pragma once

#include <cstdint>
#include <vector>

#include "core/sparse_rows.hpp"
#include "mixture/predictor.hpp"

namespace nar::dirichlet {

// An atom is one cluster of one kept sweep. Newcomers mix the atoms of the first sweeps alone, and
// sweep s of those has the atoms from offsets[s] to offsets[s + 1].
struct Samples {
    Span<const Index> offsets;
    Span<const double> masses;     // a newcomer's prior odds of each atom that they mix
    Matrix<const float> counts;    // (items x levels) x atoms: each profile's Dirichlet posterior
    Matrix<const float> response;  // levels x atoms, or no rows if selection is ignored
    Index n_levels = 0;
    // Training users mix those atoms too, by their probability given all the other users' clusters.
    // That averages out the noise of their own draws, which a few sweeps do not.
    bool members_mix = false;

    Index n_mixed_sweeps() const { return length(offsets) - 1; }
    Index n_mixed_atoms() const { return length(masses); }
    Index n_atoms() const { return counts.cols; }
    Index n_items() const { return counts.rows / n_levels; }
    bool has_selection() const { return response.rows > 0; }
};

// Training users come with their atom in each sweep. For others `atoms` has no columns, and in a
// `complete` history their unlisted items are unrated cells.
struct Users {
    Cells cells;
    Matrix<const std::int32_t> atoms;
    bool complete = false;
};

// Keeps a view of the samples, which must outlive it. Safe for concurrent calls.
class Predictor {
  public:
    using Given = mixture::Given;
    using Pairs = mixture::Predictor::Pairs;

    explicit Predictor(const Samples& samples);

    const Samples& samples() const { return samples_; }

    // Whether these users have a weight on each mixed atom, and not just their own atoms.
    bool mixes(const Users& users) const { return users.atoms.cols == 0 || samples_.members_mix; }

    // P(atom | a user's cells) for each of `rows`: over all atoms, or those that newcomers mix.
    void weigh(const Users& users, Span<const std::int32_t> rows, Matrix<float> weights,
               int n_threads) const;

    // P(value | the user's other cells, `given`) for each pair, and the probability that it is
    // rated. An item of -1 is the mean of all. Pairs of one user are cheaper when they are
    // neighbours.
    void predict(const Users& users, Pairs pairs, Given given, Matrix<double> probabilities,
                 Span<double> responses, int n_threads) const;

  private:
    struct Item;
    struct Joint;

    Item item(Index index) const;
    Span<const std::int32_t> own_atoms(const Users& users, Index row) const;
    void mix(const Users& users, Index row, float* weights) const;
    void add_own_atom(const Item& item, Index atom, int own, double weight, Joint& joint) const;
    Joint member_joint(const Item& item, Span<const std::int32_t> atoms, int own) const;
    Joint mixed_joint(const Item& item, Span<const std::int32_t> atoms, const float* weights,
                      int own) const;

    Samples samples_;
    std::vector<float> typical_counts_;  // levels x atoms
    // By item and atom, with the typical item last: sum_v counts, and P(unrated).
    std::vector<float> totals_;
    std::vector<float> unrated_;
    std::vector<double> log_all_unrated_;
};

}  // namespace nar::dirichlet
