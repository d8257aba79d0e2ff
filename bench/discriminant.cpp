// Times the factor discriminant's likelihood and gradient, and its predictions.
#include "factors/discriminant.hpp"

#include <limits>

#include "limits.hpp"

namespace {

using namespace nar;

void measure(const bench::Options& options) {
    const Index n_rows = options.at("rows");
    const factors::Shape shape{options.at("classes"), options.at("columns"), options.at("factors")};
    const int n_threads = static_cast<int>(options.at("threads"));

    Stream stream(1);
    const auto normals = [&](Index size) {
        std::vector<double> values(size);
        for (double& value : values) value = 0.3 * stream.normal();
        return values;
    };
    const auto log_weights = normals(shape.components);
    const auto means = normals(shape.components * shape.columns);
    const auto loadings = normals(shape.columns * shape.factors);
    const auto log_noise = normals(shape.columns);
    const factors::Discriminant model{
        {shape, log_weights.data(), means.data(), loadings.data(), log_noise.data()}};

    auto cells = normals(n_rows * shape.columns);
    for (double& cell : cells) {
        if (stream.uniform() < 0.3) cell = std::numeric_limits<double>::quiet_NaN();
    }
    const factors::Rows rows{cells.data(), n_rows, shape.columns};
    std::vector<std::int32_t> labels(n_rows);
    for (auto& label : labels) label = static_cast<std::int32_t>(stream.below(shape.components));

    std::vector<double> gradient(model.n_parameters());
    std::vector<double> log_probabilities(n_rows * shape.components);
    const auto report = [&](const char* name, const auto& body) {
        const double seconds = bench::median_seconds(options.at("repeats"), body);
        std::printf("%-9s %8.2f ms %8.0f ns per row\n", name, 1e3 * seconds,
                    1e9 * seconds / static_cast<double>(n_rows));
        return seconds;
    };
    report("gradient",
           [&] { factors::conditional_likelihood(model, rows, labels, gradient, n_threads); });
    const double classify = report("classify", [&] {
        factors::classify(model, rows, {log_probabilities.data(), n_rows, shape.components},
                          n_threads);
    });
    // A known cell adds to M, and to each class's projection and distance.
    const double q = shape.factors;
    const double work = 0.7 * length(cells) * (q * (q + 1) / 2 + shape.components * (q + 1));
    std::printf("          %.0f%% of the peak rate of multiply-adds\n",
                100 * work / classify / bench::peak_rate(n_threads));
}

}  // namespace

int main(int argc, char** argv) {
    return nar::bench::run(argc, argv,
                           {{"rows", 50000},
                            {"columns", 50},
                            {"classes", 5},
                            {"factors", 5},
                            {"threads", 2},
                            {"repeats", 5}},
                           measure);
}
