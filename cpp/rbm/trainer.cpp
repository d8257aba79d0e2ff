// A batch takes two parallel passes. The first runs the chains, in shards of users that the data
// alone decide. In the second each thread moves a range of items.
//
// With few items each thread sums a gradient of its own in the first pass, and little goes between
// cores. With many, merging those would cost more than the chains, so the second pass does the
// sums. They are exact either way.
#include "rbm/trainer.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "rbm/ascent.hpp"

namespace nar::rbm {
namespace {

// Work is counted in cells.
constexpr Index user_cost = 12;
constexpr Index item_cost = 10;           // of moving an item, in the second pass
constexpr Index least_shard_work = 2048;  // less is not worth handing to another thread
constexpr Index merge_cost = 32;          // of an item, between two threads
constexpr Index most_shards = 32;

// Where `part` starts, of `n_parts` with equal shares of a running total.
Index part_edge(Span<const Index> running, Index part, Index n_parts) {
    const Index wanted = running.front() + (running.back() - running.front()) * part / n_parts;
    return std::ranges::lower_bound(running, wanted) - running.begin();
}

void prefetch_cells(Visible cells) {
    prefetch(cells.items, std::min<Index>(cells.size, 128));
    prefetch(cells.codes, std::min<Index>(cells.size, 128));
}

struct Shard {
    SharedGradient gradient;
    Index begin = 0;
    Index end = 0;
};

struct alignas(64) Worker {
    std::vector<std::int32_t> touched;  // items
    bool stale = false;                 // other threads have moved the weights since its last shard
};

}  // namespace

class Trainer::State {
  public:
    State(const Cells& cells, const Parameters<const float>& start, const Settings& settings)
        : machine(start),
          ascent_(machine, settings),
          cd_steps_(settings.cd_steps),
          batch_size_(std::min(settings.batch_size, cells.n_rows() + 1)),
          n_ratings_(machine.n_items) {
        require(std::ranges::all_of(cells.codes, cell::is_known), "a cell is withheld");
        for (Index user = 0; user < cells.n_rows(); ++user) {
            const Visible row = Visible::of(cells, user);
            const auto* end = row.items + row.size;
            require(std::adjacent_find(row.items, end, std::greater_equal()) == end,
                    "a row's items must ascend");
            if (row.size > 0) users_.push_back(row);
        }
        n_batches_ = std::max<Index>(length(users_) - 1, 0) / batch_size_ + 1;
        for (const auto item : cells.columns) ++n_ratings_[item];
        batch_work_ = (cells.n_cells() + user_cost * length(users_)) / n_batches_;
        // A power of two, which the usual numbers of threads share out evenly.
        const Index n_shards = std::clamp<Index>(batch_work_ / least_shard_work, 1, most_shards);
        shards_.assign(std::bit_floor<std::size_t>(n_shards), {SharedGradient(machine)});
    }

    void run_epoch(float learning_rate, std::uint64_t seed, int n_threads) {
        const Index n_users = length(users_);
        Stream stream(seed);
        for (Index i = n_users - 1; i > 0; --i) std::swap(users_[i], users_[stream.below(i + 1)]);
        const int team = static_cast<int>(std::min<Index>(n_threads, length(shards_)));
        if (team != length(workers_)) equip(team);
        learning_rate_ = learning_rate;
        for (Index batch = 0; batch < n_batches_; ++batch) {
            lay_out(batch * n_users / n_batches_, (batch + 1) * n_users / n_batches_);
            parallel_for(length(shards_), team, [&](Index shard, int thread) {
                run_chains(shards_[shard], Stream(seed, batch, shard), thread);
            });
            parallel_for(team, team, [&](Index part, int) {
                if (part == 0) move_shared();
                move_items(part);
            });
        }
    }

    Machine machine;

  private:
    Ascent ascent_;
    Index cd_steps_;
    Index batch_size_;
    Index n_batches_ = 0;
    Index batch_work_ = 0;
    float learning_rate_ = 0;
    std::vector<Visible> users_;    // those with a cell, in the order of this epoch
    std::vector<Index> n_ratings_;  // for each item
    std::vector<Index> item_work_;  // of the second pass, as a running total
    std::vector<Shard> shards_;
    std::vector<Worker> workers_;
    std::vector<ItemGradient> gradients_;  // one, or one for each worker; zero between batches

    std::vector<Visible> batch_;    // a copy, so that only one core holds what is shuffled
    std::vector<Index> user_work_;  // a running total
    AlignedVector<float> means_;
    std::vector<cell::Code> redrawn_;

