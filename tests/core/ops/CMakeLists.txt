# The table and its checks see the public headers only, and link without Check.
wick_sources(sources checks/*.c rows/*.c)
add_library(wick_op_table OBJECT answers.c checks.c compare.c layout.c sample.c trial.c ${sources})
target_include_directories(wick_op_table PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

wick_add_suite(ops test_table.c test_coverage.c test_sampling.c)
target_link_libraries(test_ops PRIVATE wick_op_table)

wick_add_program(op_parity parity.c)
target_link_libraries(op_parity PRIVATE wick_op_table)
