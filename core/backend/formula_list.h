/* Every element-wise formula, as X(ENUM, function, number of inputs). The functions are in formulas.h, where a, b and c
 * are the inputs and p is the call's parameter. A truth value is 0 or 1. */
#ifndef WICK_CORE_BACKEND_FORMULA_LIST_H
#define WICK_CORE_BACKEND_FORMULA_LIST_H

/* clang-format off */

/* Computed in float32, float64 or int64. Integers wrap around. */
#define WKI_NUMERIC_FORMULAS(X) \
    X(COPY, copy, 1)               /* a */ \
    X(ADD, add, 2) \
    X(SUB, sub, 2) \
    X(MUL, mul, 2) \
    X(POW, pow, 2)                 /* an integer to a negative power is 0, unless it is 1 or -1 */ \
    X(SQUARE, square, 1) \
    X(ADDCMUL, addcmul, 3)         /* a + p * b * c */ \
    X(NEG, neg, 1) \
    X(ABS, abs, 1) \
    X(SIGN, sign, 1)               /* 0 for NaN */ \
    X(FLOOR, floor, 1) \
    X(CEIL, ceil, 1) \
    X(ROUND, round, 1)             /* a half goes to the even number */ \
    X(MINIMUM, minimum, 2)         /* a NaN wins, here and in the next three */ \
    X(MAXIMUM, maximum, 2) \
    X(CLAMP, clamp, 3)             /* minimum(maximum(a, b), c) */ \
    X(RELU, relu, 1) \
    X(EQ, eq, 2) \
    X(NE, ne, 2) \
    X(LT, lt, 2) \
    X(LE, le, 2) \
    X(GT, gt, 2) \
    X(GE, ge, 2) \
    X(LOGICAL_AND, logical_and, 2) \
    X(LOGICAL_OR, logical_or, 2) \
    X(LOGICAL_NOT, logical_not, 1) \
    X(ISNAN, is_nan, 1) \
    X(ISFINITE, is_finite, 1) \
    X(WHERE, where, 3)             /* a != 0 ? b : c */

/* Computed in float32 or float64. */
#define WKI_REAL_FORMULAS(X) \
    X(DIV, div, 2) \
    X(ADDCDIV, addcdiv, 3)         /* a + p * b / c */ \
    X(LERP, lerp, 3)               /* a + c * (b - a), exact at c = 1 too */ \
    X(RECIPROCAL, reciprocal, 1) \
    X(SQRT, sqrt, 1) \
    X(RSQRT, rsqrt, 1) \
    X(EXP, exp, 1) \
    X(EXPM1, expm1, 1) \
    X(LOG, log, 1) \
    X(LOG1P, log1p, 1) \
    X(SIN, sin, 1) \
    X(COS, cos, 1) \
    X(ATAN2, atan2, 2) \
    X(ERF, erf, 1) \
    X(TANH, tanh, 1) \
    X(SIGMOID, sigmoid, 1) \
    X(SILU, silu, 1) \
    X(LEAKY_RELU, leaky_relu, 1)                   /* a > 0 ? a : p * a */ \
    X(RELU_BACKWARD, relu_backward, 2)             /* b <= 0 ? 0 : a */ \
    X(LEAKY_RELU_BACKWARD, leaky_relu_backward, 2) /* b > 0 ? a : p * a */ \
    X(TANH_BACKWARD, tanh_backward, 2)             /* a * (1 - b * b) */ \
    X(SIGMOID_BACKWARD, sigmoid_backward, 2)       /* a * b * (1 - b) */ \
    X(SQUARED_ERROR, squared_error, 2)             /* (a - b)^2 */ \
    X(HUBER, huber, 2)                             /* of a - b, with delta p */ \
    X(SMOOTH_L1, smooth_l1, 2)                     /* of a - b, with beta p; |a - b| for p = 0 */ \
    X(SILU_BACKWARD, silu_backward, 2)             /* a * silu'(b) */ \
    X(GELU, gelu, 1) \
    X(GELU_BACKWARD, gelu_backward, 2)             /* a * gelu'(b) */ \
    X(GELU_TANH, gelu_tanh, 1) \
    X(GELU_TANH_BACKWARD, gelu_tanh_backward, 2)   /* a * gelu_tanh'(b) */ \
    X(SOFTPLUS, softplus, 2)                       /* p * a > b ? a : log(1 + exp(p * a)) / p */ \
    X(SOFTPLUS_BACKWARD, softplus_backward, 3)     /* p * b > c ? a : a * sigmoid(p * b) */ \
    X(BCE_WITH_LOGITS, bce_with_logits, 3)         /* of logit a and target b, with positives weighted by c */

#define WKI_FORMULA_ENUMERATOR(NAME, function, inputs) WKI_FORMULA_##NAME,
typedef enum {
    WKI_NUMERIC_FORMULAS(WKI_FORMULA_ENUMERATOR)
    WKI_REAL_FORMULAS(WKI_FORMULA_ENUMERATOR)
    WKI_FORMULA_COUNT
} wki_formula;

/* clang-format on */

#endif
