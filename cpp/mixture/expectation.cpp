// Users are taken in panels whose responsibilities fit in the cache. Each panel is read twice: by
// user, adding up rows of a table of log-likelihoods, and then by slot, adding up rows of the
// responsibilities. Both passes only gather, so threads share nothing that they write.
#include "mixture/expectation.hpp"

#include <cmath>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "core/softmax.hpp"

namespace nar::mixture {
namespace {

constexpr Index task_work = 16384;  // in cells
constexpr Index user_cost = 24;
constexpr Index slot_cost = 12;
constexpr int ahead =
    32;  // cells whose rows are fetched early; the lists end in as many spare ones

struct Panel {
    Block users{};
    Blocks user_tasks;
    // For each slot that has cells here, its users, counted from the first of the panel.
    std::vector<std::int32_t> slots;
    std::vector<Index> offsets{0};
    AlignedVector<std::uint16_t> members;
    Blocks slot_tasks;
};

Index panel_size(Index width) { return width <= 16 ? 65536 : 32768; }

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
    Index n_components = 0;
    Index width = 0;
    Index n_rows = 0;
    std::vector<Index> user_offsets;
    AlignedVector<std::int32_t> user_slots;
    std::vector<Panel> panels;
    AlignedVector<float> table;
    AlignedVector<float> responsibilities;

    void index_panel(const Cells& cells, Panel& panel);
    double fill_table(const Model& model, const Prior& prior, Span<double> shared, int n_threads);
    void weigh_users(const Panel& panel, Span<const double> shared, Span<double> totals,
                     int n_threads);
    void count_slots(const Panel& panel, Matrix<double> counts, int n_threads) const;
};

void Expectation::State::index_panel(const Cells& cells, Panel& panel) {
    const Levels levels{level_offsets};
    const Index first = cells.begin(panel.users.begin);
    const Index last = cells.begin(panel.users.end);
    std::vector<Index> cursor(n_rows);
    for (Index i = first; i < last; ++i) {
        const Index slot = levels.slot(cells.columns[i], cells.codes[i]);
        require(slot < n_rows, "withheld cells need their slots");
        user_slots[i] = static_cast<std::int32_t>(slot);
        ++cursor[slot];
    }
    for (std::int32_t slot = 0; slot < n_rows; ++slot) {
        if (cursor[slot] == 0) continue;
        const Index begin = panel.offsets.back();
        panel.slots.push_back(slot);
        panel.offsets.push_back(begin + cursor[slot]);
        cursor[slot] = begin;
    }
    panel.members.resize(last - first + ahead);
    for (Index user = panel.users.begin; user < panel.users.end; ++user) {
        for (Index i = cells.begin(user); i < cells.end(user); ++i) {
            panel.members[cursor[user_slots[i]]++] = user - panel.users.begin;
        }
    }
    const auto offsets = cells.offsets.subspan(panel.users.begin, panel.users.size() + 1);
    panel.user_tasks = Blocks::of_work(offsets, task_work, user_cost);
    panel.slot_tasks = Blocks::of_work(panel.offsets, task_work, slot_cost);
}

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
    const Span<const std::int32_t> slots = user_slots;
    parallel_sum(panel.user_tasks, n_threads, totals, [&](Block task, int, Span<double> partial) {
        // Each step runs over all the task's users, so that one user's waits overlap the next
        // one's.
        std::vector<double> logs(task.size() * width);
        for (Index i = 0; i < task.size(); ++i) {
            const Index* range = &user_offsets[panel.users.begin + task.begin + i];
            add_rows<ahead>(rows, slots.subspan(range[0], range[1] - range[0]), &logs[i * width]);
        }
        float* const weights = &responsibilities[task.begin * width];
        double log_likelihood = 0;
        for (Index first = 0; first < length(logs); first += width) {
            const auto strip = [&](Index k) -> Eigen::Array<double, lanes, 1> {
                return as_fixed<lanes>(&logs[first + k]) + as_fixed<lanes>(&shared[k]);
            };
            Eigen::Array<double, lanes, 1> tops = strip(0);
            for (Index k = lanes; k < width; k += lanes) tops = tops.max(strip(k));
            const double top = tops.maxCoeff();
            for (Index k = 0; k < width; k += lanes) {
                const Eigen::Array<double, lanes, 1> shifted = strip(k) - top;
                for (int i = 0; i < lanes; ++i)
                    weights[first + k + i] = static_cast<float>(shifted[i]);
            }
            log_likelihood += top;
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
    const Span<const std::uint16_t> members = panel.members;
    parallel_for(panel.slot_tasks, n_threads, [&](Block task, int) {
        Eigen::ArrayXd sums(width);
        for (Index i = task.begin; i < task.end; ++i) {
            const Index* range = &panel.offsets[i];
            sums.setZero();
            add_rows<ahead>(rows, members.subspan(range[0], range[1] - range[0]), sums.data());
            double* row = counts.row(panel.slots[i]);
            for (Index k = 0; k < n_components; ++k) row[k] += sums[k];
        }
    });
}

Expectation::Expectation(const Cells& cells, Levels levels, Index n_components, bool with_withheld,
                         int n_threads)
    : state_(std::make_unique<State>()) {
    require(n_components >= 1 && n_components <= INT32_MAX, "the components are out of range");
    require(cells.n_columns == levels.n_items(), "the cells and the levels differ in items");
    State& state = *state_;
    state.level_offsets.assign(levels.offsets.begin(), levels.offsets.end());
    state.n_components = n_components;
    state.width = padded(n_components);
    state.n_rows = levels.n_slots() + (with_withheld ? levels.n_items() : 0);
    state.user_offsets.assign(cells.offsets.begin(), cells.offsets.end());
    state.user_slots.resize(cells.n_cells() + ahead);
    state.table.resize(state.n_rows * state.width);

    const Index n_panels = cells.n_rows() / panel_size(state.width) + 1;
    const Index users_per_panel = (cells.n_rows() + n_panels - 1) / n_panels;
    state.responsibilities.resize(users_per_panel * state.width);
    const auto blocks = Blocks::of_size(cells.n_rows(), users_per_panel);
    state.panels.resize(blocks.size());
    parallel_for(blocks, n_threads, [&](Block block, int) {
        state.panels[block.index].users = block;
        state.index_panel(cells, state.panels[block.index]);
    });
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
    for (const Panel& panel : state.panels) {
        state.weigh_users(panel, shared, totals, n_threads);
        state.count_slots(panel, counts, n_threads);
    }
    std::copy_n(totals.begin(), state.n_components, sizes.begin());
    return {totals[state.width], log_prior};
}

}  // namespace nar::mixture
