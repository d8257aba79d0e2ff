#include "bindings/arrays.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/posterior.hpp"
#include "ordinal/sampler.hpp"

namespace nar::bindings::for_ordinal {
namespace {

using namespace ordinal;
using Doubles = Array<double>;
using Floats = Array<float>;
using Numbers = Array<std::int32_t>;

constexpr Index n_groups = 4;

class CheckedFeatures {
  public:
    CheckedFeatures(Doubles values, Numbers groups)
        : values_(std::move(values)),
          groups_(std::move(groups)),
          view_{matrix(values_, any_size, groups_.size()), span(groups_)} {
        require_within(view_.groups, 0, n_groups, "a feature's group is out of range");
    }

    const Features& view() const { return view_; }

  private:
    Doubles values_;
    Numbers groups_;
    Features view_;
};

// The state's own array, never a converted copy: the sweep writes to it.
Doubles part(const py::handle& owner, const char* name) {
    const py::object array = owner.attr(name);
    require(Doubles::check_(array), "the state must hold contiguous arrays of doubles");
    return array;
}

class CheckedSampler {
  public:
    CheckedSampler(const CheckedCells& checked, const CheckedFeatures& users,
                   const CheckedFeatures& items, Doubles cut_steps, Index n_factors, int n_threads)
        : users_(users.view()),
          items_(items.view()),
          cut_steps_(std::move(cut_steps)),
          size_(n_factors + 1) {
        const Cells& cells = checked.view();
        require(n_factors >= 1 && cells.n_levels >= 2, "there must be a factor and two levels");
        require(users_.values.rows == cells.n_rows() && items_.values.rows >= cells.n_columns,
                "every user and item needs features");
        const auto steps = span(cut_steps_, cells.n_levels - 1);
        sampler_ = without_gil([&] {
            return std::make_unique<Sampler>(cells, users_, items_, steps, n_factors,
                                             threads(n_threads));
        });
    }

    double sweep(const py::object& chain, std::uint64_t seed, Index number, int n_threads) {
        require(number >= 0, "sweeps are numbered from 0");
        auto tau = part(chain, "tau");
        auto cuts = part(chain, "cuts");
        auto scalars = part(chain, "scalars");
        const auto each = writable_span(scalars, 3);
        const State state{side(chain.attr("users"), users_),
                          side(chain.attr("items"), items_),
                          writable_span(tau, users_.values.rows),
                          writable_span(cuts, cut_steps_.size()),
                          each[0],
                          each[1],
                          each[2]};
        return without_gil(
            [&] { return sampler_->sweep(state, seed, number, threads(n_threads)); });
    }

  private:
    Side side(const py::object& owner, const Features& features) const {
        auto vectors = part(owner, "vectors");
        auto coefficients = part(owner, "coefficients");
        auto precisions = part(owner, "precisions");
        auto relevance = part(owner, "relevance");
        return {writable_matrix(vectors, features.values.rows, size_),
                writable_matrix(coefficients, features.values.cols, size_),
                writable_span(precisions, size_), writable_matrix(relevance, 2, n_groups)};
    }

    Features users_;
    Features items_;
    Doubles cut_steps_;
    Index size_;
    std::unique_ptr<Sampler> sampler_;
};

Samples<const float> samples(const Floats& array, Index channels, Index count) {
    require(array.ndim() == 3, "samples must have three dimensions");
    require_size(array.shape(1), channels);
    require_size(array.shape(2), count);
    return {array.data(), array.shape(0), array.shape(1), array.shape(2)};
}

Posterior posterior_of(const Floats& items, const Floats& cuts) {
    const auto kept = samples(items, any_size, any_size);
    require(kept.channels >= 2 && kept.count >= 1, "there must be a factor and a sample");
    return {kept, matrix(cuts, any_size, kept.count)};
}

Samples<const float> users_of(const Floats& users, const Posterior& posterior,
                              const Numbers& rows) {
    const auto kept = samples(users, posterior.items.channels + 1, posterior.items.count);
    require_within(span(rows), 0, kept.rows, "a user is out of range");
    return kept;
}

Doubles predict_pairs(const Floats& items, const Floats& cuts, const Floats& users,
                      const Numbers& rows, const Numbers& columns, int n_threads) {
    const Posterior posterior = posterior_of(items, cuts);
    const auto kept = users_of(users, posterior, rows);
    const Pairs pairs{span(rows), span(columns, rows.size())};
    require_within(pairs.items, 0, posterior.items.rows, "an item is out of range");
    auto probabilities = empty<double>(rows.size(), posterior.cuts.rows + 1);
    const auto out = writable_matrix(probabilities);
    without_gil([&] { predict(posterior, kept, pairs, out, threads(n_threads)); });
    return probabilities;
}

Doubles means_by_item(const Floats& items, const Floats& cuts, const Floats& users,
                      const Numbers& rows, const Doubles& scale, int n_threads) {
    const Posterior posterior = posterior_of(items, cuts);
    const auto kept = users_of(users, posterior, rows);
    const auto members = span(rows);
    const auto values = span(scale, posterior.cuts.rows + 1);
    auto means = empty<double>(posterior.items.rows, kept.count);
    const auto out = writable_matrix(means);
    without_gil([&] { item_means(posterior, kept, members, values, out, threads(n_threads)); });
    return means;
}

Floats fold_in_users(const Floats& items, const Floats& cuts, const Floats& coefficients,
                     const Floats& precisions, const Floats& noise, const CheckedCells& checked,
                     const Doubles& features, std::uint64_t seed, int n_threads) {
    const Posterior posterior = posterior_of(items, cuts);
    const Index size = posterior.items.channels;
    const Index count = posterior.items.count;
    const auto shape_and_scale = span(noise, 2 * count);
    const UserPrior prior{samples(coefficients, size, count), matrix(precisions, size, count),
                          shape_and_scale.first(count), shape_and_scale.last(count)};
    const Cells& cells = checked.view();
    require(cells.n_columns <= posterior.items.rows && cells.n_levels == posterior.cuts.rows + 1,
            "the cells do not fit the model");
    const auto values = matrix(features, cells.n_rows(), prior.coefficients.rows);
    auto users = empty<float>(cells.n_rows(), size + 1, count);
    const Samples<float> out{users.mutable_data(), cells.n_rows(), size + 1, count};
    without_gil([&] { fold_in(posterior, prior, cells, values, seed, out, threads(n_threads)); });
    return users;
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
    py::class_<CheckedFeatures>(module, "Features", py::module_local())
        .def(py::init<Doubles, Numbers>());
    py::class_<CheckedSampler>(module, "Sampler", py::module_local())
        .def(py::init<const CheckedCells&, const CheckedFeatures&, const CheckedFeatures&, Doubles,
                      Index, int>(),
             py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>())
        .def("sweep", &CheckedSampler::sweep);
    module.def("predict", &predict_pairs);
    module.def("item_means", &means_by_item);
    module.def("fold_in", &fold_in_users);
    module.def("truncated_normal", &truncated_normal);
}

const Family family{"ordinal", bind};

}  // namespace
}  // namespace nar::bindings::for_ordinal
