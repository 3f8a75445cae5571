/* wick-classify's command line. */
#ifndef WICK_EXAMPLES_CLASSIFY_FLAGS_H
#define WICK_EXAMPLES_CLASSIFY_FLAGS_H

#include "common/training.h"

enum { MAX_IGNORED = 256 };

/* A text that was not given is NULL, and such a count is 0, unless the help names a default. */
typedef struct {
    training_flags training;
    const char *model, *data, *label, *predict;
    const char *ignored[MAX_IGNORED];
    size_t ignored_count;
    int64_t epochs;
    double holdout;
    wk_table_options table;
} classify_flags;

/* Exits after --help, and with EXIT_USAGE after wrong usage. */
classify_flags parse_flags(int argc, char **argv);

/* Whether the run trains, as opposed to predicting from a checkpoint alone. */
static inline bool flags_ask_to_train(const classify_flags *flags) {
    return flags->data || !flags->predict;
}

#endif
