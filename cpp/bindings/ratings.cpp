#include <string>

#include "bindings/arrays.hpp"
#include "ratings/assembly.hpp"
#include "ratings/texts.hpp"

namespace nar::bindings::for_ratings {
namespace {

using Numbers = Array<std::int32_t>;

template <class Word>
py::tuple factorize(const Array<Word>& values) {
    auto numbers = empty<std::int32_t>(values.size());
    const auto in = span(values);
    const auto out = writable_span(numbers);
    const auto first_rows = without_gil([&] { return ratings::factorize(in, out); });
    return py::make_tuple(numbers, Array<Index>(length(first_rows), first_rows.data()));
}

py::tuple code_utf8(const Array<Index>& offsets, const Array<std::uint8_t>& bytes) {
    const auto ends = span(offsets);
    require(!ends.empty() && ends.front() >= 0 && ends.back() <= bytes.size() &&
                std::ranges::is_sorted(ends),
            "the offsets must rise within the bytes");
    const auto text_of_row = [ends, data = reinterpret_cast<const char*>(bytes.data())](Index i) {
        return std::string_view(data + ends[i], ends[i + 1] - ends[i]);
    };
    auto numbers = empty<std::int32_t>(length(ends) - 1);
    const auto out = writable_span(numbers);
    const auto rows = without_gil([&] { return ratings::code_texts(text_of_row, out); });
    return py::make_tuple(numbers, Array<Index>(length(rows), rows.data()));
}

// It keeps the GIL, which keeps the strings alive.
py::object code_strings(const Array<PyObject*>& values) {
    struct NotPlainText : std::exception {};
    const auto text_of_row = [objects = span(values)](Index i) {
        py::ssize_t size = 0;
        const bool is_plain = objects[i] != nullptr && PyUnicode_CheckExact(objects[i]) != 0;
        const char* const bytes = is_plain ? PyUnicode_AsUTF8AndSize(objects[i], &size) : nullptr;
        if (bytes == nullptr) throw NotPlainText();
        return std::string_view(bytes, size);
    };
    auto numbers = empty<std::int32_t>(values.size());
    try {
        const auto rows = ratings::code_texts(text_of_row, writable_span(numbers));
        return py::make_tuple(numbers, Array<Index>(length(rows), rows.data()));
    } catch (const NotPlainText&) {
        PyErr_Clear();
        return py::none();
    }
}

void renumber(Numbers numbers, const Numbers& table, int n_threads) {
    const auto in_place = writable_span(numbers);
    const auto lookup = span(table);
    without_gil([&] { ratings::renumber(in_place, lookup, threads(n_threads)); });
}

Array<Index> locate(const CheckedCells& cells, const Numbers& users, const Numbers& items,
                    int n_threads) {
    auto positions = empty<Index>(users.size());
    const auto rows = span(users);
    const auto columns = span(items, users.size());
    const auto out = writable_span(positions);
    without_gil([&] { ratings::locate(cells.view(), rows, columns, out, threads(n_threads)); });
    return positions;
}

py::tuple assemble(const Numbers& users, const Numbers& items, const Numbers& codes, Index n_users,
                   const std::string& duplicates, int n_threads) {
    using enum ratings::Duplicates;
    require(n_users >= 0, "the number of users cannot be negative");
    const auto policy = duplicates == "first"  ? keep_first
                        : duplicates == "last" ? keep_last
                                               : refuse;
    const ratings::Triples triples{span(users), span(items, users.size()),
                                   span(codes, users.size())};
    auto offsets = empty<Index>(n_users + 1);
    auto sorted_items = empty<std::int32_t>(users.size());
    auto sorted_codes = empty<cell::Code>(users.size());
    const auto offsets_out = writable_span(offsets);
    const auto items_out = writable_span(sorted_items);
    const auto codes_out = writable_span(sorted_codes);
    const auto conflict = without_gil([&] {
        return ratings::assemble(triples, policy, offsets_out, items_out, codes_out,
                                 threads(n_threads));
    });
    py::object pair = py::none();
    if (conflict) pair = py::make_tuple(conflict->user, conflict->item);
    return py::make_tuple(offsets, sorted_items, sorted_codes, pair);
}

void bind(py::module_& module) {
    module.def("factorize", &factorize<std::uint8_t>, "values"_a.noconvert());
    module.def("factorize", &factorize<std::uint16_t>, "values"_a.noconvert());
    module.def("factorize", &factorize<std::uint32_t>, "values"_a.noconvert());
    module.def("factorize", &factorize<std::uint64_t>, "values"_a.noconvert());
    module.def("code_utf8", &code_utf8, "offsets"_a, "bytes"_a);
    module.def("code_strings", &code_strings, "values"_a);
    module.def("renumber", &renumber, "numbers"_a.noconvert(), "table"_a, "n_threads"_a);
    module.def("locate", &locate, py::arg("cells"), py::arg("users"), py::arg("items"),
               py::arg("n_threads"));
    module.def("assemble", &assemble, "users"_a, "items"_a, "codes"_a, "n_users"_a, "duplicates"_a,
               "n_threads"_a);
}

const Family family{"ratings", bind};

}  // namespace
}  // namespace nar::bindings::for_ratings
