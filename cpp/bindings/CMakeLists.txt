find_package(pybind11 CONFIG REQUIRED)

# The bindings see no Eigen, so one baseline compilation serves every build of the kernels.
file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/module\\.cpp$")
add_library(bindings OBJECT ${binding_sources})
# pybind11 costs far more to compile than any one file, so they share a unit. Each has a namespace.
set_target_properties(bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(bindings PUBLIC common pybind11::module)
if(NOT MSVC)
  target_compile_options(bindings PRIVATE $<IF:$<BOOL:${NAR_SANITIZE}>,-O0,-O1>)
endif()

set(exports "${CMAKE_CURRENT_BINARY_DIR}/exports.map")
file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: PyInit_*; local: *; };\n")

foreach(build IN LISTS NAR_BUILDS)
  pybind11_add_module(_core_${build} NO_EXTRAS module.cpp)
  target_compile_definitions(_core_${build} PRIVATE NAR_MODULE=_core_${build})
  target_link_libraries(_core_${build} PRIVATE bindings kernels_${build})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(_core_${build} PRIVATE "LINKER:--version-script=${exports}")
  elseif(APPLE)
    target_link_options(_core_${build} PRIVATE "LINKER:-exported_symbol,_PyInit__core_${build}")
  endif()
  install(TARGETS _core_${build} DESTINATION notatrandom)
endforeach()

Python_add_library(_cpu MODULE WITH_SOABI ../cpu/probe.cpp)
install(TARGETS _cpu DESTINATION notatrandom)
