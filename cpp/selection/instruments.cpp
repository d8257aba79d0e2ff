#include "selection/instruments.hpp"

#include <Eigen/LU>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"

namespace nar::selection {
namespace {

// These constants bear only on the instruments' strength: any function of the other cells is valid.
constexpr double user_pseudo_count = 3;
constexpr double item_pseudo_count = 5;
constexpr float noise =
    0.6F;  // the variance of an outcome, which is 1 in all, about its prediction
constexpr float loading_pseudo_count = 15;
constexpr float bias_loading = 0.5F;

using Outcome = Eigen::Matrix<float, n_outcomes, 1>;
using Vector = Eigen::Matrix<float, n_factors, 1>;
using Loadings = Eigen::Matrix<float, n_factors, n_outcomes>;
using Square = Eigen::Matrix<float, n_factors, n_factors>;

bool is_rating(cell::Code code) { return code < cell::withheld; }

// Gauss-Jordan elimination by whole columns, each of which is one register. The matrix must be
// positive definite, so no pivot is sought.
Square inverse_of(Square matrix) {
    for (int k = 0; k < n_factors; ++k) {
        const float pivot = 1 / matrix(k, k);
        Vector column = matrix.col(k);
        column[k] -= 1;
        matrix.col(k) = Vector::Unit(k);
        for (int j = 0; j < n_factors; ++j) matrix.col(j) -= column * (matrix(k, j) * pivot);
    }
    return matrix;
}

struct Item {
    float n_ratings = 0;
    float n_unrated = 0;
    Outcome mean = Outcome::Zero();
    Loadings loadings;
    Square outer;  // loadings * loadings'

    float odds() const { return n_ratings / (n_unrated + 1); }
};

// A user's factors have the precision `gram` / noise, and the mean gram^-1 * pull.
struct User {
    Square gram = noise * Square::Identity();
    Vector pull = Vector::Zero();
    Index n_ratings = 0;
};

// Sums over the items that a user could still rate.
struct Candidates {
    double odds = 0;
    Eigen::Matrix<double, n_factors, n_outcomes> loadings = decltype(loadings)::Zero();

    void add(const Item& item, double sign) {
        odds += sign * item.odds();
        loadings += sign * item.odds() * item.loadings.cast<double>();
    }
};

class Fold {
  public:
    Fold(const Cells& cells, Matrix<const double> outcomes, bool only_stored, const Splits& splits,
         Index task)
        : cells_(cells),
          outcomes_(outcomes),
          only_stored_(only_stored),
          repeat_(task / splits.n_folds),
          fold_(task % splits.n_folds),
          folds_(splits.folds.row(repeat_)),
          items_(cells.n_columns + 1) {
        count_items();
        for (Index d = 0; d <= cells.n_columns; ++d) {
            Item& item = items_[d];
            item.loadings = bias_loading * Loadings::Identity();
            if (item.n_ratings > 0) {
                const float* start = splits.start.row(repeat_ * cells.n_columns + d);
                item.loadings.col(0) += Eigen::Map<const Vector>(start);
            }
            item.outer = item.loadings * item.loadings.transpose();
        }
        for (int iteration = 0; iteration < splits.n_iterations; ++iteration) em_step();
    }

    void predict(const Pairs& pairs, const Tastes& tastes) const {
        Candidates all;
        if (!only_stored_) {
            for (const Item& item : items_) all.add(item, 1);
        }
        std::vector<Vector> factors(cells_.n_rows());
        for (Index row = 0; row < cells_.n_rows(); ++row) {
            if (is_held_out(row)) factors[row] = predict_user(row, all, tastes);
        }
        for (Index p = 0; p < length(pairs.users); ++p) {
            if (!is_held_out(pairs.users[p])) continue;
            const Item& item = pairs.items[p] < 0 ? items_.back() : items_[pairs.items[p]];
            tastes.pair_scores[repeat_ * length(pairs.users) + p] =
                item.mean[0] + item.loadings.col(0).dot(factors[pairs.users[p]]);
        }
        centre(tastes.users, tastes.usable);
        centre(tastes.contrasts, tastes.usable);
    }

  private:
    bool is_held_out(Index row) const { return folds_[row] == fold_; }

    Outcome residual(Index at) const {
        const Eigen::Map<const Eigen::Vector2d> outcome(outcomes_.row(cells_.codes[at]));
        return outcome.cast<float>() - items_[cells_.columns[at]].mean;
    }

    void count_items() {
        std::vector<Outcome> totals(items_.size(), Outcome::Zero());
        float n_users = 0;
        for (Index row = 0; row < cells_.n_rows(); ++row) {
            if (is_held_out(row)) continue;
            ++n_users;
            for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
                Item& item = items_[cells_.columns[at]];
                if (cell::is_chosen(cells_.codes[at]) != only_stored_) ++item.n_unrated;
                if (!is_rating(cells_.codes[at])) continue;
                ++item.n_ratings;
                totals[cells_.columns[at]] += residual(at);
            }
        }
        for (Index d = 0; d < length(items_); ++d) {
            Item& item = items_[d];
            if (!only_stored_) item.n_unrated = n_users - item.n_unrated;
            item.mean = totals[d] / (item.n_ratings + item_pseudo_count);
        }
    }

    User user_of(Index row) const {
        User user;
        for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
            if (!is_rating(cells_.codes[at])) continue;
            const Item& item = items_[cells_.columns[at]];
            user.gram += item.outer;
            user.pull += item.loadings * residual(at);
            ++user.n_ratings;
        }
        return user;
    }

