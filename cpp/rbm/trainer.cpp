// A batch takes two parallel passes. The first runs each user's chain. In the second each thread
// owns a range of items, and adds up their gradients in the order of the users, so that neither
// the ranges nor the threads change a bit.
#include "rbm/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "rbm/chain.hpp"

namespace nar::rbm {
namespace {

constexpr Index user_cost = 12;          // in cells
constexpr Index item_cost = 10;          // of an update, in cells
constexpr Index block_work = 768;        // cells in a task of the first pass
constexpr Index work_per_thread = 1024;  // less is not worth waking a thread for

// A unit vector that rises evenly over the levels.
std::vector<float> straight_line(Index n_levels) {
    std::vector<float> line(n_levels);
    const double norm = std::sqrt(std::max(n_levels * (n_levels * n_levels - 1) / 12.0, 0.5));
    for (Index v = 0; v < n_levels; ++v) line[v] = (v - (n_levels - 1) / 2.0) / norm;
    return line;
}

// Adding this and taking it away turns a velocity that is decaying into slow subnormals to zero.
constexpr float tiny = 1e-20F;

// For a strip of units, adds a user's means to the rows of their values, and takes the means at the
// chain's end, which follow them, from the rows of the redrawn values.
template <int Width>
void add_statistics(Visible data, const cell::Code* redrawn, const float* means, Index n_levels,
                    Index width, float* gradient) {
    const Eigen::Array<float, Width, 1> up = as_fixed<Width>(means);
    const Eigen::Array<float, Width, 1> down = as_fixed<Width>(means + width);
    for (Index i = 0; i < data.size; ++i) {
        float* rows = gradient + data.items[i] * n_levels * width;
        float* data_row = rows + cell::level(data.codes[i]) * width;
        float* model_row = rows + cell::level(redrawn[i]) * width;
        as_fixed<Width>(data_row) += up;
        as_fixed<Width>(model_row) -= down;
    }
}

}  // namespace

class Trainer::State {
  public:
    State(const Cells& cells, const Parameters<const float>& start, const Settings& settings)
        : machine(start),
          cells_(cells),
          settings_(settings),
          line_(straight_line(machine.n_levels)),
          item_counts_(machine.n_items),
          batch_counts_(machine.n_items),
          gradient_(machine.n_items * machine.item_size()),
          velocity_(gradient_.size()),
          shared_velocity_(shared_size()) {
        require(std::ranges::all_of(cells.codes, cell::is_known), "a cell is withheld");
        for (Index user = 0; user < cells.n_rows(); ++user) {
            const Visible row = visible(user);
            require(std::is_sorted(row.items, row.items + row.size), "a row's items must ascend");
            if (row.size > 0) users_.push_back(user);
        }
        n_batches_ = users_.empty() ? 0 : (length(users_) - 1) / settings.batch_size + 1;
        for (const auto item : cells.columns) ++item_counts_[item];
        for (const Index count : item_counts_) {
            work_before_.push_back(work_before_.back() + count +
                                   item_cost * std::min(count, n_batches_));
        }
    }

    void run_epoch(float learning_rate, std::uint64_t seed, int n_threads) {
        const Index n_users = length(users_);
        if (n_users == 0) return;
        Stream stream(seed);
        for (Index i = n_users - 1; i > 0; --i) std::swap(users_[i], users_[stream.below(i + 1)]);
        const int team = static_cast<int>(
            std::clamp<Index>(cells_.n_cells() / n_batches_ / work_per_thread, 1, n_threads));
        while (length(workers_) < team) workers_.push_back({Chain(machine), {}, {}});
        learning_rate_ = learning_rate;
        for (Index batch = 0; batch < n_batches_; ++batch) {
            const Index first = batch * n_users / n_batches_;
            lay_out(Span<const Index>(users_).subspan(first,
                                                      (batch + 1) * n_users / n_batches_ - first));
            parallel_for(blocks_, team, [&](Block block, int thread) {
                run_chains(block, seed, workers_[thread]);
            });
            parallel_for(team + 1, team, [&](Index part, int thread) {
                if (part == team) return update_shared();
                update_items(item_edge(part, team), item_edge(part + 1, team), workers_[thread]);
            });
        }
    }

    Machine machine;

  private:
    struct Worker {
        Chain chain;
        AlignedVector<float> counts;
        std::vector<std::int32_t> touched;
    };

