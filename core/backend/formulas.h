/* The element formulas of formula_list.h, each written once for every compute type and every back end.
 *
 * The build compiles a file that includes this once for each compute type, with WKI_COMPUTE set to one of the three
 * names below. A formula has no branches, only selections, so that a loop over it vectorises. */
#ifndef WICK_CORE_BACKEND_FORMULAS_H
#define WICK_CORE_BACKEND_FORMULAS_H

#include <stdbool.h>

#include "core/backend/double_math.h"

#define WKI_COMPUTE_F32 1
#define WKI_COMPUTE_F64 2
#define WKI_COMPUTE_I64 3
#define WKI_COMPUTE_IS_REAL (WKI_COMPUTE != WKI_COMPUTE_I64)

/* wki_value is the compute type, and wki_wrapping is that type with overflow defined. WKI_LIBM names the C library's
 * function for the type, and WKI_FAST names ours. */
#if WKI_COMPUTE == WKI_COMPUTE_F32
typedef float wki_value, wki_wrapping;
#define WKI_LIBM(name) name##f
#define WKI_FAST(name) wki_##name##f
#define WKI_MULTIPLY_ADD WKI_FMAF
#elif WKI_COMPUTE == WKI_COMPUTE_F64
typedef double wki_value, wki_wrapping;
#define WKI_LIBM(name) name
#define WKI_FAST(name) wki_##name
#define WKI_MULTIPLY_ADD WKI_FMA
#else
typedef int64_t wki_value;
typedef uint64_t wki_wrapping;
#define WKI_MULTIPLY_ADD(a, b, c) ((wki_value)((wki_wrapping)(a) * (wki_wrapping)(b) + (wki_wrapping)(c)))
#endif

WKI_INLINE wki_value wki_value_of(double x) {
#if WKI_COMPUTE_IS_REAL
    return (wki_value)x;
#else
    return wki_double_to_int64(x);
#endif
}

WKI_INLINE bool wki_value_is_nan(wki_value x) {
#if WKI_COMPUTE_IS_REAL
    return isnan(x);
#else
    (void)x;
    return false;
#endif
}

/* All formulas have one signature, so that one loop serves them: inputs a, b and c, and the call's parameter p. */
#define WKI_OPERAND __attribute__((unused)) wki_value
#define WKI_FORMULA(name) \
    WKI_INLINE wki_value wki_formula_##name(WKI_OPERAND a, WKI_OPERAND b, WKI_OPERAND c, WKI_OPERAND p)

/* clang-format off */

WKI_FORMULA(copy)        { return a; }
WKI_FORMULA(add)         { return (wki_value)((wki_wrapping)a + (wki_wrapping)b); }
WKI_FORMULA(sub)         { return (wki_value)((wki_wrapping)a - (wki_wrapping)b); }
WKI_FORMULA(mul)         { return (wki_value)((wki_wrapping)a * (wki_wrapping)b); }
WKI_FORMULA(square)      { return (wki_value)((wki_wrapping)a * (wki_wrapping)a); }
WKI_FORMULA(addcmul)     { return (wki_value)((wki_wrapping)a + (wki_wrapping)p * (wki_wrapping)b * (wki_wrapping)c); }
WKI_FORMULA(neg)         { return (wki_value)(-(wki_wrapping)a); }
WKI_FORMULA(sign)        { return a > 0 ? (wki_value)1 : (a < 0 ? (wki_value)-1 : 0); }
WKI_FORMULA(minimum)     { return a < b || wki_value_is_nan(a) ? a : b; }
WKI_FORMULA(maximum)     { return a > b || wki_value_is_nan(a) ? a : b; }
WKI_FORMULA(clamp)       { return wki_formula_minimum(wki_formula_maximum(a, b, 0, 0), c, 0, 0); }
WKI_FORMULA(relu)        { return a < 0 ? 0 : a; }
WKI_FORMULA(eq)          { return a == b ? 1 : 0; }
WKI_FORMULA(ne)          { return a != b ? 1 : 0; }
WKI_FORMULA(lt)          { return a < b ? 1 : 0; }
WKI_FORMULA(le)          { return a <= b ? 1 : 0; }
WKI_FORMULA(gt)          { return a > b ? 1 : 0; }
WKI_FORMULA(ge)          { return a >= b ? 1 : 0; }
WKI_FORMULA(logical_and) { return a != 0 && b != 0 ? 1 : 0; }
WKI_FORMULA(logical_or)  { return a != 0 || b != 0 ? 1 : 0; }
WKI_FORMULA(logical_not) { return a == 0 ? 1 : 0; }
WKI_FORMULA(is_nan)      { return wki_value_is_nan(a) ? 1 : 0; }
WKI_FORMULA(where)       { return a != 0 ? b : c; }

