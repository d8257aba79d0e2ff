// Compressed sparse rows, and the rating cells that are stored in them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/views.hpp"

namespace nar {

struct SparseRows {
    Span<const Index> offsets;  // one more than the rows
    Span<const std::int32_t> columns;
    Index n_columns = 0;

    Index n_rows() const { return length(offsets) - 1; }
    Index n_cells() const { return length(columns); }
    Index begin(Index row) const { return offsets[row]; }
    Index end(Index row) const { return offsets[row + 1]; }

    // The position of a cell, or -1. A row's columns must ascend.
    Index find(Index row, Index column) const {
        const auto* last = columns.data() + end(row);
        const auto* found = std::lower_bound(columns.data() + begin(row), last, column);
        return found != last && *found == column ? found - columns.data() : -1;
    }

    void check_rows() const {
        require(!offsets.empty() && offsets.front() == 0 && offsets.back() == n_cells() &&
                    std::is_sorted(offsets.begin(), offsets.end()),
                "row offsets must rise from 0 to the number of cells");
        require_within(columns, 0, n_columns, "a column index is out of range");
    }
};

// One byte says what a stored cell is: v for a chosen rating at level v, `withheld` for a chosen
// rating of unknown level, and `random + v` for a rating that was asked for.
namespace cell {
using Code = std::uint8_t;
inline constexpr Code withheld = 127;
inline constexpr Code random = 128;

constexpr bool is_chosen(Code code) { return code < random; }
constexpr bool is_known(Code code) { return code != withheld; }
constexpr int level(Code code) { return code & withheld; }
}  // namespace cell

// Rows are users and columns are items.
struct Cells : SparseRows {
    Span<const cell::Code> codes;
    Index n_levels = 0;

    void check() const {
        check_rows();
        require(length(codes) == n_cells(), "each cell needs one code");
        require(n_levels > 0 && n_levels < cell::withheld, "the number of levels is out of range");
        bool valid = true;
        for (const cell::Code code : codes) {
            valid &= code == cell::withheld || cell::level(code) < n_levels;
        }
        require(valid, "a cell's level is out of range");
    }
};

}  // namespace nar
