// Selection ignored: Gibbs sampling with the profiles integrated out. With counts c that leave the
// user out, a cluster's likelihood is prod_d (c[x_d,d] + phi[x_d,d]) / sum_v (c[v,d] + phi[v,d]).
// The table holds the logs of the numerators, and minus those of the denominators.
#include "dirichlet/log_product.hpp"
#include "dirichlet/sampler.hpp"

namespace nar::dirichlet {
namespace {

class Collapsed final : public Sampler {
  public:
    Collapsed(const Data& data, const Settings& settings, const Start& start)
        : Sampler(data, settings, start) {
        for (Index column = 0; column < n_columns(); ++column) fill_column(column);
    }

  private:
    void reassign_users() override {
        for (Index user = 0; user < data_.n_users(); ++user) {
            const Index from = labels_[user];
            std::ranges::fill(logs_, 0);
            add_rows(table(), data_.slots_of(user), logs_.data());
            logs_[from] = log_likelihood_without(user);
            resize(from, -1);
            Index to = draw_column_from_logs(logs_.data());
            if (is_new(to)) {
                to = open_column(to);
                fill_column(to);
            }
            resize(to, 1);
            if (to == from) continue;
            recount(from, user, -1);
            recount(to, user, 1);
            labels_[user] = static_cast<std::int32_t>(to);
        }
    }

    // Most users stay where they are, so the table is not changed to take one out.
    double log_likelihood_without(Index user) const {
        const auto& counts = clusters_[labels_[user]].counts;
        const auto& prior = data_.prior(clusters_[labels_[user]].lean);
        const auto others = [&](Index slot) { return prior[slot] + (counts[slot] - 1); };
        const auto slots = data_.slots_of(user);
        LogProduct likelihood;
        for (Index i = 0; i < length(slots); i += 2) {
            likelihood.times(others(slots[i]) / others(slots[i + 1]));
        }
        return likelihood.log();
    }

    float log_count(Index slot, Index column) const {
        const Cluster& cluster = clusters_[column];
        return std::log(static_cast<float>(data_.prior(cluster.lean)[slot] + cluster.counts[slot]));
    }

    void recount(Index column, Index user, int change) {
        count(clusters_[column], user, change);
        const auto slots = data_.slots_of(user);
        for (Index i = 0; i < length(slots); i += 2) {
            entry(slots[i], column) = log_count(slots[i], column);
            entry(slots[i + 1], column) = -log_count(slots[i + 1], column);
        }
    }

    void fill_column(Index column) override {
        for (Index slot = 0; slot < data_.n_slots(); ++slot) {
            entry(slot, column) = log_count(slot, column);
        }
        for (Index item = 0; item < data_.n_items(); ++item) {
            entry(data_.extra_slot(item), column) *= -1;
        }
    }

    double log_evidence(Cluster& cluster, bool) override {
        return data_.log_marginal(cluster.counts, cluster.lean, {0, 0, data_.n_items()});
    }

    void update_parameters() override {
        log_given_partition_ = 0;
        for (Cluster& cluster : clusters_) {
            if (cluster.size > 0) log_given_partition_ += log_evidence(cluster, false);
        }
    }
};

}  // namespace

std::unique_ptr<Chain> collapsed_chain(const Data& data, const Settings& settings,
                                       const Start& start) {
    require(!data.with_selection, "the data are laid out for the other sampler");
    return std::make_unique<Collapsed>(data, settings, start);
}

}  // namespace nar::dirichlet
