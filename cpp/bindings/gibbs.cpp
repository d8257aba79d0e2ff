#include "bindings/arrays.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/priors.hpp"
#include "ordinal/sampler.hpp"

namespace nar::bindings::for_gibbs {
namespace {

using namespace ordinal;
using Doubles = Array<double>;
using Floats = Array<float>;

constexpr Index n_groups = 4;

// The owner's own array, never a converted copy: the sweep writes to it.
template <class T = double>
Array<T> field(const py::handle& owner, const char* name) {
    const py::object array = owner.attr(name);
    require(Array<T>::check_(array), "the state holds an array of the wrong type or layout");
    return array;
}

Prior prior_of(const py::handle& side) {
    auto coefficients = field(side, "coefficients");
    auto precisions = field(side, "precisions");
    auto relevance = field(side, "relevance");
    require(precisions.size() >= 2, "there must be a factor");
    return {writable_matrix(coefficients, any_size, precisions.size()), writable_span(precisions),
            writable_matrix(relevance, 2, n_groups)};
}

// A side to draw, with the array that its moments go to.
struct CheckedSide {
    Doubles moments;
    Drawn view;

    CheckedSide(const py::handle& side, const Floats& features) {
        view.prior = prior_of(side);
        const auto [_, n_features, size] = view.prior.coefficients;
        view.features = matrix(features, any_size, n_features);
        auto vectors = field<float>(side, "vectors");
        view.vectors = writable_matrix(vectors, view.features.rows, size);
        moments = empty<double>(n_features + 1, size);
        view.moments = writable_matrix(moments);
        std::fill_n(view.moments.data, view.moments.size(), 0.0);
    }
};

Users users_of(const py::object& chain, const CheckedSide& side) {
    auto tau = field<float>(chain, "tau");
    const auto noise = span(field(chain, "noise_prior"), 2);
    return {side.view, writable_span(tau), {noise[0], noise[1]}};
}

py::dict user_sums(const CheckedSide& users, const UserTotals& totals) {
    return py::dict("moments"_a = users.moments, "log_likelihood"_a = totals.log_likelihood,
                    "tau"_a = totals.tau, "log_tau"_a = totals.log_tau,
                    "bias_score"_a = totals.bias_score,
                    "bias_information"_a = totals.bias_information);
}

Draw draw_of(std::uint64_t seed, float overshoot, int n_threads) {
    require(std::abs(overshoot) < 1, "the overshoot must lie between -1 and 1");
    return {seed, overshoot, threads(n_threads)};
}

class CheckedSampler {
  public:
    CheckedSampler(const CheckedCells& checked, Index n_items, Index n_factors, int n_threads)
        : cells_(checked.view()), n_items_(n_items), size_(n_factors + 1) {
        require(n_factors >= 1 && cells_.n_levels >= 2, "there must be a factor and two levels");
        require(n_items >= std::max<Index>(cells_.n_columns, 1), "every item needs a vector");
        sampler_ = without_gil([&] {
            return std::make_unique<Sampler>(cells_, n_items, n_factors, threads(n_threads));
        });
    }

    Doubles log_likelihoods(const py::object& chain, const Doubles& cuts, double shift,
                            Index stride, int n_threads) {
        require(stride >= 1, "the stride must be at least 1");
        const Scores scores = scores_of(chain);
        const Thresholds proposed{span(cuts, cells_.n_levels - 1), shift};
        auto by_level = empty<double>(2, cells_.n_levels);
        const auto out = writable_span(by_level);
        std::fill(out.begin(), out.end(), 0.0);
        without_gil(
            [&] { sampler_->log_likelihoods(scores, proposed, stride, out, threads(n_threads)); });
        return by_level;
    }

    py::tuple draw(const py::object& chain, const Floats& user_features,
                   const Floats& item_features, std::uint64_t seed, float overshoot,
                   int n_threads) {
        const Scores scores = scores_of(chain);
        const CheckedSide user_side(chain.attr("users"), user_features);
        const CheckedSide items(chain.attr("items"), item_features);
        const Users users = users_of(chain, user_side);
        const Draw how = draw_of(seed, overshoot, n_threads);
        const UserTotals totals =
            without_gil([&] { return sampler_->draw(scores, users, items.view, how); });
        return py::make_tuple(user_sums(user_side, totals), items.moments);
    }

    py::tuple draw_and_sum(const py::object& chain, const Floats& user_features, std::uint64_t seed,
                           float overshoot, int n_threads) {
        const Scores scores = scores_of(chain);
        const CheckedSide user_side(chain.attr("users"), user_features);
        const Users users = users_of(chain, user_side);
        auto sums = empty<float>(n_items_, SumsLayout(size_ - 1).size());
        const auto out = writable_matrix(sums);
        const Draw how = draw_of(seed, overshoot, n_threads);
        const UserTotals totals =
            without_gil([&] { return sampler_->draw_and_sum(scores, users, out, how); });
        return py::make_tuple(user_sums(user_side, totals), sums);
    }

