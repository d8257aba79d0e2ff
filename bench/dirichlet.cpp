// Times a sweep of each Dirichlet process sampler, once its chains have settled.
#include <cstdio>
#include <memory>
#include <vector>

#include "dirichlet/chain.hpp"
#include "limits.hpp"

namespace {

using namespace nar;

void time_sweeps(const Cells& cells, bool with_selection, const bench::Options& options) {
    const std::vector<double> phi(cells.n_columns * cells.n_levels, 2.0);
    const dirichlet::Data data(cells, {phi.data(), 1, length(phi)}, with_selection);
    const std::vector<std::int32_t> leans(options.at("clusters"));
    std::vector<std::int32_t> labels(cells.n_rows());
    for (Index user = 0; user < cells.n_rows(); ++user) {
        labels[user] = static_cast<std::int32_t>(user % length(leans));
    }
    const double rate = static_cast<double>(cells.n_cells()) / cells.n_rows() / cells.n_columns;
    const std::vector<double> response(with_selection ? cells.n_levels : 0, rate);

    std::vector<std::unique_ptr<dirichlet::Chain>> owned;
    std::vector<dirichlet::Chain*> chains;
    const auto make = with_selection ? dirichlet::auxiliary_chain : dirichlet::collapsed_chain;
    for (Index chain = 0; chain < options.at("chains"); ++chain) {
        const dirichlet::Settings settings{static_cast<std::uint64_t>(chain), 2};
        owned.push_back(make(data, settings, {labels, leans, 1.0, response, {}}));
        chains.push_back(owned.back().get());
    }
    const auto sweep = [&] { sweep_all(chains, static_cast<int>(options.at("threads"))); };
    for (Index i = 0; i < options.at("burn-in"); ++i) sweep();
    const double seconds = bench::median_seconds(options.at("repeats"), sweep);
    std::printf("%-9s %8.2f ms a sweep, %6.2f ns a rating and chain, %lld clusters\n",
                with_selection ? "CPT-v" : "collapsed", 1e3 * seconds,
                1e9 * seconds / cells.n_cells() / length(chains),
                static_cast<long long>(chains[0]->summary().n_clusters));
    const double limit =
        length(chains) * bench::gather_seconds(cells, padded(chains[0]->summary().n_clusters),
                                               options.at("repeats"),
                                               static_cast<int>(options.at("threads")));
    std::printf("          %.0f%% of the limit set by one gather for each rating and chain\n",
                100 * limit / seconds);
}

}  // namespace

int main(int argc, char** argv) {
    const bench::Options defaults{{"users", 20000}, {"items", 500}, {"per-user", 50},
                                  {"clusters", 20}, {"chains", 2},  {"threads", 2},
                                  {"burn-in", 20},  {"repeats", 9}};
    return bench::run(argc, argv, defaults, [](const bench::Options& options) {
        const bench::SyntheticRatings ratings(options.at("users"), options.at("items"),
                                              options.at("per-user"));
        time_sweeps(ratings.cells(), false, options);
        time_sweeps(ratings.cells(), true, options);
    });
}
