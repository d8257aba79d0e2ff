// Views of memory that someone else owns. Kernel headers use these and never Eigen's types.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace nar {

using Index = std::int64_t;

template <class T>
using Span = std::span<T>;

template <class Container>
Index length(const Container& container) {
    return static_cast<Index>(container.size());
}

// Row-major and contiguous.
template <class T>
struct Matrix {
    T* data = nullptr;
    Index rows = 0;
    Index cols = 0;

    T* row(Index i) const { return data + i * cols; }
    T& operator()(Index i, Index j) const { return data[i * cols + j]; }
    Index size() const { return rows * cols; }
    operator Matrix<const T>() const
        requires(!std::is_const_v<T>)
    {
        return {data, rows, cols};
    }
};

// Reaches Python as a ValueError.
inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

template <class T>
void require_within(Span<const T> values, Index first, Index end, const char* message) {
    bool within = true;
    for (const T value : values) within &= value >= first && value < end;
    require(within, message);
}

}  // namespace nar
