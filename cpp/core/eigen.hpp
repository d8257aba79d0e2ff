// Eigen's side of the views, and rows of a width fixed at compile time. For kernel sources only.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "core/memory.hpp"
#include "core/views.hpp"

namespace nar {

template <class T, class Plain>
using MapOf = Eigen::Map<std::conditional_t<std::is_const_v<T>, const Plain, Plain>>;

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
auto as_array(T* data, Index size) {
    return MapOf<T, Eigen::Array<std::remove_const_t<T>, Eigen::Dynamic, 1>>(data, size);
}

template <class T>
auto as_array(Span<T> values) {
    return as_array(values.data(), length(values));
}

template <class T>
auto as_matrix(Matrix<T> view) {
    return MapOf<T, RowMajorMatrix<std::remove_const_t<T>>>(view.data, view.rows, view.cols);
}

template <int Width, class T>
auto as_fixed(T* data) {
    return MapOf<T, Eigen::Array<std::remove_const_t<T>, Width, 1>>(data);
}

// Single-precision rows are padded to whole AVX2 registers.
inline constexpr int lanes = 8;

constexpr Index padded(Index width) { return (width + lanes - 1) / lanes * lanes; }

// Calls body(width, first) for strips that cover a padded row. `width` is an integral_constant,
// small enough for a strip to stay in registers.
template <class Body>
void for_each_strip(Index padded_width, const Body& body) {
    Index first = 0;
    for (; padded_width - first > 32; first += 32) body(std::integral_constant<int, 32>{}, first);
    switch (padded_width - first) {
        case 8:
            return body(std::integral_constant<int, 8>{}, first);
        case 16:
            return body(std::integral_constant<int, 16>{}, first);
        case 24:
            return body(std::integral_constant<int, 24>{}, first);
        default:
            return body(std::integral_constant<int, 32>{}, first);
    }
}

// Adds to `total` the rows of `table` that `rows` names. Single-precision sums are flushed to
// `total` in short runs, so their error does not grow with the number of rows.
//
// With `Ahead`, that many valid entries must follow `rows` in memory. Their table rows are fetched
// early, so the loads keep flowing from one call into the next.
template <int Ahead = 0, class Row>
void add_rows(Matrix<const float> table, Span<const Row> rows, double* total) {
    constexpr Index run = 128;
    const auto add_strip = [&](auto width, Index first, auto stride) {
        constexpr int Width = decltype(width)::value;
        using Strip = Eigen::Array<float, Width, 1>;
        const float* const base = table.data + first;
        const Row* const named = rows.data();
        const auto strip = [&](Index i) {
            if constexpr (Ahead > 0) {
                const float* coming = base + Index{named[i + Ahead]} * stride;
                prefetch(coming);
                if constexpr (Width > 16) prefetch(coming + Width - 1);
            }
            return as_fixed<Width>(base + Index{named[i]} * stride);
        };
        for (Index begin = 0; begin < length(rows); begin += run) {
            const Index end = std::min(begin + run, length(rows));
            Strip even = Strip::Zero();
            Strip odd = Strip::Zero();
            Index i = begin;
            for (; i + 1 < end; i += 2) {
                even += strip(i);
                odd += strip(i + 1);
            }
            if (i < end) even += strip(i);
            even += odd;
            for (int k = 0; k < Width; ++k) total[first + k] += even[k];
        }
    };
    for_each_strip(table.cols, [&](auto width, Index first) {
        if (table.cols == width) return add_strip(width, first, width);  // a constant stride
        add_strip(width, first, table.cols);
    });
}

}  // namespace nar
