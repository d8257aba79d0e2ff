// The passes of a maximum entropy fit, over made-up layers with a fifth of their cells unknown.
#include <cmath>
#include <cstdio>
#include <limits>
#include <vector>

#include "limits.hpp"
#include "maxent/domain.hpp"

namespace {

using namespace nar;
using maxent::Feature;
using maxent::Kind;

std::vector<double> made_up_layers(Index n_cells) {
    std::vector<double> values(n_cells);
    Stream stream(1);
    for (double& value : values) {
        value =
            stream.uniform() < 0.2 ? std::numeric_limits<double>::quiet_NaN() : stream.uniform();
    }
    return values;
}

std::vector<Feature> linear_quadratic_and_hinge(Index n_layers, Index n_knots) {
    std::vector<Feature> features;
    for (std::int32_t layer = 0; layer < n_layers; ++layer) {
        features.push_back({Kind::linear, layer, layer, 0});
        features.push_back({Kind::quadratic, layer, layer, 0});
        for (Index k = 1; k <= n_knots; ++k) {
            features.push_back({Kind::hinge, layer, layer, k / (n_knots + 1.0)});
            features.push_back({Kind::reverse_hinge, layer, layer, k / (n_knots + 1.0)});
        }
    }
    return features;
}

void measure(const bench::Options& options) {
    const Index n_sites = options.at("sites");
    const Index n_layers = options.at("layers");
    const int n_threads = options.at("threads");
    const auto values = made_up_layers(n_sites * n_layers);
    const auto features = linear_quadratic_and_hinge(n_layers, options.at("knots"));
    const std::vector<maxent::Scaling> scalings(n_layers, {0, 1, 0, 1});
    const maxent::Domain domain({{values.data(), n_sites, n_layers}, scalings}, features,
                                n_threads);

    Stream stream(2);
    std::vector<maxent::Term> terms(options.at("active"));
    for (auto& term : terms) term = {features[stream.below(length(features))], stream.normal(), 0};
    const Index n_terms = length(terms);
    const std::vector<double> log_prior(n_sites);
    const std::vector<double> means(n_terms);
    std::vector<double> p(n_sites);
    std::vector<double> known(features.size());
    std::vector<double> sums(features.size());
    std::vector<double> hessian(n_terms * n_terms);

    const double limit = bench::read_seconds(values, options.at("repeats"), n_threads);
    const auto report = [&](const char* name, const auto& pass) {
        const double seconds = bench::median_seconds(options.at("repeats"), pass);
        std::printf("%-10s %8.2f ms %7.2f ns a cell\n", name, 1e3 * seconds,
                    1e9 * seconds / length(values));
        return seconds;
    };
    const double objective =
        report("objective", [&] { domain.distribution(terms, log_prior, p, n_threads); });
    std::printf("           %.0f%% of the limit set by reading the layers once\n",
                100 * limit / objective);
    report("gradient", [&] { domain.moments(p, known, sums, n_threads); });
    report("hessian", [&] {
        domain.covariance(terms, means, p, options.at("sample"), {hessian.data(), n_terms, n_terms},
                          n_threads);
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"sites", 1'000'000},
                       {"layers", 20},
                       {"knots", 10},
                       {"active", 60},
                       {"sample", 30'000},
                       {"threads", 2},
                       {"repeats", 5}},
                      measure);
}
