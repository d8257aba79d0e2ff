// CPT-v: Gibbs sampling with the profiles kept, and the hidden cells' values drawn as counts.
// An unrated cell has likelihood m = sum_v (1 - mu) beta. The table holds log(beta / m) for a known
// cell and log((1 - m) / m) for a withheld one, and every user starts from sum_d log m.
#include <array>

#include "dirichlet/profile.hpp"
#include "dirichlet/sampler.hpp"

namespace nar::dirichlet {
namespace {

constexpr Index panel_work = 131072;  // in cells
constexpr Index task_work = 2048;
constexpr Index user_cost = 24;
constexpr double response_edge = 1e-12;

class Auxiliary final : public Sampler {
  public:
    Auxiliary(const Data& data, const Settings& settings, const Start& start)
        : Sampler(data, settings, start),
          panels_(Blocks::of_work(data.cells.offsets, panel_work, user_cost)),
          counted_as_(labels_) {
        for (double& mu : response_) {
            require(mu >= 0 && mu <= 1, "a probability of being rated is out of range");
            mu = std::clamp(mu, response_edge, 1 - response_edge);
        }
        start_profiles(start.profiles);
        fill_table();
    }

  private:
    void start_profiles(Matrix<const float> given);

    void reassign_users() override;
    void score(Index user, double* logs) const;
    void score_panel(Block panel);
    void reassign_panel(Block panel);
    void draw_profile_from(Index user, Cluster& cluster);
    void update_counts();

    double log_evidence(Cluster& cluster, bool proposed) override;
    void update_parameters() override;
    ProfilePosterior posterior_of(const Cluster& cluster, Index item) const;

    void fill_column(Index column) override;
    void fill_table();
    std::array<double, 2> fill_entries(Index column, Block items);

