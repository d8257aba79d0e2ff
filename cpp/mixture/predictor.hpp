// Posteriors and predictions of a fitted mixture, in double precision.
#pragma once

#include <string_view>
#include <vector>

#include "mixture/model.hpp"

namespace nar::mixture {

enum class Given { unrated, rated, any };

inline Given given_named(std::string_view name) {
    return name == "any" ? Given::any : name == "rated" ? Given::rated : Given::unrated;
}

// Keeps a view of the model, which must outlive it. Safe for concurrent calls.
//
// In a `complete` history the unlisted items are unrated cells. Otherwise they are no evidence.
class Predictor {
  public:
    Predictor(const Model& model, int n_threads);

    const Model& model() const { return model_; }

    // P(component | cells) and log P(cells) for each user.
    void posteriors(const Cells& cells, bool complete, Matrix<double> responsibilities,
                    Span<double> log_likelihoods, int n_threads) const;

    struct Pairs {
        Span<const std::int32_t> rows;
        Span<const std::int32_t> items;
    };

    // P(value | the user's other cells, `given`) for each pair, and the probability that it is
    // rated.
    void predict(const Cells& cells, bool complete, Matrix<const double> responsibilities,
                 Pairs pairs, Given given, Matrix<double> probabilities, Span<double> responses,
                 int n_threads) const;

  private:
    Model model_;
    // The likelihoods of the known slots, then of each item's withheld cell, then of its unrated
    // cell, in each component; and their logs.
    std::vector<double> likelihoods_;
    std::vector<double> logs_;
    std::vector<double> log_weights_;
    std::vector<double> log_all_unrated_;

    Index unrated_slot(Index item) const;
};

}  // namespace nar::mixture
