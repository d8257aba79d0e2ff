# One executable for each source file here, on the last of NAR_BUILDS.
list(GET NAR_BUILDS -1 build)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE kernels_${build} eigen_${build})
endforeach()
