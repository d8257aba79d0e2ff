#include "dirichlet/sampler.hpp"

#include <new>
#include <numeric>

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
    require_within(start.labels, 0, length(start.leans), "a cluster is out of range");
    require_within(start.leans, 0, data.n_leans(), "a lean is out of range");
    require(length(response_) == (data.with_selection ? data.n_levels() : 0),
            "with selection, each level needs a probability of being rated");
    require(concentration_ >= 1e-12 && concentration_ <= 1e12, "alpha is out of range");
    for (Index lean = 0; lean < data.n_leans(); ++lean) clusters_.push_back(empty_cluster(lean));
    for (const Index lean : start.leans) clusters_.push_back(empty_cluster(lean));
    rebuild_table({});
    for (Index user = 0; user < data.n_users(); ++user) {
        labels_[user] += static_cast<std::int32_t>(data.n_leans());
        resize(labels_[user], 1);
        count(clusters_[labels_[user]], user, 1);
    }
}

void Sampler::sweep(int n_threads) {
    n_threads_ = n_threads;
    scaled_likelihood_ = {};
    log_scales_ =
        log_known_responses() - data_.n_users() * std::log(data_.n_users() - 1 + concentration_);
    if (settings_.reassign) reassign_users();
    for (Index i = 0; i < settings_.n_split_merge; ++i) split_or_merge();
    if (data_.n_leans() > 1) update_leans();
    if (settings_.learn_concentration) update_concentration();
    if (padded(data_.n_leans() + n_clusters() + lanes / 2) < width_) pack_columns();
    update_parameters();
}

double Sampler::log_known_responses() const {
    double sum = 0;
    for (Index v = 0; v < length(response_); ++v) {
        sum +=
            data_.chosen[v] * std::log(response_[v]) + data_.random[v] * std::log1p(-response_[v]);
    }
    return sum;
}

Index Sampler::n_clusters() const {
    return std::ranges::count_if(clusters_, [](const Cluster& each) { return each.size > 0; });
}

Cluster Sampler::empty_cluster(Index lean) const {
    const std::vector<float> by_slot(data_.with_selection ? data_.n_slots() : 0);
    return {0, lean, std::vector<std::int32_t>(data_.n_slots()), by_slot, by_slot};
}

// Makes the table as wide as the clusters need. Its first columns are the old ones in `kept`.
void Sampler::rebuild_table(Span<const Index> kept) {
    const Index width = padded(n_columns());
    AlignedVector<float> rebuilt(data_.n_slots() * width);
    for (Index slot = 0; slot < data_.n_slots(); ++slot) {
        for (Index k = 0; k < length(kept); ++k) rebuilt[slot * width + k] = entry(slot, kept[k]);
    }
    table_ = std::move(rebuilt);
    width_ = width;
    logs_.resize(width);
    likelihoods_.resize(width);
    masses_.assign(width, 0);
    for (Index column = 0; column < n_columns(); ++column) resize(column, 0);
    set_concentration(concentration_);
}

// An emptied cluster of the same lean is the cheapest: its column may still be that of a new one.
Index Sampler::open_column(Index lean) {
    Index column = n_columns();
    for (Index k = n_columns() - 1; !is_new(k); --k) {
        if (clusters_[k].size > 0) continue;
        if (clusters_[k].lean == lean) return k;
        column = k;
    }
    if (column == n_columns()) {
        if (n_columns() > settings_.room) throw std::bad_alloc();
        clusters_.push_back(empty_cluster(lean));
        if (n_columns() > width_) {
            std::vector<Index> all(width_);
            std::iota(all.begin(), all.end(), 0);
            rebuild_table(all);
        }
    }
    clusters_[column].lean = lean;
    for (Index slot = 0; slot < data_.n_slots(); ++slot) entry(slot, column) = entry(slot, lean);
    return column;
}

// Drops the columns of empty clusters, which cost as much to add up as the others.
void Sampler::pack_columns() {
    label(labels_);
    for (auto& label : labels_) label += static_cast<std::int32_t>(data_.n_leans());
    std::vector<Index> kept;
    std::vector<Cluster> clusters;
    for (Index column = 0; column < n_columns(); ++column) {
        if (!is_new(column) && clusters_[column].size == 0) continue;
        kept.push_back(column);
        clusters.push_back(std::move(clusters_[column]));
    }
    clusters_ = std::move(clusters);
    rebuild_table(kept);
}

void Sampler::resize(Index column, Index change) {
    masses_[column] = static_cast<float>(clusters_[column].size += change);
}

void Sampler::count(Cluster& cluster, Index user, int change) const {
    for (const auto slot : data_.slots_of(user)) cluster.counts[slot] += change;
}

