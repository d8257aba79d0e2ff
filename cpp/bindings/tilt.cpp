#include "bindings/arrays.hpp"
#include "tilt/moments.hpp"

namespace nar::bindings::for_tilt {
namespace {

using namespace tilt;
using Doubles = Array<double>;

struct CheckedTerms {
    Doubles log_odds;
    Doubles slopes;

    Terms view(Span<const std::int32_t> slots, Index size) const {
        const Index count = log_odds.size();
        require_within(slots, 0, count, "a slot is out of range");
        return {span(log_odds), matrix(slopes, count, size)};
    }
};

Doubles zeros(Index rows, Index cols) {
    auto array = empty<double>(rows, cols);
    std::fill_n(array.mutable_data(), array.size(), 0.0);
    return array;
}

py::dict moments(const Array<Index>& offsets, const Array<std::int32_t>& user_slots,
                 const Array<std::int32_t>& item_slots, const Array<std::int8_t>& levels,
                 const Array<float>& weights, const Array<float>& affinities,
                 const Array<float>& predicted, const CheckedTerms& users,
                 const CheckedTerms& items, const Doubles& odds, const Doubles& basis,
                 double affinity_weight, int n_threads) {
    const Index count = levels.size();
    const Tilt tilt{span(odds), matrix(basis, odds.size()), affinity_weight};
    const Evidence evidence{span(offsets),
                            span(user_slots, count),
                            span(item_slots, count),
                            span(levels),
                            span(weights, count),
                            span(affinities, count),
                            matrix(predicted, count, odds.size())};
    SparseRows{evidence.offsets, evidence.item_slots, items.log_odds.size()}.check_rows();
    require_within(evidence.levels, -1, odds.size(), "a level is out of range");
    const Index size = matrix(users.slopes).cols;
    require(tilt.basis.cols < size && size <= most_terms, "there are too few or too many terms");
    const Terms of_users = users.view(evidence.user_slots, size);
    const Terms of_items = items.view(evidence.item_slots, size);

    auto sums = zeros(1, size);
    auto slopes = zeros(size, size);
    auto by_cell = zeros(size, size);
    auto by_user = zeros(size, size);
    const Moments out{writable_span(sums), writable_matrix(slopes), writable_matrix(by_cell),
                      writable_matrix(by_user)};
    without_gil([&] { add_moments(evidence, of_users, of_items, tilt, out, threads(n_threads)); });
    return py::dict("sums"_a = sums.reshape({size}), "slopes"_a = slopes, "by_cell"_a = by_cell,
                    "by_user"_a = by_user);
}

void bind(py::module_& module) {
    py::class_<CheckedTerms>(module, "Terms", py::module_local())
        .def(py::init<Doubles, Doubles>(), "log_odds"_a, "slopes"_a);
    module.def("moments", &moments, "offsets"_a, "user_slots"_a, "item_slots"_a, "levels"_a,
               "weights"_a, "affinities"_a, "predicted"_a, "users"_a, "items"_a, "odds"_a,
               "basis"_a, "affinity_weight"_a, "n_threads"_a);
}

const Family family{"tilt", bind};

}  // namespace
}  // namespace nar::bindings::for_tilt
