wick_sources(sources *.c)
wick_add_suite(optim ${sources})
