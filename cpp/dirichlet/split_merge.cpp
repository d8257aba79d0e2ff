// Metropolis-Hastings moves that split a cluster or merge two. Two users are picked. A split puts
// them apart and allocates the rest of their cluster one by one, in a random order (Dahl 2003).
// The first users are placed almost blindly, so the allocation is rehearsed, and only a last Gibbs
// scan between the two sides counts as the proposal (Jain and Neal 2004).
// The first user's cluster keeps its lean, and the second's takes one from the prior.
#include <array>

#include "dirichlet/sampler.hpp"
#include "dirichlet/side.hpp"

namespace nar::dirichlet {
namespace {

constexpr int n_rehearsals = 2;

double log_sigmoid(double x) { return std::min(x, 0.0) - std::log1p(std::exp(-std::abs(x))); }

}  // namespace

struct Sampler::Division {
    std::vector<Index> with_second;
    double log_chance = 0;
};

// A split or a merge uniformly: the second user is from the first's cluster, or is not.
void Sampler::split_or_merge() {
    const Index first = stream_.below(data_.n_users());
    const Index size = clusters_[labels_[first]].size;
    const bool splitting = stream_.uniform() < 0.5;
    const Index n_partners = splitting ? size - 1 : data_.n_users() - size;
    if (n_partners == 0) return;
    Index second = -1;
    for (Index left = stream_.below(n_partners); left >= 0;) {
        ++second;
        if (second != first && (labels_[second] == labels_[first]) == splitting) --left;
    }
    splitting ? try_split(first, second) : try_merge(first, second);
}

// Draws a division of two users' common cluster. If they are apart, finds the probability of
// drawing the one that they are in.
Sampler::Division Sampler::divide(Index first, Index second, const Cluster& whole) {
    std::vector<Index> others;
    for (Index user = 0; user < data_.n_users(); ++user) {
        if (labels_[user] != labels_[first] && labels_[user] != labels_[second]) continue;
        if (user == first || user == second) continue;
        others.push_back(user);
        std::swap(others.back(), others[stream_.below(length(others))]);
    }
    const Side empty(data_, whole, response_);
    std::array sides{empty, empty};
    sides[0].count(first, 1);
    sides[1].count(second, 1);
    const bool apart = labels_[first] != labels_[second];
    std::vector<std::uint8_t> side_of(others.size());
    Division division{{second}};
    for (int scan = 0; scan <= n_rehearsals; ++scan) {
        const bool last = scan == n_rehearsals;
        for (Index i = 0; i < length(others); ++i) {
            const Index user = others[i];
            if (scan > 0) sides[side_of[i]].count(user, -1);
            const double log_odds = sides[1].log_weight(user) - sides[0].log_weight(user);
            const double log_second = log_sigmoid(log_odds);
            const bool to_second = last && apart ? labels_[user] == labels_[second]
                                                 : -stream_.exponential() < log_second;
            side_of[i] = to_second ? 1 : 0;
            sides[side_of[i]].count(user, 1);
            if (!last) continue;
            division.log_chance += to_second ? log_second : log_second - log_odds;
            if (to_second) division.with_second.push_back(user);
        }
    }
    return division;
}

// The prior odds of a split, times the odds of picking its two users again for the merge.
double Sampler::log_split_odds(Index first_size, Index second_size) const {
    const Index size = first_size + second_size;
    return std::log(concentration_ * (size - 1) / (data_.n_users() - first_size)) +
           log_gamma(first_size) + log_gamma(second_size) - log_gamma(size);
}

void Sampler::try_split(Index first, Index second) {
    const Index column = labels_[first];
    Cluster staying = clusters_[column];
    Cluster leaving = empty_cluster(stream_.below(data_.n_leans()));
    const Division division = divide(first, second, staying);
    for (const Index user : division.with_second) count(leaving, user, 1);
    as_array<std::int32_t>(staying.counts) -= as_array<std::int32_t>(leaving.counts);
    leaving.size = length(division.with_second);
    staying.size -= leaving.size;

    // In statements of their own, since each may draw from the stream.
    double log_ratio = log_split_odds(staying.size, leaving.size) - division.log_chance;
    log_ratio += log_evidence(staying, true);
    log_ratio += log_evidence(leaving, true);
    log_ratio -= log_evidence(clusters_[column], false);
    if (!(log_ratio > -stream_.exponential())) return;

    const Index opened = open_column(leaving.lean);
    install(column, std::move(staying));
    install(opened, std::move(leaving));
    for (const Index user : division.with_second) labels_[user] = static_cast<std::int32_t>(opened);
    ++n_splits_;
}

void Sampler::try_merge(Index first, Index second) {
    const std::int32_t kept = labels_[first];
    const std::int32_t closed = labels_[second];
    Cluster merged = clusters_[kept];
    as_array<std::int32_t>(merged.counts) += as_array<std::int32_t>(clusters_[closed].counts);
    merged.size += clusters_[closed].size;

    double margin = stream_.exponential();
    margin -= log_split_odds(clusters_[kept].size, clusters_[closed].size);
    margin += log_evidence(merged, true);
    margin -= log_evidence(clusters_[kept], false);
    margin -= log_evidence(clusters_[closed], false);
    // The probability of the reverse division can only lower the margin, and costs the most to
    // find.
    if (!(margin > 0 && margin + divide(first, second, merged).log_chance > 0)) return;

    install(kept, std::move(merged));
    install(closed, empty_cluster(clusters_[closed].lean));
    std::ranges::replace(labels_, closed, kept);
    ++n_merges_;
}

void Sampler::install(Index column, Cluster cluster) {
    clusters_[column] = std::move(cluster);
    resize(column, 0);
    fill_column(column);
}

}  // namespace nar::dirichlet
