wick_add_suite(loop trainer.c fit.c accumulate.c steps.c monitor.c evaluate.c resume.c metrics.c tensorboard.c curves.c progress.c memory.c)
wick_add_suite(threads threads.c)
