#include "ordinal/normal.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <numbers>

#include "core/eigen.hpp"

// The work is done in short loops with no branches, which compilers turn into vector code and
// whose turns overlap in the CPU. The loops cover whole vectors, so that a result does not depend
// on its position.
namespace nar::ordinal {
namespace {

constexpr int piece = 256;
constexpr int chunk = 32;
using Piece = std::array<float, piece>;

// For x from -126 to 0. The polynomials here are least-squares fits on Chebyshev nodes.
EIGEN_ALWAYS_INLINE float power_of_two(float x) {
    constexpr float rounder = 0x1.8p23F;  // leaves the nearest integer in the lowest bits
    const float rounded = x + rounder;
    const float f = x - (rounded - rounder);
    const float square = f * f;
    const float power =
        ((0.00132669704F * f + 0.00967545975F) * square + (0.0555074262F * f + 0.240221218F)) *
            square +
        (0.693146949F * f + 1.00000007F);
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(power) +
                                (std::bit_cast<std::uint32_t>(rounded) << 23));
}

// For a positive normal x, which is split into 2^e (1 + m) with 1 + m within sqrt(2) of 1.
EIGEN_ALWAYS_INLINE float logarithm(float x) {
    constexpr auto root_half = std::bit_cast<std::int32_t>(0.70710678F);
    const auto bits = std::bit_cast<std::int32_t>(x);
    const std::int32_t e = (bits - root_half) >> 23;  // NOLINT(bugprone-signed-bitwise)
    const float m = std::bit_cast<float>(bits - e * (1 << 23)) - 1;
    const float square = m * m;
    const float low =
        (-0.249589789F * m + 0.333355799F) * square + (-0.500006591F * m + 0.999999865F);
    const float high =
        (-0.0991933181F * m + 0.163216669F) * square + (-0.173538705F * m + 0.198877341F);
    return m * (high * (square * square) + low) +
           std::numbers::ln2_v<float> * static_cast<float>(e);
}

void take_logs(Piece& values, Index count) {
    for (Index i = 0; i < count; ++i) values[i] = logarithm(values[i]);
}

// P(x > d) = t 2^p(t - 1/2) exp(-d^2 / 2), with t = 1 / (1 + 0.35 d). Good to 3e-7 of itself for
// distances d from 0 to 12.5.
void take_upper_tails(Piece& values, Index count) {
    alignas(64) Piece exponents;
    for (Index i = 0; i < count; ++i) {
        const float d = values[i];
        const float t = 1 / (1 + 0.35F * d);
        const float s = t - 0.5F;
        const float square = s * s;
        const float even =
            (((0.117054956F * square + 0.14454268F) * square - 0.246144798F) * square +
             0.296879615F) *
                square -
            1.98139821F;
        const float odd =
            ((-0.359917877F * square + 0.394204617F) * square - 0.533178034F) * square +
            1.95397329F;
        values[i] = t;
        exponents[i] = even + (s * odd - 0.72134752F * d * d);
    }
    for (Index i = 0; i < count; ++i) values[i] *= power_of_two(exponents[i]);
}

// Intervals mirrored so that their centres are not above 0, where small masses keep their digits.
struct Mirrored {
    alignas(64) Piece lower;
    alignas(64) Piece upper;
    alignas(64) Piece centre;  // before the mirror; only its sign is used
    alignas(64) Piece below;   // P(x < lower)
    alignas(64) Piece mass;
    Index size;  // with the padding

    Mirrored(const float* given_lower, const float* given_upper, Index count)
        : size((count + chunk - 1) / chunk * chunk) {
        for (Index first = 0; first + chunk <= count; first += chunk) {
            mirror(first, given_lower + first, given_upper + first);
        }
        if (const Index rest = count % chunk) {
            std::array<float, chunk> from{};
            std::array<float, chunk> to{};
            std::copy_n(given_lower + count - rest, rest, from.begin());
            std::copy_n(given_upper + count - rest, rest, to.begin());
            mirror(count - rest, from.data(), to.data());
        }
        take_upper_tails(below, size);
        take_upper_tails(mass, size);
        for (Index first = 0; first < size; first += chunk) {
            // P(x < upper) is the tail where upper < 0, and 1 less the tail elsewhere.
            const auto positive = (part(upper, first) * 1e30F).max(0.0F).min(1.0F);
            auto tail = part(mass, first);
            tail = (tail + positive * (1 - 2 * tail) - part(below, first)).max(1e-35F);
        }
    }

    static Eigen::Map<Eigen::Array<float, chunk, 1>> part(Piece& values, Index first) {
        return as_fixed<chunk>(&values[first]);
    }

