// Donors within trees: rows with a known cell lend it to like rows that lack it.
// The twin is tests/reference/donors.py.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::donors {

// What is known of the donors' cells: a score that orders them, and a class for each level or
// spike.
struct Targets {
    Span<const double> ranks;
    Span<const std::int32_t> classes;
};

struct Growth {
    Index n_guides;       // the last columns are smooth predictions of the cell
    Index leaf_rows;      // the fewest donors on either side of a split that has no evidence
    Index fewest_rows;    // and of one that has
    double significance;  // the evidence that a split needs, as a normal deviate
};

// A node's row of links. Its donors are order[first_donor : end_donor]; the root's parent is 0.
enum Link : std::uint8_t { first_donor, end_donor, parent, n_links };

struct Tree {
    std::vector<std::int32_t> order;
    std::vector<std::int32_t> links;
    std::vector<std::int32_t> leaves;  // of the recipients
};

// Splits a node where the donors' cells clearly differ, and otherwise at the median of the guide
// that varies most, so that no leaf is made alike by chance. Both matrices are columns x rows.
Tree grow(Matrix<const double> donors, Matrix<const double> recipients, const Targets& targets,
          const Growth& growth, int n_threads);

// A donor's chance is in proportion to its weight, times exp((l - m) . t), where t are its
// outcomes, l is the recipient's leaning and m the mean leaning of the node's donors. That carries
// a logistic model's slope into the leaf. The matrices are outcomes x rows, and there may be none.
struct Chances {
    Span<const double> weights;
    Matrix<const double> outcomes;
    Matrix<const double> donor_leanings;
    Matrix<const double> recipient_leanings;
};

// A larger node lends by weight alone: it is pure, or its guides hardly vary, or a last resort.
inline constexpr Index most_leaning_donors = 256;

// For each recipient a donor from the node `height` steps above its leaf. `uniforms` decide.
void draw(Span<const std::int32_t> order, Matrix<const std::int32_t> links,
          Span<const std::int32_t> leaves, Index height, const Chances& chances,
          Span<const double> uniforms, Span<std::int32_t> drawn);

// A number strictly between 0 and 1 for each key.
void keyed_uniforms(Span<const std::uint64_t> keys, std::uint64_t seed, Span<double> uniforms);

}  // namespace nar::donors
