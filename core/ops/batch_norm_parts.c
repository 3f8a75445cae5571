/* Batch normalisation in its public parts, from which a version across ranks can be built. */
#include <inttypes.h>
#include <math.h>

#include "core/autograd/node.h"
#include "core/backend/batch_norm.h"
#include "core/ops/batch_norm.h"
#include "core/ops/elementwise.h"

wk_status wki_check_channels(const wk_tensor *x, wk_tensors vectors, const char *const *names) {
    if (wki_rank(x) < 2) {
        return wki_fail(WK_ERROR_SHAPE, "the input must be [N, C, ...], not %s", wki_shape_text(x).text);
    }
    wki_require_floating(x, "the input");
    for (size_t i = 0; i < vectors.n && !wk_error(); i++) {
        const wk_tensor *t = vectors.v[i];
        if (t && !wki_require_floating(t, names[i]) && !wki_same_shape(wki_shape(t), &WK_INTS(wki_shape(x)->v[1]))) {
            wki_fail(WK_ERROR_SHAPE, "%s has shape %s, but an input of shape %s has %" PRId64 " channels", names[i],
                     wki_shape_text(t).text, wki_shape_text(x).text, wki_shape(x)->v[1]);
        }
    }
    return wk_error();
}

wk_status wki_check_running(const wk_tensor *running_mean, const wk_tensor *running_var, double momentum, double eps) {
    if (!running_mean != !running_var) {
        return wki_fail(WK_ERROR_ARGUMENT, "give both running_mean and running_var, or neither");
    }
    if (!isfinite(momentum) || !isfinite(eps) || eps < 0) {
        return wki_fail(WK_ERROR_ARGUMENT, "momentum %g and eps %g must be finite, and eps not negative", momentum,
                        eps);
    }
    return WK_OK;
}

wk_status wki_check_batches(const wk_tensor *batches) {
    if (batches && (batches->dtype != WK_I64 || wki_numel(wki_shape(batches)) != 1)) {
        return wki_fail(WK_ERROR_ARGUMENT, "num_batches_tracked must be one int64");
    }
    return WK_OK;
}

int64_t wki_values_per_channel(const wk_ints *shape) {
    wk_ints others = *shape;
    others.v[1] = 1;
    return wki_numel(&others);
}

wk_status wki_result_statistics(wki_call *call, const wk_tensor *x, int count) {
    for (int i = 0; i < count && !wk_error(); i++) {
        wki_result_row_major(call, WK_INTS(wki_shape(x)->v[1]), WK_F64);
    }
    return wk_error();
}

/* Stores the outputs through whichever of the pointers are not NULL. */
static wk_status run_for(wki_call *call, wk_tensor **first, wk_tensor **second, wk_tensor **third) {
    wk_tensor **pointers[] = {first, second, third};
    wk_tensors results = wki_run_many(call);
    for (size_t i = 0; i < 3; i++) {
        if (pointers[i]) {
            *pointers[i] = i < results.n ? results.v[i] : NULL;
        }
    }
    return wk_error();
}

/* A [C] vector in float64, shaped to broadcast against an input of this shape. */
static wk_tensor *per_channel(wk_tensor *vector, const wk_ints *shape) {
    wk_ints spread = {shape->n - 1, {shape->v[1], 1, 1, 1, 1, 1, 1, 1}};
    return wk_reshape(wk_to_dtype(vector, WK_F64), spread);
}

wk_tensor *wki_sum_per_channel(wk_tensor *t) {
    wk_ints dims = {1, {0}};
    for (int d = 2; t && d < wki_rank(t); d++) {
        dims.v[dims.n++] = d;
    }
    return wk_sum_dims(t, dims, false);
}

static wk_status plan_stats(wki_call *call) {
    const wk_tensor *x = call->inputs.v[0];
    double eps = ((const wki_parameter *)call->attributes)->value;
    if (wki_check_channels(x, WK_NO_TENSORS, NULL) || wki_check_running(NULL, NULL, 0, eps)) {
        return wk_error();
    }
    return wki_result_statistics(call, x, 2);
}

static wk_status run_stats(const wki_call *call) {
    return call->backend->batch_norm->stats(
        &(wki_batch_norm_args){.x = wki_array_of(call->inputs.v[0]),
                               .mean = wki_array_of(call->outputs[0]),
                               .invstd = wki_array_of(call->outputs[1]),
                               .eps = ((const wki_parameter *)call->attributes)->value});
}

