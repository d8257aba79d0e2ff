#include "rbm/chain.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace nar::rbm {
namespace {

constexpr Index run_length = 128;  // cells whose logits are held at once

// Multiples of 2^-24 in [0, 1).
Lanes uniform_lanes(Stream& stream) {
    Eigen::Array<std::int32_t, lanes, 1> whole;
    for (int i = 0; i < lanes; i += 2) {
        const std::uint64_t bits = stream.bits();
        whole[i] = static_cast<std::int32_t>(bits >> 40);
        whole[i + 1] = static_cast<std::int32_t>(bits >> 8 & 0xffffff);
    }
    return whole.cast<float>() * 0x1p-24F;
}

// Adds to logits[level, cell] the product of a strip of the cell's own weights with the states.
// Transposing a register's worth of products costs half as much as summing each across its lanes.
template <int Width>
void add_products(const Machine& machine, Index first, const float* all_states, Visible run,
                  float* logits) {
    namespace simd = Eigen::internal;
    using Packet = simd::find_best_packet<float, lanes>::type;
    constexpr int size = simd::unpacket_traits<Packet>::size;
    const auto load = [](const float* values) { return simd::ploadu<Packet>(values); };
    const Index n_levels = machine.n_levels;
    const Index width = machine.width;
    const float* weights = machine.weights.data() + first;
    const Eigen::Array<float, Width, 1> states = as_fixed<Width>(all_states + first);
    for (Index begin = 0; begin < run.size; begin += size) {
        std::array<const float*, size> items;
        for (int i = 0; i < size; ++i) {
            items[i] = weights + run.items[std::min(begin + i, run.size - 1)] * n_levels * width;
        }
        for (Index v = 0; v < n_levels; ++v) {
            simd::PacketBlock<Packet, size> block;
            for (int i = 0; i < size; ++i) {
                const float* row = items[i] + v * width;
                Packet sum = simd::pmul(load(row), load(states.data()));
                for (int k = size; k < Width; k += size) {
                    sum = simd::pmadd(load(row + k), load(states.data() + k), sum);
                }
                block.packet[i] = sum;
            }
            simd::ptranspose(block);
            float* out = logits + v * run_length + begin;
            Packet total = load(out);
            for (const Packet& part : block.packet) total = simd::padd(total, part);
            simd::pstoreu(out, total);
        }
    }
}

}  // namespace

Machine::Machine(const Parameters<const float>& parameters)
    : n_items(parameters.n_items()),
      n_levels(parameters.n_levels()),
      n_hidden(parameters.n_hidden()),
      width(padded(n_hidden + 1)),
      weights(parameters.weights.rows * width),
      hidden_bias(width),
      tilt(parameters.tilt.begin(), parameters.tilt.end()) {
    for (Index row = 0; row < parameters.weights.rows; ++row) {
        std::copy_n(parameters.weights.row(row), n_hidden + 1, &weights[row * width]);
    }
    std::ranges::copy(parameters.hidden_bias, hidden_bias.begin());
}

void Machine::copy_to(const Parameters<float>& parameters) const {
    for (Index row = 0; row < parameters.weights.rows; ++row) {
        std::copy_n(&weights[row * width], n_hidden + 1, parameters.weights.row(row));
    }
    std::copy_n(hidden_bias.begin(), n_hidden, parameters.hidden_bias.begin());
    std::ranges::copy(tilt, parameters.tilt.begin());
}

void infer_hidden(const Machine& machine, Visible cells, float* means, float* counts) {
    const Index n_levels = machine.n_levels;
    const Index width = machine.width;
    std::array<std::int32_t, cell::withheld> tally;
    std::fill_n(tally.begin(), n_levels, 0);
    for_each_strip(width, [&](auto strip_width, Index first) {
        constexpr int Width = decltype(strip_width)::value;
        using Strip = Eigen::Array<float, Width, 1>;
        const float* weights = machine.weights.data() + first;
        Strip input = Strip::Zero();
        for (Index i = 0; i < cells.size; ++i) {
            if (!cell::is_known(cells.codes[i])) continue;
            const int level = cell::level(cells.codes[i]);
            input += as_fixed<Width>(weights + (cells.items[i] * n_levels + level) * width);
            tally[level] += first == 0;
        }
        input += as_fixed<Width>(&machine.hidden_bias[first]);
        for (Index v = 0; v < n_levels; ++v) {
            counts[v] = tally[v];
            input += counts[v] * as_fixed<Width>(machine.shared() + v * width + first);
        }
        as_fixed<Width>(means + first) = 0.5F * (0.5F * input).tanh();  // sigmoid - 1/2
    });
    means[machine.n_hidden] = 1;
}

