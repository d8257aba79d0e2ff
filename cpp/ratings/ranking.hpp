// Each user's best items, with the ones that they have rated left out. The twin of every kernel
// here is `best_items` in tests/reference/ranking.py.
#pragma once

#include <cstdint>

#include "core/sparse_rows.hpp"

namespace nar::ratings {

// Row i of `barred` has the items that may not be in list i. `candidates` ascend. Ties go to the
// earlier candidate, and a short list ends in items of -1.
struct Ranking {
    SparseRows barred;
    Span<const std::int32_t> candidates;
    Matrix<std::int32_t> items;
    Matrix<double> scores;
};

// From a score for each user and candidate.
void rank_scores(Matrix<const double> scores, const Ranking& ranking, int n_threads);

// From a score for each user and item, whether it is a candidate or not.
void rank_table(Matrix<const float> table, const Ranking& ranking, int n_threads);

// The score of item d for user i is users[i] . numerators[d], over the same product with
// `denominators` unless that is empty. Scores are in single precision and are never all stored.
void rank_products(Matrix<const float> users, Matrix<const float> numerators,
                   Matrix<const float> denominators, const Ranking& ranking, int n_threads);

}  // namespace nar::ratings
