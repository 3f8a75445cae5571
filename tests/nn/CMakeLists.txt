wick_sources(sources *.c)
wick_add_suite(nn ${sources})