Contrast Contrast::within(Index first, Index end) const {
    const auto place = [&](Index item) {
        return std::lower_bound(data.items, data.items + data.size, item) - data.items;
    };
    const Index begin = place(first);
    return {{data.items + begin, data.codes + begin, place(end) - begin}, redrawn + begin, means};
}

Chain::Chain(const Machine& machine)
    : machine_(machine),
      means_(2 * machine.width),
      counts_(2 * machine.n_levels),
      states_(machine.width),
      shared_logits_(machine.n_levels),
      logits_(machine.n_levels * run_length) {}

Contrast Chain::run(Visible data, Index n_steps, Stream& stream) {
    redrawn_.resize(std::max(length(redrawn_), data.size));
    float* last_means = &means_[machine_.width];
    infer_hidden(machine_, data, means_.data(), counts_.data());
    for (Index step = 0; step < n_steps; ++step) {
        redraw(data, step == 0 ? means_.data() : last_means, stream);
        infer_hidden(machine_, {data.items, redrawn_.data(), data.size}, last_means,
                     &counts_[machine_.n_levels]);
    }
    return {data, redrawn_.data(), means_.data()};
}

// Draws the hidden units with these means, and then a new level for each cell.
void Chain::redraw(Visible cells, const float* means, Stream& stream) {
    const Index width = machine_.width;
    for (Index first = 0; first < width; first += lanes) {
        const Lanes draws = uniform_lanes(stream) - 0.5F;
        for (int k = 0; k < lanes; ++k) {
            states_[first + k] = std::copysign(0.5F, means[first + k] - draws[k]);
        }
    }
    states_[machine_.n_hidden] = 1;
    for (Index v = 0; v < machine_.n_levels; ++v) {
        Lanes sum = Lanes::Zero();
        for (Index k = 0; k < width; k += lanes) {
            sum +=
                as_fixed<lanes>(machine_.shared() + v * width + k) * as_fixed<lanes>(&states_[k]);
        }
        shared_logits_[v] = sum.sum();
    }
    for (Index first = 0; first < cells.size; first += run_length) {
        const Visible run{cells.items + first, cells.codes + first,
                          std::min(run_length, cells.size - first)};
        fill_logits(run);
        draw_levels(run, stream, &redrawn_[first]);
    }
}

void Chain::fill_logits(Visible run) {
    for (Index first = 0; first < run.size; first += lanes) {
        for (Index v = 0; v < machine_.n_levels; ++v) {
            as_fixed<lanes>(&logits_[v * run_length + first]).setConstant(shared_logits_[v]);
        }
    }
    for (Index i = 0; i < run.size; ++i) {
        if (cell::is_chosen(run.codes[i])) continue;
        for (Index v = 0; v < machine_.n_levels; ++v)
            logits_[v * run_length + i] += machine_.tilt[v];
    }
    for_each_strip(machine_.width, [&](auto strip_width, Index first) {
        constexpr int Width = decltype(strip_width)::value;
        add_products<Width>(machine_, first, states_.data(), run, logits_.data());
    });
}

// Each lane is a cell, so that the few levels leave no lane idle.
void Chain::draw_levels(Visible run, Stream& stream, cell::Code* codes) {
    const Index n_levels = machine_.n_levels;
    for (Index first = 0; first < run.size; first += lanes) {
        const auto row = [&](Index v) { return as_fixed<lanes>(&logits_[v * run_length + first]); };
        Lanes top = row(0);
        for (Index v = 1; v < n_levels; ++v) top = top.max(row(v));
        Lanes total = Lanes::Zero();
        for (Index v = 0; v < n_levels; ++v) {
            total += (row(v) - top).max(-60.0F).exp();
            row(v) = total;
        }
        const Lanes drawn = uniform_lanes(stream) * total;
        std::array<std::int32_t, lanes> levels{};
        for (Index v = 0; v + 1 < n_levels; ++v) {
            const float* running = row(v).data();
            for (int i = 0; i < lanes; ++i) levels[i] += running[i] <= drawn[i];
        }
        for (Index i = first; i < std::min(first + lanes, run.size); ++i) {
            codes[i] = (run.codes[i] & cell::random) + levels[i - first];
        }
    }
}

}  // namespace nar::rbm
