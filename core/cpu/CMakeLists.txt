# The kernels: strides, chunks and threads. They are compiled once.
wick_sources(sources *.c correlation/*.c)
wick_add_objects(wick_cpu ${sources})
target_link_libraries(wick_cpu PRIVATE wick_with_openmp)

# Neither changes a result. Without them gcc vectorises no square root and no selection.
set(vector_options -fno-math-errno -fno-trapping-math)
target_compile_options(wick_cpu PRIVATE ${vector_options})
# A second copy of each strided loop, for a stride of 1, would only take room: the source has those that matter.
set_source_files_properties(loops/table.c PROPERTIES
  COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-version-loops-for-strides>)

# wick_add_isa(NAME TYPES FLAG...): the vector loops for one instruction set, described by loops/isa_NAME.h, in those
# compute types. isa.h lists the sets, and backend.c chooses one.
function(wick_add_isa isa types)
  foreach(type IN LISTS types)
    set(target wick_cpu_${isa}_${type})
    string(TOUPPER WKI_COMPUTE_${type} compute)
    set(sources loops/table.c)
    if(NOT type STREQUAL i64)
      wick_sources(sources loops/*.c)
    endif()
    wick_add_objects(${target} ${sources})
    target_compile_definitions(${target} PRIVATE
      WKI_COMPUTE=${compute} WKI_VARIANT=${isa}_${type} WKI_ISA_HEADER="core/cpu/loops/isa_${isa}.h")
    target_compile_options(${target} PRIVATE ${vector_options} ${ARGN})
    if(WICK_SANITIZE)
      # With a check at every access, the unrolled loops take gcc over a minute a table at -O3 -g.
      target_compile_options(${target} PRIVATE -O1 -g1)
    endif()
  endforeach()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  wick_add_isa(avx512 "f32;f64" -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mprefer-vector-width=512)
  wick_add_isa(avx2 "f32;f64;i64" -mavx2 -mfma)
  # Few of these processors lack AVX2, so their fallback is built to be small.
  wick_add_isa(portable "f32;f64;i64" $<${wick_is_optimised}:-O2>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # gcc's first scheduling pass moves all of a tile's loads ahead of its multiply-adds, which spills sums to memory.
  wick_add_isa(neon "f32;f64" $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  wick_add_isa(portable "f32;f64;i64" $<${wick_is_optimised}:-O2>)
else()
  wick_add_isa(portable "f32;f64;i64")
endif()