    void em_step() {
        std::vector<Square> grams(items_.size(), loading_pseudo_count * Square::Identity());
        std::vector<Loadings> pulls(items_.size(),
                                    loading_pseudo_count * bias_loading * Loadings::Identity());
        for (Index row = 0; row < cells_.n_rows(); ++row) {
            if (is_held_out(row)) continue;
            const User user = user_of(row);
            if (user.n_ratings < 2) continue;  // one rating shows no covariance of items
            const Square inverse = inverse_of(user.gram);
            const Vector mean = inverse * user.pull;
            const Square moment = noise * inverse + mean * mean.transpose();
            for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
                if (!is_rating(cells_.codes[at])) continue;
                grams[cells_.columns[at]] += moment;
                pulls[cells_.columns[at]] += mean * residual(at).transpose();
            }
        }
        for (Index d = 0; d < length(items_); ++d) {
            Item& item = items_[d];
            if (item.n_ratings == 0) continue;
            item.loadings = inverse_of(grams[d]) * pulls[d];
            item.outer = item.loadings * item.loadings.transpose();
        }
    }

    // Fills in the user's cells, and returns their factors from all their ratings.
    Vector predict_user(Index row, Candidates unrated, const Tastes& tastes) const {
        const User user = user_of(row);
        const Square inverse = inverse_of(user.gram);
        const Vector mean = inverse * user.pull;
        for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
            if (cell::is_chosen(cells_.codes[at]) == only_stored_) continue;
            unrated.add(items_[cells_.columns[at]], only_stored_ ? 1 : -1);
        }
        for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
            if (!is_rating(cells_.codes[at])) continue;
            const Item& item = items_[cells_.columns[at]];
            // Woodbury's identity takes the rating out of the user's factors.
            const Loadings gain = inverse * item.loadings;
            const Eigen::Matrix2f rest =
                Eigen::Matrix2f::Identity() - item.loadings.transpose() * gain;
            const Vector others =
                mean - gain * rest.inverse() * (residual(at) - item.loadings.transpose() * mean);
            const Index out = repeat_ * cells_.n_cells() + at;
            tastes.scores[out] = item.mean[0] + item.loadings.col(0).dot(others);
            if (user.n_ratings < 2 || item.n_ratings == 0 || unrated.odds < 1e-6 * item.odds()) {
                continue;
            }
            Candidates choice = unrated;
            choice.add(item, 1);
            tastes.usable[out] = 1;
            Eigen::Map<Vector>(tastes.users.row(out)) = others;
            Eigen::Map<Loadings>(tastes.contrasts.row(out)) =
                item.loadings - (choice.loadings / choice.odds).cast<float>();
        }
        return mean;
    }

    void centre(Matrix<float> values, Span<const std::uint8_t> usable) const {
        const auto each_row = [&](const auto& body) {
            for (Index row = 0; row < cells_.n_rows(); ++row) {
                if (!is_held_out(row)) continue;
                for (Index at = cells_.begin(row); at < cells_.end(row); ++at) {
                    const Index out = repeat_ * cells_.n_cells() + at;
                    if (usable[out] != 0) body(as_array(values.row(out), values.cols));
                }
            }
        };
        Eigen::ArrayXd total = Eigen::ArrayXd::Zero(values.cols);
        double count = 0;
        each_row([&](const auto& row) {
            total += row.template cast<double>();
            ++count;
        });
        const Eigen::ArrayXf mean = (total / std::max(count, 1.0)).cast<float>();
        each_row([&](auto row) { row -= mean; });
    }

    const Cells& cells_;
    Matrix<const double> outcomes_;
    bool only_stored_;
    Index repeat_;
    Index fold_;
    const std::int8_t* folds_;
    std::vector<Item> items_;  // and last, one that nobody rated
};

}  // namespace

void add_adjusted_outcomes(const Cells& cells, Matrix<const double> outcomes,
                           const ItemTotals& items, Matrix<double> sums, Matrix<double> squares) {
    using Pair = Eigen::Array<double, n_outcomes, 1>;
    const auto outcome = [&](Index at) {
        return as_fixed<n_outcomes>(outcomes.row(cells.codes[at]));
    };
    // About the mean of the item's other ratings.
    const auto residual = [&](Index at) -> Pair {
        const Index d = cells.columns[at];
        const Pair others = as_fixed<n_outcomes>(items.sums.row(d)) - outcome(at);
        return outcome(at) - others * (1 / (items.counts[d] - 1 + item_pseudo_count));
    };
    for (Index row = 0; row < cells.n_rows(); ++row) {
        Pair total = Pair::Zero();
        double count = 0;
        for (Index at = cells.begin(row); at < cells.end(row); ++at) {
            if (!is_rating(cells.codes[at])) continue;
            total += residual(at);
            ++count;
        }
        const double shrinkage = 1 / (count - 1 + user_pseudo_count);
        for (Index at = cells.begin(row); at < cells.end(row); ++at) {
            if (!is_rating(cells.codes[at])) continue;
            const Index d = cells.columns[at];
            const Pair adjusted = outcome(at) - (total - residual(at)) * shrinkage;
            as_fixed<n_outcomes>(sums.row(d * cells.n_levels + cells.codes[at])) += adjusted;
            as_fixed<n_outcomes>(squares.row(d)) += adjusted.square();
        }
    }
}

void held_out_tastes(const Cells& cells, Matrix<const double> outcomes, bool only_stored,
                     const Splits& splits, const Pairs& pairs, const Tastes& tastes,
                     int n_threads) {
    parallel_for(splits.folds.rows * splits.n_folds, n_threads, [&](Index task, int) {
        Fold(cells, outcomes, only_stored, splits, task).predict(pairs, tastes);
    });
}

}  // namespace nar::selection
