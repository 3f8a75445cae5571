wick_add_suite(cpu arrays.c batch_norm.c cross_entropy.c dispatch.c fill.c indexing.c map.c math.c matmul.c memory.c
  norms.c optimizers.c reduce.c scans.c threads.c)
# The reference loops go through millions of elements.
set_source_files_properties(arrays.c math.c matmul.c PROPERTIES COMPILE_OPTIONS -O2)
