wick_add_program(wick-bench-checkpoint main.c)
target_link_libraries(wick-bench-checkpoint PRIVATE wick_bench_support)
