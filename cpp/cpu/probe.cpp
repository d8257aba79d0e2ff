// Asks the CPU, from baseline code, whether the AVX2 build of the core may be loaded.
#include <Python.h>

#include <array>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(_M_X64) || defined(__x86_64__)
using Registers = std::array<unsigned, 4>;  // eax, ebx, ecx, edx

Registers cpuid(unsigned leaf) {
    Registers out{};
#ifdef _M_X64
    __cpuidex(reinterpret_cast<int*>(out.data()), static_cast<int>(leaf), 0);
#else
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
#endif
    return out;
}

unsigned saved_register_sets() {
#ifdef _M_X64
    return static_cast<unsigned>(_xgetbv(0));
#else
    unsigned low = 0;
    unsigned high = 0;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

bool is_x86_64_v3() {
    constexpr unsigned fma_movbe_osxsave_avx_f16c = 0x38401000;
    constexpr unsigned bmi1_avx2_bmi2 = 0x128;
    constexpr unsigned lzcnt = 0x20;
    constexpr unsigned xmm_ymm = 0x6;
    return cpuid(0)[0] >= 7 && has_all(cpuid(1)[2], fma_movbe_osxsave_avx_f16c) &&
           has_all(cpuid(7)[1], bmi1_avx2_bmi2) && has_all(cpuid(0x80000001)[2], lzcnt) &&
           has_all(saved_register_sets(), xmm_ymm);
}
#else
bool is_x86_64_v3() { return false; }
#endif

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT(bugprone-reserved-identifier): Python fixes the name
    static PyModuleDef definition{
        PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
    PyObject* module = PyModule_Create(&definition);
    if (module != nullptr && PyModule_AddIntConstant(module, "avx2", is_x86_64_v3() ? 1 : 0) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
