/* Choosing, saving and reading the model's sizes. */
#include "sizes.h"

#include <inttypes.h>

#define PREFIX "gpt/"

enum { SIZE_COUNT = 5, FINE_TUNING_WINDOW = 256 };

static const char *const NAMES[SIZE_COUNT] = {"vocabulary", "context", "layers", "width", "heads"};

static int64_t *size_in(gpt_config *config, int index) {
    int64_t *const sizes[] = {&config->vocabulary, &config->context, &config->layers, &config->width, &config->heads};
    return sizes[index];
}

gpt_config choose_sizes(const gpt_flags *flags) {
    gpt_config config = flags->pretrained ? gpt_published_config(flags->pretrained) : SMALL_GPT;
    gpt_config given = flags->sizes;
    if (flags->pretrained) {
        given.context = 0; /* it then only shortens the windows */
    }
    for (int i = 0; i < SIZE_COUNT; i++) {
        if (*size_in(&given, i)) {
            *size_in(&config, i) = *size_in(&given, i);
        }
    }
    if (config.heads == 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "'%s' does not say how many heads it has: give --heads", flags->pretrained);
    }
    config.dropout = flags->training.dropout;
    return config;
}

int64_t choose_window(const gpt_flags *flags, gpt_config config) {
    if (flags->sizes.context > config.context) {
        wk_error_set(WK_ERROR_ARGUMENT, "--context is %" PRId64 ", but the model has %" PRId64 " positions",
                     flags->sizes.context, config.context);
    }
    bool is_shortened = flags->pretrained && config.context > FINE_TUNING_WINDOW;
    return flags->sizes.context ? flags->sizes.context : is_shortened ? FINE_TUNING_WINDOW : config.context;
}

wk_status add_sizes(wk_state *state, const void *config) {
    gpt_config sizes = *(const gpt_config *)config;
    for (int i = 0; i < SIZE_COUNT; i++) {
        wk_state_require_int(state, PREFIX, NAMES[i], *size_in(&sizes, i),
                             "resume with the model that the run began with");
    }
    return wk_error();
}

gpt_config read_sizes(const char *checkpoint) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = PREFIX;
    options.rename = "";
    wk_state *state = wk_checkpoint_read(checkpoint, &options);
    if (state && wk_state_len(state) == 0) {
        wk_error_set(WK_ERROR_MISMATCH, "'%s' was not saved by wick-gpt: it has no sizes of a model", checkpoint);
    }
    gpt_config config = {0};
    for (int i = 0; i < SIZE_COUNT; i++) {
        wk_state_get_int(state, NAMES[i], size_in(&config, i));
    }
    wk_state_free(state);
    return config;
}
