#include "ordinal/sampler.hpp"

#include <numeric>

#include "core/parallel.hpp"
#include "ordinal/conditionals.hpp"
#include "ordinal/row_sums.hpp"

namespace nar::ordinal {
namespace {

enum Purpose { for_users, for_items };

constexpr Index users_per_band = 16384;

// Runs of rows with about equal work, which start at multiples of `step`.
class Tasks {
  public:
    Tasks() = default;

    Tasks(Span<const Index> offsets, Block rows, Index step) : rows_(rows), step_(step) {
        constexpr Index row_cost = 32;
        std::vector<Index> starts;
        for (Index row = rows.begin; row < rows.end; row += step) starts.push_back(offsets[row]);
        starts.push_back(offsets[rows.end]);
        const Index work = starts.back() - starts.front() + row_cost * rows.size();
        blocks_ = Blocks::of_work(starts, std::max<Index>(4096, work / 128), row_cost * step);
    }

    const Blocks& blocks() const { return blocks_; }

    template <class Body>
    void for_each_batch(Block task, const Body& body) const {
        const Index end = std::min(rows_.begin + task.end * step_, rows_.end);
        for (Index row = rows_.begin + task.begin * step_; row < end; row += batch_size) {
            body(Block{task.index, row, std::min(row + batch_size, end)});
        }
    }

  private:
    Block rows_{};
    Index step_ = 1;
    Blocks blocks_;
};

Span<const double> vector_of(Matrix<const double> vectors, Index row) {
    return {vectors.row(row), static_cast<std::size_t>(vectors.cols)};
}

// The cells of a run of users, by item. The items read these users' vectors and latent values at
// random, so a band is kept small enough for the cache.
struct Band {
    Block users{};
    Index n_cells = 0;
    std::vector<Index> offsets;
    std::vector<std::int32_t> raters;   // counted from the band's first user
    std::vector<std::uint32_t> places;  // counted from its first cell
    Tasks user_tasks;
    Tasks item_tasks;

    void index(const Cells& cells, Block block, Index n_items, Index item_step) {
        users = block;
        const Index first = cells.begin(block.begin);
        n_cells = cells.begin(block.end) - first;
        require(n_cells <= UINT32_MAX, "a band of users has too many ratings");
        offsets.assign(n_items + 1, 0);
        for (const auto item : cells.columns.subspan(first, n_cells)) ++offsets[item + 1];
        std::exclusive_scan(offsets.begin() + 1, offsets.end(), offsets.begin() + 1, Index{0});
        raters.resize(n_cells);
        places.resize(n_cells);
        for (Index user = block.begin; user < block.end; ++user) {
            for (Index i = cells.begin(user); i < cells.end(user); ++i) {
                require(cell::is_known(cells.codes[i]), "withheld cells must be left out");
                const Index place = offsets[cells.columns[i] + 1]++;
                raters[place] = static_cast<std::int32_t>(user - block.begin);
                places[place] = static_cast<std::uint32_t>(i - first);
            }
        }
        user_tasks = Tasks(cells.offsets, block, batch_size);
        item_tasks = Tasks(offsets, {0, 0, n_items}, item_step);
    }

    SparseRows by_item() const { return {offsets, raters, users.size()}; }
};

// sums_of(batch, thread) gives the sums of a batch of items.
template <class Sums>
void draw_items(const Tasks& tasks, const Drawn& items, Draw draw, const Sums& sums_of) {
    const SumsLayout layout(items.vectors.cols - 1);
    parallel_sum(tasks.blocks(), draw.n_threads,
                 Span<double>(items.moments.data, items.moments.size()),
                 [&](Block task, int thread, Span<double> moments) {
                     Stream stream(draw.seed, for_items, task.index);
                     Conditionals conditionals(layout, items.features.cols);
                     tasks.for_each_batch(task, [&](Block batch) {
                         conditionals.load(items, batch, sums_of(batch, thread));
                         conditionals.draw_vectors(items.prior, draw.overshoot, stream);
                         conditionals.store(items, moments.data());
                     });
                 });
}

}  // namespace

class Sampler::Workspace {
  public:
    Workspace(const Cells& cells, Index n_items, Index n_factors, int n_threads)
        : cells_(cells),
          layout_(n_factors),
          n_items_(n_items),
          items_(n_items, layout_.width),
          users_(0, layout_.width),
          scratch_(n_threads, Scratch(layout_)) {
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
        users_ = Table(n_users / n_bands + 1, layout_.width);
        latent_.resize(std::ranges::max_element(bands_, {}, &Band::n_cells)->n_cells);
    }

    void log_likelihoods(const Scores& scores, Span<double> by_level, int n_threads) {
        prepare(scores);
        for (const Band& band : bands_) {
            parallel_sum(band.user_tasks.blocks(), team(n_threads), by_level,
                         [&](Block task, int thread, Span<double> partial) {
                             Scratch& scratch = scratch_[thread];
                             band.user_tasks.for_each_batch(task, [&](Block batch) {
                                 scratch.pass.add_log_likelihoods(rows_of(scores, batch, scratch),
                                                                  partial);
                             });
                         });
        }
    }

