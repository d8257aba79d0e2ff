// Exact predictions of a fitted RBM.
#pragma once

#include <cstdint>
#include <memory>

#include "rbm/parameters.hpp"

namespace nar::rbm {

// Keeps a copy of the parameters. Safe for concurrent calls.
class Predictor {
  public:
    Predictor(const Parameters<const float>& parameters, int n_threads);
    ~Predictor();

    // P(z = 1 | known cells) for each user.
    void infer_hidden(const Cells& cells, Matrix<float> hidden, int n_threads) const;

    // P(level) of one more cell for each pair, where an item of -1 has the shared weights alone.
    void predict(Matrix<const float> hidden, Span<const std::int32_t> rows,
                 Span<const std::int32_t> items, bool chosen, Matrix<double> probabilities,
                 int n_threads) const;

  private:
    struct Tables;
    std::unique_ptr<Tables> tables_;
};

}  // namespace nar::rbm
