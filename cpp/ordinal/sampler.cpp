#include "ordinal/sampler.hpp"

#include <numeric>

#include "core/parallel.hpp"
#include "ordinal/items.hpp"
#include "ordinal/users.hpp"

namespace nar::ordinal {
namespace {

enum Purpose { for_users, for_items };

constexpr Index users_per_band = 4096;
constexpr Index row_cost = 16;  // in ratings

// Runs of rows with about equal work. `offsets` has an entry for every `rows_each` rows.
Blocks tasks_of(Span<const Index> offsets, Index rows_each) {
    const Index work = offsets.back() + row_cost * rows_each * length(offsets);
    return Blocks::of_work(offsets, std::max<Index>(4096, work / 64), row_cost * rows_each);
}

// Runs of items that start at multiples of `step`.
class ItemTasks {
  public:
    ItemTasks() = default;

    ItemTasks(Span<const Index> offsets, Index step) : n_items_(length(offsets) - 1), step_(step) {
        std::vector<Index> starts;
        for (Index item = 0; item < n_items_; item += step) starts.push_back(offsets[item]);
        starts.push_back(offsets.back());
        blocks_ = tasks_of(starts, step);
    }

    const Blocks& blocks() const { return blocks_; }

    template <class Body>
    void for_each_batch(Block task, const Body& body) const {
        const Index end = std::min(task.end * step_, n_items_);
        for (Index item = task.begin * step_; item < end; item += batch_size) {
            body(Block{task.index, item, std::min(item + batch_size, end)});
        }
    }

  private:
    Index n_items_ = 0;
    Index step_ = 1;
    Blocks blocks_;
};

// The cells of a run of users, in batches by user and in rows by item. The items read these users'
// vectors and latent values at random, so a band is kept small enough for the cache.
struct Band {
    Index number = 0;
    std::vector<std::int32_t> users;  // those with the most ratings first
    std::vector<Index> slots;         // where each batch's latent values start
    std::vector<Index> offsets;
    std::vector<std::int32_t> raters;   // positions in `users`
    std::vector<std::uint32_t> places;  // of the latent values
    Blocks user_tasks;
    ItemTasks item_tasks;

    void index(const Cells& cells, Block block, Index n_items, Index item_step) {
        number = block.index;
        const auto size_of = [&](Index user) { return cells.end(user) - cells.begin(user); };
        users.resize(block.size());
        std::iota(users.begin(), users.end(), block.begin);
        std::ranges::stable_sort(users, std::greater{}, size_of);
        slots = {0};
        for (Index i = 0; i < length(users); i += batch_size) {
            slots.push_back(slots.back() + batch_size * size_of(users[i]));
        }
        require(slots.back() <= UINT32_MAX, "a band of users has too many ratings");

        const Index first = cells.begin(block.begin);
        const Index n_cells = cells.begin(block.end) - first;
        offsets.assign(n_items + 1, 0);
        for (const auto item : cells.columns.subspan(first, n_cells)) ++offsets[item + 1];
        std::exclusive_scan(offsets.begin() + 1, offsets.end(), offsets.begin() + 1, Index{0});
        raters.resize(n_cells);
        places.resize(n_cells);
        for (Index position = 0; position < length(users); ++position) {
            const Index user = users[position];
            Index slot = slots[position / batch_size] + position % batch_size;
            for (Index i = cells.begin(user); i < cells.end(user); ++i, slot += batch_size) {
                require(cell::is_known(cells.codes[i]), "withheld cells must be left out");
                const Index place = offsets[cells.columns[i] + 1]++;
                raters[place] = static_cast<std::int32_t>(position);
                places[place] = static_cast<std::uint32_t>(slot);
            }
        }
        user_tasks = tasks_of(slots, batch_size);
        item_tasks = ItemTasks(offsets, item_step);
    }

    Span<const std::int32_t> batch(Index i) const {
        const auto rest = Span<const std::int32_t>(users).subspan(i * batch_size);
        return rest.first(std::min<Index>(batch_size, length(rest)));
    }

