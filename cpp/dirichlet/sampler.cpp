#include "dirichlet/sampler.hpp"

#include <new>

#include "core/softmax.hpp"
#include "dirichlet/log_product.hpp"

namespace nar::dirichlet {

void sweep_all(Span<Chain* const> chains, int n_threads) {
    if (n_threads > length(chains) && !chains.empty() && chains[0]->data().with_selection) {
        for (Chain* chain : chains) chain->sweep(n_threads);
    } else {
        parallel_for(length(chains), n_threads, [&](Index i, int) { chains[i]->sweep(1); });
    }
}

Sampler::Sampler(const Data& data, const Settings& settings, const Start& start)
    : data_(data),
      settings_(settings),
      stream_(settings.seed),
      labels_(start.labels.begin(), start.labels.end()),
      response_(start.response.begin(), start.response.end()),
      concentration_(start.concentration) {
    require(length(labels_) == data.n_users(), "each user needs a cluster");
    require_within(start.labels, 0, data.n_users(), "a cluster is out of range");
    require(concentration_ >= 1e-12 && concentration_ <= 1e12, "alpha is out of range");
    const Index n_clusters = *std::ranges::max_element(labels_) + 1;
    if (n_clusters > settings.room) throw std::bad_alloc();
    clusters_.assign(n_clusters + 1, empty_cluster());
    widen_table();
    for (Index user = 0; user < data.n_users(); ++user) {
        resize(++labels_[user], 1);
        count(clusters_[labels_[user]], user, 1);
    }
}

void Sampler::sweep(int n_threads) {
    n_threads_ = n_threads;
    if (settings_.reassign) reassign_users();
    for (Index i = 0; i < settings_.n_split_merge; ++i) split_or_merge();
    if (settings_.learn_concentration) update_concentration();
    if (padded(n_clusters() + 2) < width_) pack_columns();
    update_parameters();
}

Index Sampler::n_clusters() const {
    return std::ranges::count_if(clusters_, [](const Cluster& each) { return each.size > 0; });
}

Cluster Sampler::empty_cluster() const {
    const std::vector<float> by_slot(data_.with_selection ? data_.n_slots() : 0);
    return {0, std::vector<std::int32_t>(data_.n_slots()), by_slot, by_slot};
}

void Sampler::widen_table() {
    const Index width = padded(n_columns());
    AlignedVector<float> wider(data_.n_slots() * width);
    for (Index slot = 0; slot < data_.n_slots(); ++slot) {
        std::copy_n(table().row(slot), width_, &wider[slot * width]);
    }
    table_ = std::move(wider);
    width_ = width;
    masses_.resize(width);
    masses_[0] = static_cast<float>(concentration_);
    logs_.resize(width);
    likelihoods_.resize(width);
}

Index Sampler::open_column() {
    for (Index column = 1; column < n_columns(); ++column) {
        if (clusters_[column].size == 0) return column;
    }
    if (n_columns() > settings_.room) throw std::bad_alloc();
    clusters_.push_back(empty_cluster());
    if (n_columns() > width_) widen_table();
    fill_column(n_columns() - 1);
    return n_columns() - 1;
}

// Drops the columns of empty clusters, which cost as much to add up as the others.
void Sampler::pack_columns() {
    label(labels_);
    for (auto& label : labels_) ++label;
    const auto is_empty = [](const Cluster& cluster) { return cluster.size == 0; };
    clusters_.erase(std::remove_if(clusters_.begin() + 1, clusters_.end(), is_empty),
                    clusters_.end());
    width_ = 0;
    masses_.clear();
    widen_table();
    for (Index column = 0; column < n_columns(); ++column) {
        if (column > 0) resize(column, 0);
        fill_column(column);
    }
}

void Sampler::resize(Index column, Index change) {
    masses_[column] = static_cast<float>(clusters_[column].size += change);
}

void Sampler::count(Cluster& cluster, Index user, int change) const {
    for (const auto slot : data_.slots_of(user)) cluster.counts[slot] += change;
}

double Sampler::normalise(const double* logs, float* likelihoods) const {
    const double top = as_array(logs, n_columns()).maxCoeff();
    for (Index k = 0; k < n_columns(); ++k) likelihoods[k] = static_cast<float>(logs[k] - top);
    std::fill(likelihoods + n_columns(), likelihoods + width_, static_cast<float>(impossible));
    return top + softmax(likelihoods, width_);
}

Index Sampler::draw_column(const float* likelihoods) {
    const auto mass_from = [&](Index first) -> double {
        return (as_fixed<lanes>(likelihoods + first) * as_fixed<lanes>(&masses_[first])).sum();
    };
    double total = 0;
    for (Index first = 0; first < width_; first += lanes) total += mass_from(first);
    if (!(total > 1e-16 && total < 1e30)) return -1;
    while (true) {  // again only if rounding lets the draw run off the end
        double rest = stream_.uniform() * total;
        Index k = 0;
        for (; k + lanes < width_ && rest >= mass_from(k); k += lanes) rest -= mass_from(k);
        for (; k < width_; ++k) {
            rest -= likelihoods[k] * masses_[k];
            if (rest < 0) return k;
        }
    }
}

Index Sampler::draw_column_from_logs(double* logs) {
    for (Index k = 0; k < n_columns(); ++k) logs[k] = masses_[k] > 0 ? logs[k] : impossible;
    normalise(logs, likelihoods_.data());
    const Index column = draw_column(likelihoods_.data());
    require(column >= 0, "a likelihood is not finite");
    return column;
}

// Given eta ~ Beta(alpha + 1, N), alpha is a mixture of two gammas (Escobar and West 1995).
void Sampler::update_concentration() {
    const auto n_users = static_cast<double>(data_.n_users());
    const auto shape = static_cast<double>(n_clusters());
    const double rate = 1 - std::log(stream_.beta(concentration_ + 1, n_users));
    const bool higher = stream_.uniform() * (shape + n_users * rate) < shape;
    concentration_ = std::max(stream_.gamma(higher ? shape + 1 : shape) / rate, 1e-12);
    masses_[0] = static_cast<float>(concentration_);
}

// P(partition) = alpha^K prod_k (size_k - 1)! / (alpha (alpha + 1) ... (alpha + N - 1)).
Summary Sampler::summary() const {
    double log_prior = log_gamma(concentration_) - log_gamma(concentration_ + data_.n_users());
    for (const Cluster& cluster : clusters_) {
        if (cluster.size > 0) log_prior += std::log(concentration_) + log_gamma(cluster.size);
    }
    return {n_clusters(), concentration_, log_prior + log_likelihood_,
            n_splits_,    n_merges_,      response_};
}

void Sampler::label(Span<std::int32_t> labels) const {
    std::vector<std::int32_t> numbers;
    std::int32_t next = 0;
    for (const Cluster& cluster : clusters_) numbers.push_back(cluster.size > 0 ? next++ : -1);
    for (Index user = 0; user < data_.n_users(); ++user) labels[user] = numbers[labels_[user]];
}

void Sampler::describe(Matrix<float> rows, bool drawn) const {
    float* out = rows.data;
    for (const Cluster& cluster : clusters_) {
        if (cluster.size == 0) continue;
        const auto& kept = drawn ? cluster.profile : cluster.posterior;
        for (Index item = 0; item < data_.n_items(); ++item) {
            for (Index slot = data_.first_slot(item); slot < data_.extra_slot(item); ++slot) {
                *out++ = kept.empty() ? static_cast<float>(data_.prior[slot] + cluster.counts[slot])
                                      : kept[slot];
            }
        }
    }
}

}  // namespace nar::dirichlet
