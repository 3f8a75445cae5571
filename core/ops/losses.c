/* The losses that go element by element. Each is one formula, and then a reduction. */
#include "core/ops/losses.h"

#include <math.h>

#include "core/ops/elementwise.h"
#include "core/runtime/site.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_loss_options, beta);
WKI_ASSERT_NO_TAIL_PADDING(wk_kl_div_options, log_target);
WKI_ASSERT_NO_TAIL_PADDING(wk_bce_options, pos_weight);

enum { INPUT = WKI_LOSS_INPUT, TARGET = WKI_LOSS_TARGET };

wk_status wk_loss_options_init(wk_loss_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_loss_options)WK_LOSS_DEFAULTS, "wk_loss_options");
}

wk_status wk_kl_div_options_init(wk_kl_div_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_kl_div_options)WK_KL_DIV_DEFAULTS, "wk_kl_div_options");
}

wk_status wk_bce_options_init(wk_bce_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_bce_options)WK_BCE_DEFAULTS, "wk_bce_options");
}

void wki_read_loss_options(const wki_op *op, void *options, const void *given, const char *type_name) {
    bool entered = wki_enter_checks(op->name, NULL);
    wki_options_read(options, given, type_name);
    wki_leave(entered);
}

wk_status wki_check_reduction(wk_reduction reduction) {
    if (reduction == WK_REDUCTION_BATCH_MEAN) {
        return wki_fail(WK_ERROR_ARGUMENT, "the reduction WK_REDUCTION_BATCH_MEAN is for wk_kl_div only");
    }
    if ((unsigned)reduction > WK_REDUCTION_NONE) {
        return wki_fail(WK_ERROR_ARGUMENT, "%d is not a reduction", (int)reduction);
    }
    return WK_OK;
}

wk_tensor *wki_reduce_loss(wk_tensor *losses, wk_reduction reduction) {
    return reduction == WK_REDUCTION_NONE ? losses : (reduction == WK_REDUCTION_SUM ? wk_sum : wk_mean)(losses);
}

static wk_status check_pair(const wki_call *call, wk_reduction reduction) {
    const wk_tensor *input = call->inputs.v[INPUT];
    const wk_tensor *target = call->inputs.v[TARGET];
    if (!wki_same_shape(wki_shape(input), wki_shape(target))) {
        return wki_fail(WK_ERROR_SHAPE, "the input has shape %s and the target %s. Reshape or expand one to the other.",
                        wki_shape_text(input).text, wki_shape_text(target).text);
    }
    return wki_check_reduction(reduction);
}

/* Functions of input - target */

/* That input less the other. Each loss is even, so one formula gives both gradients. */
static wk_tensor *difference(const wki_backward *b, size_t input) {
    return wk_sub(wki_operand(b, input), wki_operand(b, input == INPUT ? TARGET : INPUT));
}

static wk_tensor *clamped_difference(const wki_backward *b, size_t input) {
    return wk_clamp(difference(b, input), wk_scalar(-wki_parameter_of(b)), wk_scalar(wki_parameter_of(b)));
}

static wk_tensor *squared_error_gradient(const wki_backward *b, size_t input) {
    return wk_addcmul(wk_scalar_int(0), b->grad, difference(b, input), 2);
}

static wk_tensor *huber_gradient(const wki_backward *b, size_t input) {
    return wk_mul(b->grad, clamped_difference(b, input));
}

static wk_tensor *smooth_l1_gradient(const wki_backward *b, size_t input) {
    return wk_mul(b->grad, wk_div_scalar(clamped_difference(b, input), wki_parameter_of(b)));
}

#define BOTH (WKI_IN(INPUT) | WKI_IN(TARGET))
#define DISTANCE(name, FORMULA, gradient_function) \
    { \
        WKI_ELEMENTWISE(name, FORMULA, WKI_FLOAT_ONLY), .gradient = (gradient_function), .saves = { BOTH, BOTH } \
    }
static const wki_op squared_error_op = DISTANCE("mse_loss", SQUARED_ERROR, squared_error_gradient);
static const wki_op huber_op = DISTANCE("huber_loss", HUBER, huber_gradient);
static const wki_op smooth_l1_op = DISTANCE("smooth_l1_loss", SMOOTH_L1, smooth_l1_gradient);

static wk_tensor *distances(const wki_call *call, const wki_op *distance, double parameter) {
    return WKI_CALL(*distance, WKI_WITH(wki_parameter, parameter), call->inputs.v[INPUT], call->inputs.v[TARGET]);
}

