// What every binding file needs: NumPy arrays as checked views, and a way into the module.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

#include "core/sparse_rows.hpp"
#include "core/views.hpp"

namespace nar::bindings {

namespace py = pybind11;
using py::literals::operator""_a;

// An argument of another type or layout is copied, so only write to arrays made here or declared
// with py::arg(...).noconvert().
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline constexpr Index any_size = -1;

inline void require_size(Index actual, Index expected) {
    require(expected == any_size || actual == expected, "an array has the wrong shape");
}

// All the elements, whatever the shape.
template <class T>
Span<const T> span(const Array<T>& array, Index size = any_size) {
    require_size(array.size(), size);
    return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
Span<T> writable_span(Array<T>& array, Index size = any_size) {
    return {array.mutable_data(), span(array, size).size()};
}

template <class T>
Matrix<const T> matrix(const Array<T>& array, Index rows = any_size, Index cols = any_size) {
    require(array.ndim() == 2, "an array must have two dimensions");
    require_size(array.shape(0), rows);
    require_size(array.shape(1), cols);
    return {array.data(), array.shape(0), array.shape(1)};
}

template <class T>
Matrix<T> writable_matrix(Array<T>& array, Index rows = any_size, Index cols = any_size) {
    const auto view = matrix(array, rows, cols);
    return {array.mutable_data(), view.rows, view.cols};
}

// Not initialised.
template <class T, class... Sizes>
Array<T> empty(Sizes... sizes) {
    return Array<T>(std::vector<py::ssize_t>{static_cast<py::ssize_t>(sizes)...});
}

inline int threads(int n_threads) {
    require(n_threads >= 1, "the number of threads must be at least 1");
    return n_threads;
}

// Runs a kernel with the GIL released. Take all views before.
template <class Kernel>
auto without_gil(const Kernel& kernel) {
    const py::gil_scoped_release release;
    return kernel();
}

// Rating cells, checked once so that later calls cost nothing in proportion to their number.
// Python's `Cells.native()` makes one.
class CheckedCells {
  public:
    CheckedCells(Array<Index> offsets, Array<std::int32_t> items, Array<cell::Code> codes,
                 Index n_items, Index n_levels)
        : offsets_(std::move(offsets)),
          items_(std::move(items)),
          codes_(std::move(codes)),
          view_{{span(offsets_), span(items_), n_items}, span(codes_), n_levels} {
        without_gil([&] { view_.check(); });
    }

    const Cells& view() const { return view_; }

  private:
    Array<Index> offsets_;
    Array<std::int32_t> items_;
    Array<cell::Code> codes_;
    Cells view_;
};

// A static Family in a binding file adds the submodule `name` to every build of the core. Bind
// classes with py::module_local(), since the tests load several builds into one process. Name every
// argument, and declare the family in python/notatrandom/_core/NAME.pyi.
struct Family {
    const char* name;
    void (*bind)(py::module_&);

    Family(const char* name, void (*bind)(py::module_&)) : name(name), bind(bind) {
        all().push_back(this);
    }

    static std::vector<const Family*>& all() {
        static std::vector<const Family*> families;
        return families;
    }
};

}  // namespace nar::bindings
