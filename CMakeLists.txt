cmake_minimum_required(VERSION 3.22)
project(ipcprof VERSION 0.1.0 LANGUAGES C CXX ASM
        DESCRIPTION "A profiler for programs made of many processes")

option(IPCPROF_TESTS "Build the tests" OFF)
option(IPCPROF_BENCH "Build the benchmarks" OFF)
option(IPCPROF_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${IPCPROF_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/modules.cmake)

ipcprof_add_folders(markers agent agent/* collector/* ipdl-hooks frameworks frameworks/*
                    viewer-export cli examples)
if(IPCPROF_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(IPCPROF_BENCH)
    add_subdirectory(bench)
endif()
ipcprof_write_registries()