    SparseRows by_item() const { return {offsets, raters, length(users)}; }
};

// sums_of(batch, thread) gives the sums of a batch of items.
template <class Sums>
void draw_items(const ItemTasks& tasks, const Drawn& items, Draw draw, const Sums& sums_of) {
    const SumsLayout layout(items.vectors.cols - 1);
    const auto draw_task = [&](Block task, int thread, Span<double> moments) {
        Stream stream(draw.seed, for_items, task.index);
        RowBatch rows(items, layout.width);
        ItemDraw conditional(layout);
        std::array<std::int32_t, batch_size> members{};
        tasks.for_each_batch(task, [&](Block batch) {
            std::iota(members.begin(), members.end(), batch.begin);
            rows.load(Span<const std::int32_t>(members).first(batch.size()), stream);
            conditional.draw(sums_of(batch, thread), batch.size(), rows, items.prior,
                             draw.overshoot);
            rows.store(1);
        });
        rows.add_moments_to(moments.data());
    };
    parallel_sum(tasks.blocks(), draw.n_threads,
                 Span<double>(items.moments.data, items.moments.size()), draw_task);
}

}  // namespace

class Sampler::Workspace {
  public:
    Workspace(const Cells& cells, Index n_items, Index n_factors, int n_threads)
        : cells_(cells),
          layout_(n_factors),
          n_items_(n_items),
          items_(n_items + 1, layout_.width),
          scratch_(n_threads, Scratch(layout_, items_)) {
        const Index n_sums = n_items * layout_.size();
        keeps_sums_ = 5 * cells.n_cells() >= n_sums;
        // A band must have enough cells to pay for reading and writing every item's sums.
        const Index least = 3 * n_sums / 2;
        const Index n_users = cells.n_rows();
        bands_.resize(
            std::max<Index>(1, std::min(cells.n_cells() / least, n_users / users_per_band)));
        const Index n_bands = length(bands_);
        parallel_for(n_bands, n_threads, [&](Index i, int) {
            const Block users{i, n_users * i / n_bands, n_users * (i + 1) / n_bands};
            bands_[i].index(cells, users, n_items, keeps_sums_ ? 1 : batch_size);
        });
        users_ = Table(n_users / n_bands + 1 + batch_size, layout_.width);
        const auto n_slots = [](const Band& band) { return band.slots.back(); };
        targets_.resize(n_slots(*std::ranges::max_element(bands_, {}, n_slots)) / batch_size + 1);
    }

    void log_likelihoods(const Scores& scores, Thresholds proposed, Index stride,
                         Span<double> by_level, int n_threads) {
        copy_items(scores);
        const std::array<Intervals, 2> candidates{Intervals(scores.thresholds),
                                                  Intervals(proposed)};
        for (const Band& band : bands_) {
            const auto sum_task = [&](Block task, int thread, Span<double> partial) {
                UserPass& pass = scratch_[thread].users;
                Batches vectors(1 + layout_.width);
                for (Index batch = task.begin; batch < task.end; ++batch) {
                    if (batch % stride != stride / 2) continue;
                    fetch_batch(band, batch + stride, scores.users);
                    load_rows(scores.users, band.batch(batch), vectors);
                    pass.start(cells_, band.batch(batch), scores.tau);
                    pass.add_log_likelihoods(vectors, candidates, partial);
                }
            };
            parallel_sum(band.user_tasks, team(n_threads), by_level, sum_task);
        }
    }

    UserTotals draw(const Scores& scores, const Users& users, const Drawn& items, Draw draw) {
        if (keeps_sums_) {
            sums_.resize(n_items_ * layout_.size());
            const Matrix<float> sums{sums_.data(), n_items_, layout_.size()};
            UserTotals totals = draw_and_sum(scores, users, sums, draw);
            draw_from_sums(sums, items, draw);
            return totals;
        }
        // The sums would outweigh the cells, so each batch's are used as soon as they are made.
        const Band& band = bands_[0];
        draw.n_threads = team(draw.n_threads);
        copy_items(scores);
        UserTotals totals{};
        draw_users(band, scores, users, draw, totals);
        draw_items(band.item_tasks, items, draw, [&](Block batch, int thread) {
            float* const sums = scratch_[thread].sums.data();
            sum_items(band, batch, scratch_[thread], sums);
            return sums;
        });
        return totals;
    }

    UserTotals draw_and_sum(const Scores& scores, const Users& users, Matrix<float> sums,
                            Draw draw) {
        draw.n_threads = team(draw.n_threads);
        copy_items(scores);
        UserTotals totals{};
        for (const Band& band : bands_) {
            draw_users(band, scores, users, draw, totals);
            parallel_for(band.item_tasks.blocks(), draw.n_threads, [&](Block task, int thread) {
                band.item_tasks.for_each_batch(task, [&](Block batch) {
                    sum_items(band, batch, scratch_[thread], sums.row(batch.begin));
                });
            });
        }
        return totals;
    }

  private:
    struct Scratch {
        UserPass users;
        ItemSums items;
        AlignedVector<float> sums;

        Scratch(SumsLayout layout, const Table& table)
            : users(table, layout.n_factors), items(layout), sums(batch_size * layout.size()) {}
    };

    int team(int n_threads) const { return std::min<int>(n_threads, length(scratch_)); }

    void copy_items(const Scores& scores) {
        for (Index item = 0; item < n_items_; ++item) {
            const float* const vector = scores.items.row(item);
            items_.extra[item] = vector[0];
            std::copy_n(vector + 1, layout_.n_factors, &items_.factors[item * layout_.width]);
        }
    }

