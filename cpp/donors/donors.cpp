#include "donors/donors.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/eigen.hpp"
#include "core/random.hpp"

namespace nar::donors {
namespace {

constexpr double most_log_odds = 4;  // further out, a linear discriminant is not to be trusted
constexpr double least_code_variance = 0.02;

// The position at which `totals`, which are running sums with the start first, pass `mark`.
Index position_of(Span<const double> totals, double mark) {
    return std::upper_bound(totals.begin() + 1, totals.end() - 1, mark) - totals.begin() - 1;
}

// A stable counting sort by keys below `n_keys`. Returns where each key begins, and the end.
template <class Key>
std::vector<std::int32_t> sort_by(std::vector<std::int32_t>& items, Index n_keys, const Key& key) {
    std::vector<std::int32_t> starts(n_keys + 1);
    for (const auto item : items) ++starts[key(item) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<std::int32_t> next = starts;
    std::vector<std::int32_t> sorted(items.size());
    for (const auto item : items) sorted[next[key(item)]++] = item;
    items.swap(sorted);
    return starts;
}

}  // namespace

Donors::Donors(const Evidence& donors, Positions splitters, Positions sample, const Pool& pool,
               Span<const double> weights)
    : n_features_(donors.features.rows),
      n_predictions_(donors.predictions.rows),
      n_codes_(pool.codes.cols),
      splitters_(splitters.begin(), splitters.end()),
      cells_(pool.cells.begin(), pool.cells.end()),
      scores_(pool.scores.begin(), pool.scores.end()),
      codes_(pool.codes.data, pool.codes.data + pool.codes.size()),
      ends_(scores_.size() + 1),
      is_mass_(pool.is_mass.begin(), pool.is_mass.end()) {
    require(!sample.empty() && n_predictions_ > 0, "a tree needs donors and predictions");
    require(n_predictions_ == n_codes_ + (pool.has_scale ? 1 : 0), "a prediction is lacking");
    require(as_array(pool.scores).allFinite(), "scores must be finite");
    require_within(splitters, 0, n_features_, "a feature is out of range");
    require_within(sample, 0, length(cells_), "a donor is out of range");
    require_within(pool.cells, 0, length(scores_), "a cell is out of range");
    require_within(pool.outcomes, 0, pool.codes.rows, "an outcome is out of range");
    check(donors);
    for (const auto cell : cells_) ++ends_[cell + 1];
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    if (pool.has_scale) {
        predicted_.assign(donors.predictions.data, donors.predictions.row(1));
        double squares = 0;
        double count = 1e-9;
        for (Index i = 0; i < length(cells_); ++i) {
            if (is_mass_[cells_[i]] != 0) continue;
            squares += std::pow(scores_[cells_[i]] - predicted_[i], 2);
            ++count;
        }
        const auto [low, high] = std::ranges::minmax(predicted_);
        lowest_ = low - std::sqrt(squares / count) / 2;
        highest_ = high + std::sqrt(squares / count) / 2;
    }
    const Index width = length(splitters_) + n_predictions_;
    std::vector<float> columns;
    columns.reserve(width * length(sample));
    for (Index j = 0; j < width; ++j) {
        for (const auto i : sample) columns.push_back(column(donors, j, i));
    }
    nodes_ =
        grow({columns.data(), width, length(sample)}, n_predictions_, targets_of(pool, sample));
    arrange(donors, pool, weights);
    set_odds(donors, pool);
}

// Each point mass is a class, and so is each stretch of values between two. On a scale the ranks
// are those of the residuals, and their outer half is a class apart, to show differences in spread.
Targets Donors::targets_of(const Pool& pool, Positions sample) const {
    std::vector<std::int32_t> classes(scores_.size());
    std::int32_t n_masses = 0;
    for (Index v = 0; v < length(classes); ++v) {
        n_masses += is_mass_[v] != 0 ? 1 : 0;
        classes[v] = 4 * n_masses - (is_mass_[v] != 0 ? 2 : 0);
    }
    Targets targets;
    std::vector<float> residuals;
    std::vector<Index> moving;
    for (const auto i : sample) {
        const auto cell = cells_[i];
        if (pool.has_scale && is_mass_[cell] == 0) {
            moving.push_back(length(targets.ranks));
            residuals.push_back(static_cast<float>(scores_[cell] - predicted_[i]));
        }
        targets.ranks.push_back(pool.has_scale ? 0 : scores_[cell]);
        targets.classes.push_back(classes[cell]);
    }
    std::vector<std::int32_t> order(moving.size());
    sort_positions(residuals, order);
    for (Index rank = 0; rank < length(order); ++rank) {
        const double share = static_cast<double>(rank) / length(order) - 0.5;
        targets.ranks[moving[order[rank]]] = share;
        targets.classes[moving[order[rank]]] += std::abs(share) > 0.25 ? 1 : 0;
    }
    return targets;
}

void Donors::check(const Evidence& evidence) const {
    require(evidence.features.rows == n_features_ && evidence.predictions.rows == n_predictions_,
            "the features and predictions are not those of the donors");
    require_within(evidence.rows, 0, evidence.features.cols, "a row is out of range");
}

float Donors::column(const Evidence& evidence, Index j, Index i) const {
    const Index k = j - length(splitters_);
    return k < 0 ? evidence.features(splitters_[j], evidence.rows[i])
                 : static_cast<float>(evidence.predictions(k, i));
}

std::int32_t Donors::leaf_of(const Evidence& evidence, Index i) const {
    std::int32_t id = 0;
    while (nodes_[id].column >= 0) {
        const Node& node = nodes_[id];
        const auto is_high = static_cast<int>(column(evidence, node.column, i) > node.threshold);
        id += 1 + is_high * (node.high - id - 1);  // with no branch to mispredict
    }
    return id;
}

// Orders the donors by leaf and then by outcome, so that each node's donors lie together.
void Donors::arrange(const Evidence& donors, const Pool& pool, Span<const double> weights) {
    const auto outcome = [&](std::int32_t i) { return pool.outcomes[cells_[i]]; };
    std::vector<std::int32_t> leaves(cells_.size());
    for (Index i = 0; i < length(leaves); ++i) leaves[i] = leaf_of(donors, i);
    order_.resize(cells_.size());
    std::iota(order_.begin(), order_.end(), 0);
    sort_by(order_, pool.codes.rows, outcome);
    first_donor_ = sort_by(order_, length(nodes_), [&](std::int32_t i) { return leaves[i]; });
    end_donor_.resize(nodes_.size());
    for (Index id = length(nodes_) - 1; id >= 0; --id) {
        end_donor_[id] = nodes_[id].column < 0 ? first_donor_[id + 1] : end_donor_[nodes_[id].high];
    }
    totals_.assign(1, 0.0);
    for (Index id = 0; id < length(nodes_); ++id) {
        first_run_.push_back(static_cast<std::int32_t>(runs_.size()));
        for (auto place = first_donor_[id]; place < first_donor_[id + 1]; ++place) {
            const auto own = outcome(order_[place]);
            if (place == first_donor_[id] || own != runs_.back().outcome) {
                runs_.push_back({own, place, place});
            }
            ++runs_.back().end;
            totals_.push_back(totals_.back() + weights[order_[place]]);
        }
    }
    first_run_.push_back(static_cast<std::int32_t>(runs_.size()));
}

// As in discriminant analysis, the log odds of an outcome t are linear in t' S^-1 g, where g are
// the predictions and S is the covariance of their errors.
void Donors::set_odds(const Evidence& donors, const Pool& pool) {
    if (n_codes_ == 0) return;
    const auto predictions = as_matrix(donors.predictions).bottomRows(n_codes_);
    RowMajorMatrix<double> errors(n_codes_, length(cells_));
    mean_predictions_.resize(nodes_.size() * n_codes_);
    mean_codes_.resize(nodes_.size() * n_codes_);
    for (Index id = 0; id < length(nodes_); ++id) {
        const double size = first_donor_[id + 1] - first_donor_[id];
        for (auto place = first_donor_[id]; place < first_donor_[id + 1]; ++place) {
            const auto i = order_[place];
            const double* code = pool.codes.row(pool.outcomes[cells_[i]]);
            for (Index k = 0; k < n_codes_; ++k) {
                errors(k, i) = code[k] - predictions(k, i);
                mean_predictions_[id * n_codes_ + k] += predictions(k, i) / size;
                mean_codes_[id * n_codes_ + k] += code[k] / size;
            }
        }
    }
    errors.colwise() -= errors.rowwise().mean().eval();
    Eigen::MatrixXd covariance = errors * errors.transpose() / length(cells_);
    covariance.diagonal().array() += least_code_variance;
    precision_.resize(n_codes_ * n_codes_);
    as_matrix(Matrix<double>{precision_.data(), n_codes_, n_codes_}) =
        covariance.ldlt().solve(Eigen::MatrixXd::Identity(n_codes_, n_codes_));
}

// Running sums of the weights of a leaf's runs, tilted by how the recipient differs from the leaf.
void Donors::weigh_runs(const Evidence& recipients, Index i, Index leaf,
                        std::vector<double>& totals) const {
    const Run* runs = &runs_[first_run_[leaf]];
    const Index n_runs = first_run_[leaf + 1] - first_run_[leaf];
    const Index first = n_predictions_ - n_codes_;
    totals.assign(n_runs + 1, 0.0);
    for (Index k = 0; k < n_codes_; ++k) {
        double slope = 0;
        for (Index l = 0; l < n_codes_; ++l) {
            slope += precision_[k * n_codes_ + l] * (recipients.predictions(first + l, i) -
                                                     mean_predictions_[leaf * n_codes_ + l]);
        }
        for (Index r = 0; r < n_runs; ++r) {
            totals[r + 1] +=
                slope * (codes_[runs[r].outcome * n_codes_ + k] - mean_codes_[leaf * n_codes_ + k]);
        }
    }
    for (Index r = 0; r < n_runs; ++r) {
        const double odds = std::exp(std::clamp(totals[r + 1], -most_log_odds, most_log_odds));
        totals[r + 1] = totals[r] + odds * (totals_[runs[r].end] - totals_[runs[r].begin]);
    }
}

Index Donors::pick(Index begin, Index end, double uniform) const {
    const auto totals = Span<const double>(totals_).subspan(begin, end - begin + 1);
    return order_[begin + position_of(totals, std::lerp(totals.front(), totals.back(), uniform))];
}

// The move is made in ranks, so that heaped values keep their shares. Nothing moves onto a mass.
std::int32_t Donors::moved(std::int32_t own, double score, double uniform) const {
    const auto middle = [&](Index v) { return (ends_[v] + ends_[v + 1]) / 2; };
    const Index above = std::ranges::upper_bound(scores_, score) - scores_.begin();
    const Index low = std::max<Index>(above - 1, 0);
    const Index high = std::min(above, length(scores_) - 1);
    const double share = low == high ? 0 : (score - scores_[low]) / (scores_[high] - scores_[low]);
    const double rank = std::lerp(ends_[own], ends_[own + 1], uniform) - middle(own) +
                        std::lerp(middle(low), middle(high), share);
    const auto value = static_cast<std::int32_t>(position_of(ends_, rank));
    return is_mass_[value] != 0 ? own : value;
}

void Donors::draw(const Evidence& recipients, Positions heights, Matrix<const double> uniforms,
                  Matrix<std::int32_t> cells, Matrix<double> scores) const {
    check(recipients);
    std::vector<double> totals;
    for (Index i = 0; i < length(recipients.rows); ++i) {
        const Index leaf = leaf_of(recipients, i);
        weigh_runs(recipients, i, leaf, totals);
        for (Index h = 0; h < length(heights); ++h) {
            Index node = leaf;
            for (Index up = 0; up < heights[h] && node > 0; ++up) node = nodes_[node].parent;
            Run run{0, first_donor_[node], end_donor_[node]};
            double uniform = uniforms(2 * h, i);
            if (node == leaf) {  // the uniform picks a run, and what is left of it a donor
                const Index r = position_of(totals, uniform * totals.back());
                run = runs_[first_run_[leaf] + r];
                uniform = (uniform * totals.back() - totals[r]) / (totals[r + 1] - totals[r]);
            }
            const Index donor = pick(run.begin, run.end, uniform);
            const auto own = cells_[donor];
            cells(h, i) = own;
            scores(h, i) = std::numeric_limits<double>::quiet_NaN();
            if (predicted_.empty() || is_mass_[own] != 0) continue;
            const double prediction = recipients.predictions(0, i);
            const double score = scores_[own] + prediction - predicted_[donor];
            cells(h, i) = moved(own, score, uniforms(2 * h + 1, i));
            const bool is_below = prediction < lowest_ && score < scores_.front();
            if (is_below || (prediction > highest_ && score > scores_.back())) scores(h, i) = score;
        }
    }
}

void keyed_uniforms(Span<const std::uint64_t> keys, std::uint64_t seed, Matrix<double> uniforms) {
    for (Index i = 0; i < length(keys); ++i) {
        Stream stream(seed, keys[i]);
        for (Index k = 0; k < uniforms.rows; ++k) uniforms(k, i) = stream.uniform();
    }
}

}  // namespace nar::donors
