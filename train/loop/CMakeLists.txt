wick_add_objects(wick_loop fit.c resume.c evaluate.c stop.c metrics.c progress.c)
