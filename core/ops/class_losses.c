/* The losses over classes that are composed of other ops: NLL, cross-entropy against probabilities, and the gradient of
 * cross-entropy when backward is recorded. They compute bfloat16 in float32, as the fused kernel does. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/losses.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_nll_loss_options, ignore_index);

enum { INPUT = WKI_LOSS_INPUT, TARGET = WKI_LOSS_TARGET, WEIGHT = WKI_LOSS_WEIGHT };

wk_status wk_nll_loss_options_init(wk_nll_loss_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_nll_loss_options)WK_NLL_LOSS_DEFAULTS, "wk_nll_loss_options");
}

wk_status wki_check_class_inputs(const wki_call *call, bool is_soft) {
    const wk_tensor *input = call->inputs.v[INPUT];
    const wk_tensor *target = call->inputs.v[TARGET];
    const wk_tensor *weight = call->inputs.v[WEIGHT];
    if (wki_require_floating(input, "the logits") || wki_require_floating(weight, "the weight") ||
        (!is_soft && target->dtype != WK_U8 && wki_require_dtype(target, WK_I64, "the target"))) {
        return wk_error();
    }
    wki_geometry expected = input->geometry;
    if (!is_soft && wki_rank(input) > 0) {
        wki_remove_dim(&expected, wki_class_dim(input));
    }
    if (wki_rank(input) == 0 || !wki_same_shape(&expected.shape, wki_shape(target))) {
        return wki_fail(WK_ERROR_SHAPE, "logits of shape %s do not go with a target of shape %s: they must be %s",
                        wki_shape_text(input).text, wki_shape_text(target).text,
                        is_soft ? "both [N, C, ...], since the target is floating point. Classes are int64."
                                : "[N, C, ...] and [N, ...]");
    }
    int64_t classes = wki_shape(input)->v[wki_class_dim(input)];
    if (weight && !wki_same_shape(wki_shape(weight), &WK_INTS(classes))) {
        return wki_fail(WK_ERROR_SHAPE, "the weight has shape %s, but there are %" PRId64 " classes",
                        wki_shape_text(weight).text, classes);
    }
    return WK_OK;
}

/* A vector [C], shaped to broadcast against x. */
static wk_tensor *along_classes(wk_tensor *vector, const wk_tensor *x) {
    for (int d = wki_class_dim(x) + 1; d < wki_rank(x); d++) {
        vector = wk_unsqueeze(vector, -1);
    }
    return vector;
}

static wk_tensor *sum_over_classes(wk_tensor *t, const wk_tensor *x, bool keepdim) {
    return wk_sum_dims(t, WK_INTS(wki_class_dim(x)), keepdim);
}

static wk_tensor *weighted(wk_tensor *t, wk_tensor *weight, const wk_tensor *x) {
    return weight ? wk_mul(t, along_classes(wk_to_dtype(weight, x->dtype), x)) : t;
}

/* A row's loss is the sum of -share * log_softmax(x). */
static wk_tensor *shares_of(wk_tensor *probabilities, wk_tensor *x, wk_tensor *weight, double smoothing) {
    if (smoothing != 0) {
        wk_tensor *is_present = wk_to_dtype(wk_ne(x, wk_scalar(-INFINITY)), x->dtype);
        probabilities = wk_addcdiv(wk_mul_scalar(probabilities, 1 - smoothing), is_present,
                                   sum_over_classes(is_present, x, true), smoothing);
    }
    return weighted(probabilities, weight, x);
}

static wk_status plan_soft_cross_entropy(wki_call *call) {
    const wk_cross_entropy_options *o = call->attributes;
    if (wki_check_class_inputs(call, true)) {
        return wk_error();
    }
    if (o->ignore_index >= 0) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "ignore_index is %" PRId64 ", but a target of probabilities holds no classes", o->ignore_index);
    }
    wk_dtype dtype = wki_result_dtype(call->inputs.v, call->inputs.n);
    wk_tensor *x = wk_to_dtype(call->inputs.v[INPUT], wki_compute_dtype(dtype));
    if (!x) {
        return wk_error();
    }
    wk_tensor *shares =
        shares_of(wk_to_dtype(call->inputs.v[TARGET], x->dtype), x, call->inputs.v[WEIGHT], o->label_smoothing);
    wk_tensor *is_absent = wk_logical_and(wk_eq(x, wk_scalar(-INFINITY)), wk_logical_not(shares));
    wk_tensor *terms = wk_mul(shares, wk_masked_fill(wk_log_softmax(x, wki_class_dim(x)), is_absent, 0));
    wk_tensor *losses = wk_neg(sum_over_classes(terms, x, false));
    return wki_result_is(call, wk_to_dtype(wki_reduce_loss(losses, o->reduction), dtype));
}
const wki_op wki_soft_cross_entropy_op = {"cross_entropy", .optional = WKI_IN(WEIGHT),
                                          .widens = WKI_IN(INPUT) | WKI_IN(TARGET), .plan = plan_soft_cross_entropy,
                                          .is_composed = true};

