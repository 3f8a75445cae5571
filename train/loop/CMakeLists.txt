wick_add_objects(wick_loop fit.c plan.c monitor.c report.c resume.c stop.c step.c evaluate.c tally.c ranks.c words.c log_file.c
  metrics.c tensorboard.c curves.c axis.c svg.c progress.c)
target_link_libraries(wick_loop PRIVATE wick_with_hdf5 wick_with_jansson)
