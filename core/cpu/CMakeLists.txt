# The kernels: strides, chunks and threads. They are compiled once.
wick_add_objects(wick_cpu backend.c batch_norm.c cross_entropy.c digest.c fill.c indexing.c lines.c map.c matmul.c
  norms.c optimizers.c parallel.c reduce.c scans.c stream.c)

# Neither changes a result. Without them gcc vectorises no square root and no selection.
set(vector_options -fno-math-errno -fno-trapping-math)
target_compile_options(wick_cpu PRIVATE ${vector_options})

# wick_add_isa(NAME FLAG...): the vector loops for one instruction set, described by loops/isa_NAME.h, in each compute
# type. backend.c lists the sets and chooses one.
function(wick_add_isa isa)
  foreach(type f32 f64 i64)
    set(target wick_cpu_${isa}_${type})
    string(TOUPPER WKI_COMPUTE_${type} compute)
    wick_add_objects(${target} loops/table.c)
    target_compile_definitions(${target} PRIVATE
      WKI_COMPUTE=${compute} WKI_LOOPS=wki_loops_${isa}_${type} WKI_ISA_HEADER="core/cpu/loops/isa_${isa}.h")
    target_compile_options(${target} PRIVATE ${vector_options} ${ARGN})
    if(WICK_SANITIZE)
      # With a check at every access, the unrolled loops take gcc over a minute a table at -O3 -g.
      target_compile_options(${target} PRIVATE -O1 -g1)
    endif()
  endforeach()
endfunction()

wick_add_isa(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  wick_add_isa(avx2 -mavx2 -mfma)
endif()
