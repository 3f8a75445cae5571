/* Layer, RMS, group and instance norm, which are one computation on [samples, channels, points]. */
#include <float.h>
#include <inttypes.h>
#include <wick/normalization.h>

#include "core/autograd/node.h"
#include "core/backend/normalization.h"
#include "core/ops/batch_norm.h"
#include "core/ops/staging.h"
#include "core/runtime/site.h"

enum { X, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR };
enum { Y, MEAN, INVSTD };
enum { CHANNEL_DIM = 1 };

typedef struct {
    wk_ints normalized_shape; /* empty for group and instance norm */
    int64_t groups;
    double eps, momentum;
    bool is_rms;
    /* The plan fills in the rest. */
    int64_t samples, channels, points;
    bool channels_last;
} norm_attributes;

static bool is_by_rows(const norm_attributes *a) {
    return a->normalized_shape.n > 0;
}

static int64_t product_of(const wk_ints *shape, int begin, int end) {
    int64_t product = 1;
    for (int d = begin; d < end; d++) {
        product *= shape->v[d];
    }
    return product;
}

static wki_geometry layout_of(const norm_attributes *a, const wk_tensor *x) {
    return wki_channel_layout(wki_shape(x), CHANNEL_DIM, a->channels_last);
}

/* The channels are x's dimensions from `begin` to before `end`. */
static wk_status declare_results(wki_call *call, int begin, int end) {
    norm_attributes *a = call->attributes;
    const wk_tensor *x = call->inputs.v[X];
    a->samples = product_of(wki_shape(x), 0, begin);
    a->channels = product_of(wki_shape(x), begin, end);
    a->points = product_of(wki_shape(x), end, wki_rank(x));
    wki_geometry layout = layout_of(a, x);
    wki_result(call, &layout, x->dtype);
    wk_ints statistics = wki_numel(wki_shape(x)) > 0 ? WK_INTS(a->samples, a->groups) : WK_INTS(0);
    for (int i = MEAN; i <= INVSTD && !wk_error(); i++) {
        wki_result_row_major(call, statistics, WK_F64);
    }
    return wk_error();
}

static const char *const vector_names[] = {"weight", "bias", "running_mean", "running_var"};

static wk_status plan_layer_norm(wki_call *call) {
    norm_attributes *a = call->attributes;
    const wk_ints *shape = &a->normalized_shape;
    const wk_tensor *x = call->inputs.v[X];
    if (a->is_rms && a->eps == WK_MACHINE_EPS) {
        a->eps = x->dtype == WK_F64 ? DBL_EPSILON : FLT_EPSILON;
    }
    if (wki_check_length(shape) || wki_require_floating(x, "the input") || wki_check_running(NULL, NULL, 0, a->eps)) {
        return wk_error();
    }
    int leading = wki_rank(x) - shape->n;
    if (shape->n == 0 || leading < 0 ||
        memcmp(wki_shape(x)->v + leading, shape->v, (size_t)shape->n * sizeof(int64_t)) != 0) {
        return wki_fail(WK_ERROR_SHAPE, "normalized_shape %s must be one or more last sizes of the input's shape %s",
                        wki_ints_text(*shape).text, wki_shape_text(x).text);
    }
    for (int i = WEIGHT; i <= BIAS && !wk_error(); i++) {
        const wk_tensor *t = call->inputs.v[i];
        if (t && !wki_require_floating(t, vector_names[i - WEIGHT]) && !wki_same_shape(wki_shape(t), shape)) {
            wki_fail(WK_ERROR_SHAPE, "%s has shape %s, but normalized_shape is %s", vector_names[i - WEIGHT],
                     wki_shape_text(t).text, wki_ints_text(*shape).text);
        }
    }
    return wk_error() ? wk_error() : declare_results(call, leading, wki_rank(x));
}

static wk_status plan_group_norm(wki_call *call) {
    norm_attributes *a = call->attributes;
    const wk_tensor *x = call->inputs.v[X];
    if (wki_check_channels(x, (wk_tensors){call->inputs.v + WEIGHT, call->inputs.n - WEIGHT}, vector_names) ||
        wki_check_running(NULL, NULL, 0, a->eps)) {
        return wk_error();
    }
    if (a->groups < 1 || wki_shape(x)->v[CHANNEL_DIM] % a->groups != 0) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the channels of an input of shape %s do not fall into %" PRId64 " equal groups",
                        wki_shape_text(x).text, a->groups);
    }
    a->channels_last = wki_has_channels_last(x, CHANNEL_DIM);
    return declare_results(call, CHANNEL_DIM, CHANNEL_DIM + 1);
}

static wk_status plan_instance_norm(wki_call *call) {
    norm_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    const wk_ints *shape = wki_shape(in[X]);
    a->groups = shape->n > CHANNEL_DIM && shape->v[CHANNEL_DIM] > 0 ? shape->v[CHANNEL_DIM] : 1;
    if (!wki_check_running(in[RUNNING_MEAN], in[RUNNING_VAR], a->momentum, a->eps) && !plan_group_norm(call) &&
        a->points == 1) {
        wki_fail(WK_ERROR_SHAPE, "it needs more than one value in a sample's channel, but the input has shape %s",
                 wki_shape_text(in[X]).text);
    }
    return wk_error();
}

