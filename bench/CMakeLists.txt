add_library(wick_bench_support STATIC measure.c)

# The workloads train the examples' own models.
if(WICK_BUILD_PROGRAMS)
  wick_add_program(wick-bench main.c models.c workloads.c)
  target_link_libraries(wick-bench PRIVATE wick_bench_support wick_examples)
endif()

wick_add_program(wick-bench-matmul matmul.c)
target_link_libraries(wick-bench-matmul PRIVATE wick_bench_support)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(OPENBLAS QUIET IMPORTED_TARGET openblas)
endif()
target_compile_definitions(wick-bench-matmul PRIVATE HAVE_OPENBLAS=$<BOOL:${OPENBLAS_FOUND}>)
if(OPENBLAS_FOUND)
  target_link_libraries(wick-bench-matmul PRIVATE PkgConfig::OPENBLAS)
endif()

if(WICK_WITH_OPENMP)
  add_executable(wick-bench-machine machine.c)
  target_compile_options(wick-bench-machine PRIVATE -O3 -ffp-contract=fast)
  target_link_libraries(wick-bench-machine PRIVATE wick_bench_support OpenMP::OpenMP_C m)
endif()

add_library(wick_bench_onednn MODULE peers/onednn_products.c)
target_link_libraries(wick_bench_onednn PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/checkpoint/CMakeLists.txt)
  add_subdirectory(checkpoint)
endif()
