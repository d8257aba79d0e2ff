// Times one Gibbs sweep of the ordinal factor model, beside the time of its special functions.
#include <vector>

#include "core/parallel.hpp"
#include "harness.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/sampler.hpp"

namespace {

using namespace nar;

constexpr Index n_features = 12;

class OwnedSide {
  public:
    OwnedSide(Index n_rows, Index size)
        : n_rows_(n_rows),
          size_(size),
          values_(n_rows * n_features),
          vectors_(n_rows * size),
          coefficients_(n_features * size),
          precisions_(size, 5.0) {
        Stream stream(0, n_rows);
        for (double& value : values_) value = stream.normal();
        for (double& value : vectors_) value = 0.1 * stream.normal();
    }

    ordinal::Features features() const { return {{values_.data(), n_rows_, n_features}, groups_}; }

    ordinal::Side side() {
        return {{vectors_.data(), n_rows_, size_},
                {coefficients_.data(), n_features, size_},
                precisions_,
                {relevance_.data(), 2, 1}};
    }

  private:
    Index n_rows_;
    Index size_;
    std::vector<double> values_, vectors_, coefficients_, precisions_;
    std::vector<double> relevance_{5, 5};
    std::vector<std::int32_t> groups_ = std::vector<std::int32_t>(n_features);
};

// Two log masses and one truncated draw for each rating, on data that stays in the cache.
double special_function_seconds(Index n_ratings, Index repeats, int n_threads) {
    constexpr Index size = 2048;
    const std::vector<float> lower(size, -0.3F);
    const std::vector<float> upper(size, 0.8F);
    return bench::median_seconds(repeats, [&] {
        parallel_for(n_ratings / size + 1, n_threads, [&](Index task, int) {
            std::vector<float> out(size);
            Stream stream(task);
            ordinal::log_interval_masses(lower.data(), upper.data(), size, out.data());
            ordinal::log_interval_masses(lower.data(), upper.data(), size, out.data());
            ordinal::draw_truncated(lower.data(), upper.data(), size, stream, out.data());
        });
    });
}

void time_sweep(const bench::Options& options) {
    const bench::SyntheticRatings ratings(options.at("users"), options.at("items"),
                                          options.at("per-user"));
    const Cells cells = ratings.cells();
    const Index n_factors = options.at("factors");
    const int n_threads = static_cast<int>(options.at("threads"));
    OwnedSide users(cells.n_rows(), n_factors + 1);
    OwnedSide items(cells.n_columns, n_factors + 1);
    std::vector<double> tau(cells.n_rows(), 1.0);
    std::vector<double> cuts{-1.8, -0.6, 0.6, 1.8};
    const std::vector<double> steps(cuts.size(), 3 / std::sqrt(cells.n_cells()));
    double shape = 7.5;
    double scale = 1;
    double shift = 0;
    const ordinal::State state{users.side(), items.side(), tau, cuts, shape, scale, shift};

    ordinal::Sampler sampler(cells, users.features(), items.features(), steps, n_factors,
                             n_threads);
    Index number = 0;
    const double sweep = bench::median_seconds(
        options.at("repeats"), [&] { sampler.sweep(state, 0, number++, n_threads); });
    const double limit =
        special_function_seconds(cells.n_cells(), options.at("repeats"), n_threads);
    std::printf("Gibbs sweep over %lld ratings: %.1f ms, %.1f ns a rating\n",
                static_cast<long long>(cells.n_cells()), 1e3 * sweep,
                1e9 * sweep / cells.n_cells());
    std::printf(
        "its normal integrals and draws alone: %.1f ms, so it runs at %.0f%% of that limit\n",
        1e3 * limit, 100 * limit / sweep);
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"users", 25'000},
                       {"items", 300},
                       {"per-user", 100},
                       {"factors", 8},
                       {"threads", 2},
                       {"repeats", 9}},
                      time_sweep);
}
