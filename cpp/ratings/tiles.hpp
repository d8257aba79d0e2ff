// Products of users' and items' vectors, a tile at a time, in registers. For kernel sources only.
#pragma once

#include <array>

#include "core/eigen.hpp"

namespace nar::ratings {

// Three users by 32 items fill twelve of AVX2's sixteen registers.
inline constexpr int tile_users = 3;
inline constexpr int tile_items = 32;
using Strip = Eigen::Array<float, tile_items, 1>;
using Tile = std::array<Strip, tile_users>;

// The vectors of up to tile_items items, transposed. A block of users shares one while it is in
// the first-level cache.
class Panel {
  public:
    explicit Panel(Index depth) : depth_(depth), values_(depth * tile_items) {}

    // A short panel repeats its last item.
    void load(Matrix<const float> vectors, Span<const std::int32_t> items) {
        for (Index c = 0; c < tile_items; ++c) {
            const float* vector = vectors.row(items[std::min(c, length(items) - 1)]);
            for (Index k = 0; k < depth_; ++k) values_[k * tile_items + c] = vector[k];
        }
    }

    // With the users from row `top` on. A short tile repeats the last user.
    EIGEN_ALWAYS_INLINE Tile times(Matrix<const float> users, Index top) const {
        const float* const upper = users.row(top);
        const float* const middle = users.row(std::min(top + 1, users.rows - 1));
        const float* const lower = users.row(std::min(top + 2, users.rows - 1));
        Strip first = Strip::Zero();
        Strip second = Strip::Zero();
        Strip third = Strip::Zero();
        for (Index k = 0; k < depth_; ++k) {
            const auto row = as_fixed<tile_items>(values_.data() + k * tile_items);
            first += upper[k] * row;
            second += middle[k] * row;
            third += lower[k] * row;
        }
        return {first, second, third};
    }

  private:
    Index depth_;
    AlignedVector<float> values_;
};

// Calls body(items) for each run of at most tile_items candidates.
template <class Body>
void for_each_panel(Span<const std::int32_t> candidates, const Body& body) {
    for (Index first = 0; first < length(candidates); first += tile_items) {
        body(candidates.subspan(first, std::min<Index>(tile_items, length(candidates) - first)));
    }
}

// Users who share each panel: enough to pay for loading it, and few enough for the second-level
// cache. A user's list does not depend on their block.
inline Index users_per_block(Index n_users, int n_threads) {
    const Index n_blocks = n_threads * (1 + n_users / (Index{384} * n_threads));
    return tile_users * (1 + n_users / (n_blocks * tile_users));
}

}  // namespace nar::ratings
