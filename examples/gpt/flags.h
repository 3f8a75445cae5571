/* wick-gpt's command line. */
#ifndef WICK_EXAMPLES_GPT_FLAGS_H
#define WICK_EXAMPLES_GPT_FLAGS_H

#include "common/training.h"
#include "models/models.h"

enum { MAX_DATA_FILES = 4096, BYTE_VOCABULARY = 256 };

/* The defaults are filled in, except that a size of the model is 0 if it was not given. */
typedef struct {
    training_flags training;
    const char *data[MAX_DATA_FILES];
    size_t data_count;
    const char *pretrained, *export_path, *prompt;
    gpt_config sizes;
    int64_t steps, evaluate_every, sample, top_k;
    double holdout, temperature;
    bool sample_only;
} gpt_flags;

/* Exits after --help, and with EXIT_USAGE after wrong usage. */
void parse_flags(gpt_flags *flags, int argc, char **argv);

#endif
