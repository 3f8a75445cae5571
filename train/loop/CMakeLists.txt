wick_add_objects(wick_loop fit.c resume.c evaluate.c stop.c words.c log_file.c metrics.c tensorboard.c curves.c axis.c
  svg.c progress.c)