    bool first_pass_sums() const { return gradients_.size() == workers_.size(); }
    bool names_most_items() const { return batch_work_ >= 2 * machine.n_items * length(workers_); }
    Index cells_before(Index member) const { return user_work_[member] - user_cost * member; }

    void equip(int team) {
        workers_.resize(team);
        const bool few_items = batch_work_ >= merge_cost * machine.n_items * team;
        gradients_.assign(few_items ? team : 1, ItemGradient(machine, batch_size_));
        item_work_.assign(1, 0);
        for (const Index count : n_ratings_) {
            const Index moves = item_cost * std::min(count, n_batches_);
            item_work_.push_back(item_work_.back() + moves + (first_pass_sums() ? 0 : count));
        }
    }

    void lay_out(Index first_user, Index end_user) {
        batch_.assign(users_.begin() + first_user, users_.begin() + end_user);
        user_work_.assign(1, 0);
        for (const Visible& user : batch_) {
            user_work_.push_back(user_work_.back() + user.size + user_cost);
        }
        for (Index shard = 0; shard < length(shards_); ++shard) {
            shards_[shard].begin = part_edge(user_work_, shard, length(shards_));
            shards_[shard].end = part_edge(user_work_, shard + 1, length(shards_));
        }
        means_.resize(std::max(length(means_), 2 * length(batch_) * machine.width));
        redrawn_.resize(std::max(length(redrawn_), cells_before(length(batch_))));
        for (Worker& worker : workers_) {
            worker.touched.clear();
            worker.stale = workers_.size() > 1;
        }
    }

    // Scratch space is allocated here, by its thread, which keeps it away from that of the others.
    void run_chains(Shard& shard, Stream stream, int thread) {
        if (std::exchange(workers_[thread].stale, false) && names_most_items()) {
            prefetch(machine.weights.data(), length(machine.weights));  // faster than at random
        }
        for (Index member = shard.begin; member < std::min(shard.begin + 2, shard.end); ++member) {
            prefetch_cells(batch_[member]);
        }
        Chain chain(machine);
        SharedGradient shared(machine);
        for (Index member = shard.begin; member < shard.end; ++member) {
            if (member + 2 < shard.end) prefetch_cells(batch_[member + 2]);
            const Contrast contrast = chain.run(batch_[member], cd_steps_, stream);
            shared.add(contrast, chain.counts());
            if (first_pass_sums()) {
                gradients_[thread].add(contrast, workers_[thread].touched);
            } else {
                std::copy_n(contrast.means, 2 * machine.width, &means_[2 * member * machine.width]);
                std::copy_n(contrast.redrawn, contrast.data.size, &redrawn_[cells_before(member)]);
            }
        }
        // A copy leaves the scratch space with this thread.
        shard.gradient = shared;  // NOLINT(performance-use-std-move)
    }

    void move_shared() {
        SharedGradient& total = shards_.front().gradient;
        for (Index shard = 1; shard < length(shards_); ++shard) total.add(shards_[shard].gradient);
        ascent_.move_shared(total, length(batch_), cells_before(length(batch_)), learning_rate_);
    }

    void move_items(Index part) {
        const Index team = length(workers_);
        ItemGradient& total = gradients_[first_pass_sums() ? part : 0];
        std::vector<std::int32_t>& touched = workers_[part].touched;
        const Index first = part_edge(item_work_, part, team);
        const Index end = part_edge(item_work_, part + 1, team);
        if (!first_pass_sums()) sum_users(first, end, touched);
        for (ItemGradient& other : gradients_) {
            if (&other != &total) total.take(other, first, end);
        }
        if (names_most_items()) {  // list them again, in the order of memory
            touched.clear();
            for (Index item = first; item < end; ++item) {
                if (total.n_cells(item) > 0) touched.push_back(item);
            }
        }
        for (Index i = 0; i < length(touched); ++i) {
            if (i + 2 < length(touched)) {
                prefetch(total.of_item(touched[i + 2]), machine.item_size());
                ascent_.prefetch_item(touched[i + 2]);
            }
            ascent_.move_item(touched[i], total, n_ratings_[touched[i]], learning_rate_);
            total.clear(touched[i]);
        }
    }

    void sum_users(Index first, Index end, std::vector<std::int32_t>& touched) {
        for (Index member = 0; member < length(batch_); ++member) {
            if (member + 2 < length(batch_)) prefetch_cells(batch_[member + 2]);
            const Contrast contrast{batch_[member], &redrawn_[cells_before(member)],
                                    &means_[2 * member * machine.width]};
            gradients_.front().add(contrast.within(first, end), touched);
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
