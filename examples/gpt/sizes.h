/* The model's sizes: from the flags, from published weights, or from a checkpoint, which keeps them behind "gpt/". */
#ifndef WICK_EXAMPLES_GPT_SIZES_H
#define WICK_EXAMPLES_GPT_SIZES_H

#include "flags.h"

gpt_config choose_sizes(const gpt_flags *flags);
/* Tokens in a training window. */
int64_t choose_window(const gpt_flags *flags, gpt_config config);

/* `config` is a gpt_config. */
wk_status add_sizes(wk_state *state, const void *config);
gpt_config read_sizes(const char *checkpoint);

#endif
