// Keyed random streams. A stream depends on its keys alone (a seed, then for example a sweep and
// a row), so draws are the same whichever thread makes them. The distributions are our own
// because the standard library's differ between platforms.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/views.hpp"

namespace nar {

// The SplitMix64 finaliser (Steele, Lea and Flood 2014): a bijection that spreads every bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

inline constexpr std::uint64_t golden_ratio_bits = 0x9e3779b97f4a7c15;

constexpr std::uint64_t combine_keys(std::uint64_t key, std::uint64_t next) {
    return scramble(scramble(key + golden_ratio_bits) ^ next);
}

// The right edges of 256 layers of equal area under exp(-x^2 / 2), from the base up.
struct Ziggurat {
    static constexpr int layers = 256;
    std::array<double, layers + 1> edge;
    std::array<double, layers + 1> height;
};
extern const Ziggurat ziggurat;

class Stream {
  public:
    template <class... Keys>
    explicit Stream(std::uint64_t seed, Keys... keys) {
        ((seed = combine_keys(seed, static_cast<std::uint64_t>(keys))), ...);
        for (auto& word : state_) word = scramble(seed += golden_ratio_bits);
    }

    // xoshiro256++ (Blackman and Vigna 2021).
    std::uint64_t bits() {
        auto& [a, b, c, d] = state_;
        const std::uint64_t result = std::rotl(a + d, 23) + a;
        const std::uint64_t shifted = b << 17;
        c ^= a;
        d ^= b;
        b ^= c;
        a ^= d;
        c ^= shifted;
        d = std::rotl(d, 45);
        return result;
    }

    // Strictly between 0 and 1.
    double uniform() { return (static_cast<Index>(bits() >> 12) + 0.5) * 0x1p-52; }

    // One of 0 .. n - 1.
    Index below(Index n) { return static_cast<Index>(uniform() * n); }

    double exponential() { return -std::log(uniform()); }

    // Marsaglia and Tsang's ziggurat (2000).
    double normal() {
        const std::uint64_t word = bits();
        const int layer = static_cast<int>(word % Ziggurat::layers);
        const double x = (static_cast<Index>(word >> 11) * 0x1p-52 - 1) * ziggurat.edge[layer];
        return std::abs(x) < ziggurat.edge[layer + 1] ? x : normal_at_edge(layer, x);
    }

    // Unit scale. A tiny shape can give exactly 0.
    double gamma(double shape);
    double beta(double a, double b);
    Index binomial(Index trials, double chance);

    // An index with chances in proportion to `weights`.
    template <class T>
    Index categorical(const T* weights, Index size) {
        double total = 0;
        for (Index i = 0; i < size; ++i) total += weights[i];
        double rest = uniform() * total;
        Index last_possible = 0;
        for (Index i = 0; i < size; ++i) {
            if (weights[i] > 0) last_possible = i;
            rest -= weights[i];
            if (rest < 0) return i;
        }
        return last_possible;
    }

  private:
    double normal_at_edge(int layer, double x);

    std::array<std::uint64_t, 4> state_{};
};

}  // namespace nar
