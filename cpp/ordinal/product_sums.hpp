// The innermost loop of a sweep: sums of products over some of one row's cells. For kernel sources.
#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "core/eigen.hpp"
#include "ordinal/sampler.hpp"

namespace nar::ordinal {

using Strip = Eigen::Array<float, SumsLayout::strip, 1>;

// GCC leaves sums in memory if they are Eigen's arrays, and in registers if they are its vectors.
template <int Width>
struct Register {
#ifdef __GNUC__
    using Values [[gnu::vector_size(4 * Width)]] = float;
    Values values{};
#else
    Eigen::Array<float, Width, 1> values = Eigen::Array<float, Width, 1>::Zero();
#endif

    EIGEN_ALWAYS_INLINE static Register at(const void* data) {
        Register loaded;
        std::memcpy(static_cast<void*>(&loaded), data, sizeof loaded);
        return loaded;
    }

    EIGEN_ALWAYS_INLINE void add(float weight, const Register& other) {
        values = values + weight * other.values;
    }

    EIGEN_ALWAYS_INLINE void add(const Register& left, const Register& right) {
        values = values + left.values * right.values;
    }

    EIGEN_ALWAYS_INLINE void add_to(float* data) const {
        Register total = at(data);
        total.values = total.values + values;
        std::memcpy(data, &total, sizeof total);
    }
};

// Fill its arrays for a piece of cells, call `prepare`, and then `add` for each row's run of them.
class ProductSums {
  public:
    static constexpr Index piece = 128;

    alignas(64) std::array<float, piece> units{}, targets{}, noise{};
    std::array<const float*, piece> partners{};

    explicit ProductSums(SumsLayout layout) : layout_(layout) {}

    void prepare(Index count) {
        for (Index i = 0; i < count; ++i) {
            scalars_[0][i] = units[i] * units[i];
            scalars_[1][i] = units[i] * targets[i];
            scalars_[2][i] = noise[i] * noise[i];
        }
    }

    // It calls fetch(i) for each cell, where waiting for memory costs nothing.
    template <class Fetch>
    void add(Index from, Index to, float* sums, const Fetch& fetch) {
        for (Index y = 0; y < layout_.n_strips; ++y) {
            repeat(y, from, to);
            const Index n_lanes = std::min<Index>(strip, layout_.n_factors - y * strip);
            for (Index lane = 0; lane < n_lanes; lane += width) {
                add_own(y, lane, from, to, sums, fetch);
            }
            for (Index x = 0; x < y; ++x) {
                for (Index lane = 0; lane < strip; lane += width) {
                    add_other<0>(x, y, lane, from, to, sums);
                    add_other<strip / 2>(x, y, lane, from, to, sums);
                }
            }
        }
    }

  private:
    static constexpr int strip = SumsLayout::strip;
#if defined(EIGEN_VECTORIZE_AVX512)
    static constexpr int width = 16;
#elif defined(EIGEN_VECTORIZE_AVX)
    static constexpr int width = 8;
#else
    static constexpr int width = 4;
#endif
    using Lanes = Register<width>;

    // AVX-512 turns a strip within its register. Others read it from two copies, end to end.
#if defined(EIGEN_VECTORIZE_AVX512)
    void repeat(Index, Index, Index) {}

    template <int Turn>
    EIGEN_ALWAYS_INLINE Lanes turned(Index i, Index y, Index) const {
        const __m512i whole = _mm512_loadu_si512(partners[i] + y * strip);
        const __m512i moved = _mm512_maskz_alignr_epi32(0xFFFF, whole, whole, Turn);
        return Lanes::at(&moved);
    }
#else
    void repeat(Index y, Index from, Index to) {
        for (Index i = from; i < to; ++i) {
            const Strip whole = as_fixed<strip>(partners[i] + y * strip);
            as_fixed<strip>(&twice_[2 * i * strip]) = whole;
            as_fixed<strip>(&twice_[(2 * i + 1) * strip]) = whole;
        }
    }

    template <int Turn>
    EIGEN_ALWAYS_INLINE Lanes turned(Index i, Index, Index lane) const {
        return Lanes::at(&twice_[2 * i * strip + lane + Turn]);
    }

    alignas(64) std::array<float, 2 * piece * strip> twice_{};
#endif

    template <int First, std::size_t... K>
    EIGEN_ALWAYS_INLINE void add_diagonals(std::array<Lanes, sizeof...(K)>& diagonals,
                                           const Lanes& x, Index i, Index y, Index lane,
                                           std::index_sequence<K...>) const {
        ((diagonals[K].add(x, turned<First + K>(i, y, lane))), ...);
    }

    // A strip with itself, with the units and with the targets.
    template <class Fetch>
    void add_own(Index y, Index lane, Index from, Index to, float* sums, Fetch fetch) const {
        constexpr int count = SumsLayout::own_diagonals;
        std::array<Lanes, count> diagonals;
        Lanes with_unit;
        Lanes with_target;
        std::array<float, 3> scalars{};
        const Index first = y * strip + (width == strip ? 0 : lane);
        for (Index i = from; i < to; ++i) {
            const Lanes x = Lanes::at(partners[i] + first);
            add_diagonals<0>(diagonals, x, i, y, lane, std::make_index_sequence<count>());
            with_unit.add(units[i], x);
            with_target.add(targets[i], x);
            for (int k = 0; k < 3; ++k) scalars[k] += scalars_[k][i];
            fetch(i);
        }
        const SumsLayout layout = layout_;
        float* const block = sums + SumsLayout::block(y, y) + lane;
        for (Index k = 0; k < count; ++k) diagonals[k].add_to(block + k * strip);
        with_unit.add_to(sums + layout.unit_factor(first));
        with_target.add_to(sums + layout.target_factor(first));
        if (first > 0) return;
        sums[layout.unit_unit()] += scalars[0];
        sums[layout.unit_target()] += scalars[1];
        sums[layout.noise_noise()] += scalars[2];
    }

    // Half of the diagonals of two strips.
    template <int First>
    void add_other(Index x, Index y, Index lane, Index from, Index to, float* sums) const {
        constexpr int count = strip / 2;
        std::array<Lanes, count> diagonals;
        for (Index i = from; i < to; ++i) {
            const Lanes left = Lanes::at(partners[i] + x * strip + lane);
            add_diagonals<First>(diagonals, left, i, y, lane, std::make_index_sequence<count>());
        }
        float* const block = sums + SumsLayout::block(x, y) + Index{First} * strip + lane;
        for (Index k = 0; k < count; ++k) diagonals[k].add_to(block + k * strip);
    }

    alignas(64) std::array<std::array<float, piece>, 3> scalars_{};
    SumsLayout layout_;
};

}  // namespace nar::ordinal
