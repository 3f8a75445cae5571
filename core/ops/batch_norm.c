/* Batch normalisation as one op, with and without a fused activation. */
#include "core/ops/batch_norm.h"

#include <math.h>

#include "core/autograd/node.h"
#include "core/backend/batch_norm.h"
#include "core/ops/elementwise.h"

enum { X, RUNNING_MEAN, RUNNING_VAR, WEIGHT, BIAS, BATCHES };
enum { Y, MEAN, INVSTD };

typedef struct {
    double momentum, eps, negative_slope;
    bool cumulative;
} batch_norm_attributes;

static bool is_training(const wki_op *op) {
    return op->updates != 0;
}

static wk_status plan_batch_norm(wki_call *call) {
    const batch_norm_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    static const char *const names[] = {"running_mean", "running_var", "weight", "bias"};
    if (wki_check_channels(in[X], (wk_tensors){in + 1, 4}, names) ||
        wki_check_running(in[RUNNING_MEAN], in[RUNNING_VAR], a->momentum, a->eps) || wki_check_batches(in[BATCHES])) {
        return wk_error();
    }
    if (!is_training(call->op) && !in[RUNNING_MEAN]) {
        return wki_fail(WK_ERROR_ARGUMENT, "outside training it needs running_mean and running_var");
    }
    if (is_training(call->op) && wki_values_per_channel(wki_shape(in[X])) == 1) {
        return wki_fail(WK_ERROR_SHAPE, "training needs more than one value a channel, but the input has shape %s",
                        wki_shape_text(in[X]).text);
    }
    return wki_result_like(call, in[X], in[X]->dtype) ? wk_error() : wki_result_statistics(call, in[X], 2);
}

/* The statistics that were used are outputs, so backward never depends on the running ones, which move on. */
static wk_status run_batch_norm(const wki_call *call) {
    const batch_norm_attributes *a = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    wki_batch_norm_args args = {.x = wki_array_of(in[X]),
                                .out = wki_array_of(call->outputs[Y]),
                                .mean = wki_array_of(call->outputs[MEAN]),
                                .invstd = wki_array_of(call->outputs[INVSTD]),
                                .weight = wki_array_of(in[WEIGHT]),
                                .bias = wki_array_of(in[BIAS]),
                                .running_mean = wki_array_of(in[RUNNING_MEAN]),
                                .running_var = wki_array_of(in[RUNNING_VAR]),
                                .batches = wki_array_of(in[BATCHES]),
                                .cumulative = a->cumulative,
                                .momentum = a->momentum,
                                .eps = a->eps,
                                .negative_slope = a->negative_slope};
    if (is_training(call->op)) {
        call->backend->batch_norm->stats(&args);
    } else if (wki_copy_elements(call->outputs[MEAN], in[RUNNING_MEAN])) {
        wk_tensor *invstd = wk_rsqrt(wk_add_scalar(wk_to_dtype(in[RUNNING_VAR], WK_F64), a->eps));
        wki_copy_elements(invstd ? call->outputs[INVSTD] : NULL, invstd);
    }
    return wk_error() ? wk_error() : call->backend->batch_norm->elemt(&args);
}

/* The gradients of (x - mean) * invstd * weight + bias, where in training the statistics depend on x. */
static wk_status normalised_backward(const wki_backward *b, wk_tensor *grad, wk_tensor *x, wk_tensor *mean,
                                     wk_tensor *invstd, wk_tensor *weight) {
    if (wk_error()) {
        return wk_error();
    }
    wk_tensor *sum_dy_xmu = wk_empty_like(invstd);
    b->results[WEIGHT] = wk_empty_like(invstd);
    b->results[BIAS] = wk_empty_like(invstd);
    b->results[X] = b->needs[X] ? wk_empty_like(x) : NULL;
    const wki_backend *backend = x->storage->backend;
    wki_batch_norm_args args = {.x = wki_array_of(x),
                                .grad = wki_array_of(grad),
                                .out = wki_array_of(b->results[X]),
                                .mean = wki_array_of(mean),
                                .invstd = wki_array_of(invstd),
                                .weight = wki_array_of(weight),
                                .sum_dy = wki_array_of(b->results[BIAS]),
                                .sum_dy_xmu = wki_array_of(sum_dy_xmu),
                                .grad_weight = wki_array_of(b->results[WEIGHT]),
                                .negative_slope = 1};
    if (wk_error() || backend->batch_norm->backward_reduce(&args) || !b->needs[X]) {
        return wk_error();
    }
    if (is_training(b->node->op)) {
        return backend->batch_norm->backward_elemt(&args);
    }
    args.x = args.grad;
    args.mean = wki_array_of(wk_zeros_like(invstd));
    return wk_error() ? wk_error() : backend->batch_norm->elemt(&args);
}

/* The same in ops that can be recorded. The saved statistics have no history, so in training they are taken again. */
static wk_status composed_backward(const wki_backward *b) {
    const wk_ints *shape = wki_input_shape(b, X);
    wk_dtype dtype = wki_compute_dtype(b->grad->dtype);
    wk_tensor *grad = wk_to_dtype(b->grad, dtype);
    wk_tensor *x = wk_to_dtype(b->in[X], dtype);
    wk_tensor *mean = b->out[MEAN];
    wk_tensor *invstd = b->out[INVSTD];
    if (is_training(b->node->op)) {
        wk_batch_norm_stats(&mean, &invstd, x, ((const batch_norm_attributes *)b->attributes)->eps);
    }
    wk_tensor *normalised = wk_batch_norm_elemt(x, NULL, NULL, mean, invstd);
    b->results[WEIGHT] = wki_sum_per_channel(wk_mul(grad, normalised));
    b->results[BIAS] = wki_sum_per_channel(grad);
    if (!b->needs[X]) {
        return wk_error();
    }
    wk_tensor *zeros = wk_zeros_like(invstd);
    if (is_training(b->node->op)) {
        wk_tensor *share = wk_add_scalar(zeros, 1 / fmax(1, (double)wki_values_per_channel(shape)));
        wk_tensor *mean_grad = wk_mul(b->results[BIAS], share);
        grad = wk_sub(grad, wk_batch_norm_elemt(normalised, b->results[WEIGHT], mean_grad, zeros, share));
    }
    b->results[X] = wk_batch_norm_elemt(grad, b->in[WEIGHT], NULL, zeros, invstd);
    return wk_error();
}

