#include "ordinal/posterior.hpp"

#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "ordinal/latent.hpp"
#include "ordinal/regression.hpp"

namespace nar::ordinal {
namespace {

// Each level's probability for one pair in every sample.
class PairMasses {
  public:
    PairMasses(const Posterior& posterior, Samples<const float> users)
        : posterior_(posterior),
          users_(users),
          scores_(users.count),
          lower_(users.count),
          upper_(users.count),
          masses_(users.count) {}

    // Calls visit(level, masses).
    template <class Visit>
    void for_each_level(Index user, Index item, const Visit& visit) {
        const Index count = users_.count;
        const auto of_user = [&](Index channel) {
            return as_array(users_.at(user, channel), count);
        };
        const auto of_item = [&](Index channel) {
            return as_array(posterior_.items.at(item, channel), count);
        };
        scores_ = of_user(0) + of_item(0);
        for (Index k = 1; k < posterior_.items.channels; ++k) scores_ += of_user(k) * of_item(k);
        upper_.setConstant(-std::numeric_limits<float>::infinity());
        for (Index level = 0; level <= posterior_.cuts.rows; ++level) {
            lower_.swap(upper_);
            if (level < posterior_.cuts.rows) {
                upper_ = (as_array(posterior_.cuts.row(level), count) - scores_) *
                         of_user(users_.channels - 1);
            } else {
                upper_.setConstant(std::numeric_limits<float>::infinity());
            }
            interval_masses(lower_.data(), upper_.data(), count, masses_.data());
            visit(level, masses_);
        }
    }

  private:
    const Posterior& posterior_;
    Samples<const float> users_;
    Eigen::ArrayXf scores_;
    Eigen::ArrayXf lower_;
    Eigen::ArrayXf upper_;
    Eigen::ArrayXf masses_;
};

class NewUser {
  public:
    NewUser(const Posterior& posterior, const UserPrior& prior, const Cells& cells, Index user,
            Span<const double> features, std::uint64_t seed)
        : posterior_(posterior),
          prior_(prior),
          features_(features),
          size_(posterior.items.channels),
          width_(padded(size_ - 1)),
          stream_(seed),
          regression_(size_ - 1),
          vector_(size_),
          mean_(size_),
          precisions_(size_),
          factors_(width_) {
        for (Index i = cells.begin(user); i < cells.end(user); ++i) {
            if (cells.codes[i] >= cell::withheld) continue;
            items_.push_back(cells.columns[i]);
            levels_.push_back(cells.codes[i]);
            seed = combine_keys(seed, Index{items_.back()} * cell::random + levels_.back());
        }
        stream_ = Stream(seed);
        const Index count = length(items_);
        partners_.resize(count * width_);
        rows_.resize(count);
        std::iota(rows_.begin(), rows_.end(), 0);
        unit_.assign(count, 1);
        for (auto* array : {&biases_, &latent_, &target_}) array->resize(count);
        intervals_.reserve(count);
    }

    void sample(Samples<float> out, Index row) {
        constexpr int warm_up = 10;
        load(0);
        vector_ = mean_;
        tau_ = 1 / prior_.noise_scale[0];
        draw_latent_and_noise(0);
        for (Index step = -warm_up; step < out.count; ++step) {
            const Index sample = std::max<Index>(step, 0);
            if (step > 0) load(sample);
            draw_vector();
            draw_latent_and_noise(sample);
            for (Index k = 0; k < size_; ++k)
                out.at(row, k)[sample] = static_cast<float>(vector_[k]);
            out.at(row, size_)[sample] = static_cast<float>(std::sqrt(tau_));
        }
    }

