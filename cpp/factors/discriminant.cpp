#include "factors/discriminant.hpp"

#include "core/parallel.hpp"
#include "factors/product.hpp"
#include "factors/tile.hpp"

namespace nar::factors {
namespace {

// Over a row's known cells, with e = x - mean_c, the factors' posterior mean is m = M^-1 L' e /
// noise. M is the same for all classes, so determinants cancel and one decomposition serves.
class ClassTile {
  public:
    ClassTile(const Discriminant& model, const Terms& shared)
        : model_(model.tied),
          shape_(model_.shape),
          shared_(shared),
          tile_(shared),
          known_(shape_.columns),
          values_(shape_.columns),
          residuals_(shape_.columns),
          covariances_(packed(shape_.factors, 0) + 1),
          projection_(shape_.factors + 1),
          means_(shape_.components * shape_.factors + 1),
          log_probabilities_(shape_.components),
          errors_(shape_.components) {}

    Index size() const { return tile_.size(); }
    double log_probability(Index row, Index c) const { return log_probabilities_[c][row]; }

    void load(Rows rows, Index begin, Index end) {
        tile_.load(rows, begin, end);
        tile_.factor_covariances(0, covariances_.data());
        present_.clear();
        for (Index d = 0; d < shape_.columns; ++d) {
            for (Index row = 0; row < tile_rows; ++row) {
                values_[d][row] = rows(begin + std::min(row, size() - 1), d);
            }
            split_gaps(values_[d].data(), known_[d].data(), tile_rows);
            if (known_[d].sum() > 0) present_.push_back(d);
        }
        constexpr double lowest = -1e300;  // also stands in for the NaN of an overflow
        Lanes top = Lanes::Constant(lowest);
        for (Index c = 0; c < shape_.components; ++c) {
            const Lanes joint = model_.log_weights[c] - 0.5 * distance(c);
            log_probabilities_[c] = (joint > lowest).select(joint, lowest);
            top = top.max(log_probabilities_[c]);
        }
        Lanes total = Lanes::Zero();
        for (Lanes& score : log_probabilities_) total += exp(score -= top);
        total = total.log();
        for (Lanes& score : log_probabilities_) score -= total;
    }

    // With g = [label is c] - P(c) and a = (e - L m) / noise, a class adds g to the derivative by
    // its log weight, g a by its mean, g a m' by L, and g a^2 noise / 2 by the log noise.
    void add_gradient(const std::int32_t* labels, double* gradient) {
        const auto [n_classes, n_columns, n_factors] = shape_;
        double* const by_means = gradient + n_classes;
        double* const by_loadings = by_means + n_classes * n_columns;
        double* const by_log_noise = by_loadings + n_columns * n_factors;
        for (Index c = 0; c < n_classes; ++c) {
            errors_[c] = -exp(log_probabilities_[c]);
            for (Index row = 0; row < size(); ++row) errors_[c][row] += labels[row] == c ? 1 : 0;
            errors_[c].tail(tile_rows - size()).setZero();
            gradient[c] += errors_[c].sum();
        }
        for (const Index d : present_) {
            const double* loading = model_.loadings + d * n_factors;
            const Lanes precision = known_[d] * shared_.precisions[d];
            Lanes squares = Lanes::Zero();
            std::fill_n(projection_.data(), n_factors, Lanes::Zero());
            for (Index c = 0; c < n_classes; ++c) {
                const Lanes* means = &means_[c * n_factors];
                Lanes rest = values_[d] - model_.means[c * n_columns + d];
                for (Index q = 0; q < n_factors; ++q) rest -= loading[q] * means[q];
                const Lanes pull = errors_[c] * precision * rest;
                by_means[c * n_columns + d] += pull.sum();
                squares += pull * rest;
                for (Index q = 0; q < n_factors; ++q) projection_[q] += pull * means[q];
            }
            for (Index q = 0; q < n_factors; ++q) {
                by_loadings[d * n_factors + q] += projection_[q].sum();
            }
            by_log_noise[d] += 0.5 * squares.sum();
        }
    }