    // A batch's users lie all over the band, so their rows are fetched while the last is drawn.
    template <class... Rows>
    void fetch_batch(const Band& band, Index batch, const Rows&... tables) const {
        if (batch + 1 >= length(band.slots)) return;
        for (const Index user : band.batch(batch)) {
            const Index first = cells_.begin(user);
            prefetch_start(cells_.columns.data() + first, cells_.end(user) - first);
            prefetch_start(cells_.codes.data() + first, cells_.end(user) - first);
            (prefetch_start(tables.row(user), tables.cols), ...);
        }
    }

    // Leaves what the items need in targets_ and users_.
    void draw_users(const Band& band, const Scores& scores, const Users& users, Draw draw,
                    UserTotals& totals) {
        const Intervals intervals(scores.thresholds);
        const Index n_moments = users.moments.size();
        const std::array fields{&totals.log_likelihood, &totals.tau, &totals.log_tau,
                                &totals.bias_score, &totals.bias_information};
        std::vector<double> sums(n_moments + fields.size());
        const auto draw_task = [&](Block task, int thread, Span<double> partial) {
            UserPass& pass = scratch_[thread].users;
            Stream stream(draw.seed, for_users, band.number, task.index);
            RowBatch rows(users, layout_.width);
            for (Index batch = task.begin; batch < task.end; ++batch) {
                const auto members = band.batch(batch);
                fetch_batch(band, batch + 1, users.vectors, users.features);
                rows.load(members, stream);
                pass.start(cells_, members, users.tau);
                partial[n_moments] += pass.draw_latent_values(rows.vectors, intervals, stream);
                pass.draw_tau(rows, users.noise, stream);
                pass.draw_vectors(rows, users.prior, draw.overshoot);
                pass.write_for_items(rows, &targets_[band.slots[batch] / batch_size], users_,
                                     batch * batch_size);
                rows.store(pass.root_tau());
                for (Index lane = 0; lane < length(members); ++lane) {
                    users.tau[members[lane]] = pass.tau()[lane];
                }
                partial[n_moments + 1] += (rows.used * pass.tau()).sum();
                partial[n_moments + 2] += (rows.used * pass.tau().log()).sum();
                partial[n_moments + 3] += pass.bias_score().sum();
                partial[n_moments + 4] += pass.bias_information().sum();
            }
            rows.add_moments_to(partial.data());
        };
        parallel_sum(band.user_tasks, draw.n_threads, sums, draw_task);
        for (Index i = 0; i < n_moments; ++i) users.moments.data[i] += sums[i];
        for (Index i = 0; i < length(fields); ++i) *fields[i] += sums[n_moments + i];
    }

    // The first band starts the sums, and the others add to them.
    void sum_items(const Band& band, Block batch, Scratch& scratch, float* sums) const {
        if (band.number == 0) std::fill_n(sums, batch.size() * layout_.size(), 0.0F);
        scratch.items.add({band.by_item(), batch, users_, band.places, targets_[0].data()}, sums);
    }

    Cells cells_;
    SumsLayout layout_;
    Index n_items_;
    Table items_;
    Table users_;
    Batches targets_;
    std::vector<Scratch> scratch_;
    std::vector<Band> bands_;
    bool keeps_sums_ = false;
    AlignedVector<float> sums_;
};

Sampler::Sampler(const Cells& cells, Index n_items, Index n_factors, int n_threads)
    : workspace_(std::make_unique<Workspace>(cells, n_items, n_factors, n_threads)) {}

Sampler::~Sampler() = default;

void Sampler::log_likelihoods(const Scores& scores, Thresholds proposed, Index stride,
                              Span<double> by_level, int n_threads) {
    workspace_->log_likelihoods(scores, proposed, stride, by_level, n_threads);
}

UserTotals Sampler::draw(const Scores& scores, const Users& users, const Drawn& items, Draw draw) {
    return workspace_->draw(scores, users, items, draw);
}

UserTotals Sampler::draw_and_sum(const Scores& scores, const Users& users, Matrix<float> sums,
                                 Draw draw) {
    return workspace_->draw_and_sum(scores, users, sums, draw);
}

void pair_scores(Matrix<const float> users, Matrix<const float> items,
                 Span<const std::int32_t> rows, Span<const std::int32_t> columns,
                 Span<double> scores, int n_threads) {
    parallel_for(Blocks::of_size(length(scores), 8192), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) {
            const float* const user = users.row(rows[i]);
            const float* const item = items.row(columns[i]);
            scores[i] =
                std::inner_product(user + 1, user + users.cols, item + 1, user[0] + item[0]);
        }
    });
}

void draw_from_sums(Matrix<const float> sums, const Drawn& items, Draw draw) {
    const std::vector<Index> no_cells(sums.rows + 1);
    draw_items(ItemTasks(no_cells, batch_size), items, draw,
               [&](Block batch, int) { return sums.row(batch.begin); });
}

}  // namespace nar::ordinal
