# These run the programs as a user does, with checkpoints, metrics and the gzipped Fashion-MNIST.
if(NOT (WICK_BUILD_PROGRAMS AND WICK_WITH_HDF5 AND WICK_WITH_JANSSON AND WICK_WITH_ZLIB))
  return()
endif()

add_library(wick_test_programs STATIC program.c)
target_link_libraries(wick_test_programs PUBLIC wick_test_files)
add_dependencies(wick_test_programs wick-classify wick-gpt wick-quickstart)

function(wick_add_example_suite name)
  wick_add_suite(${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE wick_test_programs)
endfunction()

wick_add_example_suite(classify classify.c resume.c)
wick_add_example_suite(gpt gpt.c)
if(WICK_WITH_MPI)
  wick_add_example_suite(mpirun ranks.c)
endif()
# Under a sanitizer these take minutes, and reach no code that the runs on small data miss.
if(NOT WICK_SANITIZE)
  wick_add_example_suite(fashion_mnist fashion_mnist.c)
  wick_add_example_suite(accuracy accuracy.c)
endif()
if(COMMAND wick_add_simulated_suite)
  wick_add_simulated_suite(examples_on_gpu on_gpu.c)
  target_link_libraries(test_examples_on_gpu PRIVATE wick_test_programs)
endif()