#if WKI_COMPUTE_IS_REAL

WKI_FORMULA(abs)         { return WKI_LIBM(fabs)(a); }
WKI_FORMULA(is_finite)   { return WKI_LIBM(fabs)(a) < INFINITY ? 1 : 0; }
WKI_FORMULA(pow)         { return WKI_LIBM(pow)(a, b); }
WKI_FORMULA(floor)       { return WKI_LIBM(floor)(a); }
WKI_FORMULA(ceil)        { return WKI_LIBM(ceil)(a); }
WKI_FORMULA(round)       { return WKI_LIBM(rint)(a); }
WKI_FORMULA(div)         { return a / b; }
WKI_FORMULA(addcdiv)     { return a + p * b / c; }
WKI_FORMULA(reciprocal)  { return 1 / a; }
WKI_FORMULA(sqrt)        { return WKI_LIBM(sqrt)(a); }
WKI_FORMULA(rsqrt)       { return 1 / WKI_LIBM(sqrt)(a); }
WKI_FORMULA(exp)         { return WKI_FAST(exp)(a); }
WKI_FORMULA(expm1)       { return WKI_LIBM(expm1)(a); }
WKI_FORMULA(log)         { return WKI_FAST(log)(a); }
WKI_FORMULA(log1p)       { return WKI_FAST(log1p)(a); }
WKI_FORMULA(sin)         { return WKI_LIBM(sin)(a); }
WKI_FORMULA(cos)         { return WKI_LIBM(cos)(a); }
WKI_FORMULA(atan2)       { return WKI_LIBM(atan2)(a, b); }
WKI_FORMULA(erf)         { return WKI_FAST(erf)(a); }
WKI_FORMULA(tanh)        { return WKI_FAST(tanh)(a); }
WKI_FORMULA(leaky_relu)  { return a > 0 ? a : p * a; }

WKI_FORMULA(relu_backward)       { return b <= 0 ? 0 : a; }
WKI_FORMULA(leaky_relu_backward) { return b > 0 ? a : p * a; }
WKI_FORMULA(tanh_backward)       { return a * (1 - b * b); }
WKI_FORMULA(sigmoid_backward)    { return a * b * (1 - b); }

/* clang-format on */

/* Measured from the nearer end, so that it is exact at both. */
WKI_FORMULA(lerp) {
    bool near_start = WKI_LIBM(fabs)(c) < (wki_value)0.5;
    return WKI_MULTIPLY_ADD(near_start ? c : c - 1, b - a, near_start ? a : b);
}

/* The exponential never overflows in this form, so a result near 0 keeps its digits. */
WKI_FORMULA(sigmoid) {
    wki_value decay = WKI_FAST(decay)(a);
    return (a < 0 ? decay : 1) / (1 + decay);
}

WKI_FORMULA(silu) {
    return a * wki_formula_sigmoid(a, 0, 0, 0);
}

WKI_FORMULA(silu_backward) {
    wki_value sigmoid = wki_formula_sigmoid(b, 0, 0, 0);
    return a * sigmoid * (1 + b * (1 - sigmoid));
}

/* exp(-x^2 / 2) */
WKI_INLINE wki_value wki_bell(wki_value x) {
    return WKI_FAST(decay)((wki_value)0.5 * x * x);
}

