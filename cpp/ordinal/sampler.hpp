// The passes over the ratings that make up a Gibbs sweep of ordinal factors.
// tests/reference/ordinal.py is the model that they must leave invariant.
#pragma once

#include <memory>

#include "core/sparse_rows.hpp"
#include "ordinal/state.hpp"

namespace nar::ordinal {

// Where an item's sums of products lie: those of its users' factors, of the unit that multiplies
// its bias, and of its targets. It is the same in every build.
//
// The factors come in strips. The products of two strips x and y are kept by wrapped diagonals,
// x[j] y[(j + k) % strip], because a strip with itself then needs only k up to strip / 2. There
// diagonal k is turned on by k % 3 places, as `ItemSums` makes it.
struct SumsLayout {
    static constexpr int strip = 16;
    static constexpr int own_diagonals = strip / 2 + 1;

    Index n_factors;
    Index n_strips;
    Index width;

    explicit SumsLayout(Index count)
        : n_factors(count), n_strips((count + strip - 1) / strip), width(n_strips * strip) {}

    // Where the diagonals of the strips x <= y start.
    static Index block(Index x, Index y) {
        return (y * (y - 1) / 2 * strip + y * own_diagonals + x * strip) * strip;
    }

    // For i <= j.
    static Index factors(Index i, Index j) {
        const Index first = block(i / strip, j / strip);
        if (i / strip < j / strip) return first + (j - i) % strip * strip + i % strip;
        const bool wraps = j - i >= own_diagonals;
        const Index k = wraps ? strip + i - j : j - i;
        return first + k * strip + ((wraps ? j : i) + k % 3) % strip;
    }

    Index unit_factor(Index j) const { return block(0, n_strips) + j; }
    Index target_factor(Index j) const { return unit_factor(j) + width; }
    Index unit_unit() const { return target_factor(width); }
    Index unit_target() const { return unit_unit() + 1; }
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
    // On the log of the biases' prior variance, with the biases integrated out.
    double bias_score;
    double bias_information;
};

// A side to draw. Its moments, as in `SideMoments`, are added to.
struct Drawn : Side {
    Matrix<double> moments;
};

struct Users : Drawn {
    Span<float> tau;
    NoisePrior noise;
};

// Holds the cells of some or all of the users, by user and by item. The vectors that are drawn are
// those that `scores` views.
class Sampler {
  public:
    // No cell may be withheld. There may be more items than the cells name.
    Sampler(const Cells& cells, Index n_items, Index n_factors, int n_threads);
    ~Sampler();

    // Adds to `by_level` a row for the thresholds of `scores`, and one for the `proposed`. Only one
    // batch of users in `stride` counts.
    void log_likelihoods(const Scores& scores, Thresholds proposed, Index stride,
                         Span<double> by_level, int n_threads);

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

void pair_scores(Matrix<const float> users, Matrix<const float> items,
                 Span<const std::int32_t> rows, Span<const std::int32_t> columns,
                 Span<double> scores, int n_threads);

void draw_from_sums(Matrix<const float> sums, const Drawn& items, Draw draw);

}  // namespace nar::ordinal
