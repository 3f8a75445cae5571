/* The MultiheadAttention layer. */
#include <inttypes.h>
#include <wick/attention.h>
#include <wick/dropout.h>
#include <wick/elementwise.h>
#include <wick/indexing.h>
#include <wick/init.h>
#include <wick/layers/attention.h>
#include <wick/matmul.h>
#include <wick/reductions.h>
#include <wick/scope.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/ops/attention.h"
#include "core/runtime/error.h"
#include "core/tensor/geometry.h"
#include "nn/module.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_multihead_attention_options, generator);
WKI_ASSERT_NO_TAIL_PADDING(wk_multihead_attention_forward_options, attn_mask);

enum { QUERY, KEY, VALUE, INPUTS };

static const char *const weight_names[INPUTS] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};
static const char *const bias_names[INPUTS] = {[KEY] = "bias_k", [VALUE] = "bias_v"};

typedef struct {
    int64_t widths[INPUTS], heads;
    wk_multihead_attention_options options;
} multihead;

/* One call. */
typedef struct {
    wk_module *self;
    const multihead *layer;
    wk_multihead_attention_forward_options options;
    bool has_batch;
    int length_dim; /* of the inputs */
    int64_t batch, queries, keys;
} attention_call;

wk_status wk_multihead_attention_options_init(wk_multihead_attention_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_multihead_attention_options)WK_MULTIHEAD_ATTENTION_DEFAULTS,
                            "wk_multihead_attention_options");
}

wk_status wk_multihead_attention_forward_options_init(wk_multihead_attention_forward_options *options, size_t size) {
    return wki_options_init(options, size,
                            &(wk_multihead_attention_forward_options)WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS,
                            "wk_multihead_attention_forward_options");
}

static bool is_packed(const multihead *layer) {
    return layer->widths[KEY] == layer->widths[QUERY] && layer->widths[VALUE] == layer->widths[QUERY];
}

static bool has_shape(const wk_tensor *t, wk_ints shape) {
    wk_ints own = wk_shape(t);
    return wki_same_shape(&own, &shape);
}

static wk_status check_inputs(attention_call *c, wk_tensor *const in[INPUTS]) {
    if (!in[QUERY] || !in[KEY] || !in[VALUE]) {
        return wki_fail(WK_ERROR_ARGUMENT, "the query, the key or the value is NULL");
    }
    const int64_t *widths = c->layer->widths;
    wk_ints shape = wk_shape(in[QUERY]);
    bool fits = shape.n == 2 || shape.n == 3;
    c->has_batch = shape.n == 3;
    c->length_dim = c->has_batch && c->layer->options.batch_first;
    c->batch = c->has_batch ? shape.v[1 - c->length_dim] : 1;
    c->queries = shape.v[c->length_dim];
    c->keys = wk_shape(in[KEY]).v[c->length_dim];
    for (int i = 0; i < INPUTS && fits; i++) {
        shape.v[c->length_dim] = i == QUERY ? c->queries : c->keys;
        shape.v[shape.n - 1] = widths[i];
        fits = has_shape(in[i], shape);
    }
    if (!fits) {
        const char *form = c->layer->options.batch_first ? "[N, length, width]" : "[length, N, width]";
        return wki_fail(WK_ERROR_SHAPE,
                        "the query, key and value must be %s, with or without N, of widths %" PRId64 ", %" PRId64
                        " and %" PRId64 " and with a value for each key, not %s, %s and %s",
                        form, widths[QUERY], widths[KEY], widths[VALUE], wki_ints_text(wk_shape(in[QUERY])).text,
                        wki_ints_text(wk_shape(in[KEY])).text, wki_ints_text(wk_shape(in[VALUE])).text);
    }
    return WK_OK;
}

/* Masks */

