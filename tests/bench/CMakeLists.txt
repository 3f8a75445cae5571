# It runs programs as the examples' tests do, with their helpers.
if(TARGET wick-bench AND TARGET test_classify)
  wick_add_suite(bench bench.c ../examples/program.c)
  target_link_libraries(test_bench PRIVATE wick_test_files)
  add_dependencies(test_bench wick-bench)
endif()