/* d mean = 1 / n, and d invstd = -invstd^3 * (x - mean) / n. */
static wk_tensor *stats_gradient(const wki_backward *b, size_t input) {
    const wk_ints *shape = wki_input_shape(b, input);
    wk_tensor *total = b->grads[0] ? per_channel(b->grads[0], shape) : wk_scalar(0);
    if (b->grads[1]) {
        wk_tensor *slope = per_channel(wk_mul(b->grads[1], wk_pow_scalar(b->out[1], 3)), shape);
        total = wk_sub(total, wk_mul(slope, wk_sub(b->in[0], per_channel(b->out[0], shape))));
    }
    return wk_expand(wk_div_scalar(total, fmax(1, (double)wki_values_per_channel(shape))), *shape);
}
static const wki_op stats_op = {"batch_norm_stats", .plan = plan_stats, .run = run_stats, .gradient = stats_gradient,
                                .saves = {WKI_IN(0) | WKI_OUT(0) | WKI_OUT(1)}};

wk_status wk_batch_norm_stats(wk_tensor **mean, wk_tensor **invstd, wk_tensor *x, double eps) {
    return run_for(WKI_CALL_OF(stats_op, WKI_WITH(wki_parameter, eps), .inputs = WK_TENSORS(x)), mean, invstd, NULL);
}

enum { MEANS, INVSTDS, COUNTS, RUNNING_MEAN, RUNNING_VAR, BATCHES };

typedef struct {
    double momentum, eps;
    bool cumulative;
} gather_attributes;

static wk_status plan_gather_stats(wki_call *call) {
    const gather_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    if (wki_rank(in[MEANS]) != 2 || !wki_same_shape(wki_shape(in[MEANS]), wki_shape(in[INVSTDS])) ||
        !wki_same_shape(wki_shape(in[COUNTS]), &WK_INTS(wki_shape(in[MEANS])->v[0]))) {
        return wki_fail(WK_ERROR_SHAPE, "means, invstds and counts must be [R, C], [R, C] and [R], not %s, %s and %s",
                        wki_shape_text(in[MEANS]).text, wki_shape_text(in[INVSTDS]).text,
                        wki_shape_text(in[COUNTS]).text);
    }
    static const char *const names[] = {"running_mean", "running_var"};
    if (wki_check_channels(in[MEANS], (wk_tensors){in + RUNNING_MEAN, 2}, names) ||
        wki_require_floating(in[INVSTDS], "invstds") ||
        wki_check_running(in[RUNNING_MEAN], in[RUNNING_VAR], a->momentum, a->eps) || wki_check_batches(in[BATCHES])) {
        return wk_error();
    }
    return wki_result_statistics(call, in[MEANS], 2);
}

/* The counts stay in a tensor, so a device need not wait for the host. */
static wk_status run_gather_stats(const wki_call *call) {
    const gather_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    wki_array means = wki_array_of(wk_to_dtype(in[MEANS], WK_F64));
    wki_array invstds = wki_array_of(wk_to_dtype(in[INVSTDS], WK_F64));
    wki_array counts = wki_array_of(wk_to_dtype(in[COUNTS], WK_F64));
    if (wk_error()) {
        return wk_error();
    }
    wki_shard_stats shards = {.means = means.data,
                              .invstds = invstds.data,
                              .counts = counts.data,
                              .mean_strides = {means.strides[0], means.strides[1]},
                              .invstd_strides = {invstds.strides[0], invstds.strides[1]},
                              .count_stride = counts.strides[0],
                              .shards = means.sizes[0],
                              .channels = means.sizes[1]};
    wki_batch_norm_args args = {.mean = wki_array_of(call->outputs[0]),
                                .invstd = wki_array_of(call->outputs[1]),
                                .running_mean = wki_array_of(in[RUNNING_MEAN]),
                                .running_var = wki_array_of(in[RUNNING_VAR]),
                                .batches = wki_array_of(in[BATCHES]),
                                .cumulative = a->cumulative,
                                .momentum = a->momentum,
                                .eps = a->eps};
    return call->backend->batch_norm->merge_stats(&args, &shards);
}

enum { RUNNING = WKI_IN(RUNNING_MEAN) | WKI_IN(RUNNING_VAR) | WKI_IN(BATCHES) };
static const wki_op gather_stats_op = {"batch_norm_gather_stats_with_counts",
                                       .optional = RUNNING,
                                       .constant = RUNNING,
                                       .updates = RUNNING,
                                       .plan = plan_gather_stats,
                                       .run = run_gather_stats};

