#include <tuple>
#include <utility>

#include "bindings/arrays.hpp"
#include "maxent/domain.hpp"
#include "maxent/group.hpp"
#include "maxent/newton.hpp"

namespace nar::bindings::for_maxent {
namespace {

using Doubles = Array<double>;
using maxent::Feature;
using maxent::Term;

// `scalings` has a row (centre, gain, low, high) for each layer.
maxent::Sites sites_of(const Doubles& values, const Doubles& scalings) {
    maxent::Sites sites{matrix(values), {}};
    const auto rows = matrix(scalings, sites.values.cols, 4);
    for (Index i = 0; i < rows.rows; ++i) {
        sites.scalings.push_back({rows(i, 0), rows(i, 1), rows(i, 2), rows(i, 3)});
    }
    return sites;
}

// `codes` has a row (kind, layer, other) for each feature.
std::vector<Feature> features_of(const Array<std::int32_t>& codes, const Doubles& knots) {
    const auto rows = matrix(codes, knots.size(), 3);
    std::vector<Feature> features(rows.rows);
    for (Index j = 0; j < rows.rows; ++j) {
        features[j] = {maxent::Kind{rows(j, 0)}, rows(j, 1), rows(j, 2), knots.data()[j]};
    }
    return features;
}

std::vector<Term> terms_of(Span<const Feature> features, const Doubles& slopes,
                           const Doubles& offsets) {
    const auto slope = span(slopes, length(features));
    const auto offset = span(offsets, length(features));
    std::vector<Term> terms(features.size());
    for (Index j = 0; j < length(terms); ++j) terms[j] = {features[j], slope[j], offset[j]};
    return terms;
}

class CheckedDomain {
  public:
    CheckedDomain(Doubles values, const Doubles& scalings, const Array<std::int32_t>& codes,
                  const Doubles& knots, int n_threads)
        : values_(std::move(values)),
          n_threads_(threads(n_threads)),
          domain_(build(sites_of(values_, scalings), features_of(codes, knots))) {}

    std::pair<double, Doubles> distribution(const Array<Index>& chosen, const Doubles& slopes,
                                            const Doubles& offsets,
                                            const Doubles& log_prior) const {
        const auto terms = terms_of(pick(chosen), slopes, offsets);
        const auto prior = per_site(log_prior);
        auto p = empty<double>(domain_.n_sites());
        const auto out = writable_span(p);
        return {without_gil([&] { return domain_.distribution(terms, prior, out, n_threads_); }),
                p};
    }

    std::pair<Doubles, Doubles> moments(const Doubles& p) const {
        const auto mass = per_site(p);
        auto known = empty<double>(n_features());
        auto sums = empty<double>(n_features());
        const auto known_out = writable_span(known);
        const auto sums_out = writable_span(sums);
        without_gil([&] { domain_.moments(mass, known_out, sums_out, n_threads_); });
        return {known, sums};
    }

    Doubles squared_deviations(const Doubles& p, const Doubles& means) const {
        const auto mass = per_site(p);
        const auto centres = span(means, n_features());
        auto sums = empty<double>(n_features());
        const auto out = writable_span(sums);
        without_gil([&] { domain_.squared_deviations(mass, centres, out, n_threads_); });
        return sums;
    }

    Doubles covariance(const Array<Index>& chosen, const Doubles& slopes, const Doubles& offsets,
                       const Doubles& means, const Doubles& p, double budget) const {
        const auto terms = terms_of(pick(chosen), slopes, offsets);
        const auto centres = span(means, length(terms));
        const auto mass = per_site(p);
        auto result = empty<double>(length(terms), length(terms));
        const auto out = writable_matrix(result);
        without_gil([&] { domain_.covariance(terms, centres, mass, budget, out, n_threads_); });
        return result;
    }