  private:
    void load(Index sample) {
        const auto old = std::exchange(edges_, edges_of(posterior_.cuts.rows, [&](Index j) {
                                           return posterior_.cuts(j, sample);
                                       }));
        if (!old.empty()) carry_over(old);
        for (Index k = 0; k < size_; ++k) {
            precisions_[k] = prior_.precisions(k, sample);
            mean_[k] = 0;
            for (Index p = 0; p < length(features_); ++p) {
                mean_[k] += features_[p] * prior_.coefficients.at(p, k)[sample];
            }
        }
        for (Index i = 0; i < length(items_); ++i) {
            biases_[i] = posterior_.items.at(items_[i], 0)[sample];
            for (Index k = 1; k < size_; ++k) {
                partners_[i * width_ + k - 1] = posterior_.items.at(items_[i], k)[sample];
            }
        }
    }

    // The latent scale's origin and unit drift between samples, and the cut points show how far.
    void carry_over(const std::vector<float>& old_edges) {
        const Index last = posterior_.cuts.rows;
        const float stretch =
            last > 1 ? (edges_[last] - edges_[1]) / (old_edges[last] - old_edges[1]) : 1;
        for (float& value : latent_) value = edges_[1] + stretch * (value - old_edges[1]);
        tau_ /= stretch * stretch;
    }

    void draw_latent_and_noise(Index sample) {
        const Index count = length(items_);
        const auto root_tau = static_cast<float>(std::sqrt(tau_));
        std::copy(vector_.begin() + 1, vector_.end(), factors_.begin());
        for (Index i = 0; i < count; ++i) {
            latent_[i] = static_cast<float>(vector_[0]) + biases_[i] +
                         dot(factors_.data(), &partners_[i * width_], width_);
            intervals_.set(i, &edges_[levels_[i]], latent_[i], root_tau);
        }
        intervals_.draw(count, stream_);
        for (Index i = 0; i < count; ++i) latent_[i] += intervals_.values[i] / root_tau;
        tau_ = draw_tau(intervals_.values.data(), count, tau_, prior_.noise_shape[sample],
                        prior_.noise_scale[sample], stream_);
    }

    void draw_vector() {
        const Index count = length(items_);
        for (Index i = 0; i < count; ++i) target_[i] = latent_[i] - biases_[i];
        regression_.clear();
        regression_.add(
            {{partners_.data(), count, width_}, rows_.data(), unit_.data(), target_.data(), count},
            tau_);
        regression_.draw(mean_.data(), precisions_.data(), stream_, vector_.data());
    }

    const Posterior& posterior_;
    const UserPrior& prior_;
    Span<const double> features_;
    Index size_;
    Index width_;
    Stream stream_;
    Regression regression_;
    Intervals intervals_;
    double tau_ = 1;
    std::vector<double> vector_, mean_, precisions_;
    std::vector<std::int32_t> items_, levels_, rows_;
    std::vector<float> factors_, partners_, biases_, latent_, target_, unit_, edges_;
};

}  // namespace

void predict(const Posterior& posterior, Samples<const float> users, Pairs pairs,
             Matrix<double> probabilities, int n_threads) {
    parallel_for(Blocks::of_size(length(pairs.users), 512), n_threads, [&](Block block, int) {
        PairMasses masses(posterior, users);
        for (Index pair = block.begin; pair < block.end; ++pair) {
            double* out = probabilities.row(pair);
            masses.for_each_level(pairs.users[pair], pairs.items[pair],
                                  [&](Index level, const auto& each) { out[level] = each.sum(); });
            const double total = std::accumulate(out, out + probabilities.cols, 0.0);
            for (Index level = 0; level < probabilities.cols; ++level) out[level] /= total;
        }
    });
}

void fold_in(const Posterior& posterior, const UserPrior& prior, const Cells& cells,
             Matrix<const double> features, std::uint64_t seed, Samples<float> users,
             int n_threads) {
    parallel_for(cells.n_rows(), n_threads, [&](Index user, int) {
        const Span<const double> own(features.row(user), features.cols);
        NewUser(posterior, prior, cells, user, own, seed).sample(users, user);
    });
}

}  // namespace nar::ordinal
