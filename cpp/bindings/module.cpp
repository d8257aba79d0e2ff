#include <algorithm>
#include <limits>
#include <new>
#include <stdexcept>

#include "bindings/arrays.hpp"
#include "core/parallel.hpp"

namespace {

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
void explain_failed_allocation(std::exception_ptr failure) {
    constexpr const char* message =
        "notatrandom ran out of memory. Use a smaller model, fewer rows at a time, or a machine "
        "with more memory.";
    try {
        if (failure) std::rethrow_exception(failure);
    } catch (const std::bad_alloc&) {
        PyErr_SetString(PyExc_MemoryError, message);
    } catch (const std::length_error&) {
        PyErr_SetString(PyExc_MemoryError, message);
    }
}

// OMP_NUM_THREADS and threadpoolctl set the first, and the process's affinity the second.
int allowed_threads() {
#ifdef _OPENMP
    return std::min(omp_get_max_threads(), omp_get_num_procs());
#else
    return std::numeric_limits<int>::max();
#endif
}

}  // namespace

PYBIND11_MODULE(NAR_MODULE, module) {
    nar::release_threads_before_fork();
    pybind11::register_local_exception_translator(explain_failed_allocation);
    module.attr("has_openmp") = nar::has_openmp();
    module.def("allowed_threads", &allowed_threads);
    for (const auto* family : nar::bindings::Family::all()) {
        auto submodule = module.def_submodule(family->name);
        family->bind(submodule);
    }
}