/* Checks the call, and returns its options; NULL on failure. */
static const wk_loss_options *checked_options(const wki_call *call) {
    const wk_loss_options *o = call->attributes;
    if (!wki_is_floating(call->inputs.v[TARGET])) {
        wki_require_floating(call->inputs.v[INPUT], "the input or the target");
    }
    return check_pair(call, o->reduction) || wk_error() ? NULL : o;
}

static wk_status plan_mse(wki_call *call) {
    const wk_loss_options *o = checked_options(call);
    return o ? wki_result_is(call, wki_reduce_loss(distances(call, &squared_error_op, 0), o->reduction)) : wk_error();
}

static wk_status plan_l1(wki_call *call) {
    const wk_loss_options *o = checked_options(call);
    if (!o) {
        return wk_error();
    }
    return wki_result_is(call,
                         wki_reduce_loss(wk_abs(wk_sub(call->inputs.v[INPUT], call->inputs.v[TARGET])), o->reduction));
}

static wk_status plan_smooth_l1(wki_call *call) {
    const wk_loss_options *o = checked_options(call);
    if (!o || o->beta == 0) {
        return o ? plan_l1(call) : wk_error();
    }
    if (!(o->beta > 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "beta must be 0 or more, not %g", o->beta);
    }
    return wki_result_is(call, wki_reduce_loss(distances(call, &smooth_l1_op, o->beta), o->reduction));
}

/* As in PyTorch, this one alone keeps the input's dtype. */
static wk_status plan_huber(wki_call *call) {
    const wk_loss_options *o = checked_options(call);
    const wk_tensor *input = call->inputs.v[INPUT];
    if (!o || wki_require_floating(input, "the input")) {
        return wk_error();
    }
    if (!(o->delta > 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "delta must be positive, not %g", o->delta);
    }
    return wki_result_is(
        call, wk_to_dtype(wki_reduce_loss(distances(call, &huber_op, o->delta), o->reduction), input->dtype));
}

static const wki_op mse_loss_op = {"mse_loss", .widens = BOTH, .plan = plan_mse, .is_composed = true};
static const wki_op l1_loss_op = {"l1_loss", .widens = BOTH, .plan = plan_l1, .is_composed = true};
static const wki_op huber_loss_op = {"huber_loss", .widens = BOTH, .plan = plan_huber, .is_composed = true};
static const wki_op smooth_l1_loss_op = {"smooth_l1_loss", .widens = BOTH, .plan = plan_smooth_l1, .is_composed = true};

static wk_tensor *distance_loss(const wki_op *op, const void *caller, wk_tensor *input, wk_tensor *target,
                                const wk_loss_options *options) {
    wk_loss_options o = WK_LOSS_DEFAULTS;
    wki_read_loss_options(op, &o, options, "wk_loss_options");
    return wki_run(&(wki_call){.op = op, .caller = caller, .attributes = &o, .inputs = WK_TENSORS(input, target)});
}

wk_tensor *wk_mse_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options) {
    return distance_loss(&mse_loss_op, WKI_CALLER, input, target, options);
}

wk_tensor *wk_l1_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options) {
    return distance_loss(&l1_loss_op, WKI_CALLER, input, target, options);
}

wk_tensor *wk_huber_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options) {
    return distance_loss(&huber_loss_op, WKI_CALLER, input, target, options);
}

wk_tensor *wk_smooth_l1_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options) {
    return distance_loss(&smooth_l1_loss_op, WKI_CALLER, input, target, options);
}

/* Kullback-Leibler divergence */

static wk_status plan_kl_div(wki_call *call) {
    const wk_kl_div_options *o = call->attributes;
    wk_tensor *input = call->inputs.v[INPUT];
    wk_tensor *target = call->inputs.v[TARGET];
    wk_reduction reduction = o->reduction == WK_REDUCTION_BATCH_MEAN ? WK_REDUCTION_SUM : o->reduction;
    if (check_pair(call, reduction) || wki_require_floating(input, "the input") ||
        wki_require_floating(target, "the target")) {
        return wk_error();
    }
    wk_dtype dtype = wki_promote(input->dtype, target->dtype);
    double rows = reduction == o->reduction || wki_rank(input) == 0 ? 1 : (double)wk_size(input, 0);
    target = wk_to_dtype(target, wki_compute_dtype(dtype));
    wk_tensor *chance = o->log_target ? wk_exp(target) : target;
    wk_tensor *is_impossible = wk_logical_not(chance);
    wk_tensor *log_chance = o->log_target ? target : wk_log(wk_masked_fill(target, is_impossible, 1));
    wk_tensor *losses = wk_mul(chance, wk_masked_fill(wk_sub(log_chance, input), is_impossible, 0));
    return wki_result_is(call, wk_to_dtype(wk_div_scalar(wki_reduce_loss(losses, reduction), rows), dtype));
}
static const wki_op kl_div_op = {"kl_div", .widens = BOTH, .plan = plan_kl_div, .is_composed = true};

