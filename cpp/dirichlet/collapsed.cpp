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
            if (is_new(to))
                to = clusters_[from].size == 0 && clusters_[from].lean == to ? from
                                                                             : open_column(to);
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

    // Sets the column's entries at slot(0) ... slot(n - 1) to sign(i) log(c + phi), eight at a
    // time.
    template <class Slot, class Sign>
    void fill_entries(Index column, Index n, const Slot& slot, const Sign& sign) {
        const auto& counts = clusters_[column].counts;
        const auto& prior = data_.prior(clusters_[column].lean);
        logs_of_counts_.resize(std::max(length(logs_of_counts_), padded(n)));
        float* logs = logs_of_counts_.data();
        for (Index i = 0; i < n; ++i)
            logs[i] = static_cast<float>(prior[slot(i)] + counts[slot(i)]);
        std::fill(logs + n, logs + padded(n), 1.0F);
        for (Index i = 0; i < n; i += lanes)
            as_fixed<lanes>(logs + i) = as_fixed<lanes>(logs + i).log();
        for (Index i = 0; i < n; ++i) entry(slot(i), column) = sign(i) * logs[i];
    }

    void recount(Index column, Index user, int change) {
        count(clusters_[column], user, change);
        const auto slots = data_.slots_of(user);
        fill_entries(
            column, length(slots), [&](Index i) { return slots[i]; },
            [](Index i) { return i % 2 == 0 ? 1.0F : -1.0F; });
    }

    void fill_column(Index column) override {
        const auto stride = static_cast<std::uint32_t>(data_.first_slot(1));
        fill_entries(
            column, data_.n_slots(), [](Index i) { return i; },
            [&](Index i) { return static_cast<std::uint32_t>(i + 1) % stride > 0 ? 1.0F : -1.0F; });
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

    AlignedVector<float> logs_of_counts_;
};

}  // namespace

std::unique_ptr<Chain> collapsed_chain(const Data& data, const Settings& settings,
                                       const Start& start) {
    require(!data.with_selection, "the data are laid out for the other sampler");
    return std::make_unique<Collapsed>(data, settings, start);
}

}  // namespace nar::dirichlet
