/* GPT-2's architecture. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "children.h"
#include "models.h"

const gpt_config SMALL_GPT = {.vocabulary = 256, .context = 128, .layers = 4, .width = 128, .heads = 4};
const gpt_config GPT2_124M = {.vocabulary = 50257, .context = 1024, .layers = 12, .width = 768, .heads = 12};

static const double INITIAL_DEVIATION = 0.02;

static const gpt_config *config_of(wk_module *self) {
    return wk_module_data(self);
}

/* In place, since no gradient needs the values that it overwrites. */
static wk_tensor *drop(wk_module *self, wk_tensor *x) {
    double p = config_of(self)->dropout;
    return p > 0 ? wk_dropout_(x, p, wk_module_is_training(self), NULL) : x;
}

/* One product gives the queries, keys and values, [B, T, 3, heads, head width], and attention reads them in place. */
static wk_tensor *attention_forward(wk_module *self, wk_tensor *x) {
    const gpt_config *config = config_of(self);
    wk_ints split = WK_INTS(wk_size(x, 0), wk_size(x, 1), 3, config->heads, config->width / config->heads);
    wk_tensors parts = wk_unbind(wk_view(through(self, "c_attn", x), split), 2);
    if (wk_error()) {
        return NULL;
    }
    wk_tensor *query = wk_transpose(parts.v[0], 1, 2);
    wk_tensor *key = wk_transpose(parts.v[1], 1, 2);
    wk_tensor *value = wk_transpose(parts.v[2], 1, 2);
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.is_causal = true;
    options.dropout_p = wk_module_is_training(self) ? config->dropout : 0;
    wk_tensor *mixed = wk_scaled_dot_product_attention(query, key, value, &options);
    return through(self, "c_proj", wk_flatten(wk_transpose(mixed, 1, 2), 2, 3));
}

static wk_module *attention_new(gpt_config config) {
    wk_module *self = wk_module_new("SelfAttention", attention_forward, &config, sizeof config);
    wk_add_module(self, "c_attn", wk_linear_new(config.width, 3 * config.width, NULL));
    wk_add_module(self, "c_proj", wk_linear_new(config.width, config.width, NULL));
    return wk_module_finish(self);
}

static wk_module *feed_forward_new(int64_t width) {
    wk_module *self = wk_sequential_new(WK_NO_MODULES);
    wk_add_module(self, "c_fc", wk_linear_new(width, 4 * width, NULL));
    wk_add_module(self, "act", wk_gelu_new(WK_GELU_TANH));
    wk_add_module(self, "c_proj", wk_linear_new(4 * width, width, NULL));
    return wk_module_finish(self);
}

static wk_tensor *block_forward(wk_module *self, wk_tensor *x) {
    x = wk_add(x, drop(self, through(self, "attn", through(self, "ln_1", x))));
    return wk_add(x, drop(self, through(self, "mlp", through(self, "ln_2", x))));
}

static wk_module *block_new(gpt_config config) {
    wk_module *self = wk_module_new("Block", block_forward, &config, sizeof config);
    wk_add_module(self, "ln_1", wk_layer_norm_new(WK_INTS(config.width), NULL));
    wk_add_module(self, "attn", attention_new(config));
    wk_add_module(self, "ln_2", wk_layer_norm_new(WK_INTS(config.width), NULL));
    wk_add_module(self, "mlp", feed_forward_new(config.width));
    return wk_module_finish(self);
}

static wk_tensor *gpt_forward(wk_module *self, wk_tensor *tokens) {
    int64_t context = config_of(self)->context;
    if (wk_dim(tokens) != 2 || wk_size(tokens, 1) > context) {
        wk_error_set(WK_ERROR_SHAPE, "this GPT takes tokens of shape [B, T], with T at most %" PRId64, context);
        return NULL;
    }
    wk_tensor *positions = wk_slice(wk_get_parameter(self, "wpe.weight"), 0, 0, wk_size(tokens, 1), 1);
    wk_tensor *x = drop(self, wk_add_(through(self, "wte", tokens), positions));
    x = through(self, "ln_f", through(self, "h", x));
    return wk_linear(x, wk_get_parameter(self, "wte.weight"), NULL); /* the output is tied to the embedding */
}

wk_module *gpt_skeleton_new(gpt_config config) {
    if (config.heads < 1 || config.width % config.heads != 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "a width of %" PRId64 " does not divide into %" PRId64 " heads", config.width,
                     config.heads);
        return NULL;
    }
    wk_module *self = wk_module_new("GPT", gpt_forward, &config, sizeof config);
    wk_add_module(self, "wte", wk_embedding_new(config.vocabulary, config.width, NULL));
    wk_add_module(self, "wpe", wk_embedding_new(config.context, config.width, NULL));
    wk_module *blocks = wk_sequential_new(WK_NO_MODULES);
    for (int64_t i = 0; i < config.layers && !wk_error(); i++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, i);
        wk_add_module(blocks, name, block_new(config));
    }
    wk_add_module(self, "h", blocks);
    wk_add_module(self, "ln_f", wk_layer_norm_new(WK_INTS(config.width), NULL));
    return wk_module_finish(self);
}

wk_module *gpt_new(gpt_config config) {
    wk_module *self = gpt_skeleton_new(config);
    wk_scope scope = wk_scope_begin();
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(self, &names);
    for (size_t i = 0; i < parameters.n; i++) {
        if (wk_dim(parameters.v[i]) == 2) {
            /* Two projections a layer add to the residual stream, whose variance should not grow with the depth. */
            double shrink = strstr(names.v[i], "c_proj") ? sqrt(2 * (double)config.layers) : 1;
            wk_init_normal_(parameters.v[i], 0, INITIAL_DEVIATION / shrink, NULL);
        } else if (strstr(names.v[i], "bias")) {
            wk_init_zeros_(parameters.v[i]);
        }
    }
    wk_scope_end(scope, NULL);
    return wk_module_finish(self);
}
