// The conditional distributions of sixteen users or items at once, one in each lane of a vector.
// For kernel sources.
#pragma once

#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "ordinal/sampler.hpp"

namespace nar::ordinal {

inline constexpr int batch_size = 16;
using Batch = Eigen::Array<float, batch_size, 1>;

// Scratch space for one thread. Use: load, for users draw_tau, then draw_vectors and store.
class Conditionals {
  public:
    Conditionals(SumsLayout layout, Index n_features)
        : layout_(layout),
          size_(layout.n_factors + 1),
          places_(places_in(layout)),
          system_(places_.size()),
          features_(n_features),
          vectors_(size_),
          means_(size_),
          inverse_diagonal_(size_) {}

    void load(const Side& side, Block rows, const float* sums) {
        rows_ = rows;
        root_tau_.setOnes();
        if (rows.size() < batch_size) {
            for (auto* part : {&system_, &features_, &vectors_}) {
                for (Batch& lanes : *part) lanes.setZero();
            }
        }
        load_sums(sums);
        for (Index lane = 0; lane < rows.size(); ++lane) {
            const Index row = rows.begin + lane;
            for (Index k = 0; k < size_; ++k) vectors_[k][lane] = side.vectors(row, k);
            for (Index p = 0; p < length(features_); ++p)
                features_[p][lane] = side.features(row, p);
        }
        for (Index k = 0; k < size_; ++k) {
            Batch mean = Batch::Zero();
            for (Index p = 0; p < length(features_); ++p) {
                mean += static_cast<float>(side.prior.coefficients(p, k)) * features_[p];
            }
            means_[k] = mean;
        }
    }

    // Metropolis on x = log(new tau / old tau), whose log density is
    //     shape x - rate e^x + pull e^(x / 2).
    // The factors count as more noise terms, and `pull` comes from their prior mean.
    void draw_tau(const Prior& prior, NoisePrior noise, Span<double> tau, Stream& stream) {
        Batch old = Batch::Ones();
        for (Index lane = 0; lane < rows_.size(); ++lane) old[lane] = tau[rows_.begin + lane];
        const Batch old_root = old.sqrt();
        Batch squares = row(size_)[size_];
        Batch pull = Batch::Zero();
        for (Index k = 1; k < size_; ++k) {
            const Batch factor = vectors_[k] * old_root;
            squares += static_cast<float>(prior.precisions[k]) * factor * factor;
            pull += static_cast<float>(prior.precisions[k]) * factor * means_[k];
        }
        const Batch shape =
            static_cast<float>(noise.shape + 0.5 * layout_.n_factors) + 0.5F * row(0)[0];
        const Batch rate = static_cast<float>(noise.shape * noise.scale) * old + 0.5F * squares;

        Batch x = Batch::Zero();
        Batch density = pull - rate;
        for (const float step : {5.0F, 2.0F}) {  // in standard errors; the long one for a far start
            const Batch proposal = (x + step * normals(stream) / shape.sqrt()).min(30.0F);
            const Batch root = (0.5F * proposal).exp();
            const Batch proposed = shape * proposal + root * (pull - rate * root);
            const Batch odds = (proposed - density).max(-50.0F).exp();
            Batch accepted = Batch::Zero();
            for (Index lane = 0; lane < rows_.size(); ++lane) {
                accepted[lane] =
                    static_cast<float>(static_cast<int>(stream.uniform() < odds[lane]));
            }
            x += accepted * (proposal - x);
            density += accepted * (proposed - density);
        }
        const Batch drawn = (old * x.exp()).max(1e-12F).min(1e12F);
        for (Index lane = 0; lane < rows_.size(); ++lane) tau[rows_.begin + lane] = drawn[lane];
        root_tau_ = drawn.sqrt();

        // The sums had partners of weight 1, and targets in units of the old tau.
        for (Batch* entry = row(0); entry < row(size_); ++entry) *entry *= drawn;
        const Batch weight = drawn / old_root;
        for (Index k = 0; k < size_; ++k) row(size_)[k] *= weight;
    }

