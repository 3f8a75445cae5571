wick_add_suite(optim optimizer.c state.c clip.c schedule.c ema.c)