    std::tuple<Doubles, Doubles, Doubles, Doubles> fit_species(
        const Doubles& curves, const Doubles& targets, const Doubles& n_records,
        const Doubles& log_effort, const Doubles& prior_mean, const Doubles& prior_precision,
        const Doubles& start, Index max_steps, double tol, double budget) const {
        require(max_steps >= 1, "a fit needs a step");
        const Index n_species = n_records.size();
        const Index n = prior_mean.size();
        const maxent::Group group{.curves = matrix(curves, n, n_features()),
                                  .targets = matrix(targets, n_species, n),
                                  .n_records = span(n_records),
                                  .log_effort = per_site(log_effort),
                                  .prior_mean = span(prior_mean),
                                  .prior_precision = matrix(prior_precision, n, n)};
        Doubles weights({n_species, n}, matrix(start, n_species, n).data);
        auto information = empty<double>(n_species, n, n);
        auto log_z = empty<double>(n_species);
        auto expected = empty<double>(domain_.n_sites());
        const maxent::GroupFit fit{.weights = writable_matrix(weights),
                                   .information = {information.mutable_data(), n_species, n * n},
                                   .log_z = writable_span(log_z),
                                   .expected = writable_span(expected)};
        without_gil([&] {
            maxent::fit_species(domain_, group, {max_steps, tol, budget}, fit, n_threads_);
        });
        return {weights, information, log_z, expected};
    }

  private:
    maxent::Domain build(maxent::Sites sites, std::vector<Feature> features) const {
        const py::gil_scoped_release release;
        return {std::move(sites), std::move(features), n_threads_};
    }

    Index n_features() const { return length(domain_.features()); }
    Span<const double> per_site(const Doubles& array) const {
        return span(array, domain_.n_sites());
    }

    std::vector<Feature> pick(const Array<Index>& chosen) const {
        require_within(span(chosen), 0, n_features(), "there is no such feature");
        std::vector<Feature> features;
        for (const Index j : span(chosen)) features.push_back(domain_.features()[j]);
        return features;
    }

    Doubles values_;
    int n_threads_;
    maxent::Domain domain_;
};

Doubles score(const Doubles& values, const Doubles& scalings, const Array<std::int32_t>& codes,
              const Doubles& knots, const Doubles& slopes, const Doubles& offsets, int n_threads) {
    const auto sites = sites_of(values, scalings);
    const auto terms = terms_of(features_of(codes, knots), slopes, offsets);
    auto scores = empty<double>(sites.values.rows);
    const auto out = writable_span(scores);
    without_gil([&] { maxent::score(sites, terms, out, threads(n_threads)); });
    return scores;
}

Doubles minimise_nonnegative(const Doubles& hessian, const Doubles& gradient,
                             const Doubles& start) {
    const auto slope = span(gradient, start.size());
    const auto curvature = matrix(hessian, start.size(), start.size());
    Doubles result(start.size(), start.data());
    const auto z = writable_span(result);
    without_gil([&] { maxent::minimise_nonnegative(curvature, slope, z); });
    return result;
}

void bind(py::module_& module) {
    using namespace py::literals;
    py::class_<CheckedDomain>(module, "Domain", py::module_local())
        .def(py::init<Doubles, const Doubles&, const Array<std::int32_t>&, const Doubles&, int>(),
             "values"_a, "scalings"_a, "codes"_a, "knots"_a, "n_threads"_a)
        .def("distribution", &CheckedDomain::distribution, "chosen"_a, "slopes"_a, "offsets"_a,
             "log_prior"_a)
        .def("moments", &CheckedDomain::moments, "p"_a)
        .def("squared_deviations", &CheckedDomain::squared_deviations, "p"_a, "means"_a)
        .def("covariance", &CheckedDomain::covariance, "chosen"_a, "slopes"_a, "offsets"_a,
             "means"_a, "p"_a, "budget"_a)
        .def("fit_species", &CheckedDomain::fit_species, py::kw_only(), "curves"_a, "targets"_a,
             "n_records"_a, "log_effort"_a, "prior_mean"_a, "prior_precision"_a, "start"_a,
             "max_steps"_a, "tol"_a, "budget"_a);
    module.def("score", &score, "values"_a, "scalings"_a, "codes"_a, "knots"_a, "slopes"_a,
               "offsets"_a, "n_threads"_a);
    module.def("minimise_nonnegative", &minimise_nonnegative, "hessian"_a, "gradient"_a, "start"_a);
}

const Family family{"maxent", bind};

}  // namespace
}  // namespace nar::bindings::for_maxent
