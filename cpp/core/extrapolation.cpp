#include "core/extrapolation.hpp"

#include "core/parallel.hpp"

namespace nar {
namespace {
constexpr Index block_size = 32768;
}

std::array<double, 2> squared_motion(const Iterates& iterates, int n_threads) {
    std::array<double, 2> total{};
    const auto blocks = Blocks::of_size(length(iterates.first), block_size);
    parallel_sum(blocks, n_threads, total, [&](Block block, int, Span<double> partial) {
        double speed = 0;
        double bend = 0;
        for (Index i = block.begin; i < block.end; ++i) {
            const double r = iterates.second[i] - iterates.first[i];
            const double v = iterates.third[i] - iterates.second[i] - r;
            speed += r * r;
            bend += v * v;
        }
        partial[0] = speed;
        partial[1] = bend;
    });
    return total;
}

void extrapolate(const Iterates& iterates, double step, Span<double> out, int n_threads) {
    parallel_for(Blocks::of_size(length(out), block_size), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) {
            const double r = iterates.second[i] - iterates.first[i];
            const double v = iterates.third[i] - iterates.second[i] - r;
            out[i] = iterates.first[i] + step * (2 * r + step * v);
        }
    });
}

}  // namespace nar
