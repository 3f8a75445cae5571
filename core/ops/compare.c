/* Element-wise comparisons and tests, and the ops that choose between values. */
#include "core/backend/scalars.h"
#include "core/ops/elementwise.h"

/* A number stays one, so that it still goes with any device. */
static wk_tensor *as_bfloat16(wk_tensor *t) {
    return t->is_number ? wk_scalar(wki_bfloat16_to_float(wki_double_to_bfloat16(wki_number_value(t))))
                        : wk_to_dtype(t, WK_BF16);
}

/* bfloat16 is computed in float32, where it would never equal a number such as 0.1: round the other side to it first.
 */
static wk_status run_comparison(const wki_call *call) {
    if (wki_result_dtype(call->inputs.v, 2) != WK_BF16) {
        return wki_run_elementwise(call);
    }
    wki_call rounded = *call;
    rounded.inputs = WK_TENSORS(as_bfloat16(call->inputs.v[0]), as_bfloat16(call->inputs.v[1]));
    return wk_error() ? wk_error() : wki_run_elementwise(&rounded);
}

/* Only in place can the result be floating point, and so have a gradient. */
#define COMPARISON(name, FORMULA) \
    WKI_ELEMENTWISE_WITH(name, FORMULA, WKI_TO_BOOL, wki_plan_elementwise, run_comparison), \
        .gradient = wki_zero_gradient
#define PREDICATE(name, FORMULA) WKI_ELEMENTWISE(name, FORMULA, WKI_TO_BOOL), .gradient = wki_zero_gradient

static const wki_op eq_op = {COMPARISON("eq", EQ)};
static const wki_op ne_op = {COMPARISON("ne", NE)};
static const wki_op lt_op = {COMPARISON("lt", LT)};
static const wki_op le_op = {COMPARISON("le", LE)};
static const wki_op gt_op = {COMPARISON("gt", GT)};
static const wki_op ge_op = {COMPARISON("ge", GE)};
static const wki_op logical_and_op = {PREDICATE("logical_and", LOGICAL_AND)};
static const wki_op logical_or_op = {PREDICATE("logical_or", LOGICAL_OR)};
static const wki_op logical_not_op = {PREDICATE("logical_not", LOGICAL_NOT)};
static const wki_op isnan_op = {PREDICATE("isnan", ISNAN)};
static const wki_op isfinite_op = {PREDICATE("isfinite", ISFINITE)};

