/* Generating text. */
#ifndef WICK_EXAMPLES_GPT_SAMPLE_H
#define WICK_EXAMPLES_GPT_SAMPLE_H

#include "flags.h"

/* The tokens of --prompt, as a vector on the CPU. */
wk_tensor *read_prompt(const gpt_flags *flags, int64_t vocabulary);

/* Prints the prompt, and then each token as it is drawn. */
wk_status print_sample(const gpt_flags *flags, gpt_config config, wk_module *model, wk_tensor *prompt);

#endif