    EIGEN_ALWAYS_INLINE void mirror(Index first, const float* given_lower,
                                    const float* given_upper) {
        const auto from = as_fixed<chunk>(given_lower);
        const auto to = as_fixed<chunk>(given_upper);
        part(centre, first) = from.max(-1e30F) + to.min(1e30F);
        part(lower, first) = from.min(-to);
        part(upper, first) = to.min(-from);
        part(below, first) = part(lower, first).abs().min(12.5F);
        part(mass, first) = part(upper, first).abs().min(12.5F);
    }
};

// The x with P(below x) = level, by the rational function of Odeh and Evans (1974, AS 70).
void take_quantiles(Piece& levels, Index count) {
    alignas(64) Piece logs;
    const auto given = as_array(levels.data(), count);
    as_array(logs.data(), count) = given.min((1 - given).max(0x1p-24F));
    take_logs(logs, count);
    for (Index i = 0; i < count; ++i) {
        const float y = std::sqrt(-2 * logs[i]);
        const float above =
            (((0.453642210e-4F * y + 0.0204231210F) * y + 0.342242089F) * y + 1) * y + 0.322232431F;
        const float below =
            (((0.00385607006F * y + 0.103537753F) * y + 0.531103462F) * y + 0.588581570F) * y +
            0.0993484626F;
        levels[i] = std::copysign(y - above / below, levels[i] - 0.5F);
    }
}

// For near > 0: propose near + e with e exponential of rate near, cut off at far, and accept with
// probability exp(-e^2 / 2). An interval whose ends have crossed gives `near`, not an endless loop.
double draw_in_far_tail(double near, double far, Stream& stream) {
    const double span = std::expm1(-near * std::max(far - near, 0.0));
    while (true) {
        const double excess = -std::log1p(stream.uniform() * span) / near;
        if (!(2 * stream.exponential() < excess * excess)) return near + excess;
    }
}

// Strictly between 0 and 1. `count` must be even.
void draw_uniforms(Piece& values, Index count, Stream& stream) {
    alignas(64) std::array<std::uint32_t, piece> words;
    Stream local = stream;  // stays in registers
    for (Index i = 0; i < count; i += 2) {
        const std::uint64_t bits = local.bits();
        std::memcpy(&words[i], &bits, sizeof bits);
    }
    stream = local;
    for (Index i = 0; i < count; ++i) {
        values[i] = (static_cast<std::int32_t>(words[i] >> 9) + 0.5F) * 0x1p-23F;
    }
}

void draw_transformed(Index count, Stream& stream, float* draws, void (*transform)(Piece&, Index)) {
    alignas(64) Piece x;
    for (Index first = 0; first < count; first += piece) {
        const Index size = std::min<Index>(piece, count - first);
        draw_uniforms(x, size, stream);
        transform(x, size);
        std::copy_n(x.begin(), size, draws + first);
    }
}

// By inverting the distribution function, except where single precision would run out.
void draw_piece(Mirrored& intervals, Index count, Stream& stream, float* draws) {
    constexpr float far_out = -8;
    const Index size = intervals.size;
    alignas(64) Piece x;
    draw_uniforms(x, size, stream);
    for (Index i = 0; i < size; ++i) x[i] = intervals.below[i] + x[i] * intervals.mass[i];
    take_quantiles(x, size);
    const auto upper = as_array(intervals.upper.data(), size);
    as_array(x.data(), size) =
        as_array(x.data(), size).max(as_array(intervals.lower.data(), size)).min(upper);
    if (upper.minCoeff() < far_out) {
        for (Index i = 0; i < count; ++i) {
            if (upper[i] < far_out)
                x[i] = -draw_in_far_tail(-upper[i], -intervals.lower[i], stream);
        }
    }
    for (Index i = 0; i < count; ++i)
        draws[i] = x[i] * std::copysign(1.0F, 0 - intervals.centre[i]);
}

template <class Body>
void for_each_piece(const float* lower, const float* upper, Index count, const Body& body) {
    for (Index first = 0; first < count; first += piece) {
        const Index size = std::min<Index>(piece, count - first);
        Mirrored intervals(lower + first, upper + first, size);
        body(intervals, first, size);
    }
}

}  // namespace

void interval_masses(const float* lower, const float* upper, Index count, float* masses) {
    for_each_piece(lower, upper, count, [&](Mirrored& intervals, Index first, Index size) {
        std::copy_n(intervals.mass.begin(), size, masses + first);
    });
}

void log_interval_masses(const float* lower, const float* upper, Index count, float* logs) {
    for_each_piece(lower, upper, count, [&](Mirrored& intervals, Index first, Index size) {
        take_logs(intervals.mass, intervals.size);
        std::copy_n(intervals.mass.begin(), size, logs + first);
    });
}

void draw_normals(Index count, Stream& stream, float* draws) {
    draw_transformed(count, stream, draws, take_quantiles);
}

void draw_log_uniforms(Index count, Stream& stream, float* draws) {
    draw_transformed(count, stream, draws, take_logs);
}

double draw_truncated(const float* lower, const float* upper, Index count, Stream& stream,
                      float* draws) {
    double log_mass = 0;
    for_each_piece(lower, upper, count, [&](Mirrored& intervals, Index first, Index size) {
        draw_piece(intervals, size, stream, draws + first);
        take_logs(intervals.mass, intervals.size);
        log_mass += as_array(intervals.mass.data(), size).sum();
    });
    return log_mass;
}

}  // namespace nar::ordinal
