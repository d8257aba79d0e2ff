#include "core/memory.hpp"

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace nar {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{1} << 21;

std::size_t unit_for(std::size_t bytes) { return bytes >= huge_page / 2 ? huge_page : cache_line; }

}  // namespace

void* allocate_aligned(std::size_t bytes) {
    const std::size_t unit = unit_for(bytes);
    const std::size_t rounded = (bytes + unit - 1) / unit * unit;
    void* data = ::operator new(rounded, std::align_val_t{unit});
#ifdef MADV_HUGEPAGE
    if (unit == huge_page) madvise(data, rounded, MADV_HUGEPAGE);
#endif
    return data;
}

void free_aligned(void* data, std::size_t bytes) {
    ::operator delete(data, std::align_val_t{unit_for(bytes)});
}

}  // namespace nar
