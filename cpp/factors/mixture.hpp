// A mixture of factor analysers, x | k ~ N(mean_k, L_k L_k' + diag(noise_k)), on rows whose
// missing cells are NaN. K components, D columns, Q factors.
#pragma once

#include <cstdint>

#include "core/views.hpp"

namespace nar::factors {

struct Shape {
    Index components;
    Index columns;
    Index factors;

    // Each component sums a table with a row for each of these, where u = (factors, 1):
    // E[u u'] (its lower triangle, by rows), then x E[u], then x^2.
    Index n_products() const { return (factors + 1) * (factors + 2) / 2; }
    Index n_moments() const { return n_products() + factors + 2; }
    // Its column d sums over the rows that observe d, column D over all rows; the rest is padding.
    Index moment_width() const { return columns / 8 * 8 + 8; }
    Index moments_size() const { return components * n_moments() * moment_width(); }
};

// A cell y of column d is known with probability Phi(intercepts[d] + slopes[d] y). With no curve,
// and in a column whose slope is 0, cells are missing at random.
struct Curve {
    const double* intercepts = nullptr;  // D
    const double* slopes = nullptr;      // D

    explicit operator bool() const { return slopes != nullptr; }
    bool covers(Index d) const { return slopes != nullptr && slopes[d] != 0; }
};

// For each column: the log-likelihood's gradient in (intercept, slope), and the lower triangle of
// its Gauss-Newton curvature.
inline constexpr Index n_curve_sums = 5;

template <class T>
struct Parameters {
    Shape shape;
    T* log_weights;  // K
    T* means;        // K x D
    T* loadings;     // K x D x Q
    T* log_noise;    // K x D
    Curve curve{};
};
using Mixture = Parameters<const double>;
using Rows = Matrix<const double>;

// The place of entry (i, j), j <= i, in a packed lower triangle.
constexpr Index packed(Index i, Index j) { return i * (i + 1) / 2 + j; }
constexpr Index symmetric(Index i, Index j) { return i > j ? packed(i, j) : packed(j, i); }

// The E-step. Fills `moments` and returns the log-likelihood; both add up over chunks of rows.
// `row_weights` may be empty. It is fastest when rows with the same pattern are adjacent.
// Under a curve, the missing cells that it covers are in the moments too, by their expectations.
// `curve_sums` is then D x n_curve_sums, and otherwise empty.
double expect(const Mixture& mixture, Rows rows, Span<const double> row_weights,
              Span<double> moments, Span<double> curve_sums, int n_threads);

// Each component also sees `count` made-up rows in which the columns and the factors are
// independent standard normals, so the data should be standardised. The squared errors of those
// rows in column d are scaled by spreads[d], the noise variance that the prior expects there.
struct Prior {
    double count;
    Span<const double> spreads;       // D
    Span<const double> noise_floors;  // D
    bool isotropic;
};

double log_prior(const Mixture& mixture, const Prior& prior);

// The M-step.
void maximise(Span<const double> moments, const Prior& prior, const Parameters<double>& update,
              int n_threads);

// `factors` are the posterior means under each row's most probable component.
void score(const Mixture& mixture, Rows rows, Span<double> log_densities,
           Matrix<double> responsibilities, Matrix<double> factors, int n_threads);

// Each cell's mean and variance given its row's known cells.
void impute(const Mixture& mixture, Rows rows, Matrix<double> means, Matrix<double> variances,
            int n_threads);

// A hash of each row's contents.
void row_keys(Rows rows, Span<std::uint64_t> keys);

// Completed copies of the rows, one after another in `draws`. Those of a row depend on its key.
void sample(const Mixture& mixture, Rows rows, Span<const std::uint64_t> keys, std::uint64_t seed,
            Matrix<double> draws, int n_threads);

// A category whose level l stands in the columns from `first` on as the point codes.row(l).
struct Category {
    Index first;
    Matrix<const double> codes;       // levels x dimensions
    Matrix<const double> log_shares;  // K x levels
};

// The chance of each level, for rows in which the category's columns are missing.
void level_probabilities(const Mixture& mixture, Rows rows, const Category& category,
                         Matrix<double> probabilities, int n_threads);

// One level for each row of `chances`, which need not sum to 1.
void draw_levels(Rows chances, Span<const std::uint64_t> keys, std::uint64_t seed,
                 Span<Index> levels);

}  // namespace nar::factors
