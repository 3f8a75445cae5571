/* Element-wise functions of one operand. */
#include <math.h>

#include "core/ops/elementwise.h"

static wk_tensor *neg_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_neg(b->grad);
}
static const wki_op neg_op = {WKI_ELEMENTWISE("neg", NEG, WKI_NOT_BOOL), .gradient = neg_gradient};

wk_tensor *wk_neg(wk_tensor *t) {
    return WKI_CALL(neg_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_neg_(wk_tensor *self) {
    return WKI_CALL_(neg_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_neg_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(neg_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *abs_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(b->grad, wk_sign(b->in[0]));
}
static const wki_op abs_op = {WKI_ELEMENTWISE("abs", ABS, WKI_PROMOTE), .gradient = abs_gradient, .saves = {WKI_IN(0)}};

wk_tensor *wk_abs(wk_tensor *t) {
    return WKI_CALL(abs_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_abs_(wk_tensor *self) {
    return WKI_CALL_(abs_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_abs_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(abs_op, out, WKI_NO_ATTRIBUTES, t);
}

static const wki_op sign_op = {WKI_ELEMENTWISE("sign", SIGN, WKI_PROMOTE), .gradient = wki_zero_gradient};

wk_tensor *wk_sign(wk_tensor *t) {
    return WKI_CALL(sign_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_sign_(wk_tensor *self) {
    return WKI_CALL_(sign_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_sign_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(sign_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *reciprocal_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(wk_neg(b->grad), wk_mul(b->out[0], b->out[0]));
}
static const wki_op reciprocal_op = {WKI_ELEMENTWISE("reciprocal", RECIPROCAL, WKI_TO_FLOAT), .widens = WKI_IN(0),
                                     .gradient = reciprocal_gradient, .saves = {WKI_OUT(0)}};

wk_tensor *wk_reciprocal(wk_tensor *t) {
    return WKI_CALL(reciprocal_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_reciprocal_(wk_tensor *self) {
    return WKI_CALL_(reciprocal_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_reciprocal_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(reciprocal_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *sqrt_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_div(b->grad, wk_mul_scalar(b->out[0], 2));
}
const wki_op wki_sqrt_op = {WKI_ELEMENTWISE("sqrt", SQRT, WKI_TO_FLOAT), .gradient = sqrt_gradient,
                            .saves = {WKI_OUT(0)}};

wk_tensor *wk_sqrt(wk_tensor *t) {
    return WKI_CALL(wki_sqrt_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_sqrt_(wk_tensor *self) {
    return WKI_CALL_(wki_sqrt_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_sqrt_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(wki_sqrt_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *rsqrt_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(wk_mul_scalar(b->grad, -0.5), wk_mul(b->out[0], wk_mul(b->out[0], b->out[0])));
}
static const wki_op rsqrt_op = {WKI_ELEMENTWISE("rsqrt", RSQRT, WKI_TO_FLOAT), .widens = WKI_IN(0),
                                .gradient = rsqrt_gradient, .saves = {WKI_OUT(0)}};

wk_tensor *wk_rsqrt(wk_tensor *t) {
    return WKI_CALL(rsqrt_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_rsqrt_(wk_tensor *self) {
    return WKI_CALL_(rsqrt_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_rsqrt_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(rsqrt_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *exp_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(b->grad, b->out[0]);
}
static const wki_op exp_op = {WKI_ELEMENTWISE("exp", EXP, WKI_TO_FLOAT), .widens = WKI_IN(0), .gradient = exp_gradient,
                              .saves = {WKI_OUT(0)}};

wk_tensor *wk_exp(wk_tensor *t) {
    return WKI_CALL(exp_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_exp_(wk_tensor *self) {
    return WKI_CALL_(exp_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_exp_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(exp_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *expm1_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(b->grad, wk_add_scalar(b->out[0], 1));
}
static const wki_op expm1_op = {WKI_ELEMENTWISE("expm1", EXPM1, WKI_TO_FLOAT), .widens = WKI_IN(0),
                                .gradient = expm1_gradient, .saves = {WKI_OUT(0)}};

wk_tensor *wk_expm1(wk_tensor *t) {
    return WKI_CALL(expm1_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_expm1_(wk_tensor *self) {
    return WKI_CALL_(expm1_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_expm1_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(expm1_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *log_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_div(b->grad, b->in[0]);
}
static const wki_op log_op = {WKI_ELEMENTWISE("log", LOG, WKI_TO_FLOAT), .widens = WKI_IN(0), .gradient = log_gradient,
                              .saves = {WKI_IN(0)}};

wk_tensor *wk_log(wk_tensor *t) {
    return WKI_CALL(log_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_log_(wk_tensor *self) {
    return WKI_CALL_(log_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_log_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(log_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *log1p_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_div(b->grad, wk_add_scalar(b->in[0], 1));
}
static const wki_op log1p_op = {WKI_ELEMENTWISE("log1p", LOG1P, WKI_TO_FLOAT), .widens = WKI_IN(0),
                                .gradient = log1p_gradient, .saves = {WKI_IN(0)}};

wk_tensor *wk_log1p(wk_tensor *t) {
    return WKI_CALL(log1p_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_log1p_(wk_tensor *self) {
    return WKI_CALL_(log1p_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_log1p_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(log1p_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *sin_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(b->grad, wk_cos(b->in[0]));
}
static const wki_op sin_op = {WKI_ELEMENTWISE("sin", SIN, WKI_TO_FLOAT), .gradient = sin_gradient,
                              .saves = {WKI_IN(0)}};

wk_tensor *wk_sin(wk_tensor *t) {
    return WKI_CALL(sin_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_sin_(wk_tensor *self) {
    return WKI_CALL_(sin_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_sin_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(sin_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *cos_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(wk_neg(b->grad), wk_sin(b->in[0]));
}
static const wki_op cos_op = {WKI_ELEMENTWISE("cos", COS, WKI_TO_FLOAT), .gradient = cos_gradient,
                              .saves = {WKI_IN(0)}};

wk_tensor *wk_cos(wk_tensor *t) {
    return WKI_CALL(cos_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_cos_(wk_tensor *self) {
    return WKI_CALL_(cos_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_cos_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(cos_op, out, WKI_NO_ATTRIBUTES, t);
}

static wk_tensor *erf_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_mul(b->grad, wk_mul_scalar(wk_exp(wk_neg(wk_mul(b->in[0], b->in[0]))), M_2_SQRTPI));
}
static const wki_op erf_op = {WKI_ELEMENTWISE("erf", ERF, WKI_TO_FLOAT), .gradient = erf_gradient,
                              .saves = {WKI_IN(0)}};

wk_tensor *wk_erf(wk_tensor *t) {
    return WKI_CALL(erf_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_erf_(wk_tensor *self) {
    return WKI_CALL_(erf_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_erf_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(erf_op, out, WKI_NO_ATTRIBUTES, t);
}
