// The passes over the ratings that make up a Gibbs sweep of ordinal factors.
// tests/reference/ordinal.py is the model that they must leave invariant.
#pragma once

#include <memory>

#include "core/sparse_rows.hpp"
#include "ordinal/state.hpp"

namespace nar::ordinal {

// Where a row's sums of products lie: those of its partners' factors (the upper triangle), of the
// unit that multiplies its bias, of its targets, and of a user's noise. It is the same in every
// build.
struct SumsLayout {
    static constexpr int strip = 16;

    Index n_factors;
    Index width;

    explicit SumsLayout(Index count)
        : n_factors(count), width((count + strip - 1) / strip * strip) {}

    Index factors(Index i, Index j) const { return i * width + j; }
    Index unit_factor(Index j) const { return width * width + j; }
    Index target_factor(Index j) const { return unit_factor(j) + width; }
    Index unit_unit() const { return target_factor(width); }
    Index unit_target() const { return unit_unit() + 1; }
    Index noise_noise() const { return unit_unit() + 2; }
    Index size() const { return unit_unit() + strip; }
};

struct Draw {
    std::uint64_t seed;
    float overshoot;  // of the overrelaxation: 0 is plain Gibbs
    int n_threads;
};

struct UserTotals {
    double log_likelihood;  // before the draw
    double tau;
    double log_tau;
};

// A side to draw. Its moments, as in `SideMoments`, are added to.
struct Drawn : Side {
    Matrix<double> moments;
};

struct Users : Drawn {
    Span<double> tau;
    NoisePrior noise;
};

// Holds the cells of some or all of the users, by user and by item. The vectors that are drawn are
// those that `scores` views.
class Sampler {
  public:
    // No cell may be withheld. There may be more items than the cells name.
    Sampler(const Cells& cells, Index n_items, Index n_factors, int n_threads);
    ~Sampler();

    void log_likelihoods(const Scores& scores, Span<double> by_level, int n_threads);

    // The latent values, each user's tau and vector, and then the items' vectors.
    UserTotals draw(const Scores& scores, const Users& users, const Drawn& items, Draw draw);

    // Leaves the items to `draw_from_sums`. It overwrites `sums`, a row of `SumsLayout` for each
    // item, and those of different users add up.
    UserTotals draw_and_sum(const Scores& scores, const Users& users, Matrix<float> sums,
                            Draw draw);

  private:
    class Workspace;
    std::unique_ptr<Workspace> workspace_;
};

void pair_scores(Matrix<const double> users, Matrix<const double> items,
                 Span<const std::int32_t> rows, Span<const std::int32_t> columns,
                 Span<double> scores, int n_threads);

void draw_from_sums(Matrix<const float> sums, const Drawn& items, Draw draw);

}  // namespace nar::ordinal
