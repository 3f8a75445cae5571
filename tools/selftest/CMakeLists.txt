include(${PROJECT_SOURCE_DIR}/tests/core/ops/Table.cmake)
wick_add_program(wick-selftest main.c)
target_link_libraries(wick-selftest PRIVATE wick_op_table)
