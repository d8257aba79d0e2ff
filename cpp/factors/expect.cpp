#include <array>

#include "core/parallel.hpp"
#include "factors/product.hpp"
#include "factors/tile.hpp"

namespace nar::factors {
namespace {

// A row with less responsibility than this adds nothing to a component that rounding would keep.
constexpr double negligible = 1e-14;

class Summer {
  public:
    explicit Summer(const Terms& terms)
        : mixture_(terms.mixture),
          shape_(terms.mixture.shape),
          width_(shape_.moment_width()),
          tile_(terms),
          known_(tile_rows * width_),
          values_(tile_rows * width_),
          squares_(tile_rows * width_),
          products_(shape_.n_products()),
          cross_(shape_.factors) {}

    // Adds one tile of rows to `moments` and to the curve's sums after them, and returns its
    // log-likelihood.
    double add(Rows rows, Index begin, Index end, Span<const double> row_weights, double* moments) {
        tile_.load(rows, begin, end);
        double* curve_sums = moments + shape_.moments_size();
        Lanes weights = Lanes::Ones();
        double log_likelihood = 0;
        for (Index row = 0; row < tile_.size(); ++row) {
            if (!row_weights.empty()) weights[row] = row_weights[begin + row];
            log_likelihood += weights[row] * tile_.log_density(row);
            if (mixture_.curve) {
                log_likelihood += weights[row] * log_detected(mixture_, rows.row(begin + row),
                                                              weights[row], curve_sums);
            }
            std::copy_n(rows.row(begin + row), shape_.columns, &values_[row * width_]);
        }
        const Index n_cells = tile_.size() * width_;
        split_gaps(values_.data(), known_.data(), n_cells);
        as_array(squares_.data(), n_cells) = as_array(values_.data(), n_cells).square();
        for (const Index d : tile_.undetected()) {
            for (Index row = 0; row < tile_.size(); ++row) known_[row * width_ + d] = 1;
        }
        for (Index k = 0; k < shape_.components; ++k) {
            add_component(k, weights, moments + k * shape_.n_moments() * width_, curve_sums);
        }
        return log_likelihood;
    }

  private:
    void add_component(Index k, const Lanes& row_weights, double* moments, double* curve_sums) {
        Lanes weights = Lanes::Zero();
        std::array<Index, tile_rows> active{};
        std::size_t n_active = 0;
        for (Index row = 0; row < tile_.size(); ++row) {
            const double chance = tile_.responsibilities(row)[k];
            weights[row] = chance * row_weights[row];
            active[n_active] = row;
            n_active += chance > negligible ? 1 : 0;
        }
        if (n_active == 0) return;
        tile_.factor_means(k, &products_[packed(shape_.factors, 0)]);
        tile_.factor_covariances(k, products_.data());
        for (const Index d : tile_.undetected()) {
            add_undetected(k, d, weights * (1 - tile_.known(d)), moments, curve_sums);
        }
        weigh_products(weights);

        const Index n_products = shape_.n_products();
        const Index n_terms = shape_.factors + 1;
        const auto add = [&](Index first, Index count, const double* cells, std::size_t n_rows,
                             Index target) {
            Product{products_[first].data(), tile_rows, 1, cells, width_, {active.data(), n_rows}}
                .add_to(moments + target * width_, count);
        };
        add(n_products - n_terms, n_terms, values_.data(), n_active, n_products);
        add(n_products - 1, 1, squares_.data(), n_active, n_products + n_terms);
        if (tile_.has_one_pattern()) {  // one row can stand for all
            for (Lanes& product : products_) product[active[0]] = product.sum();
            n_active = 1;
        }
        add(0, n_products, known_.data(), n_active, 0);
    }

    // E[y u] and E[y^2] of column d's missing cells, where Cov[t, y] = (1 - share) Cov[t, f].
    void add_undetected(Index k, Index d, const Lanes& weights, double* moments,
                        double* curve_sums) {
        const Index n_factors = shape_.factors;
        const Lanes* means = &products_[packed(n_factors, 0)];
        const Moments f = project_factors(mixture_.loadings + (k * shape_.columns + d) * n_factors,
                                          n_factors, means, products_.data(), cross_.data());
        const Sites& sites = tile_.sites();
        const Moments y = sites.cell(k, d, f);
        const Lanes weighted = weights * y.mean;
        const Lanes rest = weights * (1 - sites.shares(k)[d]);
        double* sums = moments + shape_.n_products() * width_ + d;
        for (Index i = 0; i < n_factors; ++i) {
            sums[i * width_] += (weighted * means[i] + rest * cross_[i]).sum();
        }
        sums[n_factors * width_] += weighted.sum();
        sums[(n_factors + 1) * width_] += (weighted * y.mean + weights * y.variance).sum();
        sites.add_derivatives(k, d, f, weights, curve_sums);
    }

    // Turns the factors' moments into weights * E[u u'] for u = (t, 1): E[t t'] = M^-1 + m m'.
    void weigh_products(const Lanes& weights) {
        Lanes* means = &products_[packed(shape_.factors, 0)];
        for (Index i = shape_.factors - 1; i >= 0; --i) {
            Lanes* row = &products_[packed(i, 0)];
            for (Index j = 0; j <= i; ++j) row[j] = weights * (row[j] + means[i] * means[j]);
            means[i] *= weights;
        }
        means[shape_.factors] = weights;
    }

    Mixture mixture_;
    Shape shape_;
    Index width_;
    Tile tile_;
    AlignedVector<double> known_, values_, squares_;  // by rows; the padding counts as known
    LaneVector products_, cross_;
};

// Each block holds its own sums, so their number is bounded by memory as well.
Blocks row_blocks(Index n_rows, Index n_sums) {
    constexpr Index fewest_tiles = 16;
    constexpr Index most_sums = 16'000'000;
    const Index most_blocks = std::clamp<Index>(most_sums / n_sums, 2, 32);
    const Index n_tiles = (n_rows + tile_rows - 1) / tile_rows;
    const Index n_blocks = std::clamp<Index>(n_tiles / fewest_tiles, 1, most_blocks);
    return Blocks::of_size(n_rows, (n_tiles + n_blocks - 1) / n_blocks * tile_rows);
}

}  // namespace

double expect(const Mixture& mixture, Rows rows, Span<const double> row_weights,
              Span<double> moments, Span<double> curve_sums, int n_threads) {
    const Terms terms(mixture);
    PerThread<Summer> summers(terms, n_threads);
    const Index n_moments = length(moments);
    const Index n_sums = n_moments + length(curve_sums);
    std::vector<double> total(n_sums + 1);
    parallel_sum(row_blocks(rows.rows, n_moments), n_threads, total,
                 [&](Block block, int thread, Span<double> sums) {
                     for (Index begin = block.begin; begin < block.end; begin += tile_rows) {
                         sums[n_sums] +=
                             summers[thread].add(rows, begin, block.end, row_weights, sums.data());
                     }
                 });
    std::copy_n(total.begin(), n_moments, moments.begin());
    std::copy_n(total.begin() + n_moments, curve_sums.size(), curve_sums.begin());
    return total[n_sums];
}

}  // namespace nar::factors
