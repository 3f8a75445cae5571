# The table and its checks see the public headers only, and link without Check.
add_library(wick_op_table OBJECT answers.c checks.c compare.c layout.c sample.c trial.c
  checks/distribution.c checks/gradients.c checks/refusals.c checks/values.c checks/writes.c
  rows/elementwise.c rows/factories.c rows/foreach.c rows/indexing.c rows/layers.c rows/matmul.c rows/random.c
  rows/reductions.c rows/views.c)
target_include_directories(wick_op_table PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

wick_add_suite(ops test_table.c test_coverage.c test_sampling.c)
target_link_libraries(test_ops PRIVATE wick_op_table)

wick_add_program(op_parity parity.c)
target_link_libraries(op_parity PRIVATE wick_op_table)
