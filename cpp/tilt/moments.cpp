#include "tilt/moments.hpp"

#include <array>
#include <cmath>

#include "core/parallel.hpp"

namespace nar::tilt {
namespace {

using Vector = std::array<double, most_terms>;
using Square = std::array<Vector, most_terms>;

void add_outer(const Vector& left, const Vector& right, Square& total) {
    for (int i = 0; i < most_terms; ++i) {
        for (int j = 0; j < most_terms; ++j) total[i][j] += left[i] * right[j];
    }
}

struct Sums {
    Vector total{};
    Square slopes{};
    Square by_cell{};
    Square by_user{};
};

// The cell's term of each condition. Its instruments are weighted by 1 / (1 + E[x^2] / E[x]), with
// x = exp(-sigma - g), which is the efficient weight and keeps every term bounded.
Vector terms_of(Index cell, const Evidence& evidence, const Terms& users, const Terms& items,
                const Tilt& tilt, Square& slopes) {
    const Index user = evidence.user_slots[cell];
    const Index item = evidence.item_slots[cell];
    const float* const predicted = evidence.predicted.row(cell);
    const Index size = users.slopes.cols;
    Vector rise{};  // of sigma[v] + g, by each parameter
    for (Index k = 0; k < size; ++k) rise[k] = users.slopes(user, k) + items.slopes(item, k);
    rise[size - 1] = evidence.affinities[cell];
    Vector h = rise;
    std::fill_n(h.begin(), tilt.basis.cols, 0.0);
    double mean = 0;
    double square = 0;
    for (Index v = 0; v < tilt.basis.rows; ++v) {
        const double mass = predicted[v] * tilt.odds[v];
        mean += mass;
        square += mass * tilt.odds[v];
        for (Index k = 0; k < tilt.basis.cols; ++k) h[k] += mass * tilt.basis(v, k);
    }
    for (Index k = 0; k < tilt.basis.cols; ++k) h[k] /= mean;

    const double g =
        users.log_odds[user] + items.log_odds[item] + tilt.affinity_weight * rise[size - 1];
    const double against = std::exp(-std::clamp(g, -40.0, 40.0));
    const std::int8_t level = evidence.levels[cell];
    const double residual = level < 0 ? -1 : tilt.odds[level] * against;
    const double weight = evidence.weights[cell] * residual / (1 + against * square / mean);
    for (double& value : h) value *= weight;
    if (level >= 0) {
        for (Index k = 0; k < tilt.basis.cols; ++k) rise[k] += tilt.basis(level, k);
        add_outer(h, rise, slopes);
    }
    return h;
}

}  // namespace

void add_moments(const Evidence& evidence, const Terms& users, const Terms& items, const Tilt& tilt,
                 const Moments& moments, int n_threads) {
    const Index size = length(moments.sums);
    const Index work = std::max<Index>(4096, evidence.offsets.back() / 128);
    const Blocks blocks = Blocks::of_work(evidence.offsets, work);
    std::vector<Sums> partials(blocks.size());
    parallel_for(blocks, n_threads, [&](Block block, int) {
        Sums sums;
        for (Index user = block.begin; user < block.end; ++user) {
            Vector own{};
            for (Index cell = evidence.offsets[user]; cell < evidence.offsets[user + 1]; ++cell) {
                const Vector terms = terms_of(cell, evidence, users, items, tilt, sums.slopes);
                add_outer(terms, terms, sums.by_cell);
                for (int k = 0; k < most_terms; ++k) own[k] += terms[k];
            }
            add_outer(own, own, sums.by_user);
            for (int k = 0; k < most_terms; ++k) sums.total[k] += own[k];
        }
        partials[block.index] = sums;
    });
    for (const Sums& sums : partials) {
        for (Index i = 0; i < size; ++i) {
            moments.sums[i] += sums.total[i];
            for (Index j = 0; j < size; ++j) {
                moments.slopes(i, j) -= sums.slopes[i][j];
                moments.by_cell(i, j) += sums.by_cell[i][j];
                moments.by_user(i, j) += sums.by_user[i][j];
            }
        }
    }
}

}  // namespace nar::tilt
