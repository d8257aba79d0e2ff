// The posterior of users given the items' rows of a small posterior, or of items given the users'.
#pragma once

#include "core/sparse_rows.hpp"
#include "ordinal/low_rank.hpp"

namespace nar::ordinal {

struct Evidence {
    Rows partners;
    Span<const float> cuts;
    double shift;   // of the score of a rating that was asked for
    Cells settled;  // ratings that the rows have taken in already
    Cells fresh;
};

// A user's factors are their prior's times the root of their noise. An item has no noise.
struct RowPrior {
    Matrix<const double> covariance;  // of a row's bias and factors, before any rating
    Matrix<const double> moments;     // the mean of x x' over the partners' x = (1, factors)
    double noise_count;               // the ratings that the prior of a row's noise is worth
};

// Moves `rows` from where their settled ratings left them, or from their prior, to their posterior
// given the fresh ones too, by expectation propagation (Minka 2001). A settled rating adds only its
// curvature. Withheld cells are skipped. Twin:
// `posterior_of_row` in tests/reference/low_rank.py.
void infer_rows(const Evidence& evidence, const RowPrior& prior, RowsOf<float> rows, int n_threads);

// `infer_rows` for one row, and its `means` without each fresh rating, for the same noise.
void leave_out_each(const Evidence& evidence, const RowPrior& prior, RowsOf<float> row,
                    Matrix<float> means);

}  // namespace nar::ordinal
