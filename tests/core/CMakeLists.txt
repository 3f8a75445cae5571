wick_add_suite(core semantics.c)