wk_status wk_batch_norm_gather_stats_with_counts(wk_tensor **mean, wk_tensor **invstd, wk_tensor *means,
                                                 wk_tensor *invstds, wk_tensor *counts, wk_tensor *running_mean,
                                                 wk_tensor *running_var, double momentum, double eps) {
    return run_for(WKI_CALL_OF(gather_stats_op, WKI_WITH(gather_attributes, momentum, eps, false),
                               .inputs = WK_TENSORS(means, invstds, counts, running_mean, running_var, NULL)),
                   mean, invstd, NULL);
}

wk_status wki_batch_norm_gather_counted(wk_tensor **mean, wk_tensor **invstd, wk_tensor *means, wk_tensor *invstds,
                                        wk_tensor *counts, const wki_batch_norm_state *s) {
    return run_for(
        WKI_CALL_OF(gather_stats_op, WKI_WITH(gather_attributes, s->momentum, s->eps, s->cumulative),
                    .inputs = WK_TENSORS(means, invstds, counts, s->running_mean, s->running_var, s->batches)),
        mean, invstd, NULL);
}

enum { X, WEIGHT, BIAS, MEAN, INVSTD };

static wk_status plan_elemt(wki_call *call) {
    static const char *const names[] = {"weight", "bias", "mean", "invstd"};
    const wk_tensor *x = call->inputs.v[X];
    return wki_check_channels(x, (wk_tensors){call->inputs.v + 1, 4}, names) ? wk_error()
                                                                             : wki_result_like(call, x, x->dtype);
}

static wk_status run_elemt(const wki_call *call) {
    wk_tensor *const *in = call->inputs.v;
    return call->backend->batch_norm->elemt(&(wki_batch_norm_args){.x = wki_array_of(in[X]),
                                                                   .out = wki_array_of(call->outputs[0]),
                                                                   .mean = wki_array_of(in[MEAN]),
                                                                   .invstd = wki_array_of(in[INVSTD]),
                                                                   .weight = wki_array_of(in[WEIGHT]),
                                                                   .bias = wki_array_of(in[BIAS]),
                                                                   .negative_slope = 1});
}

static wk_tensor *elemt_gradient(const wki_backward *b, size_t input) {
    const wk_ints *shape = wki_input_shape(b, X);
    if (input == BIAS) {
        return wki_sum_per_channel(wk_to_dtype(b->grad, WK_F64));
    }
    /* The result is a product of three factors, and each one's gradient is that of the other two. */
    wk_tensor *grad = b->grad;
    if (input == WEIGHT || input == INVSTD) {
        grad = wk_mul(grad, wk_sub(b->in[X], per_channel(b->in[MEAN], shape)));
    }
    if (input != WEIGHT && b->in[WEIGHT]) {
        grad = wk_mul(grad, per_channel(b->in[WEIGHT], shape));
    }
    if (input != INVSTD) {
        grad = wk_mul(grad, per_channel(b->in[INVSTD], shape));
    }
    return input == X ? grad : input == MEAN ? wk_neg(wki_sum_per_channel(grad)) : wki_sum_per_channel(grad);
}

enum { SCALE = WKI_IN(WEIGHT) | WKI_IN(INVSTD), CENTRED = WKI_IN(X) | WKI_IN(MEAN) };
static const wki_op elemt_op = {
    "batch_norm_elemt",
    .optional = WKI_IN(WEIGHT) | WKI_IN(BIAS),
    .same_as_out = WKI_IN(X),
    .plan = plan_elemt,
    .run = run_elemt,
    .gradient = elemt_gradient,
    .saves = {[X] = SCALE, [MEAN] = SCALE, [WEIGHT] = CENTRED | WKI_IN(INVSTD), [INVSTD] = CENTRED | WKI_IN(WEIGHT)}};

wk_tensor *wk_batch_norm_elemt(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, wk_tensor *mean, wk_tensor *invstd) {
    return WKI_CALL(elemt_op, WKI_NO_ATTRIBUTES, x, weight, bias, mean, invstd);
}
wk_tensor *wk_batch_norm_elemt_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias, wk_tensor *mean,
                                   wk_tensor *invstd) {
    return WKI_CALL_OUT(elemt_op, out, WKI_NO_ATTRIBUTES, x, weight, bias, mean, invstd);
}