    Blocks panels_;
    std::vector<double> log_all_unrated_;  // by column
    std::vector<std::int32_t> counted_as_;
    AlignedVector<float> panel_likelihoods_;
    std::vector<double> panel_log_scales_;
};

void Auxiliary::start_profiles(Matrix<const float> given) {
    const Index n_levels = data_.n_levels();
    require(given.rows == 0 || (given.rows == n_columns() - data_.n_leans() &&
                                given.cols == data_.n_items() * n_levels),
            "each cluster needs a profile");
    for (Index k = 0; k < n_columns(); ++k) {
        if (!is_new(k) && given.rows == 0) {
            log_evidence(clusters_[k], true);
            continue;
        }
        for (Index item = 0; item < data_.n_items(); ++item) {
            for (Index v = 0; v < n_levels; ++v) {
                // A user's likelihood is linear in beta, so the prior mean stands for a new
                // cluster.
                const Index slot = data_.first_slot(item) + v;
                const double probability =
                    is_new(k) ? data_.prior(k)[slot] / data_.prior(k)[data_.extra_slot(item)]
                              : given(k - data_.n_leans(), item * n_levels + v);
                require(probability > 0 && probability <= 1, "a profile is out of range");
                clusters_[k].profile[slot] = static_cast<float>(probability);
            }
        }
    }
}

// The profiles do not change with the users' moves, so a panel of users is scored in parallel.
// Only the draws, which need the clusters' sizes as they stand, are made in turn.
void Auxiliary::reassign_users() {
    counted_as_ = labels_;
    for (Index panel = 0; panel < panels_.size(); ++panel) {
        score_panel(panels_[panel]);
        reassign_panel(panels_[panel]);
    }
    update_counts();
}

void Auxiliary::score(Index user, double* logs) const {
    std::copy_n(log_all_unrated_.begin(), n_columns(), logs);
    add_rows(table(), data_.slots_of(user), logs);
}

void Auxiliary::score_panel(Block panel) {
    panel_likelihoods_.resize(std::max(length(panel_likelihoods_), panel.size() * width_));
    panel_log_scales_.resize(panel.size());
    const auto offsets = data_.cells.offsets.subspan(panel.begin, panel.size() + 1);
    parallel_for(Blocks::of_work(offsets, task_work, user_cost), n_threads_, [&](Block task, int) {
        AlignedVector<double> logs(width_);
        for (Index i = task.begin; i < task.end; ++i) {
            score(panel.begin + i, logs.data());
            panel_log_scales_[i] = exponentiate(logs.data(), &panel_likelihoods_[i * width_]);
        }
    });
}

void Auxiliary::reassign_panel(Block panel) {
    const Index scored_width = width_;
    std::vector<Index> newborn;
    for (Index i = 0; i < panel.size(); ++i) {
        const Index user = panel.begin + i;
        const float* likelihoods = &panel_likelihoods_[i * scored_width];
        resize(labels_[user], -1);
        if (!newborn.empty()) {
            std::fill(std::copy_n(likelihoods, scored_width, likelihoods_.begin()),
                      likelihoods_.end(), 0.0F);
            likelihoods = likelihoods_.data();
        }
        for (const Index column : newborn) {
            if (clusters_[column].size == 0) continue;
            double log_ratio = log_all_unrated_[column] - panel_log_scales_[i];
            for (const auto slot : data_.slots_of(user)) log_ratio += entry(slot, column);
            likelihoods_[column] = std::exp(static_cast<float>(std::clamp(log_ratio, -80.0, 80.0)));
        }
        Index to = draw_column(likelihoods, panel_log_scales_[i]);
        if (to < 0) {
            score(user, logs_.data());
            to = draw_column_from_logs(logs_.data());
        }
        if (is_new(to)) {
            to = open_column(to);
            draw_profile_from(user, clusters_[to]);
            fill_column(to);
            if (std::ranges::count(newborn, to) == 0) newborn.push_back(to);
        }
        resize(to, 1);
        labels_[user] = static_cast<std::int32_t>(to);
    }
}

// Each hidden cell of the user gets a value first. Fractional counts would be biased.
void Auxiliary::draw_profile_from(Index user, Cluster& cluster) {
    const Cells& cells = data_.cells;
    const Index n_levels = data_.n_levels();
    std::vector<double> shapes(n_levels);
    std::vector<double> odds(n_levels);
    Index next = cells.begin(user);
    for (Index item = 0; item < data_.n_items(); ++item) {
        const bool stored = next < cells.end(user) && cells.columns[next] == item;
        const cell::Code code = stored ? cells.codes[next++] : cell::withheld;
        for (Index v = 0; v < n_levels; ++v) {
            shapes[v] = data_.prior(cluster.lean)[data_.first_slot(item) + v];
            odds[v] = shapes[v] * (stored ? response_[v] : 1 - response_[v]);
        }
        ++shapes[cell::is_known(code) ? cell::level(code)
                                      : stream_.categorical(odds.data(), n_levels)];
        const Span<float> profile(&cluster.profile[data_.first_slot(item)], n_levels);
        draw_dirichlet(shapes.data(), profile, stream_);
    }
}

void Auxiliary::update_counts() {
    std::vector<std::vector<Index>> movers(n_columns());
    for (Index user = 0; user < data_.n_users(); ++user) {
        if (labels_[user] == counted_as_[user]) continue;
        movers[labels_[user]].push_back(user);
        movers[counted_as_[user]].push_back(user);
    }
    parallel_for(n_columns(), n_threads_, [&](Index k, int) {
        for (const Index user : movers[k]) count(clusters_[k], user, labels_[user] == k ? 1 : -1);
    });
}

ProfilePosterior Auxiliary::posterior_of(const Cluster& cluster, Index item) const {
    const Index first = data_.first_slot(item);
    return {&data_.prior(cluster.lean)[first], &cluster.counts[first], cluster.size, response_};
}

double Auxiliary::log_evidence(Cluster& cluster, bool proposed) {
    const std::uint64_t key = stream_.bits();
    std::array<double, 1> total{};
    parallel_sum(data_.item_blocks, n_threads_, total, [&](Block items, int, Span<double> sum) {
        Stream stream(key, items.index);
        sum[0] = data_.log_marginal(cluster.counts, cluster.lean, items);
        for (Index item = items.begin; item < items.end; ++item) {
            float* profile = &cluster.profile[data_.first_slot(item)];
            sum[0] += posterior_of(cluster, item).log_hidden_evidence(profile, proposed, stream);
        }
    });
    return total[0];
}

void Auxiliary::update_parameters() {
    const Index n_levels = data_.n_levels();
    const std::uint64_t key = stream_.bits();
    std::vector<double> hidden(2 * n_levels);  // the unrated cells by level, then the withheld
    parallel_sum(data_.item_blocks, n_threads_, hidden, [&](Block items, int, Span<double> sums) {
        Stream stream(key, items.index);
        for (Cluster& cluster : clusters_) {
            if (cluster.size == 0) continue;
            for (Index item = items.begin; item < items.end; ++item) {
                const Index first = data_.first_slot(item);
                posterior_of(cluster, item)
                    .update(&cluster.profile[first], &cluster.posterior[first], sums.data(),
                            &sums[n_levels], stream);
            }
        }
    });
    for (Index v = 0; v < n_levels && settings_.learn_response; ++v) {
        const double mu = stream_.beta(2 + data_.chosen[v] + hidden[n_levels + v],
                                       2 + data_.random[v] + hidden[v]);
        response_[v] = std::clamp(mu, response_edge, 1 - response_edge);
    }
    fill_table();
}

// Returns these items' share of sum_d log m, and of the members' entries in the table.
std::array<double, 2> Auxiliary::fill_entries(Index column, Block items) {
    const Cluster& cluster = clusters_[column];
    double log_unrated = 0;
    double members = 0;
    for (Index item = items.begin; item < items.end; ++item) {
        const Index first = data_.first_slot(item);
        double rated = 1e-30;
        double unrated = 1e-30;
        for (Index v = 0; v < data_.n_levels(); ++v) {
            rated += response_[v] * cluster.profile[first + v];
            unrated += (1 - response_[v]) * cluster.profile[first + v];
        }
        log_unrated += std::log(unrated);
        const auto fill = [&](Index slot, double likelihood) {
            entry(slot, column) = std::log(static_cast<float>(likelihood / unrated));
            members += static_cast<double>(cluster.counts[slot]) * entry(slot, column);
        };
        for (Index slot = first; slot < data_.extra_slot(item); ++slot) {
            fill(slot, std::max(cluster.profile[slot], 1e-30F));
        }
        fill(data_.extra_slot(item), rated);
    }
    return {log_unrated, members};
}

void Auxiliary::fill_column(Index column) {
    log_all_unrated_.resize(std::max(length(log_all_unrated_), n_columns()));
    log_all_unrated_[column] = fill_entries(column, {0, 0, data_.n_items()})[0];
}

void Auxiliary::fill_table() {
    std::vector<double> totals(n_columns() + 1);  // by column, and then the log-likelihood
    parallel_sum(data_.item_blocks, n_threads_, totals, [&](Block items, int, Span<double> sums) {
        for (Index k = 0; k < n_columns(); ++k) {
            if (!is_new(k) && clusters_[k].size == 0) continue;
            const auto [log_unrated, members] = fill_entries(k, items);
            sums[k] = log_unrated;
            sums.back() += members + clusters_[k].size * log_unrated;
        }
    });
    log_given_partition_ = totals.back() + log_known_responses();
    for (Index k = data_.n_leans(); k < n_columns(); ++k) {
        if (clusters_[k].size == 0) totals[k] = impossible;
    }
    log_all_unrated_ = std::move(totals);
}

}  // namespace

std::unique_ptr<Chain> auxiliary_chain(const Data& data, const Settings& settings,
                                       const Start& start) {
    require(data.with_selection, "the data are laid out for the other sampler");
    return std::make_unique<Auxiliary>(data, settings, start);
}

}  // namespace nar::dirichlet
