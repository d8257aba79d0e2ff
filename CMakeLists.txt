cmake_minimum_required(VERSION 3.20)
project(notatrandom LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

# GCC on Windows does not align the stack for AVX registers.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT MINGW
   AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_builds portable avx2 avx512)
else()
  set(all_builds portable)
endif()
set(NAR_BUILDS all CACHE STRING
    "Builds of the kernels: any of portable, avx2 and avx512; or all; or native, this CPU's best")
if(NAR_BUILDS STREQUAL "all")
  set(NAR_BUILDS ${all_builds})
elseif(NAR_BUILDS STREQUAL "native")
  set(probe "${PROJECT_BINARY_DIR}/cpu_level.cpp")
  file(WRITE "${probe}" "#include \"${PROJECT_SOURCE_DIR}/cpp/cpu/level.hpp\"\n"
                        "int main() { return nar::cpu::level(); }\n")
  try_run(cpu_level probe_compiled "${PROJECT_BINARY_DIR}" "${probe}")
  list(GET all_builds ${cpu_level} NAR_BUILDS)
  set(precompile ON)
endif()
option(NAR_SANITIZE "Compile with AddressSanitizer and UBSan" OFF)

# The cmeel-eigen wheel keeps its CMake files off the search path. A system Eigen serves as well.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file('cmeel.prefix'))"
    OUTPUT_VARIABLE eigen_hints OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
else()
  file(GLOB eigen_hints "${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/cmeel.prefix")
endif()
find_package(Eigen3 REQUIRED NO_MODULE HINTS ${eigen_hints})
find_package(Threads REQUIRED)
if(APPLE)
  # Homebrew keeps libomp off the search path.
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libomp /usr/local/opt/libomp)
  # scikit-learn loads a libomp.dylib of its own. macOS merges the weak symbols of two such
  # libraries, and their threads then crash. So ours is linked in, where it can be hidden.
  find_library(OpenMP_libomp_LIBRARY NAMES libomp.a omp)
endif()
find_package(OpenMP COMPONENTS CXX)

add_library(common INTERFACE)
target_include_directories(common INTERFACE cpp)
target_link_libraries(common INTERFACE Threads::Threads)
if(OpenMP_CXX_FOUND)
  target_link_libraries(common INTERFACE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: notatrandom will run on one thread.")
endif()
if(MSVC)
  target_compile_options(common INTERFACE /bigobj /utf-8)
  # Another package may have loaded an older msvcp140.dll, which crashes on a constexpr mutex.
  target_compile_definitions(common INTERFACE NOMINMAX _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
else()
  target_compile_options(common INTERFACE -Wall -Wextra -fno-math-errno)
endif()
if(NAR_SANITIZE)
  # Tracking the scope of each of Eigen's temporaries would double the time to compile. A null
  # pointer or an access past an object is AddressSanitizer's to catch.
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                 -fno-sanitize-address-use-after-scope -fno-sanitize=null,object-size,vptr)
  # A span's own bounds are tighter than those of the allocation that it lies in.
  target_compile_definitions(common INTERFACE _GLIBCXX_ASSERTIONS)
  target_compile_options(common INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer)
  target_link_options(common INTERFACE ${sanitizers})
endif()

# Each build of the kernels goes into a binary of its own. In one binary they would share Eigen's
# symbols, and the portable path could call AVX2 code.
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/cpp/(bindings|cpu)/[^/]*$")
foreach(build IN LISTS NAR_BUILDS)
  add_library(eigen_${build} INTERFACE)
  target_link_libraries(eigen_${build} INTERFACE Eigen3::Eigen)
  target_compile_definitions(eigen_${build} INTERFACE EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
  if(build STREQUAL "avx2")
    target_compile_options(eigen_${build} INTERFACE $<IF:$<BOOL:${MSVC}>,/arch:AVX2,-march=x86-64-v3>)
  elseif(build STREQUAL "avx512")
    target_compile_options(eigen_${build} INTERFACE $<IF:$<BOOL:${MSVC}>,/arch:AVX512,-march=x86-64-v4>)
    # GCC 12 warns of the placeholder registers in its own AVX-512 headers.
    target_compile_options(eigen_${build} INTERFACE
                           "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  endif()
  add_library(kernels_${build} STATIC EXCLUDE_FROM_ALL ${kernel_sources})
  target_link_libraries(kernels_${build} PUBLIC common PRIVATE eigen_${build})
  if(precompile)
    # It saves a quarter of the time to compile. The other builds go without, since ccache and
    # clang-tidy cannot use it.
    target_precompile_headers(kernels_${build} PRIVATE <Eigen/Core> <algorithm> <array> <atomic>
                              <memory> <numeric> <span> <vector>)
  endif()
  if(NAR_SANITIZE)
    target_compile_options(kernels_${build} PRIVATE -O1)
  endif()
endforeach()

if(SKBUILD)
  add_subdirectory(cpp/bindings)
else()
  add_subdirectory(bench)
endif()
