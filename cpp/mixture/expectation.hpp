// The E-step, at a cost of O(cells K + slots K).
#pragma once

#include <memory>

#include "mixture/model.hpp"

namespace nar::mixture {

struct Objective {
    // Less the factors mu and 1 - mu of known cells, which are the same in every component.
    double log_likelihood = 0;
    // Of beta, less its constant.
    double log_prior = 0;
};

// How many chosen and random cells each slot has, and how many withheld cells each item.
void count_margins(const Cells& cells, Levels levels, Span<double> chosen, Span<double> random,
                   Span<double> withheld);

// Holds the cells by user and by slot, and the scratch space of one fit. Not for concurrent runs.
class Expectation {
  public:
    // `with_withheld` adds the items' withheld slots to the counts. Withheld cells need it.
    Expectation(const Cells& cells, Levels levels, Index n_components, bool with_withheld,
                int n_threads);
    ~Expectation();

    Levels levels() const;
    Index n_components() const;
    Index n_count_rows() const;

    // Writes the responsibilities' sums over each slot's cells to `counts`, and over all users to
    // `sizes`. Both add up across disjoint sets of users.
    Objective run(const Model& model, const Prior& prior, Matrix<double> counts, Span<double> sizes,
                  int n_threads);

  private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace nar::mixture
