// The M-step, from the E-step's sums alone. Its formulas stand above m_step in
// python/notatrandom/_multinomial/em.py, and its twin is em_step in tests/reference/mixture.py.
#pragma once

#include "mixture/model.hpp"

namespace nar::mixture {

// For each slot, the expected numbers of withheld and of unrated cells that hide its value.
struct HiddenCounts {
    Span<double> withheld;
    Span<double> unrated;
};

// The posterior mode of beta.
void update_profiles(const Model& model, const Prior& prior, Matrix<const double> counts,
                     Span<const double> sizes, Matrix<double> beta, HiddenCounts hidden,
                     int n_threads);

// Makes an extrapolated beta valid: no entry below a tenth of the one in `safe`, and sums of 1.
void repair_profiles(Levels levels, Matrix<const double> safe, Matrix<double> beta, int n_threads);

}  // namespace nar::mixture
