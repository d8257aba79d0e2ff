// Times one EM pass of the mixture with CPT-v selection, beside the machine's rate for its gathers.
#include <vector>

#include "core/eigen.hpp"
#include "limits.hpp"
#include "mixture/expectation.hpp"
#include "mixture/maximization.hpp"

namespace {

using namespace nar;

void time_pass(const bench::Options& options) {
    const bench::SyntheticRatings ratings(options.at("users"), options.at("items"),
                                          options.at("per-user"));
    const Cells cells = ratings.cells();
    const Index size = options.at("components");
    const Index repeats = options.at("repeats");
    const int n_threads = static_cast<int>(options.at("threads"));

    std::vector<Index> offsets(cells.n_columns + 1);
    for (Index item = 0; item < length(offsets); ++item) offsets[item] = item * cells.n_levels;
    const mixture::Levels levels{offsets};
    const Index n_slots = levels.n_slots();
    const std::vector<double> weights(size, 1.0 / size);
    const std::vector<double> mu(n_slots, 1.0 * cells.n_cells() / cells.n_rows() / cells.n_columns);
    const std::vector<double> ones(std::max(n_slots, cells.n_levels * size), 1.0);
    const mixture::Prior prior{ones, {ones.data(), cells.n_levels, size}};
    std::vector<double> beta(n_slots * size);
    std::vector<double> next(beta.size());
    std::vector<double> counts(beta.size());
    std::vector<double> sizes(size);
    std::vector<double> withheld(n_slots);
    std::vector<double> unrated(n_slots);
    Stream stream(0);
    for (double& value : beta) value = 0.15 + 0.1 * stream.uniform();

    mixture::Expectation expectation(cells, levels, size, false, n_threads);
    const auto model = [&] {
        return mixture::Model{levels, weights, {beta.data(), n_slots, size}, mu};
    };
    const auto e_step = [&] {
        expectation.run(model(), prior, {counts.data(), n_slots, size}, sizes, n_threads);
    };
    const double pass = bench::median_seconds(repeats, [&] {
        e_step();
        update_profiles(model(), prior, {counts.data(), n_slots, size}, sizes,
                        {next.data(), n_slots, size}, {withheld, unrated}, n_threads);
        beta.swap(next);
    });
    const double alone = bench::median_seconds(repeats, e_step);
    // A pass gathers once by user and once by slot.
    const double limit = 2 * bench::gather_seconds(cells, padded(size), repeats, n_threads);
    std::printf("EM pass over %lld ratings: %.1f ms (E-step %.1f ms), %.2f ns a rating\n",
                static_cast<long long>(cells.n_cells()), 1e3 * pass, 1e3 * alone,
                1e9 * pass / cells.n_cells());
    std::printf("its gathers alone: %.1f ms, so the pass runs at %.0f%% of that limit\n",
                1e3 * limit, 100 * limit / pass);
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"users", 100'000},
                       {"items", 10'000},
                       {"per-user", 100},
                       {"components", 16},
                       {"threads", 2},
                       {"repeats", 9}},
                      time_pass);
}
