#include "dirichlet/predictor.hpp"

#include <array>
#include <cmath>

#include "core/parallel.hpp"
#include "core/softmax.hpp"

namespace nar::dirichlet {
namespace {

// What a pair's own cell is, beside the codes of the stored ones.
constexpr int unrated_cell = -1;
constexpr int no_evidence = -2;

// A run of likelihoods can be multiplied together before their log is taken.
constexpr float least_likelihood = 1e-9F;
constexpr Index run = 32;

}  // namespace

struct Predictor::Item {
    Matrix<const float> counts;  // levels x atoms
    const float* totals;
    const float* unrated;

    void likelihoods(int code, Eigen::ArrayXf& out) const;
};

// In proportion to P(value, rated) and P(value, unrated).
struct Predictor::Joint {
    explicit Joint(Index n_levels) {
        std::fill_n(rated.begin(), n_levels, 0);
        std::fill_n(unrated.begin(), n_levels, 0);
    }

    std::array<double, cell::withheld> rated;
    std::array<double, cell::withheld> unrated;
};

Predictor::Predictor(const Samples& samples)
    : samples_(samples),
      typical_counts_(samples.n_levels * samples.n_atoms()),
      totals_((samples.n_items() + 1) * samples.n_atoms()),
      unrated_(samples.has_selection() ? totals_.size() : 0),
      log_all_unrated_(samples.n_mixed_atoms()) {
    const Index n_atoms = samples.n_atoms();
    Eigen::ArrayXf totals(n_atoms);
    Eigen::ArrayXf unrated(n_atoms);
    for (Index d = 0; d <= samples.n_items(); ++d) {
        const bool is_real = d < samples.n_items();
        const auto counts = [&](Index v) { return as_array(item(d).counts.row(v), n_atoms); };
        totals.setZero();
        for (Index v = 0; v < samples.n_levels; ++v) totals += counts(v);
        as_array(&totals_[d * n_atoms], n_atoms) = totals;
        for (Index v = 0; v < samples.n_levels && is_real; ++v) {
            as_array(&typical_counts_[v * n_atoms], n_atoms) += counts(v) / totals;
        }
        if (!samples.has_selection()) continue;
        unrated.setZero();
        for (Index v = 0; v < samples.n_levels; ++v) {
            unrated += (1 - as_array(samples.response.row(v), n_atoms)) * counts(v);
        }
        unrated = (unrated / totals).max(least_likelihood);
        as_array(&unrated_[d * n_atoms], n_atoms) = unrated;
        for (Index a = 0; a < samples.n_mixed_atoms() && is_real; ++a)
            log_all_unrated_[a] += std::log(unrated[a]);
    }
}

Predictor::Item Predictor::item(Index index) const {
    const Index n_atoms = samples_.n_atoms();
    const Index d = index < 0 ? samples_.n_items() : index;
    const float* counts = d < samples_.n_items() ? samples_.counts.row(d * samples_.n_levels)
                                                 : typical_counts_.data();
    return {{counts, samples_.n_levels, n_atoms},
            &totals_[d * n_atoms],
            unrated_.empty() ? nullptr : &unrated_[d * n_atoms]};
}

// The likelihood of a cell in the first atoms, less a factor of mu that all of a sweep's atoms
// share.
void Predictor::Item::likelihoods(int code, Eigen::ArrayXf& out) const {
    const Index n_atoms = out.size();
    if (code >= 0 && cell::is_known(code)) {
        out = as_array(counts.row(cell::level(code)), n_atoms) / as_array(totals, n_atoms);
    } else if (code == no_evidence || unrated == nullptr) {
        out.setOnes();
    } else if (code == unrated_cell) {
        out = as_array(unrated, n_atoms);
    } else {
        out = 1 - as_array(unrated, n_atoms);
    }
    out = out.max(least_likelihood);
}

// A training user's atom in each sweep that they draw on.
Span<const std::int32_t> Predictor::own_atoms(const Users& users, Index row) const {
    const Index n_sweeps = samples_.members_mix ? samples_.n_mixed_sweeps() : users.atoms.cols;
    return {users.atoms.row(row), static_cast<std::size_t>(std::min(n_sweeps, users.atoms.cols))};
}

// Mass times likelihood, normalised within each sweep. A training user first leaves their atoms.
void Predictor::mix(const Users& users, Index row, float* weights) const {
    const Cells& cells = users.cells;
    const Index n_atoms = samples_.n_mixed_atoms();
    const bool rest_unrated = users.complete && samples_.has_selection();
    Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(n_atoms);
    if (rest_unrated) logs = as_array<const double>(log_all_unrated_);
    Eigen::ArrayXd product = as_array(samples_.masses);
    const auto atoms = own_atoms(users, row);
    require_within(atoms, 0, n_atoms, "a cluster is out of range");
    for (const Index a : atoms) product[a] = std::max(product[a] - 1, 0.0);
    Eigen::ArrayXf likelihoods(n_atoms);
    for (Index i = cells.begin(row); i < cells.end(row); ++i) {
        const Item rated = item(cells.columns[i]);
        rated.likelihoods(cells.codes[i], likelihoods);
        if (cell::is_known(cells.codes[i])) {
            const float* counts = rated.counts.row(cell::level(cells.codes[i]));
            for (const Index a : atoms) {
                likelihoods[a] =
                    std::max(least_likelihood, (counts[a] - 1) / (rated.totals[a] - 1));
            }
        }
        if (rest_unrated) likelihoods /= as_array(rated.unrated, n_atoms);
        for (Index a = 0; a < n_atoms; ++a) product[a] *= likelihoods[a];
        if ((i - cells.begin(row)) % run == run - 1) {
            logs += product.log();
            product.setOnes();
        }
    }
    logs += product.log();
    for (Index s = 0; s < samples_.n_mixed_sweeps(); ++s) {
        softmax(&logs[samples_.offsets[s]], samples_.offsets[s + 1] - samples_.offsets[s]);
    }
    // Products with tiny weights would be subnormal, and very slow.
    for (Index a = 0; a < n_atoms; ++a) {
        weights[a] = logs[a] < 1e-18 ? 0 : static_cast<float>(logs[a] / samples_.n_mixed_sweeps());
    }
}

void Predictor::weigh(const Users& users, Span<const std::int32_t> rows, Matrix<float> weights,
                      int n_threads) const {
    parallel_for(Blocks::of_size(length(rows), 16), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) {
            if (mixes(users)) {
                mix(users, rows[i], weights.row(i));
                continue;
            }
            std::fill_n(weights.row(i), weights.cols, 0.0F);
            for (Index s = 0; s < users.atoms.cols; ++s) {
                weights(i, users.atoms(rows[i], s)) = 1.0F / users.atoms.cols;
            }
        }
    });
}

