wick_sources(sources *.c)
wick_add_suite(cpu ${sources})
# The reference loops go through millions of elements.
set_source_files_properties(arrays.c double_math.c math.c matmul.c PROPERTIES COMPILE_OPTIONS -O2)
