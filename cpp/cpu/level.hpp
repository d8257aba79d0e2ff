// Asks the CPU, from baseline code, which builds of the kernels it can run.
#pragma once

#include <array>
#include <cstdint>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace nar::cpu {

// Each level includes those before it.
enum Level : std::uint8_t { portable, avx2, avx512 };

#if defined(_M_X64) || defined(__x86_64__)
using Registers = std::array<unsigned, 4>;  // eax, ebx, ecx, edx

inline Registers cpuid(unsigned leaf) {
    Registers out{};
#ifdef _M_X64
    __cpuidex(reinterpret_cast<int*>(out.data()), static_cast<int>(leaf), 0);
#else
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
#endif
    return out;
}

// Those that the operating system keeps across a switch of threads.
inline unsigned saved_register_sets() {
#ifdef _M_X64
    return static_cast<unsigned>(_xgetbv(0));
#else
    unsigned low = 0;
    unsigned high = 0;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

inline bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

inline bool is_x86_64_v3() {
    constexpr unsigned fma_movbe_osxsave_avx_f16c = 0x38401000;
    constexpr unsigned bmi1_avx2_bmi2 = 0x128;
    constexpr unsigned lzcnt = 0x20;
    constexpr unsigned xmm_ymm = 0x6;
    return cpuid(0)[0] >= 7 && has_all(cpuid(1)[2], fma_movbe_osxsave_avx_f16c) &&
           has_all(cpuid(7)[1], bmi1_avx2_bmi2) && has_all(cpuid(0x80000001)[2], lzcnt) &&
           has_all(saved_register_sets(), xmm_ymm);
}

inline bool has_v4_extensions() {
    constexpr unsigned avx512_f_dq_cd_bw_vl = 0xD0030000;
    constexpr unsigned opmask_zmm = 0xE0;
    return has_all(cpuid(7)[1], avx512_f_dq_cd_bw_vl) && has_all(saved_register_sets(), opmask_zmm);
}

inline Level level() {
    if (!is_x86_64_v3()) return portable;
    return has_v4_extensions() ? avx512 : avx2;
}
#else
inline Level level() { return portable; }
#endif

}  // namespace nar::cpu
