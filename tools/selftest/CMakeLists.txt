include(${PROJECT_SOURCE_DIR}/tests/core/ops/Table.cmake)
wick_add_program(wick-selftest collectives.c main.c)
target_link_libraries(wick-selftest PRIVATE wick_op_table)
target_link_libraries(wick-selftest PRIVATE ${CMAKE_DL_LIBS})

# The contract tests on the real libraries, compiled as the plug-in is. The tests build them on the simulator too.
if(TARGET wick_cuda)
  wick_sources(sources contracts/*.c contracts/*.cu)
  add_library(wick_cuda_contracts MODULE ${sources})
  set_target_properties(wick_cuda_contracts PROPERTIES CUDA_STANDARD 17 C_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(wick_cuda_contracts PRIVATE ${PROJECT_SOURCE_DIR})
  if(NCCL_INCLUDE_DIR)
    target_include_directories(wick_cuda_contracts SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  endif()
  target_compile_options(wick_cuda_contracts PRIVATE $<TARGET_PROPERTY:wick_cuda,COMPILE_OPTIONS>)
  target_link_libraries(wick_cuda_contracts PRIVATE CUDA::cublas Threads::Threads m ${CMAKE_DL_LIBS})
  target_link_options(wick_cuda_contracts PRIVATE LINKER:--as-needed)
endif()
