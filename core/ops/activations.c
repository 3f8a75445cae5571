/* Element-wise activation functions. Each has a fused backward formula, which is an op too. */
#include "core/autograd/node.h"
#include "core/backend/float_math.h"
#include "core/ops/elementwise.h"

/* The fused ops take the gradient and the saved tensor. Those of the piecewise linear functions are their own backward;
 * the smooth ones are composed instead when backward is being recorded. A gradient that nobody else can reach is
 * overwritten, which saves a third of the traffic to memory. */
static wk_tensor *fused_gradient(const wki_op *op, const wki_backward *b, wk_tensor *saved, double parameter) {
    if (!b->recording && !b->grad->is_number && b->grad->dtype == saved->dtype && wki_is_sole_owner(b->grad) &&
        wki_is_dense(&b->grad->geometry)) {
        return WKI_CALL_(*op, WKI_WITH(wki_parameter, parameter), b->grad, saved);
    }
    return WKI_CALL(*op, WKI_WITH(wki_parameter, parameter), b->grad, saved);
}

static wk_tensor *piecewise_gradient(const wki_backward *b, size_t input) {
    return input == 0 ? fused_gradient(b->node->op, b, b->in[1], wki_parameter_of(b)) : wki_zero_gradient(b, input);
}

static const wki_op relu_backward_op = {WKI_ELEMENTWISE("relu_backward", RELU_BACKWARD, WKI_FLOAT_ONLY),
                                        .gradient = piecewise_gradient, .saves = {WKI_IN(1)}};

static wk_tensor *relu_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return fused_gradient(&relu_backward_op, b, b->out[0], 0);
}
static const wki_op relu_op = {WKI_ELEMENTWISE("relu", RELU, WKI_NOT_BOOL), .gradient = relu_gradient,
                               .saves = {WKI_OUT(0)}};

wk_tensor *wk_relu(wk_tensor *t) {
    return WKI_CALL(relu_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_relu_(wk_tensor *self) {
    return WKI_CALL_(relu_op, WKI_NO_ATTRIBUTES, self);
}

static const wki_op leaky_relu_backward_op = {
    WKI_ELEMENTWISE("leaky_relu_backward", LEAKY_RELU_BACKWARD, WKI_FLOAT_ONLY), .gradient = piecewise_gradient,
    .saves = {WKI_IN(1)}};

wk_tensor *wki_leaky_relu_backward(wk_tensor *grad, wk_tensor *saved, double negative_slope) {
    return WKI_CALL(leaky_relu_backward_op, WKI_WITH(wki_parameter, negative_slope), grad, saved);
}

static wk_tensor *leaky_relu_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wki_leaky_relu_backward(b->grad, b->in[0] ? b->in[0] : b->out[0], wki_parameter_of(b));
}
#define LEAKY_RELU WKI_ELEMENTWISE("leaky_relu", LEAKY_RELU, WKI_FLOAT_ONLY), .gradient = leaky_relu_gradient
static const wki_op leaky_relu_op = {LEAKY_RELU, .saves = {WKI_IN(0)}};
/* Unless the slope is negative the result has the input's sign, which spares an in-place call a copy of its input. */
static const wki_op leaky_relu_from_result_op = {LEAKY_RELU, .saves = {WKI_OUT(0)}};

wk_tensor *wk_leaky_relu(wk_tensor *t, double negative_slope) {
    return WKI_CALL(leaky_relu_op, WKI_WITH(wki_parameter, negative_slope), t);
}
wk_tensor *wk_leaky_relu_(wk_tensor *self, double negative_slope) {
    const wki_op *op = negative_slope < 0 ? &leaky_relu_op : &leaky_relu_from_result_op;
    return WKI_CALL_(*op, WKI_WITH(wki_parameter, negative_slope), self);
}

/* The exponential never sees a positive value, whose overflow would turn the gradient to NaN. */
static wk_status plan_elu(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    wki_require_floating(t, "the input");
    wk_tensor *is_linear = wk_logical_not_(wk_le(t, wk_scalar_int(0)));
    wk_tensor *curve = wk_expm1(wk_masked_fill(wk_to_dtype(t, wki_compute_dtype(t->dtype)), is_linear, 0));
    curve = wk_mul_scalar(curve, ((const wki_parameter *)call->attributes)->value);
    return wki_result_is(call, wk_where(is_linear, t, wk_to_dtype(curve, t->dtype)));
}
static const wki_op elu_op = {"elu", .plan = plan_elu, .is_composed = true};

wk_tensor *wk_elu(wk_tensor *t, double alpha) {
    return WKI_CALL(elu_op, WKI_WITH(wki_parameter, alpha), t);
}

static wk_tensor *one_minus(wk_tensor *t) {
    return wk_sub(wk_scalar_int(1), t);
}

static const wki_op sigmoid_backward_op = {WKI_ELEMENTWISE("sigmoid_backward", SIGMOID_BACKWARD, WKI_FLOAT_ONLY)};

static wk_tensor *sigmoid_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_tensor *y = b->out[0];
    return b->recording ? wk_mul(wk_mul(b->grad, y), one_minus(y)) : fused_gradient(&sigmoid_backward_op, b, y, 0);
}
static const wki_op sigmoid_op = {WKI_ELEMENTWISE("sigmoid", SIGMOID, WKI_TO_FLOAT), .gradient = sigmoid_gradient,
                                  .saves = {WKI_OUT(0)}};