// The pair's own cell is taken out of the counts. It also helped to place the user, which a weight
// of 1 / its likelihood on each sweep undoes.
void Predictor::add_own_atom(const Item& item, Index atom, int own, double weight,
                             Joint& joint) const {
    const int level = own >= 0 && cell::is_known(own) ? cell::level(own) : -1;
    const auto others = [&](Index v) {
        return std::max(item.counts(v, atom) - (v == level ? 1.0 : 0.0), 1e-9);
    };
    double scale = level >= 0 ? others(level) : item.totals[atom];
    if (level < 0 && own != no_evidence && samples_.has_selection()) {
        scale *= std::max(own == unrated_cell ? item.unrated[atom] : 1 - item.unrated[atom],
                          least_likelihood);
    }
    weight /= scale;
    for (Index v = 0; v < samples_.n_levels; ++v) {
        const double mu = samples_.has_selection() ? samples_.response(v, atom) : 0.5;
        joint.rated[v] += weight * others(v) * mu;
        joint.unrated[v] += weight * others(v) * (1 - mu);
    }
}

Predictor::Joint Predictor::member_joint(const Item& item, Span<const std::int32_t> atoms,
                                         int own) const {
    Joint joint(samples_.n_levels);
    for (const Index atom : atoms) add_own_atom(item, atom, own, 1, joint);
    return joint;
}

Predictor::Joint Predictor::mixed_joint(const Item& item, Span<const std::int32_t> atoms,
                                        const float* weights, int own) const {
    const Index n_atoms = samples_.n_mixed_atoms();
    Eigen::ArrayXf scaled(n_atoms);
    item.likelihoods(own, scaled);
    scaled = as_array(weights, n_atoms) / (scaled * as_array(item.totals, n_atoms));
    for (const Index atom : atoms) scaled[atom] = 0;
    Joint joint(samples_.n_levels);
    for (Index v = 0; v < samples_.n_levels; ++v) {
        const auto mass = scaled * as_array(item.counts.row(v), n_atoms);
        if (samples_.has_selection()) {
            const auto mu = as_array(samples_.response.row(v), n_atoms);
            joint.rated[v] = (mass * mu).sum();
            joint.unrated[v] = (mass * (1 - mu)).sum();
        } else {
            joint.rated[v] = joint.unrated[v] = mass.sum();
        }
    }
    // Without selection, `add_own_atom` gives half to each side, and the sums above the whole.
    const double share = samples_.has_selection() ? 1 : 2;
    for (const Index atom : atoms) add_own_atom(item, atom, own, share * weights[atom], joint);
    return joint;
}

void Predictor::predict(const Users& users, Pairs pairs, Given given, Matrix<double> probabilities,
                        Span<double> responses, int n_threads) const {
    const Index n_levels = samples_.n_levels;
    parallel_for(Blocks::of_size(length(pairs.rows), 1024), n_threads, [&](Block block, int) {
        std::vector<float> weights(mixes(users) ? samples_.n_mixed_atoms() : 0);
        for (Index pair = block.begin; pair < block.end; ++pair) {
            const Index row = pairs.rows[pair];
            const Index index = pairs.items[pair];
            if (mixes(users) && (pair == block.begin || row != pairs.rows[pair - 1])) {
                mix(users, row, weights.data());
            }
            const Index stored = users.cells.find(row, index);
            const int unstored = users.complete && index >= 0 ? unrated_cell : no_evidence;
            const int own = stored >= 0 ? users.cells.codes[stored] : unstored;
            const auto atoms = own_atoms(users, row);
            const Joint joint = mixes(users) ? mixed_joint(item(index), atoms, weights.data(), own)
                                             : member_joint(item(index), atoms, own);
            double* out = probabilities.row(pair);
            double rated = 0;
            double total = 0;
            double kept = 0;
            for (Index v = 0; v < n_levels; ++v) {
                out[v] = (given == Given::unrated ? 0 : joint.rated[v]) +
                         (given == Given::rated ? 0 : joint.unrated[v]);
                rated += joint.rated[v];
                total += joint.rated[v] + joint.unrated[v];
                kept += out[v];
            }
            for (Index v = 0; v < n_levels; ++v) out[v] /= kept;
            responses[pair] = rated / total;
        }
    });
}

}  // namespace nar::dirichlet
