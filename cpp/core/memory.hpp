// Memory for tables that are read at random.
#pragma once

#include <cstddef>
#include <vector>

namespace nar {

// Starts on a cache line, so that a row of 16 floats touches only one. A large block gets huge
// pages where it can, which spares random reads their misses in the page tables.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* data, std::size_t bytes);

template <class T>
struct CacheAligned {
    using value_type = T;

    CacheAligned() = default;
    template <class Other>
    CacheAligned(const CacheAligned<Other>&) {}

    T* allocate(std::size_t n) { return static_cast<T*>(allocate_aligned(n * sizeof(T))); }
    void deallocate(T* data, std::size_t n) { free_aligned(data, n * sizeof(T)); }
    bool operator==(const CacheAligned&) const = default;
};

template <class T>
using AlignedVector = std::vector<T, CacheAligned<T>>;

}  // namespace nar
