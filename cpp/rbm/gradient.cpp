#include "rbm/gradient.hpp"

#include <algorithm>
#include <bit>

namespace nar::rbm {
namespace {

// Plain loops, as Eigen 3.4 does not use AVX2 for integers.
template <int Width>
void add_strip(Contrast contrast, Index first, Index n_levels, Index width, float scale,
               std::int32_t* sums) {
    const Visible data = contrast.data;
    using Strip = Eigen::Array<std::int32_t, Width, 1>;
    const float* means = contrast.means + first;
    const Strip up = (scale * as_fixed<Width>(means)).template cast<std::int32_t>();
    const Strip down = (scale * as_fixed<Width>(means + width)).template cast<std::int32_t>();
    for (Index i = 0; i < data.size; ++i) {
        std::int32_t* rows = sums + data.items[i] * n_levels * width + first;
        std::int32_t* data_row = rows + cell::level(data.codes[i]) * width;
        std::int32_t* redrawn_row = rows + cell::level(contrast.redrawn[i]) * width;
        for (int k = 0; k < Width; ++k) data_row[k] += up[k];
        for (int k = 0; k < Width; ++k) redrawn_row[k] -= down[k];
    }
}

}  // namespace

SharedGradient::SharedGradient(const Machine& machine)
    : n_levels_(machine.n_levels),
      width_(machine.width),
      sums_(machine.item_size() + width_ + n_levels_ + 1) {}

void SharedGradient::add(const Contrast& contrast, const float* counts) {
    for (Index k = 0; k < width_; k += lanes) {
        const Lanes up = as_fixed<lanes>(contrast.means + k);
        const Lanes down = as_fixed<lanes>(contrast.means + width_ + k);
        for (Index v = 0; v < n_levels_; ++v) {
            as_fixed<lanes>(weights() + v * width_ + k) +=
                counts[v] * up - counts[n_levels_ + v] * down;
        }
        as_fixed<lanes>(hidden_bias() + k) += up - down;
    }
    for (Index i = 0; i < contrast.data.size; ++i) {
        if (cell::is_chosen(contrast.data.codes[i])) continue;
        ++tilt()[cell::level(contrast.data.codes[i])];
        --tilt()[cell::level(contrast.redrawn[i])];
        ++n_unchosen();
    }
}

void SharedGradient::add(const SharedGradient& other) {
    as_array(sums_.data(), length(sums_)) += as_array(other.sums_.data(), length(sums_));
}

ItemGradient::ItemGradient(const Machine& machine, Index most_users)
    : n_levels_(machine.n_levels),
      width_(machine.width),
      unit_(std::bit_ceil<std::uint64_t>(most_users) * 0x1p-30F),  // each user adds at most 1
      sums_(machine.n_items * machine.item_size()),
      counts_(machine.n_items) {}

void ItemGradient::add(const Contrast& contrast, std::vector<std::int32_t>& touched) {
    for (const auto item : Span<const std::int32_t>(contrast.data.items, contrast.data.size)) {
        if (counts_[item]++ == 0) touched.push_back(item);
    }
    for_each_strip(width_, [&](auto strip_width, Index first) {
        add_strip<decltype(strip_width)::value>(contrast, first, n_levels_, width_, 1 / unit_,
                                                sums_.data());
    });
}

void ItemGradient::take(ItemGradient& other, Index first, Index end) {
    const auto move = [&](auto& to, auto& from, Index size) {
        auto source = as_array(from.data() + first * size, (end - first) * size);
        as_array(to.data() + first * size, source.size()) += source;
        source.setZero();
    };
    move(sums_, other.sums_, n_levels_ * width_);
    move(counts_, other.counts_, 1);
}

void ItemGradient::clear(Index item) {
    const Index size = n_levels_ * width_;
    std::fill_n(&sums_[item * size], size, 0);
    counts_[item] = 0;
}

}  // namespace nar::rbm
