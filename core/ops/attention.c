/* Scaled dot-product attention. The kernels see four dimensions: all that come before the heads are folded into one. */
#include "core/ops/attention.h"

#include <inttypes.h>
#include <wick/attention.h>

#include "core/backend/attention.h"
#include "core/backend/dropout.h"
#include "core/ops/op.h"
#include "core/runtime/generator.h"
#include "core/runtime/site.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_attention_options, generator);

enum { QUERY, KEY, VALUE, MASK, INPUTS };
enum { OUT, STATISTICS };

typedef struct {
    wk_attention_options options; /* its pointers are read only during the call */
    wk_ints leading;              /* the result's dimensions before the last two */
    int64_t key_heads;
    wki_draw draw;
} attention_attributes;

wk_status wk_attention_options_init(wk_attention_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_attention_options)WK_ATTENTION_DEFAULTS, "wk_attention_options");
}

/* Shapes */

/* The size `back` places from the end, where 1 is the last; 1 if there is no such dimension. */
static int64_t size_from_end(const wk_ints *shape, int back) {
    return back <= shape->n ? shape->v[shape->n - back] : 1;
}

/* The leading dimensions with that many heads, and then the rows and columns. */
static wk_ints shape_with(const attention_attributes *a, int64_t heads, int64_t rows, int64_t columns) {
    wk_ints shape = a->leading;
    if (shape.n > 0) {
        shape.v[shape.n - 1] = heads;
    }
    shape.v[shape.n++] = rows;
    shape.v[shape.n++] = columns;
    return shape;
}

static int64_t query_heads(const attention_attributes *a) {
    return size_from_end(&a->leading, 1);
}

/* What the kernels take an input of this shape to be broadcast to. */
static wk_ints full_shape(const attention_attributes *a, size_t input, const wk_ints *own) {
    int64_t heads = input == QUERY ? query_heads(a) : input == MASK ? size_from_end(own, 3) : a->key_heads;
    return shape_with(a, heads, size_from_end(own, 2), size_from_end(own, 1));
}

static wk_ints folded(const wk_ints *shape) {
    wk_ints result = WK_INTS(1, size_from_end(shape, 3), size_from_end(shape, 2), size_from_end(shape, 1));
    for (int d = 0; d < shape->n - 3; d++) {
        result.v[0] *= shape->v[d];
    }
    return result;
}

/* Dense in the model's order of dimensions, if that leaves the rows contiguous and lets it be folded. */
static wki_geometry laid_out_like(const wk_ints *shape, const wk_tensor *model) {
    const wki_geometry *models[] = {&model->geometry};
    wki_geometry geometry;
    wki_make_dense_like(&geometry, shape, models, 1);
    wki_geometry unused;
    wk_ints four = folded(shape);
    bool serves = geometry.strides[shape->n - 1] == 1 && wki_try_view(&geometry, &four, &unused);
    return serves ? geometry : wki_row_major(shape);
}

/* Checks */

static wk_status check_arguments(wk_tensor *const *in, const wk_attention_options *o) {
    if (wki_require_floating(in[QUERY], "the query") || wki_require_dtype(in[KEY], in[QUERY]->dtype, "the key") ||
        wki_require_dtype(in[VALUE], in[QUERY]->dtype, "the value")) {
        return wk_error();
    }
    if (in[MASK] && in[MASK]->dtype != WK_BOOL && !wki_is_floating(in[MASK])) {
        return wki_fail(WK_ERROR_DTYPE, "the mask must be bool or floating point, not %s",
                        wk_dtype_name(in[MASK]->dtype));
    }
    if (!(o->dropout_p >= 0 && o->dropout_p <= 1)) {
        return wki_fail(WK_ERROR_ARGUMENT, "dropout_p must be from 0 to 1, not %g", o->dropout_p);
    }
    const wk_ints *query = wki_shape(in[QUERY]);
    const wk_ints *key = wki_shape(in[KEY]);
    const wk_ints *value = wki_shape(in[VALUE]);
    if (query->n < 2 || key->n < 2 || value->n < 2 || size_from_end(query, 1) != size_from_end(key, 1) ||
        size_from_end(key, 2) != size_from_end(value, 2)) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the query, key and value must be [..., L, E], [..., S, E] and [..., S, V], not %s, %s and %s",
                        wki_ints_text(*query).text, wki_ints_text(*key).text, wki_ints_text(*value).text);
    }
    return WK_OK;
}