wk_tensor *wk_sigmoid(wk_tensor *t) {
    return WKI_CALL(sigmoid_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_sigmoid_(wk_tensor *self) {
    return WKI_CALL_(sigmoid_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_sigmoid_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(sigmoid_op, out, WKI_NO_ATTRIBUTES, t);
}

static const wki_op tanh_backward_op = {WKI_ELEMENTWISE("tanh_backward", TANH_BACKWARD, WKI_FLOAT_ONLY)};

static wk_tensor *tanh_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_tensor *y = b->out[0];
    return b->recording ? wk_mul(b->grad, one_minus(wk_mul(y, y))) : fused_gradient(&tanh_backward_op, b, y, 0);
}
static const wki_op tanh_op = {WKI_ELEMENTWISE("tanh", TANH, WKI_TO_FLOAT), .gradient = tanh_gradient,
                               .saves = {WKI_OUT(0)}};

wk_tensor *wk_tanh(wk_tensor *t) {
    return WKI_CALL(tanh_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_tanh_(wk_tensor *self) {
    return WKI_CALL_(tanh_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_tanh_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(tanh_op, out, WKI_NO_ATTRIBUTES, t);
}

static const wki_op silu_backward_op = {WKI_ELEMENTWISE("silu_backward", SILU_BACKWARD, WKI_FLOAT_ONLY)};

static wk_tensor *silu_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_tensor *x = b->in[0];
    if (!b->recording) {
        return fused_gradient(&silu_backward_op, b, x, 0);
    }
    wk_tensor *s = wk_sigmoid(x);
    return wk_mul(wk_mul(b->grad, s), wk_add_scalar(wk_mul(x, one_minus(s)), 1));
}
static const wki_op silu_op = {WKI_ELEMENTWISE("silu", SILU, WKI_FLOAT_ONLY), .gradient = silu_gradient,
                               .saves = {WKI_IN(0)}};

wk_tensor *wk_silu(wk_tensor *t) {
    return WKI_CALL(silu_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_silu_(wk_tensor *self) {
    return WKI_CALL_(silu_op, WKI_NO_ATTRIBUTES, self);
}

static const wki_op gelu_backward_op = {WKI_ELEMENTWISE("gelu_backward", GELU_BACKWARD, WKI_FLOAT_ONLY)};

static wk_tensor *gelu_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_tensor *x = b->in[0];
    if (!b->recording) {
        return fused_gradient(&gelu_backward_op, b, x, 0);
    }
    wk_tensor *mass = wk_mul_scalar(wk_add_scalar(wk_erf(wk_mul_scalar(x, M_SQRT1_2)), 1), 0.5);
    wk_tensor *bell = wk_exp(wk_mul_scalar(wk_mul(x, x), -0.5));
    return wk_mul(b->grad, wk_addcmul(mass, x, bell, WKI_NORMAL_PEAK));
}

static const wki_op gelu_tanh_backward_op = {WKI_ELEMENTWISE("gelu_backward", GELU_TANH_BACKWARD, WKI_FLOAT_ONLY)};

static wk_tensor *gelu_tanh_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_tensor *x = b->in[0];
    if (!b->recording) {
        return fused_gradient(&gelu_tanh_backward_op, b, x, 0);
    }
    wk_tensor *cubic = wk_mul_scalar(wk_mul(x, x), WKI_GELU_CUBIC);
    wk_tensor *s = wk_sigmoid(wk_mul(x, wk_add_scalar(cubic, WKI_GELU_LINEAR)));
    wk_tensor *slope = wk_add_scalar(wk_mul_scalar(cubic, 3), WKI_GELU_LINEAR);
    return wk_mul(b->grad, wk_addcmul(s, wk_mul(wk_mul(s, one_minus(s)), x), slope, 1));
}

static wk_status plan_gelu(wki_call *call) {
    double form = ((const wki_parameter *)call->attributes)->value;
    if (form != WK_GELU_EXACT && form != WK_GELU_TANH) {
        return wki_fail(WK_ERROR_ARGUMENT, "the form must be WK_GELU_EXACT or WK_GELU_TANH, not %d",
                        (int)(unsigned)form);
    }
    return wki_plan_elementwise(call);
}

#define GELU_BY(FORMULA) \
    WKI_ELEMENTWISE_WITH("gelu", FORMULA, WKI_FLOAT_ONLY, plan_gelu, wki_run_elementwise), .saves = {WKI_IN(0)}
static const wki_op gelu_ops[] = {{GELU_BY(GELU), .gradient = gelu_gradient},
                                  {GELU_BY(GELU_TANH), .gradient = gelu_tanh_gradient}};

wk_tensor *wk_gelu(wk_tensor *t, wk_gelu_form form) {
    return WKI_CALL(gelu_ops[form == WK_GELU_TANH], WKI_WITH(wki_parameter, (unsigned)form), t);
}
wk_tensor *wk_gelu_(wk_tensor *self, wk_gelu_form form) {
    return WKI_CALL_(gelu_ops[form == WK_GELU_TANH], WKI_WITH(wki_parameter, (unsigned)form), self);
}
wk_tensor *wk_gelu_out(wk_tensor *out, wk_tensor *t, wk_gelu_form form) {
    return WKI_CALL_OUT(gelu_ops[form == WK_GELU_TANH], out, WKI_WITH(wki_parameter, (unsigned)form), t);
}

typedef struct {
    double beta, threshold;
} softplus_settings;

static wk_status plan_softplus(wki_call *call) {
    const softplus_settings *s = call->attributes;
    if (!isfinite(s->beta) || s->beta == 0 || isnan(s->threshold)) {
        return wki_fail(WK_ERROR_ARGUMENT, "beta must be finite and not 0, and the threshold a number, not %g and %g",
                        s->beta, s->threshold);
    }
    return wki_plan_elementwise(call);
}

/* A formula has one parameter, so the threshold is its last input. */
static wk_status run_softplus(const wki_call *call) {
    const softplus_settings *s = call->attributes;
    const wki_elementwise *detail = call->op->detail;
    wki_map_job job = wki_elementwise_job(call);
    job.in[call->inputs.n] = wki_array_of(wk_scalar(s->threshold));
    return wk_error() ? wk_error() : call->backend->map(detail->formula, s->beta, &job, 1);
}

static const wki_op softplus_backward_op = {
    WKI_ELEMENTWISE_WITH("softplus_backward", SOFTPLUS_BACKWARD, WKI_FLOAT_ONLY, wki_plan_elementwise, run_softplus)};

static wk_tensor *softplus_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const softplus_settings *s = b->attributes;
    if (!b->recording) {
        return WKI_CALL(softplus_backward_op, WKI_WITH(softplus_settings, s->beta, s->threshold), b->grad, b->in[0]);
    }
    wk_tensor *scaled = wk_mul_scalar(b->in[0], s->beta);
    return wk_where(wk_gt(scaled, wk_scalar(s->threshold)), b->grad, wk_mul(b->grad, wk_sigmoid(scaled)));
}
static const wki_op softplus_op = {
    WKI_ELEMENTWISE_WITH("softplus", SOFTPLUS, WKI_FLOAT_ONLY, plan_softplus, run_softplus), .widens = WKI_IN(0),
    .gradient = softplus_gradient, .saves = {WKI_IN(0)}};

wk_tensor *wk_softplus(wk_tensor *t, double beta, double threshold) {
    return WKI_CALL(softplus_op, WKI_WITH(softplus_settings, beta, threshold), t);
}
wk_tensor *wk_softplus_out(wk_tensor *out, wk_tensor *t, double beta, double threshold) {
    return WKI_CALL_OUT(softplus_op, out, WKI_WITH(softplus_settings, beta, threshold), t);
}
