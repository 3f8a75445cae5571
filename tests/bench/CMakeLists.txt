# It runs programs as the examples' tests do, with their helpers.
if(TARGET wick-bench AND TARGET wick_test_programs)
  wick_add_suite(bench bench.c)
  target_link_libraries(test_bench PRIVATE wick_test_programs)
  add_dependencies(test_bench wick-bench)
endif()
