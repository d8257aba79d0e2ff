// With L the likelihood of a cell and m that of an unrated one, as in model.hpp:
//
//   fill_table    table[slot,k]  = log(L / m),    shared[k] = log theta[k] + sum_d log m[d,k]
//   weigh_users   q[n,k]         = softmax_k(shared[k] + sum of table[slot,k] over n's cells)
//   count_slots   counts[slot,k] = sum of q[n,k] over the slot's users
//
// The twin is em_step in tests/reference/mixture.py.
#include "mixture/expectation.hpp"

#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "core/softmax.hpp"
#include "mixture/panels.hpp"

namespace nar::mixture {
namespace {

// Writes logs + shared, less their largest, in single precision. Returns that largest.
double shift_to_zero(const double* logs, Span<const double> shared, float* shifted) {
    const auto strip = [&](Index k) -> Eigen::Array<double, lanes, 1> {
        return as_fixed<lanes>(logs + k) + as_fixed<lanes>(&shared[k]);
    };
    Eigen::Array<double, lanes, 1> tops = strip(0);
    for (Index k = lanes; k < length(shared); k += lanes) tops = tops.max(strip(k));
    const double top = tops.maxCoeff();
    for (Index k = 0; k < length(shared); k += lanes) {
        const Eigen::Array<double, lanes, 1> part = strip(k) - top;
        for (int i = 0; i < lanes; ++i) shifted[k + i] = static_cast<float>(part[i]);
    }
    return top;
}

}  // namespace

void count_margins(const Cells& cells, Levels levels, Span<double> chosen, Span<double> random,
                   Span<double> withheld) {
    for (const auto counts : {chosen, random, withheld}) std::fill(counts.begin(), counts.end(), 0);
    for (Index i = 0; i < cells.n_cells(); ++i) {
        const cell::Code code = cells.codes[i];
        if (cell::is_known(code)) {
            ++(cell::is_chosen(code) ? chosen : random)[levels.slot(cells.columns[i], code)];
        } else {
            ++withheld[cells.columns[i]];
        }
    }
}

struct Expectation::State {
    std::vector<Index> level_offsets;
    Index n_components;
    Index width;
    Index n_rows;
    Panels panels;
    AlignedVector<float> table;
    AlignedVector<float> responsibilities;  // of one panel

    State(const Cells& cells, Levels levels, Index n_components, Index n_rows, int n_threads)
        : level_offsets(levels.offsets.begin(), levels.offsets.end()),
          n_components(n_components),
          width(padded(n_components)),
          n_rows(n_rows),
          panels(cells, levels, n_rows, width, n_threads),
          table(n_rows * width),
          responsibilities(panels.most_users() * width) {}

    double fill_table(const Model& model, const Prior& prior, Span<double> shared, int n_threads);
    void weigh_users(const Panel& panel, Span<const double> shared, Span<double> totals,
                     int n_threads);
    void count_slots(const Panel& panel, Matrix<double> counts, int n_threads) const;
};

// A stored cell's row is log(its likelihood / m). Adds sum_d log m, which every user starts from,
// to `shared`, and returns the log prior.
double Expectation::State::fill_table(const Model& model, const Prior& prior, Span<double> shared,
                                      int n_threads) {
    const Levels levels = model.levels;
    const Index size = n_components;
    std::vector<double> totals(size + 1);
    const auto blocks = Blocks::of_work(levels.offsets, task_work / width);
    parallel_sum(blocks, n_threads, totals, [&](Block block, int, Span<double> partial) {
        Eigen::ArrayXd unrated = Eigen::ArrayXd::Ones(width);
        Eigen::ArrayXd withheld(width);
        Eigen::ArrayXd inverse(width);
        Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(width);
        Eigen::ArrayXd log_prior = Eigen::ArrayXd::Zero(width);
        const auto fill_row = [&](Index slot, const double* likelihood) {
            float* row = &table[slot * width];
            for (Index k = 0; k < size; ++k) {
                row[k] =
                    static_cast<float>(std::max(likelihood[k], least_probability) * inverse[k]);
            }
            std::fill(row + size, row + width, 1.0F);
        };
        const auto take_logs = [&](Index first_slot, Index last_slot) {
            for (Index i = first_slot * width; i < last_slot * width; i += lanes) {
                as_fixed<lanes>(&table[i]) = as_fixed<lanes>(&table[i]).log();
            }
        };
        for (Index item = block.begin; item < block.end; ++item) {
            model.hidden_likelihoods(item, unrated.data(), withheld.data());
            inverse = unrated.inverse();
            if (model.has_selection()) logs = unrated.log();
            for (Index k = 0; k < size; ++k) partial[k] += logs[k];
            for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
                fill_row(slot, model.beta.row(slot));
            }
            take_logs(levels.begin(item), levels.end(item));
            for (Index slot = levels.begin(item); slot < levels.end(item); ++slot) {
                const float* row = &table[slot * width];
                const double count = prior.counts[slot];
                const double* lean = prior.lean.row(slot - levels.begin(item));
                for (Index k = 0; k < size; ++k)
                    log_prior[k] += count * lean[k] * (row[k] + logs[k]);
            }
            if (const Index slot = levels.n_slots() + item; slot < n_rows) {
                fill_row(slot, withheld.data());
                take_logs(slot, slot + 1);
            }
        }
        partial[size] = log_prior.sum();
    });
    for (Index k = 0; k < size; ++k) shared[k] += totals[k];
    return totals[size];
}