/* The two backward parts take: grad, x, mean, invstd, and for the second weight, sum_dy, sum_dy_xmu and counts. */
enum { BACKWARD_VECTORS = 2, BACKWARD_WEIGHT = 4, BACKWARD_COUNTS = 7 };

static wk_status check_backward_inputs(const wki_call *call, size_t vector_count) {
    static const char *const names[] = {"mean", "invstd", "weight", "sum_dy", "sum_dy_xmu"};
    const wk_tensor *grad = call->inputs.v[0];
    const wk_tensor *x = call->inputs.v[1];
    if (!wki_same_shape(wki_shape(grad), wki_shape(x))) {
        return wki_fail(WK_ERROR_SHAPE, "the gradient has shape %s, but the input has shape %s",
                        wki_shape_text(grad).text, wki_shape_text(x).text);
    }
    wki_check_channels(x, (wk_tensors){call->inputs.v + BACKWARD_VECTORS, vector_count}, names);
    return wk_error() ? wk_error() : wki_require_dtype(grad, x->dtype, "the gradient");
}

static wki_batch_norm_args backward_args(const wki_call *call) {
    wk_tensor *const *in = call->inputs.v;
    return (wki_batch_norm_args){.grad = wki_array_of(in[0]),
                                 .x = wki_array_of(in[1]),
                                 .mean = wki_array_of(in[2]),
                                 .invstd = wki_array_of(in[3])};
}

static wk_status plan_backward_reduce(wki_call *call) {
    return check_backward_inputs(call, 2) ? wk_error() : wki_result_statistics(call, call->inputs.v[1], 3);
}

static wk_status run_backward_reduce(const wki_call *call) {
    wki_batch_norm_args args = backward_args(call);
    args.sum_dy = wki_array_of(call->outputs[0]);
    args.sum_dy_xmu = wki_array_of(call->outputs[1]);
    args.grad_weight = wki_array_of(call->outputs[2]);
    return call->backend->batch_norm->backward_reduce(&args);
}
static const wki_op backward_reduce_op = {"batch_norm_backward_reduce", .plan = plan_backward_reduce,
                                          .run = run_backward_reduce};

wk_status wk_batch_norm_backward_reduce(wk_tensor **sum_dy, wk_tensor **sum_dy_xmu, wk_tensor **grad_weight,
                                        wk_tensor *grad, wk_tensor *x, wk_tensor *mean, wk_tensor *invstd) {
    return run_for(WKI_CALL_OF(backward_reduce_op, .inputs = WK_TENSORS(grad, x, mean, invstd)), sum_dy, sum_dy_xmu,
                   grad_weight);
}

static wk_status plan_backward_elemt(wki_call *call) {
    const wk_tensor *x = call->inputs.v[1];
    return check_backward_inputs(call, 5) ? wk_error() : wki_result_like(call, x, x->dtype);
}

static wk_status run_backward_elemt(const wki_call *call) {
    wk_tensor *const *in = call->inputs.v;
    wki_batch_norm_args args = backward_args(call);
    args.out = wki_array_of(call->outputs[0]);
    args.weight = wki_array_of(in[BACKWARD_WEIGHT]);
    args.sum_dy = wki_array_of(in[BACKWARD_WEIGHT + 1]);
    args.sum_dy_xmu = wki_array_of(in[BACKWARD_WEIGHT + 2]);
    args.count = wki_array_of(wk_sum(wk_to_dtype(in[BACKWARD_COUNTS], WK_F64)));
    return wk_error() ? wk_error() : call->backend->batch_norm->backward_elemt(&args);
}
static const wki_op backward_elemt_op = {"batch_norm_backward_elemt", .optional = WKI_IN(BACKWARD_WEIGHT),
                                         .plan = plan_backward_elemt, .run = run_backward_elemt};

wk_tensor *wk_batch_norm_backward_elemt(wk_tensor *grad, wk_tensor *x, wk_tensor *mean, wk_tensor *invstd,
                                        wk_tensor *weight, wk_tensor *sum_dy, wk_tensor *sum_dy_xmu,
                                        wk_tensor *counts) {
    return WKI_CALL(backward_elemt_op, WKI_NO_ATTRIBUTES, grad, x, mean, invstd, weight, sum_dy, sum_dy_xmu, counts);
}
