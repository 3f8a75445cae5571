# The generator and its oracle see the public headers only, and link without Check.
add_library(wick_programs OBJECT elements.c model.c operations.c program.c steps_backward.c steps_compute.c
  steps_views.c tape.c)
target_include_directories(wick_programs PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

wick_add_suite(programs test_programs.c)
target_link_libraries(test_programs PRIVATE wick_programs)

wick_add_program(random_programs main.c)
target_link_libraries(random_programs PRIVATE wick_programs)
