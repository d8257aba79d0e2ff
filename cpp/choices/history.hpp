// A user's choices, and how long ago each was made.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/sparse_rows.hpp"

namespace nar::choices {

// Rows are users. A pair's entries stand together, oldest first.
struct Log : SparseRows {
    Span<const double> times;  // of each entry, or empty
};

struct Choice {
    double time;
    std::int32_t item;
    std::int32_t n_later;  // the user's items with a later time
    std::int32_t n_tied;   // those with this time, this one included

    // The mean number of later items, over all the orders of the tied ones.
    float age() const {
        return static_cast<float>(n_later) + 0.5F * static_cast<float>(n_tied - 1);
    }
};

// A user's items, each once and newest first. It checks the row, so that a call for one user costs
// nothing in proportion to the whole log.
inline void read_history(const Log& log, Index row, std::vector<Choice>& history) {
    require(row >= 0 && row < log.n_rows(), "a user is out of range");
    const Index begin = log.begin(row);
    const Index end = log.end(row);
    require(begin >= 0 && begin <= end && end <= log.n_cells(), "a row's offsets are out of range");
    history.clear();
    for (Index e = begin; e < end; ++e) {
        const std::int32_t item = log.columns[e];
        const double time = log.times.empty() ? 0 : log.times[e];
        require(item >= 0 && item < log.n_columns, "an item is out of range");
        require(!std::isnan(time), "a time is NaN");
        if (e + 1 < end && log.columns[e + 1] == item) continue;
        history.push_back({.time = time, .item = item, .n_later = 0, .n_tied = 0});
    }
    if (!log.times.empty()) {
        std::ranges::sort(history, [](const Choice& a, const Choice& b) {
            return a.time > b.time || (a.time == b.time && a.item < b.item);
        });
    }
    for (Index first = 0, last = 0; first < length(history); first = last) {
        while (last < length(history) && history[last].time == history[first].time) ++last;
        for (Index c = first; c < last; ++c) {
            history[c].n_later = static_cast<std::int32_t>(first);
            history[c].n_tied = static_cast<std::int32_t>(last - first);
        }
    }
}

}  // namespace nar::choices