// Adds the sums of the responsibilities to `totals`, and after them the log-likelihood.
void Expectation::State::weigh_users(const Panel& panel, Span<const double> shared,
                                     Span<double> totals, int n_threads) {
    const Matrix<const float> rows{table.data(), n_rows, width};
    parallel_sum(panel.user_tasks, n_threads, totals, [&](Block task, int, Span<double> partial) {
        // Each step runs over all the task's users, so that their waits for memory overlap.
        std::vector<double> logs(task.size() * width);
        for (Index i = 0; i < task.size(); ++i) {
            add_rows<ahead>(rows, panels.slots_of(panel.users.begin + task.begin + i),
                            &logs[i * width]);
        }
        float* const weights = &responsibilities[task.begin * width];
        double log_likelihood = 0;
        for (Index first = 0; first < length(logs); first += width) {
            log_likelihood += shift_to_zero(&logs[first], shared, weights + first);
        }
        for (Index first = 0; first < length(logs); first += width) {
            log_likelihood += softmax(weights + first, width);
        }
        for (Index first = 0; first < length(logs); first += width) {
            for (Index k = 0; k < width; ++k) partial[k] += weights[first + k];
        }
        partial[width] = log_likelihood;
    });
}

void Expectation::State::count_slots(const Panel& panel, Matrix<double> counts,
                                     int n_threads) const {
    const Matrix<const float> rows{responsibilities.data(), panel.users.size(), width};
    parallel_for(panel.slot_tasks, n_threads, [&](Block task, int) {
        Eigen::ArrayXd sums(width);
        for (Index i = task.begin; i < task.end; ++i) {
            sums.setZero();
            add_rows<ahead>(rows, panel.members_of(i), sums.data());
            double* row = counts.row(panel.slots[i]);
            for (Index k = 0; k < n_components; ++k) row[k] += sums[k];
        }
    });
}

Expectation::Expectation(const Cells& cells, Levels levels, Index n_components, bool with_withheld,
                         int n_threads) {
    require(n_components >= 1 && n_components <= INT32_MAX, "the components are out of range");
    require(cells.n_columns == levels.n_items(), "the cells and the levels differ in items");
    const Index n_rows = levels.n_slots() + (with_withheld ? levels.n_items() : 0);
    state_ = std::make_unique<State>(cells, levels, n_components, n_rows, n_threads);
}

Expectation::~Expectation() = default;

Levels Expectation::levels() const { return {state_->level_offsets}; }
Index Expectation::n_components() const { return state_->n_components; }
Index Expectation::n_count_rows() const { return state_->n_rows; }

Objective Expectation::run(const Model& model, const Prior& prior, Matrix<double> counts,
                           Span<double> sizes, int n_threads) {
    State& state = *state_;
    constexpr double padding = -1e30;  // no weight, yet finite in single precision
    std::vector<double> shared(state.width, padding);
    for (Index k = 0; k < state.n_components; ++k) {
        shared[k] = std::log(std::max(model.weights[k], least_probability));
    }
    const double log_prior = state.fill_table(model, prior, shared, n_threads);

    parallel_for(Blocks::of_size(counts.size(), 65536), n_threads,
                 [&](Block part, int) { std::fill_n(counts.data + part.begin, part.size(), 0.0); });
    std::vector<double> totals(state.width + 1);
    for (const Panel& panel : state.panels.all()) {
        state.weigh_users(panel, shared, totals, n_threads);
        state.count_slots(panel, counts, n_threads);
    }
    std::copy_n(totals.begin(), state.n_components, sizes.begin());
    return {totals[state.width], log_prior};
}

}  // namespace nar::mixture
