wick_add_suite(loop trainer.c fit.c evaluate.c resume.c metrics.c tensorboard.c curves.c progress.c memory.c)
wick_add_suite(threads threads.c)
