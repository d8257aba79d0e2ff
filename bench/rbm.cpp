// An epoch of contrastive divergence, and exact predictions, on made-up ratings.
#include "limits.hpp"
#include "rbm/predictor.hpp"
#include "rbm/trainer.hpp"

namespace {

using namespace nar;

void measure(const bench::Options& options) {
    const bench::SyntheticRatings ratings(options.at("users"), options.at("items"),
                                          options.at("per-user"));
    const Cells cells = ratings.cells();
    const Index n_hidden = options.at("hidden");
    const Index repeats = options.at("repeats");
    const int n_threads = static_cast<int>(options.at("threads"));

    const Index n_rows = (cells.n_columns + 1) * cells.n_levels;
    std::vector<float> weights(n_rows * (n_hidden + 1));
    Stream stream(0);
    for (float& weight : weights) weight = 0.02 * stream.normal();
    const std::vector<float> hidden_bias(n_hidden);
    const std::vector<float> tilt(cells.n_levels);
    const rbm::Parameters<const float> start{
        {weights.data(), n_rows, n_hidden + 1}, hidden_bias, tilt};
    const auto report = [&](const char* name, const auto& work) {
        const double seconds = bench::median_seconds(repeats, work);
        std::printf("%-12s %9.2f ms %7.2f ns per rating\n", name, 1e3 * seconds,
                    1e9 * seconds / cells.n_cells());
        return seconds;
    };

    rbm::Trainer trainer(cells, start,
                         {.batch_size = options.at("batch"),
                          .cd_steps = options.at("steps"),
                          .momentum = 0.8F,
                          .weight_decay = 3,
                          .roughness = 0.07F,
                          .damping = 5});
    const double epoch =
        report("epoch", [&] { trainer.run_epoch(0.1F, stream.bits(), n_threads); });
    // CD-1 reads a rating's row, then every level's, then the row of the level that it drew.
    const double limit = (cells.n_levels + 2) *
                         bench::gather_seconds(cells, padded(n_hidden + 1), repeats, n_threads);
    std::printf("             %.0f%% of the limit set by the gathers of CD-1\n",
                100 * limit / epoch);

    const rbm::Predictor predictor(start, n_threads);
    std::vector<float> states(cells.n_rows() * n_hidden);
    const Matrix<float> hidden{states.data(), cells.n_rows(), n_hidden};
    report("infer hidden", [&] { predictor.infer_hidden(cells, hidden, n_threads); });

    std::vector<std::int32_t> rows;
    for (Index user = 0; user < cells.n_rows(); ++user) rows.resize(cells.end(user), user);
    std::vector<double> probabilities(cells.n_cells() * cells.n_levels);
    report("predict", [&] {
        predictor.predict(hidden, rows, cells.columns, true,
                          {probabilities.data(), cells.n_cells(), cells.n_levels}, n_threads);
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run(argc, argv,
                      {{"users", 20'000},
                       {"items", 2'000},
                       {"per-user", 100},
                       {"hidden", 20},
                       {"batch", 666},
                       {"steps", 1},
                       {"threads", 2},
                       {"repeats", 5}},
                      measure);
}