/* A weight or a bias as the kernels take it. */
static wki_array parameter_array(wk_tensor *t, const wk_tensor *x) {
    if (!t) {
        return wki_array_of(NULL);
    }
    wki_geometry layout = wki_row_major(wki_shape(t));
    return wki_array_of(wki_stage_input(t, &layout, wki_compute_dtype(x->dtype)));
}

/* What the kernels of both directions take. */
static wki_norm_args common_args(const norm_attributes *a, wk_tensor *const *in, wk_tensor *const *out,
                                 const wki_geometry *layout) {
    return (wki_norm_args){.samples = a->samples,
                           .channels = a->channels,
                           .points = a->points,
                           .groups = a->groups,
                           .channels_last = a->channels_last,
                           .is_rms = a->is_rms,
                           .eps = a->eps,
                           .momentum = a->momentum,
                           .x = wki_array_of(wki_stage_input(in[X], layout, in[X]->dtype)),
                           .weight = parameter_array(in[WEIGHT], in[X]),
                           .mean = wki_array_of(out[MEAN]),
                           .invstd = wki_array_of(out[INVSTD])};
}

static wk_status run_norm(const wki_call *call) {
    const norm_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    if (wki_numel(wki_shape(in[X])) == 0) {
        return WK_OK;
    }
    wki_geometry layout = layout_of(a, in[X]);
    wki_norm_args args = common_args(a, in, call->outputs, &layout);
    wk_tensor *y = wki_stage_output(call->outputs[Y], &layout, in[X]->dtype);
    args.out = wki_array_of(y);
    args.bias = parameter_array(in[BIAS], in[X]);
    if (call->op->updates) {
        args.running_mean = wki_array_of(in[RUNNING_MEAN]);
        args.running_var = wki_array_of(in[RUNNING_VAR]);
    }
    const wki_normalization_kernels *kernels = call->backend->normalization;
    if (!wk_error()) {
        (is_by_rows(a) ? kernels->layer_norm : kernels->group_norm)(&args);
    }
    return wki_unstage(call->outputs[Y], y);
}

static wk_status fused_backward(const wki_backward *b) {
    const norm_attributes *a = b->attributes;
    const wk_tensor *x = b->in[X];
    wki_geometry layout = layout_of(a, x);
    b->results[X] = b->needs[X] ? wki_new(&layout, x->dtype, x->storage->device) : NULL;
    for (size_t i = WEIGHT; i <= BIAS; i++) {
        if (b->needs[i]) {
            b->results[i] = wk_empty(*wki_input_shape(b, i), wki_compute_dtype(x->dtype), x->storage->device);
        }
    }
    wki_norm_args args = common_args(a, b->in, b->out, &layout);
    args.grad = wki_array_of(wki_stage_input(b->grad, &layout, x->dtype));
    args.out = wki_array_of(b->results[X]);
    args.grad_weight = wki_array_of(b->results[WEIGHT]);
    args.grad_bias = wki_array_of(b->results[BIAS]);
    const wki_normalization_kernels *kernels = x->storage->backend->normalization;
    return wk_error() ? wk_error()
                      : (is_by_rows(a) ? kernels->layer_norm_backward : kernels->group_norm_backward)(&args);
}

static wk_tensor *row_means(wk_tensor *t) {
    return wk_mean_dims(t, WK_INTS(1), true);
}

static wk_tensor *centred(const norm_attributes *a, wk_tensor *t) {
    return a->is_rms ? t : wk_sub(t, row_means(t));
}

/* The same gradients in ops that can be recorded, from x alone and in float64. With g = grad * weight, and means taken
 * over a group: dx = (g - mean(g) - xhat * mean(g * xhat)) * invstd. */
static wk_status composed_backward(const wki_backward *b) {
    const norm_attributes *a = b->attributes;
    wk_ints by_channel = WK_INTS(a->samples, a->channels, a->points);
    wk_ints by_group = WK_INTS(a->samples * a->groups, -1);
    wk_tensor *deviation = centred(a, wk_reshape(wk_to_dtype(b->in[X], WK_F64), by_group));
    wk_tensor *invstd = wk_rsqrt(wk_add_scalar(row_means(wk_mul(deviation, deviation)), a->eps));
    wk_tensor *xhat = wk_mul(deviation, invstd);
    wk_tensor *grad = wk_reshape(wk_to_dtype(b->grad, WK_F64), by_channel);
    if (b->needs[X]) {
        wk_tensor *g = b->in[WEIGHT] ? wk_mul(grad, wk_reshape(b->in[WEIGHT], WK_INTS(a->channels, 1))) : grad;
        g = wk_reshape(g, by_group);
        wk_tensor *across = wk_sub(centred(a, g), wk_mul(xhat, row_means(wk_mul(g, xhat))));
        b->results[X] = wk_reshape(wk_mul(across, invstd), *wki_input_shape(b, X));
    }
    for (size_t i = WEIGHT; i <= BIAS; i++) {
        if (b->needs[i]) {
            wk_tensor *terms = i == WEIGHT ? wk_mul(grad, wk_reshape(xhat, by_channel)) : grad;
            b->results[i] = wk_reshape(wk_sum_dims(terms, WK_INTS(0, 2), false), *wki_input_shape(b, i));
        }
    }
    return wk_error();
}

