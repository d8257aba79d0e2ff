#include "core/parallel.hpp"

#if defined(_OPENMP) && !defined(_WIN32)
#include <pthread.h>
#endif

namespace nar {

void release_threads_before_fork() {
#if defined(_OPENMP) && !defined(_WIN32)
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

bool has_openmp() {
#ifdef _OPENMP
    return true;
#else
    return false;
#endif
}

}  // namespace nar
