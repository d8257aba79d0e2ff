// Memory for tables that are read at random.
#pragma once

#include <cstddef>
#include <vector>

#if defined(_MSC_VER) && defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace nar {

// Starts on a cache line, so that a row of 16 floats touches only one. A large block gets huge
// pages where it can, which spares random reads their misses in the page tables.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* data, std::size_t bytes);

// Starts to load the cache line of `address`.
inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
#elif defined(_M_X64)
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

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