/* The standard normal distribution's mass below x. */
WKI_INLINE wki_value wki_normal_mass(wki_value x) {
    wki_value tail = wki_bell(x) * WKI_FAST(scaled_normal_tail)(x);
    return x < 0 ? tail : 1 - tail;
}

WKI_FORMULA(gelu) {
    return a * wki_normal_mass(a);
}

WKI_FORMULA(gelu_backward) {
    return a * WKI_MULTIPLY_ADD(b * (wki_value)WKI_NORMAL_PEAK, wki_bell(b), wki_normal_mass(b));
}

WKI_INLINE wki_value wki_gelu_logit(wki_value x) {
    return x * WKI_MULTIPLY_ADD(x * x, (wki_value)WKI_GELU_CUBIC, (wki_value)WKI_GELU_LINEAR);
}

WKI_FORMULA(gelu_tanh) {
    return a * wki_formula_sigmoid(wki_gelu_logit(a), 0, 0, 0);
}

/* The sigmoid's slope comes first in each product: it is 0 long before b * b overflows. */
WKI_FORMULA(gelu_tanh_backward) {
    wki_value decay = WKI_FAST(decay)(wki_gelu_logit(b));
    wki_value larger = 1 / (1 + decay);
    wki_value smaller = decay * larger;
    wki_value slope = smaller * larger * b;
    wki_value sum = WKI_MULTIPLY_ADD(slope, (wki_value)WKI_GELU_LINEAR, b < 0 ? smaller : larger);
    return a * WKI_MULTIPLY_ADD(slope * b, b * (wki_value)(3 * WKI_GELU_CUBIC), sum);
}

/* log(1 + exp(x)) - max(x, 0), which cannot overflow. */
WKI_INLINE wki_value wki_softplus_excess(wki_value x) {
    return WKI_FAST(log1p)(WKI_FAST(decay)(x));
}

WKI_FORMULA(softplus) {
    wki_value smooth = (wki_formula_relu(p * a, 0, 0, 0) + wki_softplus_excess(p * a)) / p;
    return p * a > b ? a : smooth;
}

WKI_FORMULA(softplus_backward) {
    wki_value smooth = a * wki_formula_sigmoid(p * b, 0, 0, 0);
    return p * b > c ? a : smooth;
}

WKI_FORMULA(squared_error) {
    return (a - b) * (a - b);
}

WKI_FORMULA(huber) {
    wki_value size = WKI_LIBM(fabs)(a - b);
    return size < p ? size / 2 * size : p * (size - p / 2);
}

WKI_FORMULA(smooth_l1) {
    wki_value size = WKI_LIBM(fabs)(a - b);
    return size < p ? size / 2 * (size / p) : size - p / 2;
}

/* c * b * softplus(-a) + (1 - b) * softplus(a): no term cancels, so a confident logit's small loss keeps its digits. */
WKI_FORMULA(bce_with_logits) {
    wki_value excess = wki_softplus_excess(a);
    return c * b * (wki_formula_relu(-a, 0, 0, 0) + excess) + (1 - b) * (wki_formula_relu(a, 0, 0, 0) + excess);
}

#else

/* clang-format off */
WKI_FORMULA(abs)       { return a < 0 ? wki_formula_neg(a, 0, 0, 0) : a; }
WKI_FORMULA(is_finite) { return 1; }
WKI_FORMULA(floor)     { return a; }
WKI_FORMULA(ceil)      { return a; }
WKI_FORMULA(round)     { return a; }
/* clang-format on */

/* By repeated squaring. The powers of 1 and -1 depend only on the exponent's lowest bit, whatever its sign. */
WKI_FORMULA(pow) {
    wki_wrapping result = b < 0 && a != 1 && a != -1 ? 0 : 1;
    wki_wrapping base = (wki_wrapping)a;
    for (wki_wrapping exponent = (wki_wrapping)b; exponent != 0; exponent >>= 1) {
        result *= (exponent & 1) != 0 ? base : 1;
        base *= base;
    }
    return (wki_value)result;
}

#endif

#endif
