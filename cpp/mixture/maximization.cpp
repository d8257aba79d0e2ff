#include "mixture/maximization.hpp"

#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::mixture {
namespace {

Blocks item_blocks(Levels levels, Index n_components) {
    return Blocks::of_work(levels.offsets, 16384 / n_components);
}

// A component with no weight at all on an item gets the uniform distribution.
void normalise(Levels levels, Index item, Matrix<double> beta, Eigen::ArrayXd& scale) {
    scale.setZero();
    for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
        double* row = beta.row(slot);
        for (Index k = 0; k < beta.cols; ++k) {
            row[k] += least_probability;
            scale[k] += row[k];
        }
    }
    scale = scale.inverse();
    for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
        double* row = beta.row(slot);
        for (Index k = 0; k < beta.cols; ++k) row[k] *= scale[k];
    }
}

}  // namespace

void update_profiles(const Model& model, const Prior& prior, Matrix<const double> counts,
                     Span<const double> sizes, Matrix<double> beta, HiddenCounts hidden,
                     int n_threads) {
    const Levels levels = model.levels;
    const Index size = model.n_components();
    const bool has_withheld = counts.rows > levels.n_slots();
    parallel_for(item_blocks(levels, size), n_threads, [&](Block block, int) {
        // The weight of an item's hidden cells over their likelihood. Times (1 - mu) beta, or
        // mu beta, it is their expected count at a value.
        Eigen::ArrayXd per_unrated = Eigen::ArrayXd::Zero(size);
        Eigen::ArrayXd per_withheld = Eigen::ArrayXd::Zero(size);
        Eigen::ArrayXd unrated(size);
        Eigen::ArrayXd withheld(size);
        Eigen::ArrayXd scratch(size);
        for (Index item = block.begin; item < block.end; ++item) {
            if (model.has_selection()) {
                model.hidden_likelihoods(item, unrated.data(), withheld.data());
                scratch = as_array(sizes);
                for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
                    scratch -= as_array(counts.row(slot), size);
                }
                if (has_withheld) {
                    const auto weight = as_array(counts.row(levels.n_slots() + item), size);
                    scratch -= weight;
                    per_withheld = weight / withheld;
                }
                per_unrated = scratch.max(0.0) / unrated;
            }
            for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
                const double mu = model.has_selection() ? model.mu[slot] : 0;
                const double count = prior.counts[slot];
                const double* lean = prior.lean.row(slot - levels.begin(item));
                const double* old = model.beta.row(slot);
                const double* known = counts.row(slot);
                double* updated = beta.row(slot);
                for (Index k = 0; k < size; ++k) {
                    const double per_hidden = (1 - mu) * per_unrated[k] + mu * per_withheld[k];
                    updated[k] = count * lean[k] + known[k] + per_hidden * old[k];
                }
                const auto row = as_array(old, size);
                hidden.unrated[slot] = (1 - mu) * (per_unrated * row).sum();
                hidden.withheld[slot] = has_withheld ? mu * (per_withheld * row).sum() : 0;
            }
            normalise(levels, item, beta, scratch);
        }
    });
}

void repair_profiles(Levels levels, Matrix<const double> safe, Matrix<double> beta, int n_threads) {
    parallel_for(item_blocks(levels, beta.cols), n_threads, [&](Block block, int) {
        Eigen::ArrayXd scratch(beta.cols);
        for (Index item = block.begin; item < block.end; ++item) {
            for (Index i = levels.begin(item) * beta.cols; i < levels.end(item) * beta.cols; ++i) {
                beta.data[i] = std::max(0.1 * safe.data[i], beta.data[i]);
            }
            normalise(levels, item, beta, scratch);
        }
    });
}

}  // namespace nar::mixture