    // Overrelaxation (Adler 1981): the draw lands beyond the conditional mean, across from the old
    // vector. That leaves the distribution alone, and successive draws cancel each other's error.
    void draw_vectors(const Prior& prior, float overshoot, Stream& stream) {
        Batch* const solution = row(size_);
        for (Index k = 0; k < size_; ++k) {
            const Batch root = k == 0 ? Batch::Ones() : root_tau_;
            const Batch weight = static_cast<float>(prior.precisions[k]) * root;
            const Batch precision = weight * root;
            row(k)[k] += precision;
            solution[k] += weight * means_[k];
            eliminate(k, precision);
        }
        // With L L' the precision and L y the right-hand side, solve L' x = y + noise.
        const float spread = std::sqrt(1 - overshoot * overshoot);
        for (Index k = size_ - 1; k >= 0; --k) {
            Batch rest = (1 + overshoot) * solution[k] + spread * normals(stream);
            for (Index i = size_ - 1; i > k; --i) rest -= row(i)[k] * solution[i];
            solution[k] = rest * inverse_diagonal_[k];
            vectors_[k] = solution[k] - overshoot * vectors_[k];
        }
    }

    // Writes the vectors, and adds to the moments that their prior needs.
    void store(const Side& side, double* sums) {
        const Matrix<double> moments{sums, length(features_) + 1, size_};
        Batch used = Batch::Zero();
        for (Index lane = 0; lane < rows_.size(); ++lane) {
            used[lane] = 1;
            double* const vector = side.vectors.row(rows_.begin + lane);
            for (Index k = 0; k < size_; ++k) vector[k] = vectors_[k][lane];
        }
        const Batch weight = used * root_tau_;
        for (Index k = 0; k < size_; ++k) {
            const Batch x = vectors_[k] * (k == 0 ? used : weight);
            for (Index p = 0; p < length(features_); ++p) moments(p, k) += (features_[p] * x).sum();
            moments(length(features_), k) += (x * x).sum();
        }
    }

  private:
    // The lower triangle of the precision, with the bias first, and then the right-hand side and
    // the noise's sum of squares as one more row.
    Batch* row(Index i) { return &system_[i * (i + 1) / 2]; }

    // Where each entry of the system is among a row's sums.
    static std::vector<std::int32_t> places_in(SumsLayout layout) {
        std::vector<std::int32_t> places;
        const auto add = [&](Index place) { places.push_back(static_cast<std::int32_t>(place)); };
        add(layout.unit_unit());
        for (Index i = 0; i < layout.n_factors; ++i) {
            add(layout.unit_factor(i));
            for (Index j = 0; j <= i; ++j) add(SumsLayout::factors(j, i));
        }
        add(layout.unit_target());
        for (Index i = 0; i < layout.n_factors; ++i) add(layout.target_factor(i));
        add(layout.noise_noise());
        return places;
    }

    void load_sums(const float* sums) {
        const Index stride = layout_.size();
        for (Index entry = 0; entry < length(system_); ++entry) {
            const float* const first = sums + places_[entry];
            float* const lanes = system_[entry].data();
            if (rows_.size() == batch_size) {
                for (int lane = 0; lane < batch_size; ++lane) lanes[lane] = first[lane * stride];
            } else {
                for (Index lane = 0; lane < rows_.size(); ++lane)
                    lanes[lane] = first[lane * stride];
            }
        }
    }

    // Column k of the Cholesky factor. In exact arithmetic no pivot is below its prior precision,
    // and one that is lost in the rounding of its diagonal would blow the draw up.
    void eliminate(Index k, const Batch& prior_precision) {
        const Batch* const pivots = row(k);
        const Batch least = prior_precision.max(1e-5F * pivots[k]);
        for (Index i = k; i <= size_; ++i) {
            Batch* const entries = row(i);
            Batch rest = entries[k];
            for (Index j = 0; j < k; ++j) rest -= entries[j] * pivots[j];
            if (i == k) inverse_diagonal_[k] = rest.max(least).sqrt().inverse();
            entries[k] = rest * inverse_diagonal_[k];
        }
    }

    Batch normals(Stream& stream) const {
        Batch draws = Batch::Zero();
        for (Index lane = 0; lane < rows_.size(); ++lane) draws[lane] = stream.normal();
        return draws;
    }

    SumsLayout layout_;
    Index size_;
    Block rows_{};
    Batch root_tau_ = Batch::Ones();
    std::vector<std::int32_t> places_;
    std::vector<Batch> system_;
    std::vector<Batch> features_;
    std::vector<Batch> vectors_;
    std::vector<Batch> means_;
    std::vector<Batch> inverse_diagonal_;
};

}  // namespace nar::ordinal
