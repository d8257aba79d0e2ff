// Times a Gibbs sweep of ordinal factors, beside the least time that its arithmetic could take.
#include <vector>

#include "core/parallel.hpp"
#include "harness.hpp"
#include "limits.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/sampler.hpp"

namespace {

using namespace nar;

constexpr Index n_features = 22;

class OwnedSide {
  public:
    OwnedSide(Index n_rows, Index size)
        : n_rows_(n_rows),
          size_(size),
          values_(n_rows * n_features),
          vectors_(n_rows * size),
          coefficients_(n_features * size),
          precisions_(size, 5.0),
          moments_((n_features + 1) * size) {
        Stream stream(0, n_rows);
        for (float& value : values_) value = static_cast<float>(stream.normal());
        for (float& value : vectors_) value = static_cast<float>(0.1 * stream.normal());
    }

    ordinal::Drawn side() {
        return {{{vectors_.data(), n_rows_, size_},
                 {values_.data(), n_rows_, n_features},
                 {{coefficients_.data(), n_features, size_}, precisions_, {}}},
                {moments_.data(), n_features + 1, size_}};
    }

  private:
    Index n_rows_;
    Index size_;
    std::vector<float> values_, vectors_;
    std::vector<double> coefficients_, precisions_, moments_;
};

// One for each rating, on data that stays in the cache.
double truncated_draw_seconds(Index n_ratings, Index repeats, int n_threads) {
    constexpr Index size = 2048;
    const std::vector<float> lower(size, -0.3F);
    const std::vector<float> upper(size, 0.8F);
    return bench::median_seconds(repeats, [&] {
        parallel_for(n_ratings / size + 1, n_threads, [&](Index task, int) {
            std::vector<float> out(size);
            Stream stream(task);
            ordinal::draw_truncated(lower.data(), upper.data(), size, stream, out.data());
        });
    });
}

void time_sweep(const bench::Options& options) {
    const bench::SyntheticRatings ratings(options.at("users"), options.at("items"),
                                          options.at("per-user"));
    const Cells cells = ratings.cells();
    const Index n_factors = options.at("factors");
    const Index repeats = options.at("repeats");
    const int n_threads = static_cast<int>(options.at("threads"));
    OwnedSide users(cells.n_rows(), n_factors + 1);
    OwnedSide items(cells.n_columns, n_factors + 1);
    std::vector<float> tau(cells.n_rows(), 1);
    const std::vector<double> cuts{-1.8, -0.6, 0.6, 1.8};
    const ordinal::Scores scores{users.side().vectors, items.side().vectors, tau, {cuts, 0}};

    ordinal::Sampler sampler(cells, cells.n_columns, n_factors, n_threads);
    std::uint64_t seed = 0;
    const double sweep = bench::median_seconds(repeats, [&] {
        sampler.draw(scores, {users.side(), tau, {7.5, 1}}, items.side(), {seed++, 0, n_threads});
    });
    std::vector<double> by_level(2 * (cuts.size() + 1));
    const double likelihood = bench::median_seconds(repeats, [&] {
        sampler.log_likelihoods(scores, scores.thresholds, 1, by_level, n_threads);
    });
    const double draws = truncated_draw_seconds(cells.n_cells(), repeats, n_threads);
    // A rating is in four products for its user, and in a triangle and a target for its item. A row
    // meets its features twice, and an item has a Cholesky factor.
    const auto size = static_cast<double>(n_factors + 1);
    const double multiply_adds = cells.n_cells() * size * (4 + (size + 3) / 2) +
                                 (cells.n_rows() + cells.n_columns) * size * 2 * n_features +
                                 cells.n_columns * size * size * (size / 6 + 2);
    const double products = multiply_adds / (2 * bench::peak_rate(n_threads));  // twice the doubles
    const double each = 1e9 / cells.n_cells();
    std::printf("Gibbs sweep over %lld ratings: %.1f ms, or %.1f ns a rating\n",
                static_cast<long long>(cells.n_cells()), 1e3 * sweep, each * sweep);
    std::printf("products at the peak rate %.1f ns, truncated draws alone %.1f: %.0f%% of it\n",
                each * products, each * draws, 100 * (products + draws) / sweep);
    std::printf("a move of the cut points: %.1f ns a rating\n", each * likelihood);
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"users", 25'000},
                       {"items", 300},
                       {"per-user", 100},
                       {"factors", 16},
                       {"threads", 2},
                       {"repeats", 9}},
                      time_sweep);
}