// The floor keeps products clear of subnormals, and is far below what `draw_column` trusts.
double Sampler::exponentiate(const double* logs, float* likelihoods) const {
    const double top = as_array(logs, n_columns()).maxCoeff();
    for (Index first = 0; first < width_; first += lanes) {
        Eigen::Array<float, lanes, 1> shifted;
        for (int i = 0; i < lanes; ++i) shifted[i] = static_cast<float>(logs[first + i] - top);
        as_fixed<lanes>(likelihoods + first) = shifted.max(-80.0F).min(0.0F).exp();
    }
    return top;
}

Index Sampler::draw_column(const float* likelihoods, double log_scale) {
    const auto mass_from = [&](Index first) -> double {
        return (as_fixed<lanes>(likelihoods + first) * as_fixed<lanes>(&masses_[first])).sum();
    };
    double total = 0;
    for (Index first = 0; first < width_; first += lanes) total += mass_from(first);
    if (!(total > 1e-16 && total < 1e30)) return -1;
    scaled_likelihood_.times(total);
    log_scales_ += log_scale;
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
    const Index column = draw_column(likelihoods_.data(), exponentiate(logs, likelihoods_.data()));
    require(column >= 0, "a likelihood is not finite");
    return column;
}

// Given eta ~ Beta(alpha + 1, N), alpha is a mixture of two gammas (Escobar and West 1995).
void Sampler::update_concentration() {
    const auto n_users = static_cast<double>(data_.n_users());
    const auto shape = static_cast<double>(n_clusters());
    const double rate = 1 - std::log(stream_.beta(concentration_ + 1, n_users));
    const bool higher = stream_.uniform() * (shape + n_users * rate) < shape;
    set_concentration(std::max(stream_.gamma(higher ? shape + 1 : shape) / rate, 1e-12));
}

void Sampler::set_concentration(double concentration) {
    concentration_ = concentration;
    std::fill_n(masses_.begin(), data_.n_leans(),
                static_cast<float>(concentration / data_.n_leans()));
}

// A Metropolis step to a neighbouring lean, for one cluster in eight.
void Sampler::update_leans() {
    for (Index column = data_.n_leans(); column < n_columns(); ++column) {
        if (clusters_[column].size == 0 || stream_.below(8) > 0) continue;
        const Index lean = clusters_[column].lean + 2 * stream_.below(2) - 1;
        if (lean < 0 || lean >= data_.n_leans()) continue;
        Cluster moved = clusters_[column];
        moved.lean = lean;
        double log_ratio = log_evidence(moved, true);
        log_ratio -= log_evidence(clusters_[column], false);
        if (log_ratio > -stream_.exponential()) install(column, std::move(moved));
    }
}

// P(partition) = alpha^K prod_k (size_k - 1)! / (alpha (alpha + 1) ... (alpha + N - 1)), and each
// cluster's lean has the probability 1 / L.
Summary Sampler::summary() const {
    double log_prior = log_gamma(concentration_) - log_gamma(concentration_ + data_.n_users());
    for (const Cluster& cluster : clusters_) {
        if (cluster.size > 0)
            log_prior += std::log(concentration_ / data_.n_leans()) + log_gamma(cluster.size);
    }
    return {n_clusters(),
            concentration_,
            log_prior + log_given_partition_,
            log_scales_ + scaled_likelihood_.log(),
            n_splits_,
            n_merges_,
            response_};
}

void Sampler::label(Span<std::int32_t> labels) const {
    std::vector<std::int32_t> numbers;
    numbers.reserve(clusters_.size());
    std::int32_t next = 0;
    for (const Cluster& cluster : clusters_) numbers.push_back(cluster.size > 0 ? next++ : -1);
    for (Index user = 0; user < data_.n_users(); ++user) labels[user] = numbers[labels_[user]];
}

std::vector<Index> Sampler::leans() const {
    std::vector<Index> leans;
    for (const Cluster& cluster : clusters_) {
        if (cluster.size > 0) leans.push_back(cluster.lean);
    }
    return leans;
}

void Sampler::describe(Matrix<float> rows, bool drawn) const {
    float* out = rows.data;
    for (const Cluster& cluster : clusters_) {
        if (cluster.size == 0) continue;
        const auto& prior = data_.prior(cluster.lean);
        const auto& kept = drawn ? cluster.profile : cluster.posterior;
        for (Index item = 0; item < data_.n_items(); ++item) {
            for (Index slot = data_.first_slot(item); slot < data_.extra_slot(item); ++slot) {
                *out++ = kept.empty() ? static_cast<float>(prior[slot] + cluster.counts[slot])
                                      : kept[slot];
            }
        }
    }
}

}  // namespace nar::dirichlet