  private:
    // The floor keeps subnormal numbers out of the later products.
    static Lanes exp(const Lanes& logs) { return logs.max(-200.0).exp(); }

    // e' (L L' + noise)^-1 e = e' e / noise - b' M^-1 b, for b = L' e / noise. Leaves m in means_.
    Lanes distance(Index c) {
        const Index n_factors = shape_.factors;
        Lanes total = Lanes::Zero();
        for (const Index d : present_) {
            residuals_[d] = values_[d] - model_.means[c * shape_.columns + d] * known_[d];
            total += shared_.precisions[d] * residuals_[d] * residuals_[d];
        }
        std::fill_n(projection_.data(), n_factors, Lanes::Zero());
        Product{shared_.scaled.data(), 1, n_factors, residuals_[0].data(), tile_rows, present_}
            .add_to(projection_[0].data(), n_factors);
        for (Index i = 0; i < n_factors; ++i) {
            Lanes mean = Lanes::Zero();
            for (Index j = 0; j < n_factors; ++j) {
                mean += covariances_[symmetric(i, j)] * projection_[j];
            }
            means_[c * n_factors + i] = mean;
            total -= mean * projection_[i];
        }
        return total;
    }

    Mixture model_;
    Shape shape_;
    const Terms& shared_;
    Tile tile_;
    std::vector<Index> present_;
    LaneVector known_, values_, residuals_, covariances_, projection_, means_, log_probabilities_,
        errors_;
};

// The first class alone, which has the covariance of them all.
Terms shared_terms(const Discriminant& model) {
    Mixture first = model.tied;
    first.shape.components = 1;
    return Terms(first);
}

// At most 16 blocks of whole tiles, since each holds a gradient of its own.
Blocks row_blocks(Index n_rows) {
    constexpr Index most_blocks = 16;
    constexpr Index fewest_tiles = 8;
    const Index n_tiles = std::max(n_rows / (most_blocks * tile_rows) + 1, fewest_tiles);
    return Blocks::of_size(n_rows, n_tiles * tile_rows);
}

}  // namespace

void classify(const Discriminant& model, Rows rows, Matrix<double> log_probabilities,
              int n_threads) {
    const Terms shared = shared_terms(model);
    parallel_for(row_blocks(rows.rows), n_threads, [&](Block block, int) {
        ClassTile tile(model, shared);
        for (Index begin = block.begin; begin < block.end; begin += tile_rows) {
            tile.load(rows, begin, block.end);
            for (Index row = 0; row < tile.size(); ++row) {
                for (Index c = 0; c < log_probabilities.cols; ++c) {
                    log_probabilities(begin + row, c) = tile.log_probability(row, c);
                }
            }
        }
    });
}

double conditional_likelihood(const Discriminant& model, Rows rows, Span<const std::int32_t> labels,
                              Span<double> gradient, int n_threads) {
    require_within(labels, 0, model.tied.shape.components, "a label is not one of the classes");
    const Terms shared = shared_terms(model);
    const Index n_parameters = model.n_parameters();
    std::vector<double> total(n_parameters + 1);
    parallel_sum(row_blocks(rows.rows), n_threads, total, [&](Block block, int, Span<double> sums) {
        ClassTile tile(model, shared);
        for (Index begin = block.begin; begin < block.end; begin += tile_rows) {
            tile.load(rows, begin, block.end);
            tile.add_gradient(&labels[begin], sums.data());
            for (Index row = 0; row < tile.size(); ++row) {
                sums[n_parameters] += tile.log_probability(row, labels[begin + row]);
            }
        }
    });
    std::copy_n(total.begin(), n_parameters, gradient.begin());
    return total[n_parameters];
}

}  // namespace nar::factors
