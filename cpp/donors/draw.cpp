#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "donors/donors.hpp"

namespace nar::donors {
namespace {

// Further out, a linear prediction is not to be trusted.
constexpr double most_log_odds = 4;

// The position at which `totals`, which are running sums with the start first, pass a share.
Index position_of(Span<const double> totals, double share) {
    const double mark = std::lerp(totals.front(), totals.back(), share);
    return std::upper_bound(totals.begin() + 1, totals.end() - 1, mark) - totals.begin() - 1;
}

Index ancestor(Matrix<const std::int32_t> links, Index node, Index height) {
    for (Index step = 0; step < height && node > 0; ++step) {
        require(links(node, parent) >= 0 && links(node, parent) < node, "a link is broken");
        node = links(node, parent);
    }
    return node;
}

// Writes the running sums of the donors' chances for one recipient.
void lean(Span<const std::int32_t> donors, const Chances& chances, Index recipient,
          std::vector<double>& totals) {
    const Index n = length(donors);
    totals.assign(n + 1, 0.0);
    for (Index k = 0; k < chances.outcomes.rows; ++k) {
        double leaning = 0;
        double outcome = 0;
        for (const auto donor : donors) {
            leaning += chances.donor_leanings(k, donor);
            outcome += chances.outcomes(k, donor);
        }
        const double slope = chances.recipient_leanings(k, recipient) - leaning / n;
        for (Index i = 0; i < n; ++i) {
            totals[i + 1] += slope * (chances.outcomes(k, donors[i]) - outcome / n);
        }
    }
    for (Index i = 0; i < n; ++i) {
        const double log_odds = std::clamp(totals[i + 1], -most_log_odds, most_log_odds);
        totals[i + 1] = totals[i] + chances.weights[donors[i]] * std::exp(log_odds);
    }
}

}  // namespace

void draw(Span<const std::int32_t> order, Matrix<const std::int32_t> links,
          Span<const std::int32_t> leaves, Index height, const Chances& chances,
          Span<const double> uniforms, Span<std::int32_t> drawn) {
    require_within(order, 0, length(chances.weights), "a donor is out of range");
    require_within(leaves, 0, links.rows, "a leaf is out of range");
    std::vector<double> plain(order.size() + 1);
    std::vector<double> leaning;
    for (Index i = 0; i < length(order); ++i) plain[i + 1] = plain[i] + chances.weights[order[i]];
    for (Index row = 0; row < length(leaves); ++row) {
        const Index node = ancestor(links, leaves[row], height);
        const Index begin = links(node, first_donor);
        const Index size = links(node, end_donor) - begin;
        require(begin >= 0 && size > 0 && begin + size <= length(order), "a node has no donors");
        const auto donors = order.subspan(begin, size);
        auto totals = Span<const double>(plain).subspan(begin, size + 1);
        if (chances.outcomes.rows > 0 && size <= most_leaning_donors) {
            lean(donors, chances, row, leaning);
            totals = leaning;
        }
        drawn[row] = donors[position_of(totals, uniforms[row])];
    }
}

void keyed_uniforms(Span<const std::uint64_t> keys, std::uint64_t seed, Span<double> uniforms) {
    for (Index row = 0; row < length(keys); ++row)
        uniforms[row] = Stream(seed, keys[row]).uniform();
}

}  // namespace nar::donors