    Cells cells_;
    Settings settings_;
    float learning_rate_ = 0;
    std::vector<float> line_;
    std::vector<Index> users_;  // those with a cell, in the order of this epoch
    Index n_batches_ = 0;
    std::vector<Index> item_counts_;
    std::vector<Index> work_before_{0};  // each item, in the second pass
    std::vector<Worker> workers_;

    // Of the batch. Each user has two rows of means: given the data, and at the chain's end.
    Span<const Index> batch_;
    std::vector<Index> offsets_;
    Blocks blocks_;
    AlignedVector<float> means_;
    std::vector<cell::Code> redrawn_;
    AlignedVector<float> shared_gradients_;  // for each block

    // Between batches the counts and the gradient are zero.
    std::vector<std::int32_t> batch_counts_;
    AlignedVector<float> gradient_;
    AlignedVector<float> velocity_;
    AlignedVector<float> shared_velocity_;

    // A shared gradient holds the shared weights, hidden bias and tilt, then the unchosen count.
    Index bias_at() const { return machine.item_size(); }
    Index tilt_at() const { return bias_at() + machine.width; }
    Index unchosen_at() const { return tilt_at() + machine.n_levels; }
    Index shared_size() const { return padded(unchosen_at() + 1); }

    Visible visible(Index user) const { return Visible::of(cells_, user); }

    // Cuts the items into ranges of about the same work.
    Index item_edge(Index part, Index n_parts) const {
        return std::ranges::lower_bound(work_before_, work_before_.back() * part / n_parts) -
               work_before_.begin();
    }

    void lay_out(Span<const Index> batch) {
        batch_ = batch;
        offsets_.assign(1, 0);
        for (const Index user : batch) offsets_.push_back(offsets_.back() + visible(user).size);
        blocks_ = Blocks::of_work(offsets_, block_work, user_cost);
        const auto grow = [](auto& array, Index size) {
            if (length(array) < size) array.resize(size);
        };
        grow(means_, 2 * length(batch) * machine.width);
        grow(redrawn_, offsets_.back());
        grow(shared_gradients_, blocks_.size() * shared_size());
    }

    void run_chains(Block block, std::uint64_t seed, Worker& worker) {
        const Index width = machine.width;
        float* gradient = &shared_gradients_[block.index * shared_size()];
        std::fill_n(gradient, shared_size(), 0.0F);
        worker.counts.resize(2 * cell::random);
        float* data_counts = worker.counts.data();
        float* model_counts = data_counts + cell::random;
        for (Index member = block.begin; member < block.end; ++member) {
            const Visible data = visible(batch_[member]);
            if (member + 1 < length(batch_)) {
                const Visible next = visible(batch_[member + 1]);
                prefetch(next.items, std::min<Index>(next.size, 128));
                prefetch(next.codes, std::min<Index>(next.size, 128));
            }
            cell::Code* redrawn = &redrawn_[offsets_[member]];
            float* data_means = &means_[2 * member * width];
            float* model_means = data_means + width;
            Stream stream(seed, batch_[member]);
            worker.chain.infer_hidden(data, data_means, data_counts);
            for (Index step = 0; step < settings_.cd_steps; ++step) {
                worker.chain.redraw(data, step == 0 ? data_means : model_means, stream, redrawn);
                worker.chain.infer_hidden({data.items, redrawn, data.size}, model_means,
                                          model_counts);
            }
            for (Index k = 0; k < width; k += lanes) {
                const auto up = as_fixed<lanes>(data_means + k);
                const auto down = as_fixed<lanes>(model_means + k);
                for (Index v = 0; v < machine.n_levels; ++v) {
                    as_fixed<lanes>(gradient + v * width + k) +=
                        data_counts[v] * up - model_counts[v] * down;
                }
                as_fixed<lanes>(gradient + bias_at() + k) += up - down;
            }
            for (Index i = 0; i < data.size; ++i) {
                if (cell::is_chosen(data.codes[i])) continue;
                ++gradient[tilt_at() + cell::level(data.codes[i])];
                --gradient[tilt_at() + cell::level(redrawn[i])];
                ++gradient[unchosen_at()];
            }
        }
    }

