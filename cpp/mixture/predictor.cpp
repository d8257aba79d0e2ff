#include "mixture/predictor.hpp"

#include <cmath>
#include <utility>

#include "core/parallel.hpp"
#include "core/softmax.hpp"

namespace nar::mixture {

Index Predictor::unrated_slot(Index item) const {
    return model_.levels.n_slots() + model_.levels.n_items() + item;
}

Predictor::Predictor(const Model& model, int n_threads)
    : model_(model),
      likelihoods_(unrated_slot(model.levels.n_items()) * model.n_components()),
      logs_(likelihoods_.size()),
      log_all_unrated_(model.n_components()) {
    const Index size = model.n_components();
    for (const double weight : model.weights) {
        log_weights_.push_back(std::log(std::max(weight, least_probability)));
    }
    for (Index i = 0; i < model.beta.size(); ++i) {
        likelihoods_[i] = std::max(model.beta.data[i], least_probability);
    }
    for (Index item = 0; item < model.levels.n_items(); ++item) {
        model.hidden_likelihoods(item, &likelihoods_[unrated_slot(item) * size],
                                 &likelihoods_[model.levels.slot(item, cell::withheld) * size]);
    }
    parallel_for(Blocks::of_size(length(logs_), 65536), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) logs_[i] = std::log(likelihoods_[i]);
    });
    for (Index item = 0; item < model.levels.n_items(); ++item) {
        for (Index k = 0; k < size; ++k)
            log_all_unrated_[k] += logs_[unrated_slot(item) * size + k];
    }
}

void Predictor::posteriors(const Cells& cells, bool complete, Matrix<double> responsibilities,
                           Span<double> log_likelihoods, int n_threads) const {
    const Index size = model_.n_components();
    const bool rest_unrated = complete && model_.has_selection();
    parallel_for(Blocks::of_work(cells.offsets, 16384, 16), n_threads, [&](Block block, int) {
        for (Index user = block.begin; user < block.end; ++user) {
            double* sums = responsibilities.row(user);
            for (Index k = 0; k < size; ++k) {
                sums[k] = log_weights_[k] + (rest_unrated ? log_all_unrated_[k] : 0);
            }
            double log_selection = 0;
            double selection = 1;  // a running product saves a log for each cell
            for (Index i = cells.begin(user); i < cells.end(user); ++i) {
                const Index slot = model_.levels.slot(cells.columns[i], cells.codes[i]);
                const double* own = &logs_[slot * size];
                if (rest_unrated) {
                    const double* unrated = &logs_[unrated_slot(cells.columns[i]) * size];
                    for (Index k = 0; k < size; ++k) sums[k] += own[k] - unrated[k];
                } else {
                    for (Index k = 0; k < size; ++k) sums[k] += own[k];
                }
                if (!model_.has_selection() || !cell::is_known(cells.codes[i])) continue;
                selection *=
                    cell::is_chosen(cells.codes[i]) ? model_.mu[slot] : 1 - model_.mu[slot];
                if (selection < 1e-200) log_selection += std::log(std::exchange(selection, 1));
            }
            log_likelihoods[user] = softmax(sums, size) + log_selection + std::log(selection);
        }
    });
}

void Predictor::predict(const Cells& cells, bool complete, Matrix<const double> responsibilities,
                        Pairs pairs, Given given, Matrix<double> probabilities,
                        Span<double> responses, int n_threads) const {
    const Levels levels = model_.levels;
    const Index size = model_.n_components();
    parallel_for(Blocks::of_size(length(pairs.rows), 8192), n_threads, [&](Block block, int) {
        Eigen::ArrayXd weights(size);
        for (Index pair = block.begin; pair < block.end; ++pair) {
            const Index item = pairs.items[pair];
            require(levels.end(item) - levels.begin(item) == probabilities.cols,
                    "the items must share one scale");
            weights = as_array(responsibilities.row(pairs.rows[pair]), size);
            // Take out what the pair's own cell told us.
            if (const Index own = cells.find(pairs.rows[pair], item); own >= 0 || complete) {
                const Index slot =
                    own >= 0 ? levels.slot(item, cells.codes[own]) : unrated_slot(item);
                weights /= as_array(&likelihoods_[slot * size], size);
            }
            double* out = probabilities.row(pair);
            double total = 0;
            double rated = 0;
            double kept = 0;
            for (Index v = 0; v < probabilities.cols; ++v) {
                const Index slot = levels.begin(item) + v;
                const double joint = (weights * as_array(&likelihoods_[slot * size], size)).sum();
                const double mu = model_.has_selection() ? model_.mu[slot] : 0.5;
                out[v] = joint * (given == Given::any ? 1 : given == Given::rated ? mu : 1 - mu);
                total += joint;
                rated += joint * mu;
                kept += out[v];
            }
            for (Index v = 0; v < probabilities.cols; ++v) out[v] /= kept;
            responses[pair] = rated / total;
        }
    });
}

}  // namespace nar::mixture