/* upstream * (softmax * sum(shares) - shares). Whatever an ignored row holds is replaced before anything is computed.
 */
wk_tensor *wki_composed_cross_entropy_gradient(const wki_backward *b, const wk_cross_entropy_options *options) {
    int dim = wki_class_dim(b->in[INPUT]);
    wk_tensor *zero = wk_scalar_int(0);
    wk_tensor *target = wk_unsqueeze(wk_to_dtype(b->in[TARGET], WK_I64), dim);
    wk_tensor *counts = wk_ne(target, wk_scalar_int(options->ignore_index));
    wk_tensor *x = wk_where(counts, wk_to_dtype(b->in[INPUT], wki_compute_dtype(b->in[INPUT]->dtype)), zero);
    if (!x) {
        return NULL;
    }
    wk_tensor *classes = along_classes(wk_arange(0, (double)wk_size(x, dim), 1, WK_I64, wk_device_of(x)), x);
    wk_tensor *one_hot = wk_to_dtype(wk_logical_and(wk_eq(classes, target), counts), x->dtype);
    wk_tensor *upstream = wk_to_dtype(b->grad, x->dtype);
    upstream = wk_where(counts, options->reduction == WK_REDUCTION_NONE ? wk_unsqueeze(upstream, dim) : upstream, zero);
    if (options->reduction == WK_REDUCTION_MEAN) {
        upstream = wk_div(upstream, wk_where(counts, wk_sum(weighted(one_hot, b->in[WEIGHT], x)), wk_scalar_int(1)));
    }
    wk_tensor *shares = shares_of(one_hot, x, b->in[WEIGHT], options->label_smoothing);
    return wk_mul(upstream, wk_sub(wk_mul(wk_softmax(x, dim), sum_over_classes(shares, x, true)), shares));
}

static wk_status plan_nll_loss(wki_call *call) {
    const wk_nll_loss_options *o = call->attributes;
    wk_tensor *x = call->inputs.v[INPUT];
    wk_tensor *weight = call->inputs.v[WEIGHT];
    if (wki_check_reduction(o->reduction) || wki_check_class_inputs(call, false)) {
        return wk_error();
    }
    int dim = wki_class_dim(x);
    wk_dtype compute = wki_compute_dtype(x->dtype);
    wk_tensor *zero = wk_scalar_int(0);
    wk_tensor *target = wk_to_dtype(call->inputs.v[TARGET], WK_I64);
    wk_tensor *counts = wk_ne(target, wk_scalar_int(o->ignore_index));
    target = wk_where(counts, target, zero);
    wk_tensor *losses = wk_neg(wk_to_dtype(wk_squeeze(wk_gather(x, dim, wk_unsqueeze(target, dim)), dim), compute));
    wk_tensor *weights = counts;
    if (weight) {
        weights = wk_index_select(wk_to_dtype(weight, compute), 0, wk_flatten(target, 0, -1));
        weights = wk_where(counts, wk_reshape(weights, wk_shape(target)), zero);
        losses = wk_mul(losses, weights);
    }
    losses = wk_where(counts, losses, zero);
    losses = o->reduction == WK_REDUCTION_MEAN ? wk_div(wk_sum(losses), wk_sum(weights))
                                               : wki_reduce_loss(losses, o->reduction);
    return wki_result_is(call, wk_to_dtype(losses, x->dtype));
}
static const wki_op nll_loss_op = {"nll_loss",
                                   .optional = WKI_IN(WEIGHT),
                                   .constant = WKI_IN(WEIGHT),
                                   .widens = WKI_IN(INPUT),
                                   .plan = plan_nll_loss,
                                   .is_composed = true};

wk_tensor *wk_nll_loss(wk_tensor *input, wk_tensor *target, const wk_nll_loss_options *options) {
    wk_nll_loss_options o = WK_NLL_LOSS_DEFAULTS;
    wki_read_loss_options(&nll_loss_op, &o, options, "wk_nll_loss_options");
    return wki_run(WKI_CALL_OF(nll_loss_op, .attributes = &o, .inputs = WK_TENSORS(input, target, o.weight)));
}
