# The CUDA back end on the simulator.
if(NOT WICK_WITH_CUDA)
  set(reason "WICK_WITH_CUDA is off, as it is where CMake finds no CUDA toolkit")
elseif(WICK_SANITIZE MATCHES thread)
  set(reason "the simulator uses ThreadSanitizer's hooks itself")
endif()
if(DEFINED reason)
  if(NOT WICK_SANITIZE) # the builds for threads and for fuzzing leave CUDA out on purpose
    message(NOTICE "The tests of CUDA are skipped: ${reason}")
  endif()
  add_test(NAME cuda COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_subdirectory(sim)

add_library(wick_simulated_support OBJECT support/helpers.c)
target_compile_definitions(wick_simulated_support PUBLIC WICK_SIMULATED_PLUGIN="$<TARGET_FILE:wick_cuda_sim>")
target_include_directories(wick_simulated_support SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(wick_simulated_support PUBLIC wick_test_support wick_cuda_sim)

# wick_add_simulated_suite(NAME SOURCE...): a suite whose CUDA devices are simulated. CTest runs it in both orders.
function(wick_add_simulated_suite name)
  wick_add_suite(${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE wick_simulated_support)
  add_test(NAME ${name}_reversed COMMAND test_${name})
  set_tests_properties(${name}_reversed PROPERTIES ENVIRONMENT WICK_SIM_REVERSED=1)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/selftest/contracts/*.c*)
add_library(wick_cuda_sim_contracts MODULE)
wick_simulate(wick_cuda_sim_contracts ${sources})

wick_sources(sources *.c)
wick_add_simulated_suite(cuda ${sources})
add_dependencies(test_cuda wick)
if(TARGET wick_cuda)
  target_compile_definitions(test_cuda PRIVATE WICK_REAL_PLUGIN="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libwick_cuda.so")
endif()

add_subdirectory(planted)

if(NOT TARGET wick-selftest)
  return()
endif()
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/simulate INPUT ${CMAKE_CURRENT_SOURCE_DIR}/support/simulate.in
  USE_SOURCE_PERMISSIONS)
add_custom_target(simulate DEPENDS wick-selftest wick_cuda_sim wick_cuda_sim_contracts)

add_test(NAME cuda_contracts COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/simulate contracts collectives)
set_tests_properties(cuda_contracts PROPERTIES ENVIRONMENT WICK_SIM_DEVICES=3)
foreach(part 1 2)
  add_test(NAME cuda_table_${part} COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/simulate --check CPU --part ${part}/2)
  # Every check of every op takes a minute, so only `ctest -C thorough` runs it, and in the order with exact bounds.
  add_test(NAME cuda_whole_table_${part} CONFIGURATIONS thorough COMMAND wick-selftest --device cuda --part ${part}/2)
  set_tests_properties(cuda_whole_table_${part} PROPERTIES LABELS thorough ENVIRONMENT
    "WICK_CUDA_PLUGIN=$<TARGET_FILE:wick_cuda_sim>;WICK_SIM_REVERSED=1;WICK_CUDA_NO_CACHING=1")
endforeach()