static wk_ints leading_of(const wk_tensor *t) {
    wk_ints leading = *wki_shape(t);
    leading.n -= 2;
    return leading;
}

static wk_status find_leading(attention_attributes *a, wk_tensor *const *in) {
    wk_ints shared = leading_of(in[KEY]);
    wk_ints of_value = leading_of(in[VALUE]);
    if (wki_broadcast(&shared, &of_value)) {
        return wk_error();
    }
    a->leading = leading_of(in[QUERY]);
    a->key_heads = size_from_end(&shared, 1);
    int64_t heads = query_heads(a);
    bool divides = a->key_heads > 0 ? heads % a->key_heads == 0 : heads == 0;
    if (a->options.enable_gqa && !divides) {
        return wki_fail(WK_ERROR_SHAPE, "the query's %" PRId64 " heads cannot be shared out among the key's %" PRId64,
                        heads, a->key_heads);
    }
    if (a->options.enable_gqa && shared.n > 0) {
        shared.v[shared.n - 1] = heads;
    } else if (divides && a->key_heads > 1 && a->key_heads < heads) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the query has %" PRId64 " heads and the key %" PRId64 ". Set enable_gqa to share them.", heads,
                        a->key_heads);
    }
    return wki_broadcast(&a->leading, &shared);
}

static wk_status plan_attention(wki_call *call) {
    attention_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    if (check_arguments(in, &a->options) || find_leading(a, in)) {
        return wk_error();
    }
    int64_t length = size_from_end(wki_shape(in[QUERY]), 2);
    int64_t width = size_from_end(wki_shape(in[QUERY]), 1);
    wk_ints scores = shape_with(a, query_heads(a), length, size_from_end(wki_shape(in[KEY]), 2));
    wk_ints result = shape_with(a, query_heads(a), length, size_from_end(wki_shape(in[VALUE]), 1));
    if (wki_check_shape(&scores) || wki_check_shape(&result)) {
        return wk_error();
    }
    if (in[MASK] && !wki_broadcasts_to(wki_shape(in[MASK]), &scores)) {
        return wki_fail(WK_ERROR_SHAPE, "a mask of shape %s does not broadcast to the scores' %s",
                        wki_shape_text(in[MASK]).text, wki_ints_text(scores).text);
    }
    if (isnan(a->options.scale)) {
        a->options.scale = width > 0 ? 1 / sqrt((double)width) : 1;
    }
    wki_geometry geometry = laid_out_like(&result, in[QUERY]);
    wk_ints statistics = folded(&scores);
    statistics.v[WKI_ATTENTION_COLUMN] = WKI_ATTENTION_STATISTICS;
    if (wki_result(call, &geometry, in[QUERY]->dtype) ||
        wki_result_row_major(call, statistics, wki_compute_dtype(in[QUERY]->dtype))) {
        return wk_error();
    }
    /* Here, so that the node's copy of the attributes has it. */
    return a->options.dropout_p > 0 ? wki_next_draw(a->options.generator, &a->draw) : WK_OK;
}

/* The kernels' calls */

/* An input broadcast and folded, which copies it only where its strides leave no other way. */
static wk_tensor *in_four_dims(const attention_attributes *a, size_t input, wk_tensor *t) {
    wk_ints full = full_shape(a, input, wki_shape(t));
    if (full.n == 4 && wki_same_shape(&full, wki_shape(t))) {
        return t;
    }
    return wk_reshape(wk_expand(t, full), folded(&full));
}

/* A result or its gradient, folded. */
static wk_tensor *fold(wk_tensor *t) {
    return !t || wki_rank(t) == 4 ? t : wk_reshape(t, folded(wki_shape(t)));
}

/* Whether the result and all gradients are zeros, which leaves the kernels nothing to do. */
static bool is_void(const attention_attributes *a, const wk_tensor *out, const wk_tensor *key) {
    return wki_numel(wki_shape(out)) == 0 || size_from_end(wki_shape(key), 2) == 0 || a->options.dropout_p == 1;
}

