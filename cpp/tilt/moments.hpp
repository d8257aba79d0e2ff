// The moment conditions of the tilt. With logit P(rated | v) = sigma[v] + g, and any function h of
// the other cells,
//     sum over rated cells of exp(-sigma[v] - g) h  -  sum over unrated cells of h
// has mean 0. Twin: tests/reference/tilt.py, moments.
#pragma once

#include <cstdint>

#include "core/views.hpp"

namespace nar::tilt {

// A sample of cells, with each user's together.
struct Evidence {
    Span<const Index> offsets;  // of the users
    Span<const std::int32_t> user_slots;
    Span<const std::int32_t> item_slots;
    Span<const std::int8_t> levels;  // -1 if the cell is not rated
    Span<const float> weights;       // the cells that each stands for
    Span<const float> affinities;    // a covariate of g
    Matrix<const float> predicted;   // P(level | rated), from the other cells
};

// What a user or an item adds, with a row for each slot.
struct Terms {
    Span<const double> log_odds;
    Matrix<const double> slopes;  // of the log odds, by each parameter
};

// The first parameters are the coefficients of the basis, whose instruments h are its expected
// values in an unrated cell. Each other parameter's is its covariate, and the last is the affinity.
struct Tilt {
    Span<const double> odds;  // exp(-sigma)
    Matrix<const double> basis;
    double affinity_weight;
};

struct Moments {
    Span<double> sums;
    Matrix<double> slopes;   // conditions x parameters, with h held fixed
    Matrix<double> by_cell;  // the sums' covariance, were the cells independent
    Matrix<double> by_user;  // the same with users as clusters
};

void add_moments(const Evidence& evidence, const Terms& users, const Terms& items, const Tilt& tilt,
                 const Moments& moments, int n_threads);

inline constexpr int most_terms = 8;  // parameters, each with a condition

}  // namespace nar::tilt
