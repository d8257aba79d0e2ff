#include "core/random.hpp"

#include <numbers>

namespace nar {
namespace {

constexpr double tail_start = 3.6541528853610088;

double bell(double x) { return std::exp(-0.5 * x * x); }

Ziggurat build_ziggurat() {
    const double tail = std::sqrt(std::numbers::pi / 2) * std::erfc(tail_start / std::sqrt(2.0));
    const double area = tail_start * bell(tail_start) + tail;
    Ziggurat built{};
    built.edge[0] = area / bell(tail_start);  // the base, widened to hold the tail's area
    built.edge[1] = tail_start;
    for (int i = 2; i < Ziggurat::layers; ++i) {
        const double below = built.edge[i - 1];
        built.edge[i] = std::sqrt(-2 * std::log(area / below + bell(below)));
    }
    for (int i = 0; i <= Ziggurat::layers; ++i) built.height[i] = bell(built.edge[i]);
    return built;
}

}  // namespace

const Ziggurat ziggurat = build_ziggurat();

double Stream::normal_at_edge(int layer, double x) {
    if (layer == 0) {
        while (true) {
            const double excess = exponential() / tail_start;
            if (2 * exponential() > excess * excess) return std::copysign(tail_start + excess, x);
        }
    }
    const double low = ziggurat.height[layer];
    return low + uniform() * (ziggurat.height[layer + 1] - low) < bell(x) ? x : normal();
}

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double Stream::gamma(double shape) {
    require(shape > 0 && std::isfinite(shape), "a gamma shape must be positive and finite");
    if (shape < 1) {
        const double boosted = gamma(shape + 1);
        return boosted * std::exp(-exponential() / shape);
    }
    const double mode = shape - 1.0 / 3;
    const double spread = 1 / std::sqrt(9 * mode);
    while (true) {
        const double x = normal();
        const double root = 1 + spread * x;
        if (root <= 0) continue;
        const double cube = root * root * root;
        const double u = uniform();
        if (u < 1 - 0.0331 * x * x * x * x ||
            std::log(u) < 0.5 * x * x + mode * (1 - cube + std::log(cube))) {
            return mode * cube;
        }
    }
}

double Stream::beta(double a, double b) {
    const double first = gamma(a);
    const double total = first + gamma(b);
    if (total > 0) return first / total;
    return uniform() * (a + b) < a ? 1 : 0;  // both underflowed: the mass is at the ends
}

// Many trials are split at an order statistic, which is a beta variate (Devroye 1986, X.4.3).
// Once few successes are expected, the distribution function is inverted.
Index Stream::binomial(Index trials, double chance) {
    if (trials <= 0 || !(chance > 0)) return 0;
    if (chance > 0.5) return trials - binomial(trials, 1 - chance);
    if (trials * chance > 30) {
        const auto rank = static_cast<Index>(trials * chance) + 1;
        const double cut = beta(rank, trials + 1 - rank);
        if (cut > chance) return binomial(rank - 1, chance / cut);
        return rank + binomial(trials - rank, (chance - cut) / (1 - cut));
    }
    const double odds = chance / (1 - chance);
    double mass = std::exp(trials * std::log1p(-chance));
    double rest = uniform();
    Index successes = 0;
    while ((rest -= mass) > 0 && successes < trials && mass > 0) {
        mass *= odds * (trials - successes) / (successes + 1);
        ++successes;
    }
    return successes;
}

}  // namespace nar