/* The mask, which must have the shape `expected`, as terms to add to the scores, in the shape `viewed`. */
static wk_tensor *additive(wk_tensor *mask, const char *name, wk_ints expected, wk_ints viewed) {
    wk_dtype dtype = wk_dtype_of(mask);
    if (!has_shape(mask, expected)) {
        wki_fail(WK_ERROR_SHAPE, "%s must be %s for these inputs, not %s", name, wki_ints_text(expected).text,
                 wki_ints_text(wk_shape(mask)).text);
    } else if (dtype != WK_BOOL && !wk_dtype_is_floating_point(dtype)) {
        wki_fail(WK_ERROR_DTYPE, "%s must be bool or floating point, not %s", name, wk_dtype_name(dtype));
    } else if (dtype == WK_BOOL) {
        mask = wk_masked_fill_(wk_zeros(expected, WK_F32, wk_device_of(mask)), mask, -INFINITY);
    }
    return wk_reshape(mask, viewed);
}

static wk_tensor *add_if_any(wk_tensor *sum, wk_tensor *term) {
    return sum ? wk_add(sum, term) : term;
}

/* One mask that broadcasts to [N, heads, L, S], with the keys that the layer adds; NULL if none is needed. Clears
 * is_causal where the mask does its work. */
static wk_tensor *merged_mask(attention_call *c, wk_device device) {
    wk_multihead_attention_forward_options *o = &c->options;
    int64_t heads = c->layer->heads;
    int64_t added_keys = c->layer->options.add_bias_kv + c->layer->options.add_zero_attn;
    wk_ints square = WK_INTS(c->queries, c->keys);
    wk_tensor *mask = NULL;
    if (o->attn_mask && wk_dim(o->attn_mask) == 3) {
        mask = additive(o->attn_mask, "attn_mask", WK_INTS(c->batch * heads, c->queries, c->keys),
                        WK_INTS(c->batch, heads, c->queries, c->keys));
    } else if (o->attn_mask) {
        mask = additive(o->attn_mask, "attn_mask", square, square);
    }
    if (o->key_padding_mask) {
        wk_ints shape = c->has_batch ? WK_INTS(c->batch, c->keys) : WK_INTS(c->keys);
        mask = add_if_any(mask,
                          additive(o->key_padding_mask, "key_padding_mask", shape, WK_INTS(c->batch, 1, 1, c->keys)));
    }
    if (o->is_causal && added_keys > 0) {
        mask = add_if_any(mask, wk_triu_(wk_full(square, -INFINITY, WK_F32, device), 1));
        o->is_causal = false;
    }
    return mask && added_keys > 0 ? wk_pad(mask, WK_INTS(0, added_keys), WK_PAD_CONSTANT, 0) : mask;
}

/* Heads */

static wk_tensor *third(wk_tensors parts, int input) {
    return parts.n == INPUTS ? parts.v[input] : NULL;
}

static wk_tensors in_thirds(const attention_call *c, wk_tensor *t, int dim) {
    return t ? wk_split(t, c->layer->widths[QUERY], dim) : WK_NO_TENSORS;
}

static void project(const attention_call *c, wk_tensor *const in[INPUTS], wk_tensor *projected[INPUTS]) {
    wk_tensor *weight = is_packed(c->layer) ? wk_get_parameter(c->self, "in_proj_weight") : NULL;
    wk_tensor *bias = c->layer->options.bias ? wk_get_parameter(c->self, "in_proj_bias") : NULL;
    bool at_once = weight && in[KEY] == in[QUERY] && in[VALUE] == in[QUERY];
    wk_tensors results = in_thirds(c, at_once ? wk_linear(in[QUERY], weight, bias) : NULL, -1);
    wk_tensors weights = in_thirds(c, at_once ? NULL : weight, 0);
    wk_tensors biases = in_thirds(c, at_once ? NULL : bias, 0);
    for (int i = 0; i < INPUTS; i++) {
        projected[i] = at_once
                           ? third(results, i)
                           : wk_linear(in[i], weight ? third(weights, i) : wk_get_parameter(c->self, weight_names[i]),
                                       third(biases, i));
    }
}

