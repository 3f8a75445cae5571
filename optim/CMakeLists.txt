wick_add_objects(wick_optim parameters.c optimizer.c step.c sgd.c adam.c clip.c schedule.c ema.c)
