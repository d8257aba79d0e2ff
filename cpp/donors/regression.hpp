// The regression that matches donors with the rows that lack a cell. It is hardly shrunk: whatever
// it loses of a slope, an analysis of the draws loses too. The twin is tests/reference/donors.py.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace nar::donors {

using Features = Matrix<const float>;  // features x rows, of about unit variance
using Positions = Span<const std::int32_t>;

struct Terms {
    std::vector<std::int32_t> ranked;  // the candidates that vary, most correlated first
    std::vector<std::int32_t> pairs;   // of features to multiply, one pair after the other
};

struct Budget {
    Index n_forced;  // the first candidates lead the ranking, whatever their correlation
    Index n_linear;
    Index n_products;
};

// `targets` is outputs x `rows`. Products are of the features that `is_main` marks. Those of the
// largest effects are taken on trust, and others only if a score test picks them out, since the
// best of many would fit noise.
Terms select_terms(Features features, Positions candidates, Span<const std::uint8_t> is_main,
                   Positions rows, Matrix<const double> targets, const Budget& budget);

// Weighted ridge regression on the `linear` features and the products of `pairs`. If the rows have
// `groups`, numbered from 0, the slopes come from the differences within them.
class Regression {
  public:
    Regression(Features features, Positions linear, Positions pairs, Positions rows,
               Matrix<const double> targets, Span<const double> weights, Positions groups);

    Index n_outputs() const { return n_outputs_; }
    void predict(Features features, Positions rows, Matrix<double> predictions) const;
    // The variance of each row's prediction, over that of an error.
    void leverages(Features features, Positions rows, Span<double> result) const;

  private:
    Index n_terms() const { return 1 + length(linear_) + length(pairs_) / 2; }
    void set_factors(Features features, Positions pairs, Positions rows);
    void write_terms(Features features, Positions rows, std::vector<float>& block) const;
    std::vector<float> group_means(Features features, Positions rows, Matrix<const double> targets,
                                   Span<const double> weights, Positions groups) const;

    Index n_features_, n_outputs_;
    std::vector<std::int32_t> linear_;
    std::vector<std::int32_t> pairs_;  // positions in linear_
    std::vector<float> low_, high_;    // beyond which a factor's products are linear
    std::vector<double> gram_;    // the lower half of the terms' cross products, with the ridge
    std::vector<double> slopes_;  // outputs x terms
};

}  // namespace nar::donors