static wki_attention_args arguments_of(const attention_attributes *a, wk_tensor *const *in, wk_tensor *const *out) {
    wk_ints scores = *wki_shape(out[STATISTICS]);
    scores.v[WKI_ATTENTION_COLUMN] = size_from_end(wki_shape(in[KEY]), 2);
    return (wki_attention_args){.query = wki_array_of(in_four_dims(a, QUERY, in[QUERY])),
                                .key = wki_array_of(in_four_dims(a, KEY, in[KEY])),
                                .value = wki_array_of(in_four_dims(a, VALUE, in[VALUE])),
                                .mask =
                                    wki_array_of(in[MASK] ? wk_expand(in_four_dims(a, MASK, in[MASK]), scores) : NULL),
                                .out = wki_array_of(fold(out[OUT])),
                                .statistics = wki_array_of(out[STATISTICS]),
                                .scale = a->options.scale,
                                .is_causal = a->options.is_causal,
                                .dropout_p = a->options.dropout_p,
                                .draw = a->draw};
}

static wk_status run_attention(const wki_call *call) {
    const attention_attributes *a = call->attributes;
    if (is_void(a, call->outputs[OUT], call->inputs.v[KEY])) {
        wki_fill_elements(call->outputs[OUT], 0);
        wki_fill_elements(call->outputs[STATISTICS], 0);
        return wk_error();
    }
    wki_attention_args args = arguments_of(a, call->inputs.v, call->outputs);
    return wk_error() ? wk_error() : call->backend->attention->forward(&args);
}

/* A mask that is the same for all batches has one gradient for them all. */
static wk_tensor *zeros_for_mask(const attention_attributes *a, const wk_tensor *mask, wk_dtype dtype) {
    wk_ints own = folded(wki_shape(mask));
    wk_ints shape = own.v[WKI_ATTENTION_BATCH] == 1 ? *wki_shape(mask) : full_shape(a, MASK, wki_shape(mask));
    return wk_zeros(shape, dtype, wk_device_of(mask));
}

static wk_status fused_backward(const wki_backward *b) {
    const attention_attributes *a = b->attributes;
    wki_attention_args args = arguments_of(a, b->in, b->out);
    wki_array *grads[] = {&args.grad_query, &args.grad_key, &args.grad_value, &args.grad_mask};
    wk_dtype dtype = wki_compute_dtype(b->in[QUERY]->dtype);
    args.grad = wki_array_of(fold(b->grad));
    for (size_t i = 0; i < INPUTS && !wk_error(); i++) {
        if (b->needs[i] && i == MASK) {
            b->results[i] = zeros_for_mask(a, b->in[i], dtype);
        } else if (b->needs[i]) {
            wk_ints shape = full_shape(a, i, wki_shape(b->in[i]));
            wki_geometry geometry = laid_out_like(&shape, b->in[i]);
            b->results[i] = wki_new(&geometry, dtype, wk_device_of(b->grad));
        }
        *grads[i] = wki_array_of(fold(b->results[i]));
    }
    return wk_error() ? wk_error() : b->grad->storage->backend->attention->backward(&args);
}

/* The composed formulas */

static wk_tensor *transposed(wk_tensor *t) {
    return wk_transpose(t, -2, -1);
}

wk_tensor *wki_attention_weights(wk_tensor *query, wk_tensor *key, wk_tensor *mask, double scale, bool is_causal) {
    wk_tensor *scores = wk_matmul(wk_mul_scalar(query, scale), transposed(key));
    if (!scores || wk_numel(scores) == 0) {
        return scores;
    }
    if (mask) {
        scores = mask->dtype == WK_BOOL ? wk_where(mask, scores, wk_scalar(-INFINITY)) : wk_add(scores, mask);
    }
    if (is_causal) {
        wk_tensor *all = wk_ones(WK_INTS(wk_size(query, -2), wk_size(key, -2)), WK_BOOL, wk_device_of(query));
        scores = wk_masked_fill(scores, wk_triu_(all, 1), -INFINITY);
    }
    if (!mask) {
        return wk_softmax(scores, -1);
    }
    wk_tensor *sees_nothing = wk_eq(wk_amax(wk_detach(scores), WK_INTS(-1), true), wk_scalar(-INFINITY));
    return wk_masked_fill(wk_softmax(wk_masked_fill(scores, sees_nothing, 0), -1), sees_nothing, 0);
}

/* [B, H, ...] as [B, G, H / G, ...], or with one head, as that for all. */
static wk_tensor *grouped(wk_tensor *t, int64_t groups) {
    if (!t) {
        return NULL;
    }
    wk_ints s = *wki_shape(t);
    groups = s.v[1] == 1 ? 1 : groups;
    return wk_reshape(t, WK_INTS(s.v[0], groups, s.v[1] / groups, s.v[2], s.v[3]));
}

