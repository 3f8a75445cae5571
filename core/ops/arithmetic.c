/* Element-wise arithmetic on two or three operands. */
#include <math.h>

#include "core/ops/elementwise.h"

const wki_op wki_add_op = {WKI_ELEMENTWISE("add", ADD, WKI_PROMOTE), .gradient = wki_same_gradient};

wk_tensor *wk_add(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(wki_add_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_add_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(wki_add_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_add_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(wki_add_op, out, WKI_NO_ATTRIBUTES, a, b);
}

static wk_tensor *sub_gradient(const wki_backward *b, size_t input) {
    return input == 0 ? b->grad : wk_neg(b->grad);
}
const wki_op wki_sub_op = {WKI_ELEMENTWISE("sub", SUB, WKI_NOT_BOOL), .gradient = sub_gradient};

wk_tensor *wk_sub(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(wki_sub_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_sub_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(wki_sub_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_sub_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(wki_sub_op, out, WKI_NO_ATTRIBUTES, a, b);
}

static wk_tensor *mul_gradient(const wki_backward *b, size_t input) {
    return wk_mul(b->grad, b->in[1 - input]);
}
const wki_op wki_mul_op = {WKI_ELEMENTWISE("mul", MUL, WKI_PROMOTE), .gradient = mul_gradient,
                           .saves = {WKI_IN(1), WKI_IN(0)}};

wk_tensor *wk_mul(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(wki_mul_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_mul_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(wki_mul_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_mul_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(wki_mul_op, out, WKI_NO_ATTRIBUTES, a, b);
}

/* The gradient of a / b for b. Dividing twice keeps b * b from overflowing. */
static wk_tensor *divisor_gradient(wk_tensor *grad, wk_tensor *a, wk_tensor *b) {
    return wk_mul(wk_neg(grad), wk_div(wk_div(a, b), b));
}

static wk_tensor *div_gradient(const wki_backward *b, size_t input) {
    return input == 0 ? wk_div(b->grad, b->in[1]) : divisor_gradient(b->grad, wki_operand(b, 0), b->in[1]);
}
const wki_op wki_div_op = {WKI_ELEMENTWISE("div", DIV, WKI_TO_FLOAT), .gradient = div_gradient,
                           .saves = {WKI_IN(1), WKI_IN(0) | WKI_IN(1)}};

wk_tensor *wk_div(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(wki_div_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_div_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(wki_div_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_div_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(wki_div_op, out, WKI_NO_ATTRIBUTES, a, b);
}

static wk_status plan_pow(wki_call *call) {
    const wk_tensor *exponent = call->inputs.v[1];
    if (exponent->is_number && wki_number_value(exponent) < 0 &&
        !wk_dtype_is_floating_point(wki_result_dtype(call->inputs.v, 2))) {
        return wki_fail(WK_ERROR_DTYPE, "integers have no negative integer powers. Convert them with wk_to_dtype.");
    }
    return wki_plan_elementwise(call);
}

/* The common constant exponents have formulas that are many times faster than pow. */
static wk_status run_pow(const wki_call *call) {
    double exponent = call->inputs.v[1]->is_number ? wki_number_value(call->inputs.v[1]) : NAN;
    wki_formula formula = exponent == 1      ? WKI_FORMULA_COPY
                          : exponent == 2    ? WKI_FORMULA_SQUARE
                          : exponent == 0.5  ? WKI_FORMULA_SQRT
                          : exponent == -0.5 ? WKI_FORMULA_RSQRT
                          : exponent == -1   ? WKI_FORMULA_RECIPROCAL
                                             : WKI_FORMULA_POW;
    wki_map_job job = wki_elementwise_job(call);
    if (formula != WKI_FORMULA_POW) {
        job.in[1] = wki_array_of(NULL);
    }
    return call->backend->map(formula, 0, &job, 1);
}

/* x^0 is flat in x, and 0^y is flat in y where y >= 0, although the formulas give 0 times infinity there. The singular
 * points are moved before the formula sees them, so that its own gradient holds no NaN either. */
static wk_tensor *pow_gradient(const wki_backward *b, size_t input) {
    wk_tensor *x = wki_operand(b, 0);
    if (input == 0 && b->in[1]->is_number) {
        double y = wki_number_value(b->in[1]);
        return y == 0 ? wki_zero_gradient(b, 0) : wk_mul(b->grad, wk_mul_scalar(wk_pow_scalar(x, y - 1), y));
    }
    wk_tensor *y = wki_operand(b, 1);
    wk_tensor *zero = wk_scalar_int(0);
    wk_tensor *one = wk_scalar_int(1);
    if (input == 0) {
        wk_tensor *singular = wk_logical_and(wk_eq(y, zero), wk_logical_not(wk_isfinite(wk_reciprocal(x))));
        return wk_mul(b->grad, wk_mul(y, wk_pow(wk_where(singular, one, x), wk_sub(y, one))));
    }
    wk_tensor *singular = wk_logical_and(wk_eq(x, zero), wk_ge(y, zero));
    return wk_mul(b->grad, wk_mul(b->out[0], wk_log(wk_where(singular, one, x))));
}
static const wki_op pow_op = {WKI_ELEMENTWISE_WITH("pow", POW, WKI_PROMOTE, plan_pow, run_pow),
                              .widens = WKI_IN(0) | WKI_IN(1), .gradient = pow_gradient,
                              .saves = {WKI_IN(0) | WKI_IN(1), WKI_IN(0) | WKI_IN(1) | WKI_OUT(0)}};

wk_tensor *wk_pow(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(pow_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_pow_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(pow_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_pow_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(pow_op, out, WKI_NO_ATTRIBUTES, a, b);
}

static wk_tensor *with_number(const wki_op *op, wki_variant variant, wk_tensor *t, double value, const void *caller) {
    wk_scope scope = wk_scope_begin();
    bool is_whole = t && !wki_is_floating(t) && value == trunc(value) && fabs(value) < 0x1p63;
    wk_tensor *number = is_whole ? wk_scalar_int((int64_t)value) : wk_scalar(value);
    wk_tensor *result =
        wki_run(&(wki_call){.op = op, .variant = variant, .caller = caller, .inputs = WK_TENSORS(t, number)});
    wk_tensor *survivor = wk_scope_end(scope, variant == WKI_FRESH ? result : NULL);
    return variant == WKI_FRESH ? survivor : result;
}

wk_tensor *wk_add_scalar(wk_tensor *t, double value) {
    return with_number(&wki_add_op, WKI_FRESH, t, value, WKI_CALLER);
}
wk_tensor *wk_add_scalar_(wk_tensor *self, double value) {
    return with_number(&wki_add_op, WKI_IN_PLACE, self, value, WKI_CALLER);
}
wk_tensor *wk_sub_scalar(wk_tensor *t, double value) {
    return with_number(&wki_sub_op, WKI_FRESH, t, value, WKI_CALLER);
}
wk_tensor *wk_sub_scalar_(wk_tensor *self, double value) {
    return with_number(&wki_sub_op, WKI_IN_PLACE, self, value, WKI_CALLER);
}
wk_tensor *wk_mul_scalar(wk_tensor *t, double value) {
    return with_number(&wki_mul_op, WKI_FRESH, t, value, WKI_CALLER);
}
wk_tensor *wk_mul_scalar_(wk_tensor *self, double value) {
    return with_number(&wki_mul_op, WKI_IN_PLACE, self, value, WKI_CALLER);
}
wk_tensor *wk_div_scalar(wk_tensor *t, double value) {
    return with_number(&wki_div_op, WKI_FRESH, t, value, WKI_CALLER);
}
wk_tensor *wk_div_scalar_(wk_tensor *self, double value) {
    return with_number(&wki_div_op, WKI_IN_PLACE, self, value, WKI_CALLER);
}
wk_tensor *wk_pow_scalar(wk_tensor *t, double value) {
    return with_number(&pow_op, WKI_FRESH, t, value, WKI_CALLER);
}
wk_tensor *wk_pow_scalar_(wk_tensor *self, double value) {
    return with_number(&pow_op, WKI_IN_PLACE, self, value, WKI_CALLER);
}

static wk_status plan_addcmul(wki_call *call) {
    double value = ((const wki_parameter *)call->attributes)->value;
    if (!wk_dtype_is_floating_point(wki_result_dtype(call->inputs.v, 3)) &&
        (value != trunc(value) || fabs(value) >= 0x1p63)) {
        return wki_fail(WK_ERROR_DTYPE, "integer tensors need a whole value, not %g", value);
    }
    return wki_plan_elementwise(call);
}

static wk_tensor *addcmul_gradient(const wki_backward *b, size_t input) {
    return input == 0 ? b->grad : wk_mul(wk_mul_scalar(b->grad, wki_parameter_of(b)), b->in[3 - input]);
}
const wki_op wki_addcmul_op = {
    WKI_ELEMENTWISE_WITH("addcmul", ADDCMUL, WKI_NOT_BOOL, plan_addcmul, wki_run_elementwise),
    .gradient = addcmul_gradient, .saves = {0, WKI_IN(2), WKI_IN(1)}};

wk_tensor *wk_addcmul(wk_tensor *t, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL(wki_addcmul_op, WKI_WITH(wki_parameter, value), t, a, b);
}
wk_tensor *wk_addcmul_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL_(wki_addcmul_op, WKI_WITH(wki_parameter, value), self, a, b);
}
wk_tensor *wk_addcmul_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL_OUT(wki_addcmul_op, out, WKI_WITH(wki_parameter, value), t, a, b);
}

static wk_tensor *addcdiv_gradient(const wki_backward *b, size_t input) {
    if (input == 0) {
        return b->grad;
    }
    wk_tensor *scaled = wk_mul_scalar(b->grad, wki_parameter_of(b));
    return input == 1 ? wk_div(scaled, b->in[2]) : divisor_gradient(scaled, wki_operand(b, 1), b->in[2]);
}
const wki_op wki_addcdiv_op = {WKI_ELEMENTWISE("addcdiv", ADDCDIV, WKI_FLOAT_ONLY), .gradient = addcdiv_gradient,
                               .saves = {0, WKI_IN(2), WKI_IN(1) | WKI_IN(2)}};

wk_tensor *wk_addcdiv(wk_tensor *t, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL(wki_addcdiv_op, WKI_WITH(wki_parameter, value), t, a, b);
}
wk_tensor *wk_addcdiv_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL_(wki_addcdiv_op, WKI_WITH(wki_parameter, value), self, a, b);
}
wk_tensor *wk_addcdiv_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double value) {
    return WKI_CALL_OUT(wki_addcdiv_op, out, WKI_WITH(wki_parameter, value), t, a, b);
}

static wk_tensor *lerp_gradient(const wki_backward *b, size_t input) {
    return wk_mul(b->grad, input == 0   ? wk_sub(wk_scalar_int(1), wki_operand(b, 2))
                           : input == 1 ? b->in[2]
                                        : wk_sub(wki_operand(b, 1), b->in[0]));
}
const wki_op wki_lerp_op = {WKI_ELEMENTWISE("lerp", LERP, WKI_FLOAT_ONLY), .gradient = lerp_gradient,
                            .saves = {WKI_IN(2), WKI_IN(2), WKI_IN(0) | WKI_IN(1)}};

wk_tensor *wk_lerp(wk_tensor *start, wk_tensor *end, wk_tensor *weight) {
    return WKI_CALL(wki_lerp_op, WKI_NO_ATTRIBUTES, start, end, weight);
}
wk_tensor *wk_lerp_(wk_tensor *self, wk_tensor *end, wk_tensor *weight) {
    return WKI_CALL_(wki_lerp_op, WKI_NO_ATTRIBUTES, self, end, weight);
}
wk_tensor *wk_lerp_out(wk_tensor *out, wk_tensor *start, wk_tensor *end, wk_tensor *weight) {
    return WKI_CALL_OUT(wki_lerp_op, out, WKI_NO_ATTRIBUTES, start, end, weight);
}

/* The point is scaled to about length 1 first, since the square of its own length may overflow or vanish. At the origin
 * the angle has no slope to give. */
static wk_tensor *atan2_gradient(const wki_backward *b, size_t input) {
    wk_tensor *y = wki_operand(b, 0);
    wk_tensor *x = wki_operand(b, 1);
    wk_tensor *scale = wk_maximum(wk_abs(wk_detach(x)), wk_abs(wk_detach(y)));
    scale = wk_where(wk_logical_and(scale, wk_isfinite(scale)), scale, wk_scalar_int(1));
    y = wk_div(y, scale);
    x = wk_div(x, scale);
    wk_tensor *squared_radius = wk_addcmul(wk_square(x), y, y, 1);
    squared_radius = wk_masked_fill(squared_radius, wk_logical_not(squared_radius), INFINITY);
    return wk_mul(b->grad, wk_div(wk_div(input == 0 ? x : wk_neg(y), squared_radius), scale));
}
static const wki_op atan2_op = {WKI_ELEMENTWISE("atan2", ATAN2, WKI_TO_FLOAT), .gradient = atan2_gradient,
                                .saves = {WKI_IN(0) | WKI_IN(1), WKI_IN(0) | WKI_IN(1)}};

wk_tensor *wk_atan2(wk_tensor *y, wk_tensor *x) {
    return WKI_CALL(atan2_op, WKI_NO_ATTRIBUTES, y, x);
}
wk_tensor *wk_atan2_(wk_tensor *self, wk_tensor *x) {
    return WKI_CALL_(atan2_op, WKI_NO_ATTRIBUTES, self, x);
}
wk_tensor *wk_atan2_out(wk_tensor *out, wk_tensor *y, wk_tensor *x) {
    return WKI_CALL_OUT(atan2_op, out, WKI_NO_ATTRIBUTES, y, x);
}

static wk_status plan_square(wki_call *call) {
    return wki_result_is(call, wk_pow_scalar(call->inputs.v[0], 2));
}
static const wki_op square_op = {"square", .widens = WKI_IN(0), .plan = plan_square, .is_composed = true};

wk_tensor *wk_square(wk_tensor *t) {
    return WKI_CALL(square_op, WKI_NO_ATTRIBUTES, t);
}