wk_tensor *wk_kl_div(wk_tensor *input, wk_tensor *target, const wk_kl_div_options *options) {
    wk_kl_div_options o = WK_KL_DIV_DEFAULTS;
    wki_read_loss_options(&kl_div_op, &o, options, "wk_kl_div_options");
    return WKI_CALL(kl_div_op, .attributes = &o, input, target);
}

/* Binary cross-entropy */

enum { POS_WEIGHT = TARGET + 1, WEIGHT };

/* The loss is pos_weight * y * softplus(-x) + (1 - y) * softplus(x). */
static wk_tensor *bce_gradient(const wki_backward *b, size_t input) {
    wk_tensor *x = wki_operand(b, INPUT);
    wk_tensor *pos_weight = b->in[POS_WEIGHT];
    if (input == TARGET) {
        return wk_mul(b->grad,
                      wk_sub(wk_mul(pos_weight, wk_softplus(wk_neg(x), 1, INFINITY)), wk_softplus(x, 1, INFINITY)));
    }
    wk_tensor *y = wki_operand(b, TARGET);
    wk_tensor *negative = wk_mul(wk_sub(wk_scalar_int(1), y), wk_sigmoid(x));
    return wk_mul(b->grad, wk_addcmul(negative, wk_mul(pos_weight, y), wk_sigmoid(wk_neg(x)), -1));
}
static const wki_op bce_op = {WKI_ELEMENTWISE("binary_cross_entropy_with_logits", BCE_WITH_LOGITS, WKI_FLOAT_ONLY),
                              .gradient = bce_gradient,
                              .saves = {BOTH | WKI_IN(POS_WEIGHT), WKI_IN(INPUT) | WKI_IN(POS_WEIGHT)}};

static wk_status check_weight(const wk_tensor *weight, const char *name, const wk_tensor *input) {
    if (weight && !wki_broadcasts_to(wki_shape(weight), wki_shape(input))) {
        return wki_fail(WK_ERROR_SHAPE, "%s has shape %s, which does not broadcast to the input's %s", name,
                        wki_shape_text(weight).text, wki_shape_text(input).text);
    }
    return WK_OK;
}

static wk_status plan_bce(wki_call *call) {
    wk_reduction reduction = *(const wk_reduction *)call->attributes;
    wk_tensor *const *in = call->inputs.v;
    if (check_pair(call, reduction) || wki_require_floating(in[INPUT], "the input") ||
        check_weight(in[WEIGHT], "weight", in[INPUT]) || check_weight(in[POS_WEIGHT], "pos_weight", in[INPUT])) {
        return wk_error();
    }
    wk_tensor *pos_weight = in[POS_WEIGHT] ? in[POS_WEIGHT] : wk_scalar_int(1);
    wk_tensor *losses = WKI_CALL(bce_op, WKI_NO_ATTRIBUTES, in[INPUT], in[TARGET], pos_weight);
    return wki_result_is(call, wki_reduce_loss(in[WEIGHT] ? wk_mul(losses, in[WEIGHT]) : losses, reduction));
}
static const wki_op bce_loss_op = {"binary_cross_entropy_with_logits",
                                   .optional = WKI_IN(POS_WEIGHT) | WKI_IN(WEIGHT),
                                   .constant = WKI_IN(POS_WEIGHT) | WKI_IN(WEIGHT),
                                   .widens = BOTH,
                                   .plan = plan_bce,
                                   .is_composed = true};

wk_tensor *wk_binary_cross_entropy_with_logits(wk_tensor *input, wk_tensor *target, const wk_bce_options *options) {
    wk_bce_options o = WK_BCE_DEFAULTS;
    wki_read_loss_options(&bce_loss_op, &o, options, "wk_bce_options");
    return WKI_CALL(bce_loss_op, WKI_WITH(wk_reduction, o.reduction), input, target, o.pos_weight, o.weight);
}
