/* GPT-2's published safetensors format. Its blocks' matrices are [in, out], the transpose of a Linear's, and it may
 * hold each block's causal mask. A file that was saved with the output layer has its names behind "transformer.". */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "models.h"

enum { HEAD_WIDTH = 64 };

static const char OUTER_PREFIX[] = "transformer.";
/* No weight's shape shows the number of heads. A text lies in the file's metadata, which other programs pass over. */
static const char HEADS[] = "n_head";
static const char TRANSPOSED[] = "*.c_*.weight";

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, 0) == 0;
}

/* Also stores the prefix of the names, or NULL. */
static gpt_config read_sizes(const char *path, const char **prefix) {
    gpt_config config = {0};
    wk_checkpoint *file = wk_checkpoint_open(path, NULL);
    for (size_t i = 0; file && i < wk_checkpoint_len(file); i++) {
        const char *name = wk_checkpoint_name(file, i);
        wk_ints shape = wk_checkpoint_shape(file, i);
        if (strncmp(name, OUTER_PREFIX, strlen(OUTER_PREFIX)) == 0) {
            *prefix = OUTER_PREFIX;
            name += strlen(OUTER_PREFIX);
        }
        if (strcmp(name, "wte.weight") == 0 && shape.n == 2) {
            config.vocabulary = shape.v[0];
            config.width = shape.v[1];
        } else if (strcmp(name, "wpe.weight") == 0 && shape.n == 2) {
            config.context = shape.v[0];
        } else if (strcmp(name, HEADS) == 0) {
            const char *text = wk_checkpoint_get_text(file, i);
            config.heads = text ? strtoll(text, NULL, 10) : 0;
        }
        config.layers += matches("h.*.ln_1.weight", name);
    }
    wk_checkpoint_close(file);
    if (!config.width || !config.context || !config.layers) {
        wk_error_set(WK_ERROR_MISMATCH, "'%s' is not a GPT-2: it lacks wte.weight, wpe.weight or h.0.ln_1.weight",
                     path);
    }
    if (config.heads == 0 && config.width % HEAD_WIDTH == 0) {
        config.heads = config.width / HEAD_WIDTH;
    }
    return config;
}

gpt_config gpt_published_config(const char *path) {
    const char *prefix = NULL;
    return read_sizes(path, &prefix);
}

wk_module *gpt_load_published(gpt_config config, const char *path) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    read_sizes(path, &options.prefix);
    options.rename = "";
    options.transpose = WK_STRINGS(TRANSPOSED);
    options.ignore = WK_STRINGS("*.attn.bias", "*.attn.masked_bias", HEADS);
    wk_module *model = gpt_skeleton_new(config);
    wk_state *state = wk_state_new();
    wk_module_state(model, state, NULL);
    wk_checkpoint_load(state, path, &options);
    wk_state_free(state);
    return wk_module_finish(model);
}

wk_status gpt_save_published(wk_module *model, const char *path) {
    const gpt_config *config = wk_module_data(model);
    if (!config) {
        return wk_error();
    }
    char heads[24];
    snprintf(heads, sizeof heads, "%" PRId64, config->heads);
    wk_scope scope = wk_scope_begin();
    wk_state *state = wk_state_new();
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(model, &names);
    for (size_t i = 0; i < parameters.n; i++) {
        wk_tensor *t = wk_detach(parameters.v[i]);
        wk_state_add_tensor(state, NULL, names.v[i], matches(TRANSPOSED, names.v[i]) ? wk_transpose(t, 0, 1) : t);
    }
    wk_state_add_text(state, NULL, HEADS, heads);
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.format = WK_FORMAT_SAFETENSORS;
    wk_checkpoint_save(state, path, &options);
    wk_state_free(state);
    wk_scope_end(scope, NULL);
    return wk_error();
}
