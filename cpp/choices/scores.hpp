// From a user's history to the inputs of each pair, and through a small network to probabilities.
#pragma once

#include "choices/history.hpp"

namespace nar::choices {

// The inputs of a pair. A model with no times has only those before `recent_weight`.
enum Input : std::uint8_t {
    low_rank,       // the first four are means over the user's items
    weight,         // EASE's
    share,          // of an item's transitions
    follows,        // the log count of "the user's item, then this one"
    popularity,     // how many users chose the item
    activity,       // how many items the user chose
    recent_weight,  // the next four are means over the newest items, each over 1 + its age
    recent_share,
    recent_follows,
    recent_precedes,
    trend,  // the item's, times how lately the user was active
    n_inputs,
};

inline constexpr Index n_hidden = 8;
// The links of only so many of a user's newest items count: in the plain means, and the recent
// ones.
inline constexpr Index n_remembered = 64;
inline constexpr Index n_recent = 16;
inline constexpr Index panel_width = 32;

// Row a lists the items that a speaks for.
struct Links : SparseRows {
    Matrix<const float> values;  // a row for each entry
};

// All that is known of the items.
struct Catalogue {
    Matrix<const float> embedding;  // a row for each item: its part in a user's vector
    Matrix<const float> panels;     // a row for each panel_width items: their vectors, by component
    Links weights;                  // with one value
    Links transitions;              // with three: share, follows and precedes
    Span<const float> counts;       // these two are padded to whole panels
    Span<const float> trends;       // empty with no times
    double now = 0;
    double half_life = 0;

    Index n_inputs() const { return trends.empty() ? recent_weight : Input::n_inputs; }
};

// With z = compress(inputs / scales), and 1 at its end, the log odds are
// layers[0] . z + the sum over h of outputs[h] softsign(layers[1 + h] . z).
// compress(x) is sign(x) log2(1 + |x|), made straight between the powers of two.
struct Network {
    Span<const float> scales;
    Matrix<const float> layers;
    Span<const float> outputs;
};

// `out` is inputs x pairs. Runs of one user share the work. An item below 0 has no links.
void pair_inputs(const Catalogue& catalogue, const Log& log, Span<const std::int32_t> rows,
                 Span<const std::int32_t> items, Matrix<float> out, int n_threads);

// `table` is rows x items.
void probabilities(const Catalogue& catalogue, const Network& network, const Log& log,
                   Span<const std::int32_t> rows, Matrix<float> table, int n_threads);

}  // namespace nar::choices