static wk_status batch_norm_backward(const wki_backward *b) {
    if (b->recording) {
        return composed_backward(b);
    }
    return normalised_backward(b, b->grad, b->in[X], b->out[MEAN], b->out[INVSTD], b->in[WEIGHT]);
}

/* Undoing the activation gives z = xhat * weight + bias. That is x again, but with `bias` for its mean and 1 / weight
 * for its invstd, and one more factor brings its gradient back to x's scale. */
static wk_status activated_backward(const wki_backward *b) {
    double slope = ((const batch_norm_attributes *)b->attributes)->negative_slope;
    wk_tensor *y = b->out[Y];
    wk_tensor *invstd = b->out[INVSTD];
    wk_tensor *weight = b->in[WEIGHT] ? wk_to_dtype(b->in[WEIGHT], WK_F64) : wk_ones_like(invstd);
    wk_tensor *bias = b->in[BIAS] ? b->in[BIAS] : wk_zeros_like(invstd);
    return normalised_backward(b, wki_leaky_relu_backward(b->grad, y, slope), wk_leaky_relu(y, 1 / slope), bias,
                               wk_reciprocal(weight), wk_mul(wk_mul(weight, weight), invstd));
}

static wk_status plan_activated(wki_call *call) {
    double slope = ((const batch_norm_attributes *)call->attributes)->negative_slope;
    wk_tensor *const *in = call->inputs.v;
    if (!(slope > 0) || isinf(slope)) {
        return wki_fail(WK_ERROR_ARGUMENT, "the slope must be positive, so that backward can undo it, not %g", slope);
    }
    if (plan_batch_norm(call) || !call->recording || (!in[WEIGHT] && !in[BIAS])) {
        return wk_error();
    }
    return call->backend->batch_norm->check_reversible(&(wki_batch_norm_args){
        .x = wki_array_of(in[X]), .weight = wki_array_of(in[WEIGHT]), .bias = wki_array_of(in[BIAS])});
}

enum {
    RUNNING = WKI_IN(RUNNING_MEAN) | WKI_IN(RUNNING_VAR) | WKI_IN(BATCHES),
    FROM_INPUT = WKI_IN(X) | WKI_IN(WEIGHT) | WKI_OUT(MEAN) | WKI_OUT(INVSTD),
    FROM_RESULT = WKI_OUT(Y) | WKI_IN(WEIGHT) | WKI_IN(BIAS) | WKI_OUT(INVSTD)
};
#define COMMON \
    .optional = RUNNING | WKI_IN(WEIGHT) | WKI_IN(BIAS), .constant = RUNNING, .same_as_out = WKI_IN(X), \
    .statistics = WKI_OUT(MEAN) | WKI_OUT(INVSTD), .run = run_batch_norm
#define PLAIN \
    "batch_norm", COMMON, .plan = plan_batch_norm, .backward = batch_norm_backward, \
                          .saves = {[X] = FROM_INPUT, [WEIGHT] = FROM_INPUT, [BIAS] = FROM_INPUT}
#define ACTIVATED \
    "batch_norm_leaky_relu", COMMON, .plan = plan_activated, .backward = activated_backward, \
                                     .once_differentiable = true, \
                                     .saves = {[X] = FROM_RESULT, [WEIGHT] = FROM_RESULT, [BIAS] = FROM_RESULT}

/* Indexed by `training`. */
static const wki_op plain_ops[] = {{PLAIN}, {PLAIN, .updates = RUNNING}};
static const wki_op activated_ops[] = {{ACTIVATED}, {ACTIVATED, .updates = RUNNING}};

wk_tensor *wk_batch_norm(wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var, wk_tensor *weight,
                         wk_tensor *bias, bool training, double momentum, double eps) {
    return WKI_CALL(plain_ops[training], WKI_WITH(batch_norm_attributes, momentum, eps, 1, false), x, running_mean,
                    running_var, weight, bias, NULL);
}

wk_tensor *wk_batch_norm_out(wk_tensor *out, wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var,
                             wk_tensor *weight, wk_tensor *bias, bool training, double momentum, double eps) {
    return WKI_CALL_OUT(plain_ops[training], out, WKI_WITH(batch_norm_attributes, momentum, eps, 1, false), x,
                        running_mean, running_var, weight, bias, NULL);
}

wk_tensor *wki_batch_norm_counted(wk_tensor *x, const wki_batch_norm_state *s) {
    return WKI_CALL(plain_ops[true], WKI_WITH(batch_norm_attributes, s->momentum, s->eps, 1, s->cumulative), x,
                    s->running_mean, s->running_var, s->weight, s->bias, s->batches);
}

wk_tensor *wk_batch_norm_leaky_relu_(wk_tensor *self, wk_tensor *running_mean, wk_tensor *running_var,
                                     wk_tensor *weight, wk_tensor *bias, bool training, double momentum, double eps,
                                     double negative_slope) {
    return WKI_CALL_(activated_ops[training], WKI_WITH(batch_norm_attributes, momentum, eps, negative_slope, false),
                     self, running_mean, running_var, weight, bias, NULL);
}
