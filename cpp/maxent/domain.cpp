#include "maxent/domain.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/softmax.hpp"
#include "maxent/tile.hpp"

namespace nar::maxent {
namespace {

// Sums of p, p x and p x^2, padded to one register.
using Powers = Eigen::Array4d;

// As many blocks as keep their partial sums within 64 MB.
Blocks blocks_for_sums(Index n_sites, Index width) {
    return blocks_of_tiles(n_sites, std::clamp<Index>(8'000'000 / (width + 1), 2, 64));
}

struct Sample {
    std::vector<Index> sites;
    std::vector<double> root_weights;
};

// Systematic sampling, with each site's weight divided by its probability of being taken.
Sample sample_sites(Span<const double> p, double budget, int n_threads) {
    const Blocks blocks = Blocks::of_size(length(p), 16384);
    std::vector<Sample> parts(blocks.size());
    parallel_for(blocks, n_threads, [&](Block block, int) {
        Sample part;
        double credit = 0.5;
        for (Index site = block.begin; site < block.end; ++site) {
            const double probability = std::min(1.0, budget * p[site]);
            credit += probability;
            if (credit >= 1) {
                credit -= 1;
                part.sites.push_back(site);
                part.root_weights.push_back(std::sqrt(p[site] / probability));
            }
        }
        parts[block.index] = std::move(part);
    });
    Sample all;
    for (const auto& [sites, root_weights] : parts) {
        all.sites.insert(all.sites.end(), sites.begin(), sites.end());
        all.root_weights.insert(all.root_weights.end(), root_weights.begin(), root_weights.end());
    }
    return all;
}

}  // namespace

Domain::Domain(Sites sites, std::vector<Feature> features, int n_threads)
    : sites_(std::move(sites)),
      features_(std::move(features)),
      edges_(sites_.values.cols),
      bins_(sites_.values.size()) {
    sites_.check();
    require(n_sites() > 0, "a domain needs a site");
    for (Index j = 0; j < length(features_); ++j) {
        const Feature& feature = features_[j];
        sites_.check(feature);
        if (feature.kind == Kind::product) products_.push_back(j);
        if (feature.kind >= Kind::hinge) edges_[feature.layer].push_back(feature.knot);
        if (feature.kind == Kind::level) edges_[feature.layer].push_back(feature.knot - 1);
    }
    for (auto& edges : edges_) {
        edges.push_back(std::numeric_limits<double>::infinity());
        std::sort(edges.begin(), edges.end());
        edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
        require(length(edges) <= std::numeric_limits<std::uint16_t>::max(),
                "a layer has more than 65,000 levels or knots");
        first_bin_.push_back(first_bin_.back() + length(edges) + 1);
    }
    const Index n_layers = sites_.values.cols;
    parallel_for(blocks_of_tiles(n_sites(), 256), n_threads, [&](Block block, int) {
        for (Index site = block.begin; site < block.end; ++site) {
            for (Index layer = 0; layer < n_layers; ++layer) {
                const Scaling& scaling = sites_.scalings[layer];
                const double x = (sites_.values(site, layer) - scaling.centre) * scaling.gain;
                const Index bin = bin_of(layer, x);
                bins_[site * n_layers + layer] = std::isnan(x) ? length(edges_[layer]) : bin;
            }
        }
    });
}

// The number of edges below x, by a search with no branch to mispredict.
Index Domain::bin_of(Index layer, double x) const {
    const auto& edges = edges_[layer];
    Index first = 0;
    for (Index count = length(edges); count > 1; count -= count / 2) {
        first += static_cast<Index>(edges[first + count / 2 - 1] < x) * (count / 2);
    }
    return first;
}

double Domain::distribution(Span<const Term> terms, Span<const double> log_prior, Span<double> p,
                            int n_threads) const {
    const Blocks blocks = blocks_of_tiles(n_sites(), 256);
    std::vector<double> shares(blocks.size());
    parallel_for(blocks, n_threads, [&](Block block, int) {
        Tile tile(sites_);
        tile.sweep(block, [&](Index first, Index count) {
            as_array(p.data() + first, count) =
                tile.sum(terms).head(count) + as_array(log_prior.data() + first, count);
        });
        shares[block.index] = softmax(p.data() + block.begin, block.size());
    });
    const double log_z = softmax(shares.data(), length(shares));
    parallel_for(blocks, n_threads, [&](Block block, int) {
        as_array(p.data() + block.begin, block.size()) *= shares[block.index];
    });
    return log_z;
}

// A feature of one layer is a polynomial on a run of its bins, so one histogram serves them all.
void Domain::moments(Span<const double> p, Span<double> known, Span<double> sums,
                     int n_threads) const {
    const Index n_layers = sites_.values.cols;
    const Index histogram_size = 4 * first_bin_.back();
    std::vector<double> total(histogram_size + 2 * length(products_));
    const Blocks blocks = blocks_for_sums(n_sites(), length(total));
    parallel_sum(blocks, n_threads, total, [&](Block block, int, Span<double> partial) {
        for (Index site = block.begin; site < block.end; ++site) {
            const double* values = sites_.values.row(site);
            const std::uint16_t* bins = bins_.data() + site * n_layers;
            const double mass = p[site];
            for (Index layer = 0; layer < n_layers; ++layer) {
                const Scaling& scaling = sites_.scalings[layer];
                const double x = (values[layer] - scaling.centre) * scaling.gain;
                double* bin = partial.data() + 4 * (first_bin_[layer] + bins[layer]);
                bin[0] += mass;
                bin[1] += mass * x;
                bin[2] += mass * x * x;
            }
        }
        if (products_.empty()) return;
        Tile tile(sites_);
        tile.sweep(block, [&](Index first, Index count) {
            const Tile::Column mass = Tile::column(p.data() + first, count);
            double* pair = partial.data() + histogram_size;
            for (const Index j : products_) {
                tile.with(features_[j], [&](const auto& value, const auto& is_known) {
                    *pair++ += (mass * is_known).sum();
                    *pair++ += (mass * value).sum();  // an unknown layer is loaded as 0
                });
            }
        });
    });

    const auto bin = [&](Index i) { return as_fixed<4>(total.data() + 4 * i); };
    for (Index layer = 0; layer < n_layers; ++layer) {
        for (Index i = 1; i < length(edges_[layer]); ++i) {
            bin(first_bin_[layer] + i) += bin(first_bin_[layer] + i - 1);
        }
    }
    const double* pair = total.data() + histogram_size;
    for (Index j = 0; j < length(features_); ++j) {
        const Feature& feature = features_[j];
        const auto up_to = [&](double x) -> Powers {
            return bin(first_bin_[feature.layer] + bin_of(feature.layer, x));
        };
        const Powers all = up_to(std::numeric_limits<double>::infinity());
        const Powers below = up_to(feature.knot);
        const Powers above = all - below;
        known[j] = all[0];
        switch (feature.kind) {
            case Kind::linear:
                sums[j] = all[1];
                break;
            case Kind::quadratic:
                sums[j] = all[2];
                break;
            case Kind::product:
                known[j] = *pair++;
                sums[j] = *pair++;
                break;
            case Kind::hinge:
                sums[j] = above[1] - feature.knot * above[0];
                break;
            case Kind::reverse_hinge:
                sums[j] = feature.knot * below[0] - below[1];
                break;
            case Kind::threshold:
                sums[j] = above[0];
                break;
            case Kind::level:
                sums[j] = below[0] - up_to(feature.knot - 1)[0];
                break;
        }
    }
}

void Domain::squared_deviations(Span<const double> p, Span<const double> means, Span<double> sums,
                                int n_threads) const {
    as_array(sums).setZero();
    const Blocks blocks = blocks_for_sums(n_sites(), length(sums));
    parallel_sum(blocks, n_threads, sums, [&](Block block, int, Span<double> partial) {
        Tile tile(sites_);
        tile.sweep(block, [&](Index first, Index count) {
            const Tile::Column mass = Tile::column(p.data() + first, count);
            for (Index j = 0; j < length(features_); ++j) {
                tile.with(features_[j], [&](const auto& value, const auto& known) {
                    partial[j] += (mass * known * (value - means[j]).square()).sum();
                });
            }
        });
    });
}

void Domain::covariance(Span<const Term> terms, Span<const double> means, Span<const double> p,
                        double budget, Matrix<double> result, int n_threads) const {
    std::vector<Index> starts(terms.size() + 1);
    std::iota(starts.begin(), starts.end(), 0);
    covariance_of_sums(terms, starts, means, p, budget, result, n_threads);
}

void Domain::covariance_of_sums(Span<const Term> terms, Span<const Index> starts,
                                Span<const double> means, Span<const double> p, double budget,
                                Matrix<double> result, int n_threads) const {
    const Sample sample = sample_sites(p, budget, n_threads);
    const Index n_sums = length(means);
    const Span<double> total(result.data, result.size());
    as_array(total).setZero();
    const Blocks blocks = blocks_for_sums(length(sample.sites), length(total));
    parallel_sum(blocks, n_threads, total, [&](Block block, int, Span<double> partial) {
        Tile tile(sites_);
        Eigen::MatrixXd columns(Tile::size, n_sums);
        Eigen::Map<Eigen::MatrixXd> sum(partial.data(), n_sums, n_sums);
        for (Index first = block.begin; first < block.end; first += Tile::size) {
            const Index count = std::min<Index>(Tile::size, block.end - first);
            tile.load(count, [&](Index i) { return sample.sites[first + i]; });
            const Tile::Column roots = Tile::column(sample.root_weights.data() + first, count);
            for (Index j = 0; j < n_sums; ++j) {
                const auto run = terms.subspan(starts[j], starts[j + 1] - starts[j]);
                columns.col(j) = roots * (tile.sum(run) - means[j]);
            }
            sum.selfadjointView<Eigen::Lower>().rankUpdate(columns.transpose());
        }
    });
    for (Index i = 0; i < n_sums; ++i) {
        for (Index j = 0; j < i; ++j) result(i, j) = result(j, i);
    }
}

}  // namespace nar::maxent