/* The factors that the forward call's dropout gave the weights. */
static wk_tensor *dropout_factors(const attention_attributes *a, const wk_tensor *weights) {
    wk_tensor *factors = weights ? wk_ones(*wki_shape(weights), weights->dtype, wk_device_of(weights)) : NULL;
    wki_array array = wki_array_of(factors);
    if (!factors || factors->storage->backend->dropout->dropout(&array, &array, a->draw, a->options.dropout_p)) {
        return NULL;
    }
    return factors;
}

static wk_status composed_backward(const wki_backward *b) {
    const attention_attributes *a = b->attributes;
    wk_dtype dtype = wki_compute_dtype(b->in[QUERY]->dtype);
    wk_tensor *in[INPUTS] = {NULL};
    for (size_t i = 0; i < INPUTS && b->in[i]; i++) {
        in[i] = grouped(in_four_dims(a, i, b->in[i]), a->key_heads);
        in[i] = b->in[i]->dtype == WK_BOOL ? in[i] : wk_to_dtype(in[i], dtype);
    }
    wk_tensor *grad = wk_to_dtype(grouped(fold(b->grad), a->key_heads), dtype);
    wk_tensor *weights = wki_attention_weights(in[QUERY], in[KEY], in[MASK], a->options.scale, a->options.is_causal);
    wk_tensor *kept = a->options.dropout_p > 0 ? wk_mul(weights, dropout_factors(a, weights)) : weights;
    wk_tensor *terms = wk_mul(kept, wk_matmul(grad, transposed(in[VALUE])));
    wk_tensor *of_scores = wk_sub(terms, wk_mul(weights, wk_sum_dims(terms, WK_INTS(-1), true)));
    for (size_t i = 0; i < INPUTS; i++) {
        if (!b->needs[i]) {
            continue;
        }
        wk_tensor *result = i == QUERY   ? wk_matmul(of_scores, in[KEY])
                            : i == KEY   ? wk_matmul(transposed(of_scores), in[QUERY])
                            : i == VALUE ? wk_matmul(transposed(kept), grad)
                                         : of_scores;
        result = i == QUERY || i == KEY ? wk_mul_scalar(result, a->options.scale) : result;
        bool is_shared = i == KEY || i == VALUE;
        wk_ints shape =
            shape_with(a, is_shared ? a->key_heads : query_heads(a), wk_size(result, -2), wk_size(result, -1));
        b->results[i] = wk_reshape(is_shared ? wk_sum_dims(result, WK_INTS(2), false) : result, shape);
    }
    return wk_error();
}

static wk_status attention_backward(const wki_backward *b) {
    if (!is_void(b->attributes, b->grad, b->in[KEY])) {
        return b->recording ? composed_backward(b) : fused_backward(b);
    }
    for (size_t i = 0; i < INPUTS; i++) {
        b->results[i] = b->needs[i] ? wki_zero_gradient(b, i) : NULL;
    }
    return wk_error();
}

#define EVERYTHING (WKI_IN(QUERY) | WKI_IN(KEY) | WKI_IN(VALUE) | WKI_IN(MASK) | WKI_OUT(OUT) | WKI_OUT(STATISTICS))
static const wki_op attention_op = {"scaled_dot_product_attention",
                                    .optional = WKI_IN(MASK),
                                    .statistics = WKI_OUT(STATISTICS),
                                    .lowers = WKI_IN(QUERY) | WKI_IN(KEY) | WKI_IN(VALUE),
                                    .plan = plan_attention,
                                    .run = run_attention,
                                    .saves = {EVERYTHING, EVERYTHING, EVERYTHING, EVERYTHING},
                                    .backward = attention_backward};

wk_tensor *wk_scaled_dot_product_attention(wk_tensor *query, wk_tensor *key, wk_tensor *value,
                                           const wk_attention_options *options) {
    attention_attributes a = {.options = WK_ATTENTION_DEFAULTS};
    bool entered = wki_enter_checks(attention_op.name, WKI_CALLER);
    wki_options_read(&a.options, options, "wk_attention_options");
    wki_leave(entered);
    wk_generator *generator = a.options.generator;
    uint64_t offset = wk_generator_get_offset(generator);
    wk_tensor *result = wki_run(WKI_CALL_OF(attention_op, .attributes = &a, .attributes_size = sizeof a,
                                            .inputs = WK_TENSORS(query, key, value, a.options.attn_mask)));
    if (!result) { /* a call that fails takes no draw */
        wk_generator_set(generator, wk_generator_get_seed(generator), offset);
    }
    return result;
}
