// One number for each row of a tile.
#pragma once

#include "core/eigen.hpp"

namespace nar::factors {

inline constexpr int tile_rows = 32;
using Lanes = Eigen::Array<double, tile_rows, 1>;
using LaneVector = AlignedVector<Lanes>;

}  // namespace nar::factors