    UserTotals draw(const Scores& scores, const Users& users, const Drawn& items, Draw draw) {
        if (keeps_sums_) {
            sums_.resize(n_items_ * layout_.size());
            const Matrix<float> sums{sums_.data(), n_items_, layout_.size()};
            const UserTotals totals = draw_and_sum(scores, users, sums, draw);
            draw_from_sums(sums, items, draw);
            return totals;
        }
        // The sums would outweigh the cells, so each batch's are used as soon as they are made.
        const Band& band = bands_[0];
        draw.n_threads = team(draw.n_threads);
        prepare(scores);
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
        prepare(scores);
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
        RowPass pass;
        Table users;
        AlignedVector<float> sums;

        explicit Scratch(SumsLayout layout)
            : pass(layout), users(batch_size, layout.width), sums(batch_size * layout.size()) {}
    };

    int team(int n_threads) const { return std::min<int>(n_threads, length(scratch_)); }

    void prepare(const Scores& scores) {
        for (Index item = 0; item < n_items_; ++item) {
            items_.set(item, vector_of(scores.items, item), 1);
        }
        edges_ = edges_by_code(scores.cuts, scores.shift);
    }

    UserRows rows_of(const Scores& scores, Block batch, Scratch& scratch) const {
        for (Index user = batch.begin; user < batch.end; ++user) {
            scratch.users.set(user - batch.begin, vector_of(scores.users, user), scores.tau[user]);
        }
        return {cells_, batch, scratch.users, items_, edges_};
    }

    // Leaves the band's latent values in latent_, and its users in users_.
    void draw_users(const Band& band, const Scores& scores, const Users& users, Draw draw,
                    UserTotals& totals) {
        const Index n_moments = users.moments.size();
        std::vector<double> sums(n_moments + 3);  // and then the fields of UserTotals
        const auto draw_task = [&](Block task, int thread, Span<double> partial) {
            Scratch& scratch = scratch_[thread];
            Stream stream(draw.seed, for_users, band.users.index, task.index);
            Conditionals conditionals(layout_, users.features.cols);
            band.user_tasks.for_each_batch(task, [&](Block batch) {
                const Index place = cells_.begin(batch.begin) - cells_.begin(band.users.begin);
                std::ranges::fill(scratch.sums, 0.0F);
                partial[n_moments] +=
                    scratch.pass.sum_users(rows_of(scores, batch, scratch), scratch.sums.data(),
                                           latent_.data() + place, stream);
                conditionals.load(users, batch, scratch.sums.data());
                conditionals.draw_tau(users.prior, users.noise, users.tau, stream);
                conditionals.draw_vectors(users.prior, draw.overshoot, stream);
                conditionals.store(users, partial.data());
                for (Index user = batch.begin; user < batch.end; ++user) {
                    const double tau = users.tau[user];
                    users_.set(user - band.users.begin, vector_of(users.vectors, user), tau);
                    partial[n_moments + 1] += tau;
                    partial[n_moments + 2] += std::log(tau);
                }
            });
        };
        parallel_sum(band.user_tasks.blocks(), draw.n_threads, sums, draw_task);
        for (Index i = 0; i < n_moments; ++i) users.moments.data[i] += sums[i];
        totals.log_likelihood += sums[n_moments];
        totals.tau += sums[n_moments + 1];
        totals.log_tau += sums[n_moments + 2];
    }

    // The first band starts the sums, and the others add to them.
    void sum_items(const Band& band, Block batch, Scratch& scratch, float* sums) const {
        if (band.users.index == 0) std::fill_n(sums, batch.size() * layout_.size(), 0.0F);
        scratch.pass.sum_items({band.by_item(), batch, users_, band.places, latent_.data()}, sums);
    }

    Cells cells_;
    SumsLayout layout_;
    Index n_items_;
    Table items_;
    Table users_;
    Edges edges_{};
    AlignedVector<float> latent_;
    std::vector<Scratch> scratch_;
    std::vector<Band> bands_;
    bool keeps_sums_ = false;
    AlignedVector<float> sums_;
};

Sampler::Sampler(const Cells& cells, Index n_items, Index n_factors, int n_threads)
    : workspace_(std::make_unique<Workspace>(cells, n_items, n_factors, n_threads)) {}

Sampler::~Sampler() = default;

void Sampler::log_likelihoods(const Scores& scores, Span<double> by_level, int n_threads) {
    workspace_->log_likelihoods(scores, by_level, n_threads);
}

UserTotals Sampler::draw(const Scores& scores, const Users& users, const Drawn& items, Draw draw) {
    return workspace_->draw(scores, users, items, draw);
}

UserTotals Sampler::draw_and_sum(const Scores& scores, const Users& users, Matrix<float> sums,
                                 Draw draw) {
    return workspace_->draw_and_sum(scores, users, sums, draw);
}

void pair_scores(Matrix<const double> users, Matrix<const double> items,
                 Span<const std::int32_t> rows, Span<const std::int32_t> columns,
                 Span<double> scores, int n_threads) {
    parallel_for(Blocks::of_size(length(scores), 8192), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i) {
            const double* const user = users.row(rows[i]);
            const double* const item = items.row(columns[i]);
            scores[i] =
                std::inner_product(user + 1, user + users.cols, item + 1, user[0] + item[0]);
        }
    });
}

void draw_from_sums(Matrix<const float> sums, const Drawn& items, Draw draw) {
    const std::vector<Index> no_cells(sums.rows + 1);
    draw_items(Tasks(no_cells, {0, 0, sums.rows}, batch_size), items, draw,
               [&](Block batch, int) { return sums.row(batch.begin); });
}

}  // namespace nar::ordinal