static wk_status norm_backward(const wki_backward *b) {
    if (wki_numel(wki_input_shape(b, X)) > 0) {
        return b->recording ? composed_backward(b) : fused_backward(b);
    }
    for (size_t i = X; i <= BIAS; i++) {
        b->results[i] = b->needs[i] ? wki_zero_gradient(b, i) : NULL;
    }
    return wk_error();
}

enum {
    AFFINE = WKI_IN(WEIGHT) | WKI_IN(BIAS),
    RUNNING = WKI_IN(RUNNING_MEAN) | WKI_IN(RUNNING_VAR),
    STATISTICS = WKI_OUT(MEAN) | WKI_OUT(INVSTD),
    SAVED = WKI_IN(X) | WKI_OUT(MEAN) | WKI_OUT(INVSTD)
};
#define NORM \
    .same_as_out = WKI_IN(X), .widens = WKI_IN(X), .statistics = STATISTICS, .run = run_norm, \
    .backward = norm_backward, .saves = {[X] = SAVED | WKI_IN(WEIGHT), [WEIGHT] = SAVED, [BIAS] = SAVED}
static const wki_op layer_norm_op = {"layer_norm", NORM, .optional = AFFINE, .plan = plan_layer_norm};
static const wki_op rms_norm_op = {"rms_norm", NORM, .optional = AFFINE, .plan = plan_layer_norm};
static const wki_op group_norm_op = {"group_norm", NORM, .optional = AFFINE, .plan = plan_group_norm};
static const wki_op instance_norm_op = {
    "instance_norm",           NORM, .optional = AFFINE | RUNNING, .constant = RUNNING, .updates = RUNNING,
    .plan = plan_instance_norm};

#define OVER_ROWS(rms) WKI_WITH(norm_attributes, normalized_shape, .groups = 1, .eps = eps, .is_rms = (rms))

wk_tensor *wk_layer_norm(wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, wk_tensor *bias, double eps) {
    return WKI_CALL(layer_norm_op, OVER_ROWS(false), x, weight, bias);
}
wk_tensor *wk_layer_norm_out(wk_tensor *out, wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, wk_tensor *bias,
                             double eps) {
    return WKI_CALL_OUT(layer_norm_op, out, OVER_ROWS(false), x, weight, bias);
}

wk_tensor *wk_rms_norm(wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, double eps) {
    return WKI_CALL(rms_norm_op, OVER_ROWS(true), x, weight, NULL);
}
wk_tensor *wk_rms_norm_out(wk_tensor *out, wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, double eps) {
    return WKI_CALL_OUT(rms_norm_op, out, OVER_ROWS(true), x, weight, NULL);
}

wk_tensor *wk_group_norm(wk_tensor *x, int64_t num_groups, wk_tensor *weight, wk_tensor *bias, double eps) {
    return WKI_CALL(group_norm_op, WKI_WITH(norm_attributes, .groups = num_groups, .eps = eps), x, weight, bias);
}
wk_tensor *wk_group_norm_out(wk_tensor *out, wk_tensor *x, int64_t num_groups, wk_tensor *weight, wk_tensor *bias,
                             double eps) {
    return WKI_CALL_OUT(group_norm_op, out, WKI_WITH(norm_attributes, .groups = num_groups, .eps = eps), x, weight,
                        bias);
}

wk_tensor *wk_instance_norm(wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var, wk_tensor *weight,
                            wk_tensor *bias, bool use_input_stats, double momentum, double eps) {
    if (use_input_stats) {
        return WKI_CALL(instance_norm_op, WKI_WITH(norm_attributes, .eps = eps, .momentum = momentum), x, weight, bias,
                        running_mean, running_var);
    }
    bool entered = wki_enter(instance_norm_op.name, WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    /* Autocast leaves batch norm's input alone, but both modes of this op are to give one dtype. */
    if (x && x->dtype == WK_BF16 && wk_get_autocast() != WK_F32) {
        x = wk_to_dtype(x, WK_F32);
    }
    wk_tensor *y = wk_scope_end(scope, wk_batch_norm(x, running_mean, running_var, weight, bias, false, momentum, eps));
    wki_leave(entered);
    return y;
}

wk_tensor *wk_instance_norm_out(wk_tensor *out, wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var,
                                wk_tensor *weight, wk_tensor *bias, bool use_input_stats, double momentum, double eps) {
    if (use_input_stats) {
        return WKI_CALL_OUT(instance_norm_op, out, WKI_WITH(norm_attributes, .eps = eps, .momentum = momentum), x,
                            weight, bias, running_mean, running_var);
    }
    bool entered = wki_enter_variant(instance_norm_op.name, "_out", WKI_CALLER);
    wk_tensor *y = wk_batch_norm_out(out, x, running_mean, running_var, weight, bias, false, momentum, eps);
    wki_leave(entered);
    return y;
}
