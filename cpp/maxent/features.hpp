// Features of layers with missing values, and the score that a weighted sum of them gives each
// site. Twin: expand in tests/reference/maxent.py.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::maxent {

// The order is part of the model file. With x and y the scaled values of two layers:
enum class Kind : std::int32_t {
    linear,         // x
    quadratic,      // x^2
    product,        // x y
    hinge,          // max(x - knot, 0)
    reverse_hinge,  // max(knot - x, 0)
    threshold,      // x > knot
    level,          // knot - 1 < x <= knot, where x is the code of a category
};

// Known where its layers are. `other` is the second layer of a product, and else equals `layer`.
struct Feature {
    Kind kind;
    std::int32_t layer;
    std::int32_t other;
    double knot;
};

// A value is scaled to (value - centre) * gain, after it is clamped to [low, high].
struct Scaling {
    double centre;
    double gain;
    double low;
    double high;
};

// Sites in rows and layers in columns, with NaN where a value is unknown.
struct Sites {
    Matrix<const double> values;
    std::vector<Scaling> scalings;

    void check() const;
    void check(const Feature& feature) const;
};

// slope * feature + offset where the feature is known, and 0 elsewhere.
struct Term {
    Feature feature;
    double slope;
    double offset;
};

// The sum of the terms at each site.
void score(const Sites& sites, Span<const Term> terms, Span<double> scores, int n_threads);

}  // namespace nar::maxent