    void update_shared() {
        const auto of_block = [&](Index block) {
            return as_array(&shared_gradients_[block * shared_size()], shared_size());
        };
        auto gradient = of_block(0);
        for (Index block = 1; block < blocks_.size(); ++block) gradient += of_block(block);
        const auto move = [&](float* values, Index first, Index size, float n_terms) {
            auto velocity = as_array(&shared_velocity_[first], size);
            const float rate = learning_rate_ / (n_terms + settings_.damping);
            velocity = settings_.momentum * velocity + rate * gradient.segment(first, size);
            velocity = velocity + tiny - tiny;
            as_array(values, size) += velocity;
        };
        move(&machine.weights[gradient_.size()], 0, machine.item_size(), offsets_.back());
        move(machine.hidden_bias.data(), bias_at(), machine.n_hidden, length(batch_));
        move(machine.tilt.data(), tilt_at(), machine.n_levels, gradient[unchosen_at()]);
    }

    void update_items(Index first_item, Index end_item, Worker& worker) {
        const Index n_levels = machine.n_levels;
        const Index width = machine.width;
        worker.touched.clear();
        for (Index member = 0; member < length(batch_); ++member) {
            const Visible data = visible(batch_[member]);
            const cell::Code* redrawn = &redrawn_[offsets_[member]];
            const auto place = [&](Index item) {
                return std::lower_bound(data.items, data.items + data.size, item) - data.items;
            };
            const Index begin = first_item == 0 ? 0 : place(first_item);
            const Index end = end_item == machine.n_items ? data.size : place(end_item);
            for (Index i = begin; i < end; ++i) {
                if (batch_counts_[data.items[i]]++ == 0) worker.touched.push_back(data.items[i]);
            }
            const Visible part{data.items + begin, data.codes + begin, end - begin};
            for_each_strip(width, [&](auto strip_width, Index first) {
                constexpr int Width = decltype(strip_width)::value;
                add_statistics<Width>(part, redrawn + begin, &means_[2 * member * width + first],
                                      n_levels, width, gradient_.data() + first);
            });
        }
        for (Index i = 0; i < length(worker.touched); ++i) {
            if (i + 2 < length(worker.touched)) {
                for (const auto* table : {&gradient_, &velocity_, &machine.weights}) {
                    prefetch(&(*table)[worker.touched[i + 2] * machine.item_size()],
                             machine.item_size());
                }
            }
            update_item(worker.touched[i]);
        }
    }

    // The step is the log posterior's gradient times the prior's covariance. A batch carries the
    // same share of the item's prior as it does of the item's ratings.
    void update_item(Index item) {
        const Settings settings = settings_;
        const Index n_levels = machine.n_levels;
        const Index width = machine.width;
        const float count = std::exchange(batch_counts_[item], 0);
        const float decay = settings.weight_decay * count / item_counts_[item];
        const float rate = learning_rate_ / (count + decay + settings.damping);
        const float* line = line_.data();
        float* gradient = &gradient_[item * machine.item_size()];
        float* velocity = &velocity_[item * machine.item_size()];
        float* weights = &machine.weights[item * machine.item_size()];
        for (Index k = 0; k < width; k += lanes) {
            const auto at = [&](float* rows, Index v) {
                return as_fixed<lanes>(rows + v * width + k);
            };
            Lanes slope = Lanes::Zero();
            for (Index v = 0; v < n_levels; ++v) slope += line[v] * at(gradient, v);
            slope *= 1 - settings.roughness;
            for (Index v = 0; v < n_levels; ++v) {
                const Lanes pull =
                    line[v] * slope + settings.roughness * at(gradient, v) - decay * at(weights, v);
                const Lanes step = settings.momentum * at(velocity, v) + rate * pull + tiny - tiny;
                at(velocity, v) = step;
                at(weights, v) += step;
                at(gradient, v).setZero();
            }
        }
    }
};

Trainer::Trainer(const Cells& cells, const Parameters<const float>& start,
                 const Settings& settings) {
    require(settings.batch_size >= 1 && settings.cd_steps >= 1 && settings.damping > 0,
            "the batch size, the number of steps and the damping must be positive");
    state_ = std::make_unique<State>(cells, start, settings);
}

Trainer::~Trainer() = default;

void Trainer::run_epoch(float learning_rate, std::uint64_t seed, int n_threads) {
    state_->run_epoch(learning_rate, seed, n_threads);
}

void Trainer::copy_to(const Parameters<float>& parameters) const {
    state_->machine.copy_to(parameters);
}

}  // namespace nar::rbm
