wick_add_program(wick-checkpoint checkpoint/commands.c checkpoint/main.c)
add_subdirectory(selftest)