wk_tensor *wk_eq(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(eq_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_eq_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(eq_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_eq_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(eq_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_ne(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(ne_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_ne_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(ne_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_ne_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(ne_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_lt(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(lt_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_lt_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(lt_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_lt_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(lt_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_le(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(le_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_le_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(le_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_le_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(le_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_gt(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(gt_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_gt_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(gt_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_gt_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(gt_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_ge(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(ge_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_ge_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(ge_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_ge_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(ge_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_logical_and(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(logical_and_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_logical_and_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(logical_and_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_logical_and_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(logical_and_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_logical_or(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(logical_or_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_logical_or_(wk_tensor *self, wk_tensor *other) {
    return WKI_CALL_(logical_or_op, WKI_NO_ATTRIBUTES, self, other);
}
wk_tensor *wk_logical_or_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(logical_or_op, out, WKI_NO_ATTRIBUTES, a, b);
}

wk_tensor *wk_logical_not(wk_tensor *t) {
    return WKI_CALL(logical_not_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_logical_not_(wk_tensor *self) {
    return WKI_CALL_(logical_not_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_logical_not_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(logical_not_op, out, WKI_NO_ATTRIBUTES, t);
}

wk_tensor *wk_isnan(wk_tensor *t) {
    return WKI_CALL(isnan_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_isfinite(wk_tensor *t) {
    return WKI_CALL(isfinite_op, WKI_NO_ATTRIBUTES, t);
}

static wk_status plan_isinf(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    return wki_result_is(call, wk_logical_not_(wk_logical_or_(wk_isfinite(t), wk_isnan(t))));
}
static const wki_op isinf_op = {"isinf", .plan = plan_isinf, .is_composed = true};

wk_tensor *wk_isinf(wk_tensor *t) {
    return WKI_CALL(isinf_op, WKI_NO_ATTRIBUTES, t);
}

/* The gradient for `mine`, where `loses` tells at which elements the rival is chosen. */
static wk_tensor *contested(wk_tensor *grad, wk_tensor *mine, wk_tensor *rival,
                            wk_tensor *(*loses)(wk_tensor *, wk_tensor *)) {
    wk_tensor *shared = wk_where(wk_eq(mine, rival), wk_mul_scalar(grad, 0.5), grad);
    return wk_where(loses(mine, rival), wk_scalar_int(0), shared);
}
static wk_tensor *minimum_gradient(const wki_backward *b, size_t input) {
    return contested(b->grad, b->in[input], b->in[1 - input], wk_gt);
}
static wk_tensor *maximum_gradient(const wki_backward *b, size_t input) {
    return contested(b->grad, b->in[input], b->in[1 - input], wk_lt);
}

enum { BOTH = WKI_IN(0) | WKI_IN(1), ALL_THREE = BOTH | WKI_IN(2) };
static const wki_op minimum_op = {WKI_ELEMENTWISE("minimum", MINIMUM, WKI_PROMOTE), .gradient = minimum_gradient,
                                  .saves = {BOTH, BOTH}};
static const wki_op maximum_op = {WKI_ELEMENTWISE("maximum", MAXIMUM, WKI_PROMOTE), .gradient = maximum_gradient,
                                  .saves = {BOTH, BOTH}};

wk_tensor *wk_minimum(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(minimum_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_minimum_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(minimum_op, out, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_maximum(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(maximum_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_maximum_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(maximum_op, out, WKI_NO_ATTRIBUTES, a, b);
}

static wk_status plan_clamp(wki_call *call) {
    if (!call->inputs.v[1] && !call->inputs.v[2]) {
        return wki_fail(WK_ERROR_ARGUMENT, "min and max are both NULL");
    }
    return wki_plan_elementwise(call);
}

static wk_status run_clamp(const wki_call *call) {
    wki_map_job job = wki_elementwise_job(call);
    wki_formula formula = !call->inputs.v[1]   ? WKI_FORMULA_MINIMUM
                          : !call->inputs.v[2] ? WKI_FORMULA_MAXIMUM
                                               : WKI_FORMULA_CLAMP;
    return call->backend->map(formula, 0, &job, 1);
}

/* PyTorch's choices: at a bound that is a number t gets nothing, and with one that is a tensor it shares equally. Where
 * the bounds meet, t keeps a tie; where they cross, max gets all. */
static wk_tensor *clamp_gradient(const wki_backward *b, size_t input) {
    wk_tensor *t = b->in[0];
    wk_tensor *min = b->in[1];
    wk_tensor *max = b->in[2];
    if ((!min || min->is_number) && (!max || max->is_number)) {
        wk_tensor *grad = min ? wki_masked(b->grad, wk_gt(t, min)) : b->grad;
        return max ? wki_masked(grad, wk_lt(t, max)) : grad;
    }
    if (!min || !max) {
        wk_tensor *rival = input != 0 ? t : min ? min : max;
        return contested(b->grad, b->in[input], rival, min ? wk_lt : wk_gt);
    }
    wk_tensor *chosen = input == 0   ? wk_logical_not(wk_logical_or(wk_lt(t, min), wk_gt(t, max)))
                        : input == 1 ? wk_logical_and(wk_lt(t, min), wk_le(min, max))
                                     : wk_logical_or(wk_gt(t, max), wk_gt(min, max));
    wk_tensor *at_bound = input == 0 ? wk_logical_or(wk_eq(t, min), wk_eq(t, max)) : wk_eq(t, b->in[input]);
    return wk_where(wk_logical_and(at_bound, wk_lt(min, max)), wk_mul_scalar(b->grad, 0.5),
                    wki_masked(b->grad, chosen));
}
const wki_op wki_clamp_op = {WKI_ELEMENTWISE_WITH("clamp", CLAMP, WKI_PROMOTE, plan_clamp, run_clamp),
                             .optional = WKI_IN(1) | WKI_IN(2), .gradient = clamp_gradient,
                             .saves = {ALL_THREE, ALL_THREE, ALL_THREE}};

wk_tensor *wk_clamp(wk_tensor *t, wk_tensor *min, wk_tensor *max) {
    return WKI_CALL(wki_clamp_op, WKI_NO_ATTRIBUTES, t, min, max);
}
wk_tensor *wk_clamp_(wk_tensor *self, wk_tensor *min, wk_tensor *max) {
    return WKI_CALL_(wki_clamp_op, WKI_NO_ATTRIBUTES, self, min, max);
}
wk_tensor *wk_clamp_out(wk_tensor *out, wk_tensor *t, wk_tensor *min, wk_tensor *max) {
    return WKI_CALL_OUT(wki_clamp_op, out, WKI_NO_ATTRIBUTES, t, min, max);
}

static wk_tensor *where_gradient(const wki_backward *b, size_t input) {
    return input == 1 ? wki_masked(b->grad, b->in[0]) : wk_where(b->in[0], wk_scalar_int(0), b->grad);
}
static const wki_op where_op = {WKI_ELEMENTWISE("where", WHERE, WKI_SELECT), .gradient = where_gradient,
                                .saves = {0, WKI_IN(0), WKI_IN(0)}};

wk_tensor *wk_where(wk_tensor *condition, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(where_op, WKI_NO_ATTRIBUTES, condition, a, b);
}
wk_tensor *wk_where_out(wk_tensor *out, wk_tensor *condition, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(where_op, out, WKI_NO_ATTRIBUTES, condition, a, b);
}

static wk_status plan_masked_fill(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    wk_tensor *mask = call->inputs.v[1];
    double value = ((const wki_parameter *)call->attributes)->value;
    if (wki_require_dtype(mask, WK_BOOL, "the mask")) {
        return wk_error();
    }
    return wki_result_is(call, wk_where(mask, wk_full(WK_NO_DIMS, value, t->dtype, call->device), t));
}
static const wki_op masked_fill_op = {"masked_fill", .plan = plan_masked_fill, .is_composed = true};

wk_tensor *wk_masked_fill(wk_tensor *t, wk_tensor *mask, double value) {
    return WKI_CALL(masked_fill_op, WKI_WITH(wki_parameter, value), t, mask);
}
wk_tensor *wk_masked_fill_(wk_tensor *self, wk_tensor *mask, double value) {
    return WKI_CALL_(masked_fill_op, WKI_WITH(wki_parameter, value), self, mask);
}
