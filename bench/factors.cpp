// The factor mixture's EM iteration and imputation, beside the machine's rate of multiply-adds.
#include <limits>

#include "factors/mixture.hpp"
#include "limits.hpp"

namespace {

using namespace nar;

std::vector<double> normals(Index size, std::uint64_t seed) {
    std::vector<double> values(size);
    Stream stream(seed);
    for (double& value : values) value = stream.normal();
    return values;
}

void measure(const bench::Options& options) {
    const Index n_rows = options.at("rows");
    const factors::Shape shape{options.at("components"), options.at("columns"),
                               options.at("factors")};
    const int n_threads = static_cast<int>(options.at("threads"));
    const Index n_cells = shape.components * shape.columns;

    auto cells = normals(n_rows * shape.columns, 1);
    Stream stream(2);
    for (double& cell : cells) {
        if (stream.below(100) < options.at("missing-percent")) {
            cell = std::numeric_limits<double>::quiet_NaN();
        }
    }
    const factors::Rows rows{cells.data(), n_rows, shape.columns};
    std::vector<double> log_weights(shape.components), log_noise(n_cells);
    auto means = normals(n_cells, 3);
    auto loadings = normals(n_cells * shape.factors, 4);
    const factors::Parameters<double> update{shape, log_weights.data(), means.data(),
                                             loadings.data(), log_noise.data()};
    const factors::Mixture mixture{shape, update.log_weights, update.means, update.loadings,
                                   update.log_noise};
    const std::vector<double> spreads(shape.columns, 1.0), floors(shape.columns, 1e-6);
    std::vector<double> moments(shape.moments_size());

    const double iteration = bench::median_seconds(options.at("repeats"), [&] {
        factors::expect(mixture, rows, {}, moments, {}, n_threads);
        factors::maximise(moments, {1.0, spreads, floors, false}, update, n_threads);
    });
    std::vector<double> filled(cells.size()), variances(cells.size());
    const double imputation = bench::median_seconds(options.at("repeats"), [&] {
        factors::impute(mixture, rows, {filled.data(), n_rows, shape.columns},
                        {variances.data(), n_rows, shape.columns}, n_threads);
    });

    // For each row and component: the two products of the posterior, those of the moments, and
    // the decomposition and inverse of M.
    const Index q = shape.factors;
    const double work =
        static_cast<double>(n_rows * shape.components) *
        (shape.columns * (shape.n_products() + 3 + shape.n_moments()) + 0.5 * q * q * q);
    std::printf("EM iteration  %.2f ms, %.0f%% of the peak rate of multiply-adds\n",
                1e3 * iteration, 100 * work / iteration / bench::peak_rate(n_threads));
    std::printf("imputation    %.2f ms\n", 1e3 * imputation);
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"rows", 25'000},
                       {"columns", 100},
                       {"components", 8},
                       {"factors", 5},
                       {"missing-percent", 20},
                       {"threads", 2},
                       {"repeats", 9}},
                      measure);
}
