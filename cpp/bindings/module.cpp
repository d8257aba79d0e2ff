#include "bindings/arrays.hpp"
#include "core/parallel.hpp"

PYBIND11_MODULE(NAR_MODULE, module) {
    nar::release_threads_before_fork();
    module.attr("has_openmp") = nar::has_openmp();
    for (const auto* family : nar::bindings::Family::all()) {
        auto submodule = module.def_submodule(family->name);
        family->bind(submodule);
    }
}