/* A projected input as [N, heads, length, width], with the keys or values that the layer adds. */
static wk_tensor *as_heads(const attention_call *c, int input, wk_tensor *t) {
    const multihead *layer = c->layer;
    int64_t width = layer->widths[QUERY] / layer->heads;
    int64_t length = input == QUERY ? c->queries : c->keys;
    t = c->length_dim == 1
            ? wk_transpose(wk_view(t, WK_INTS(c->batch, length, layer->heads, width)), 1, 2)
            : wk_permute(wk_view(t, WK_INTS(length, c->batch, layer->heads, width)), WK_INTS(1, 2, 0, 3));
    if (t && input != QUERY && layer->options.add_bias_kv) {
        wk_tensor *bias = wk_to_dtype(wk_get_parameter(c->self, bias_names[input]), wk_dtype_of(t));
        bias = wk_expand(wk_reshape(bias, WK_INTS(layer->heads, 1, width)), WK_INTS(c->batch, -1, -1, -1));
        t = wk_cat(WK_TENSORS(t, bias), 2);
    }
    return input != QUERY && layer->options.add_zero_attn ? wk_pad(t, WK_INTS(0, 0, 0, 1), WK_PAD_CONSTANT, 0) : t;
}

static wk_tensor *from_heads(const attention_call *c, wk_tensor *t) {
    t = wk_flatten(c->length_dim == 1 ? wk_transpose(t, 1, 2) : wk_permute(t, WK_INTS(2, 0, 1, 3)), 2, 3);
    return c->has_batch ? t : wk_squeeze(t, 1);
}

/* Forward */

static wk_tensor *attend(attention_call *c, wk_tensor *const in[INPUTS], wk_tensor **weights) {
    if (check_inputs(c, in)) {
        return NULL;
    }
    wk_attention_options o = WK_ATTENTION_DEFAULTS;
    o.attn_mask = merged_mask(c, wk_device_of(in[QUERY]));
    o.is_causal = c->options.is_causal;
    o.dropout_p = c->self->training ? c->layer->options.dropout : 0;
    o.scale = sqrt((double)c->layer->heads / (double)c->layer->widths[QUERY]);
    wk_tensor *heads[INPUTS];
    project(c, in, heads);
    for (int i = 0; i < INPUTS; i++) {
        heads[i] = as_heads(c, i, heads[i]);
    }
    if (!weights || wk_error()) {
        return from_heads(c, wk_scaled_dot_product_attention(heads[QUERY], heads[KEY], heads[VALUE], &o));
    }
    wk_tensor *all = wki_attention_weights(heads[QUERY], heads[KEY], o.attn_mask, o.scale, o.is_causal);
    all = wk_dropout(wk_to_dtype(all, wk_dtype_of(heads[VALUE])), o.dropout_p, true, NULL);
    *weights = c->options.average_attn_weights ? wk_mean_dims(all, WK_INTS(1), false) : all;
    *weights = c->has_batch ? *weights : wk_squeeze(*weights, 0);
    return from_heads(c, wk_matmul(all, heads[VALUE]));
}

static wk_tensor *run(wk_module *self, wk_tensor *const in[INPUTS], wk_tensor **weights,
                      const wk_multihead_attention_forward_options *options, const void *caller) {
    bool entered = wki_enter("multihead_attention", caller);
    attention_call c = {self, wk_module_data(self), .options = WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS};
    wki_options_read(&c.options, options, "wk_multihead_attention_forward_options");
    wk_tensor *joined = wk_error() ? NULL : attend(&c, in, weights);
    wki_leave(entered);
    return wk_forward(wk_get_submodule(self, "out_proj"), joined);
}

static wk_status multihead_forward(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    if (inputs.n != 1 && inputs.n != INPUTS) {
        return wk_error_set(WK_ERROR_ARGUMENT, "multihead_attention(): it takes one input or three, not %zu", inputs.n);
    }
    wk_tensor *const same[INPUTS] = {inputs.v[0], inputs.v[0], inputs.v[0]};
    outputs[0] = run(self, inputs.n == 1 ? same : inputs.v, NULL, NULL, WKI_CALLER);
    return wk_error();
}