  private:
    Scores scores_of(const py::object& chain) const {
        return {
            matrix(field<float>(chain.attr("users"), "vectors"), cells_.n_rows(), size_),
            matrix(field<float>(chain.attr("items"), "vectors"), n_items_, size_),
            span(field<float>(chain, "tau"), cells_.n_rows()),
            {span(field(chain, "cuts"), cells_.n_levels - 1), span(field(chain, "shift"), 1)[0]}};
    }

    Cells cells_;
    Index n_items_;
    Index size_;
    std::unique_ptr<Sampler> sampler_;
};

Doubles draw_items_from_sums(const py::object& side, const Floats& features,
                             const Array<float>& sums, std::uint64_t seed, float overshoot,
                             int n_threads) {
    const CheckedSide items(side, features);
    const auto [_, n_items, size] = items.view.vectors;
    const auto given = matrix(sums, n_items, SumsLayout(size - 1).size());
    const Draw how = draw_of(seed, overshoot, n_threads);
    without_gil([&] { draw_from_sums(given, items.view, how); });
    return items.moments;
}

Doubles scores_of_pairs(const Floats& users, const Floats& items, const Array<std::int32_t>& rows,
                        const Array<std::int32_t>& columns, int n_threads) {
    const auto left = matrix(users);
    const auto right = matrix(items, any_size, left.cols);
    const auto of_users = span(rows);
    const auto of_items = span(columns, rows.size());
    require(left.cols >= 1, "a vector starts with its bias");
    require_within(of_users, 0, left.rows, "a user is out of range");
    require_within(of_items, 0, right.rows, "an item is out of range");
    auto scores = empty<double>(rows.size());
    const auto out = writable_span(scores);
    without_gil([&] { pair_scores(left, right, of_users, of_items, out, threads(n_threads)); });
    return scores;
}

void draw_prior_of_side(const py::object& side, Index n_rows, const Array<std::int32_t>& groups,
                        const Doubles& gram, const Doubles& moments, std::uint64_t seed) {
    const Prior prior = prior_of(side);
    const Index n_features = prior.coefficients.rows;
    const SideMoments given{n_rows, span(groups, n_features), matrix(gram, n_features, n_features),
                            matrix(moments, n_features + 1, prior.coefficients.cols)};
    require_within(given.groups, 0, n_groups, "a feature's group is out of range");
    Stream stream(seed);
    without_gil([&] { draw_side_prior(given, prior, stream); });
}

void draw_prior_of_noise(const py::object& chain, Index n_users, double tau, double log_tau,
                         std::uint64_t seed) {
    auto array = field(chain, "noise_prior");
    const auto parts = writable_span(array, 2);
    NoisePrior noise{parts[0], parts[1]};
    Stream stream(seed);
    draw_noise_prior(n_users, tau, log_tau, noise, stream);
    parts[0] = noise.shape;
    parts[1] = noise.scale;
}

// For tests: the log mass of each interval, and a draw from it.
py::tuple truncated_normal(const Floats& lower, const Floats& upper, std::uint64_t seed) {
    const Index count = length(span(upper, lower.size()));
    auto logs = empty<float>(count);
    auto draws = empty<float>(count);
    Stream stream(seed);
    log_interval_masses(lower.data(), upper.data(), count, logs.mutable_data());
    draw_truncated(lower.data(), upper.data(), count, stream, draws.mutable_data());
    return py::make_tuple(logs, draws);
}

void bind(py::module_& module) {
    py::class_<CheckedSampler>(module, "Sampler", py::module_local())
        .def(py::init<const CheckedCells&, Index, Index, int>(), "cells"_a, "n_items"_a,
             "n_factors"_a, "n_threads"_a, py::keep_alive<1, 2>())
        .def("log_likelihoods", &CheckedSampler::log_likelihoods, "chain"_a, "cuts"_a, "shift"_a,
             "stride"_a, "n_threads"_a)
        .def("draw", &CheckedSampler::draw, "chain"_a, "user_features"_a, "item_features"_a,
             "seed"_a, "overshoot"_a, "n_threads"_a)
        .def("draw_and_sum", &CheckedSampler::draw_and_sum, "chain"_a, "user_features"_a, "seed"_a,
             "overshoot"_a, "n_threads"_a);
    module.def("draw_items_from_sums", &draw_items_from_sums, "items"_a, "features"_a, "sums"_a,
               "seed"_a, "overshoot"_a, "n_threads"_a);
    module.def("scores", &scores_of_pairs, "users"_a, "items"_a, "rows"_a, "columns"_a,
               "n_threads"_a);
    module.def("draw_side_prior", &draw_prior_of_side, "side"_a, "n_rows"_a, "groups"_a, "gram"_a,
               "moments"_a, "seed"_a);
    module.def("draw_noise_prior", &draw_prior_of_noise, "chain"_a, "n_users"_a, "tau"_a,
               "log_tau"_a, "seed"_a);
    module.def("truncated_normal", &truncated_normal, "lower"_a, "upper"_a, "seed"_a);
}

const Family family{"gibbs", bind};

}  // namespace
}  // namespace nar::bindings::for_gibbs
