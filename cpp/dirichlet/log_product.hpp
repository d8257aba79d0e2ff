// The log of a long product, at the cost of few logs.
#pragma once

#include <cmath>
#include <utility>

#include "core/views.hpp"

namespace nar::dirichlet {

// By Stirling's series. std::lgamma writes to a global, so threads cannot share it.
inline double log_gamma(double x) {
    double shifted_by = 1;
    while (x < 10) shifted_by *= x++;
    const double t = 1 / (x * x);
    const double series = (1.0 / 12 - t * (1.0 / 360 - t * (1.0 / 1260 - t / 1680))) / x;
    constexpr double log_root_two_pi = 0.9189385332046728;
    return (x - 0.5) * std::log(x) - x + log_root_two_pi + series - std::log(shifted_by);
}

class LogProduct {
  public:
    // A factor must lie between 1e-100 and 1e100.
    void times(double factor) {
        product_ *= factor;
        if (product_ < 1e-200 || product_ > 1e200) log_ += std::log(std::exchange(product_, 1));
    }

    // Multiplies by first (first + 1) ... (first + count - 1).
    void times_rising(double first, Index count) {
        if (count > 16) {
            log_ += log_gamma(first + count) - log_gamma(first);
        } else {
            for (Index i = 0; i < count; ++i) times(first + i);
        }
    }

    double log() const { return log_ + std::log(product_); }

  private:
    double product_ = 1;
    double log_ = 0;
};

}  // namespace nar::dirichlet
