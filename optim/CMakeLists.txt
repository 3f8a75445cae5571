wick_sources(sources *.c)
wick_add_objects(wick_optim ${sources})
