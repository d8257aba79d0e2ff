#include "ordinal/normal.hpp"

#include <array>
#include <unsupported/Eigen/SpecialFunctions>

#include "core/eigen.hpp"

namespace nar::ordinal {
namespace {

// Every element goes through the same vector code, so a result does not depend on its position.
constexpr int chunk_size = 32;
using Chunk = Eigen::Array<float, chunk_size, 1>;

// P(x > distance) = t exp(p(t - 1/2) - distance^2 / 2), with t = 1 / (1 + 0.35 distance). The
// polynomial is a least-squares fit on Chebyshev nodes up to distance 12.5, good to 2e-7.
EIGEN_ALWAYS_INLINE Chunk upper_tail(const Chunk& distance) {
    const Chunk x = distance.min(12.5F);
    const Chunk t = (1 + 0.35F * x).inverse();
    const Chunk s = t - 0.5F;
    const Chunk square = s * s;
    // The even and odd terms apart, which halves the chain of dependent operations.
    const auto even = (((0.0811363126F * square + 0.100189351F) * square - 0.170614573F) * square +
                       0.205781268F) *
                          square -
                      1.37340058F;
    const auto odd =
        ((-0.249476062F * square + 0.273241819F) * square - 0.369570851F) * square + 1.35439108F;
    const Chunk exponent = even + s * odd - 0.5F * x * x;
    return t * exponent.exp();
}

// Intervals mirrored so that their centres are not above 0, where small masses keep their digits.
struct Mirrored {
    Chunk lower;
    Chunk upper;
    Chunk below;  // P(x < lower)
    Chunk mass;

    Mirrored(const float* given_lower, const float* given_upper, Index count) {
        Chunk from = Chunk::Constant(-1);
        Chunk to = Chunk::Constant(1);
        if (count == chunk_size) {
            from = as_fixed<chunk_size>(given_lower);
            to = as_fixed<chunk_size>(given_upper);
        } else {
            std::copy_n(given_lower, count, from.data());
            std::copy_n(given_upper, count, to.data());
        }
        lower = from.min(-to);
        upper = to.min(-from);
        below = upper_tail(-lower);
        // P(x < upper) is the tail where upper < 0, and 1 less the tail elsewhere.
        const Chunk tail = upper_tail(upper.abs());
        const Chunk positive = (upper * 1e30F).max(0.0F).min(1.0F);
        mass = (tail + positive * (1 - 2 * tail) - below).max(1e-35F);
    }
};

template <class Body>
void for_each_chunk(const float* lower, const float* upper, Index count, float* out,
                    const Body& body) {
    for (Index first = 0; first < count; first += chunk_size) {
        const Index size = std::min<Index>(chunk_size, count - first);
        const Chunk result = body(Mirrored(lower + first, upper + first, size));
        if (size == chunk_size) {
            as_fixed<chunk_size>(out + first) = result;
        } else {
            std::copy_n(result.data(), size, out + first);
        }
    }
}

// For near > 0: propose near + e with e exponential of rate near, cut off at far, and accept with
// chance exp(-e^2 / 2). An interval whose ends have crossed gives `near`, not an endless loop.
double draw_in_far_tail(double near, double far, Stream& stream) {
    const double span = std::expm1(-near * std::max(far - near, 0.0));
    while (true) {
        const double excess = -std::log1p(stream.uniform() * span) / near;
        if (!(2 * stream.exponential() < excess * excess)) return near + excess;
    }
}

Chunk draw_uniforms(Stream& stream) {
    std::array<std::uint32_t, chunk_size> words{};
    for (int i = 0; i < chunk_size; i += 2) {
        const std::uint64_t bits = stream.bits();
        words[i] = static_cast<std::uint32_t>(bits);
        words[i + 1] = static_cast<std::uint32_t>(bits >> 32);
    }
    Chunk uniforms;
    for (int i = 0; i < chunk_size; ++i) {
        uniforms[i] = (static_cast<std::int32_t>(words[i] >> 9) + 0.5F) * 0x1p-23F;
    }
    return uniforms;
}

}  // namespace

void interval_masses(const float* lower, const float* upper, Index count, float* masses) {
    for_each_chunk(lower, upper, count, masses, [](const Mirrored& chunk) { return chunk.mass; });
}

void log_interval_masses(const float* lower, const float* upper, Index count, float* logs) {
    for_each_chunk(lower, upper, count, logs,
                   [](const Mirrored& chunk) -> Chunk { return chunk.mass.log(); });
}

// By inverting the distribution function, except where single precision would run out.
void draw_truncated(const float* lower, const float* upper, Index count, Stream& stream,
                    float* draws) {
    constexpr float far_out = -8;
    for_each_chunk(lower, upper, count, draws, [&](const Mirrored& chunk) {
        const Chunk level = (chunk.below + draw_uniforms(stream) * chunk.mass).min(1 - 0x1p-24F);
        Chunk x = level.ndtri().max(chunk.lower).min(chunk.upper);
        if (chunk.upper.minCoeff() >= far_out) return x;
        for (int i = 0; i < chunk_size; ++i) {
            if (chunk.upper[i] >= far_out) continue;
            x[i] = static_cast<float>(-draw_in_far_tail(-chunk.upper[i], -chunk.lower[i], stream));
        }
        return x;
    });
    for (Index i = 0; i < count; ++i) draws[i] *= lower[i] > -upper[i] ? -1.0F : 1.0F;
}

}  // namespace nar::ordinal
