include(Table.cmake)

wick_add_suite(ops test_table.c test_coverage.c test_sampling.c)
target_link_libraries(test_ops PRIVATE wick_op_table)

wick_add_program(op_parity parity.c)
target_link_libraries(op_parity PRIVATE wick_op_table)