wk_tensor *wk_multihead_attention_forward(wk_module *module, wk_tensor *query, wk_tensor *key, wk_tensor *value,
                                          const wk_multihead_attention_forward_options *options, wk_tensor **weights) {
    wk_tensor *results[2] = {NULL, NULL};
    if (!wki_module_check(module, "multihead_attention_forward") && module->forward_many != multihead_forward) {
        wk_error_set(WK_ERROR_ARGUMENT, "multihead_attention_forward(): the module is a %s", module->type_name);
    }
    wk_scope scope = wk_scope_begin();
    if (!wk_error()) {
        wki_site outer = wki_suspend();
        if (module->path) {
            wki_set_module_path(module->path);
        }
        results[0] = run(module, WK_TENSORS(query, key, value).v, weights ? &results[1] : NULL, options, WKI_CALLER);
        wki_resume(outer);
    }
    wk_scope_end_many(scope, (wk_tensors){results, wk_error() ? 0 : 2});
    if (weights) {
        *weights = wk_error() ? NULL : results[1];
    }
    return wk_error() ? NULL : results[0];
}

/* Construction */

static void check_settings(const multihead *layer) {
    const wk_multihead_attention_options *o = &layer->options;
    int64_t width = layer->widths[QUERY];
    wki_module_check_dtype(o->dtype);
    if (width < 1 || layer->heads < 1 || width % layer->heads != 0) {
        wki_fail(WK_ERROR_SHAPE,
                 "embed_dim must be a positive multiple of num_heads, but they are %" PRId64 " and %" PRId64, width,
                 layer->heads);
    } else if (o->kdim < 0 || o->vdim < 0) {
        wki_fail(WK_ERROR_SHAPE, "kdim or vdim is negative: %" PRId64 " and %" PRId64, o->kdim, o->vdim);
    } else if (!(o->dropout >= 0 && o->dropout <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "dropout must be from 0 to 1, not %g", o->dropout);
    } else {
        wki_check_shape(&WK_INTS(INPUTS, width));
    }
}

static void register_members(wk_module *self, const multihead *layer) {
    const wk_multihead_attention_options *o = &layer->options;
    int64_t width = layer->widths[QUERY];
    for (int i = 0; i < (is_packed(layer) ? 1 : INPUTS); i++) {
        wk_ints shape = WK_INTS(is_packed(layer) ? INPUTS * width : width, layer->widths[i]);
        wk_register_parameter(self, is_packed(layer) ? "in_proj_weight" : weight_names[i],
                              wk_init_xavier_uniform_(wk_empty(shape, o->dtype, o->device), 1, o->generator));
    }
    if (o->bias) {
        wk_register_parameter(self, "in_proj_bias", wk_zeros(WK_INTS(INPUTS * width), o->dtype, o->device));
    }
    for (int i = KEY; i <= VALUE && o->add_bias_kv; i++) {
        wk_tensor *bias = wk_empty(WK_INTS(1, 1, width), o->dtype, o->device);
        wk_register_parameter(self, bias_names[i], wk_init_xavier_normal_(bias, 1, o->generator));
    }
    wk_linear_options linear = WK_LINEAR_DEFAULTS;
    linear.bias = o->bias;
    linear.dtype = o->dtype;
    linear.device = o->device;
    linear.generator = o->generator;
    wk_add_module(self, "out_proj", wk_linear_new(width, width, &linear));
    if (o->bias) {
        wk_init_zeros_(wk_get_parameter(self, "out_proj.bias"));
    }
}

wk_module *wk_multihead_attention_new(int64_t embed_dim, int64_t num_heads,
                                      const wk_multihead_attention_options *options) {
    bool entered = wki_enter("multihead_attention_new", WKI_CALLER);
    wk_multihead_attention_options o = WK_MULTIHEAD_ATTENTION_DEFAULTS;
    wki_options_read(&o, options, "wk_multihead_attention_options");
    multihead layer = {{embed_dim, o.kdim ? o.kdim : embed_dim, o.vdim ? o.vdim : embed_dim}, num_heads, o};
    check_settings(&layer);
    wk_scope scope = wk_scope_begin();
    wk_module *self = wk_module_new_many("MultiheadAttention", multihead_forward, 1, &layer, sizeof layer);
    if (self) {
        register_members(self, &layer);
    }
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_module_finish(self);
}
