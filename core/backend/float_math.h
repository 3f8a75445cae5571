/* exp, log, log1p, tanh and erf in float32, inline and without branches, so that loops over them vectorise, which loops
 * over the C library's do not. Each is tested to 2 units in the last place across the range, denormals too, and treats
 * infinities, NaN and the sign of zero as the C library does. The coefficients are minimax fits on the ranges given. */
#ifndef WICK_CORE_BACKEND_FLOAT_MATH_H
#define WICK_CORE_BACKEND_FLOAT_MATH_H

#include <float.h>
#include <math.h>

#include "core/backend/scalars.h"

/* a * b + c, rounded once where the hardware can do that. Elsewhere fma() is a slow library call. */
#if defined(__CUDACC__) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define WKI_HAS_FMA 1
#define WKI_FMAF(a, b, c) fmaf(a, b, c)
#define WKI_FMA(a, b, c) fma(a, b, c)
#else
#define WKI_HAS_FMA 0
#define WKI_FMAF(a, b, c) ((a) * (b) + (c))
#define WKI_FMA(a, b, c) ((a) * (b) + (c))
#endif

/* ln 2 in two parts. The first is so short that its product with any exponent is exact. */
#define WKI_LN2_HIGH 0.693359375F
#define WKI_LN2_LOW (-2.12194440e-4F)

/* 1 / sqrt(2 pi), the standard normal density at 0. */
#define WKI_NORMAL_PEAK 0.3989422804014327

/* GELU's tanh form is x * sigmoid(LINEAR * x + CUBIC * x^3), because (1 + tanh(u)) / 2 = sigmoid(2 u). */
#define WKI_GELU_LINEAR (4 * WKI_NORMAL_PEAK)
#define WKI_GELU_CUBIC (0.044715 * WKI_GELU_LINEAR)

/* The coefficients run from the highest power down. */
WKI_INLINE float wki_polynomialf(float x, const float *coefficients, int count) {
    float sum = coefficients[0];
    for (int i = 1; i < count; i++) {
        sum = WKI_FMAF(sum, x, coefficients[i]);
    }
    return sum;
}

/* The lesser of |x| and `limit`, which a NaN gives too. Compilers turn a clamp of floats into branches. */
WKI_INLINE float wki_bounded_sizef(float x, float limit) {
    int32_t size = (int32_t)wki_float_bits(fabsf(x));
    int32_t most = (int32_t)wki_float_bits(limit);
    return wki_float_from_bits((uint32_t)(size < most ? size : most));
}

/* exp(x) = 2^n * exp(r), with n whole and |r| <= ln 2 / 2. Returns exp(r) * unit, where the unit is a constant power of
 * two and so costs nothing. *exponent gets n + bias, which must be from 0 to 511. */
WKI_INLINE float wki_reduced_expf(float x, float unit, int bias, uint32_t *exponent) {
    const float fit[] = {0.0013820786F * unit,
                         0.008369248F * unit,
                         0.04166828F * unit,
                         0.16666517F * unit,
                         0.49999994F * unit,
                         unit,
                         unit};
    /* From 512 to 1024, the last 14 bits are the fraction. Dropping them gives the nearest n in every rounding mode. */
    uint32_t sum = wki_float_bits(WKI_FMAF(x, 1.44269504F, 512.5F + (float)bias));
    float n = wki_float_from_bits(sum >> 14 << 14) - (float)(512 + bias);
    *exponent = sum >> 14 & 511;
    return wki_polynomialf(WKI_FMAF(n, -WKI_LN2_LOW, WKI_FMAF(n, -WKI_LN2_HIGH, x)), fit, 7);
}

WKI_INLINE float wki_expf(float x) {
    uint32_t exponent = 0;
    /* Beyond 104 either way the result is 0 or infinity already. */
    float value = wki_reduced_expf(copysignf(wki_bounded_sizef(x, 104), x), 1, 2 * 127, &exponent);
    /* 2^n in two factors, each a normal float, so that overflow and underflow happen in one last rounding. */
    uint32_t half = exponent >> 1;
    value = value * wki_float_from_bits(half << 23) * wki_float_from_bits((exponent - half) << 23);
    return isnan(x) ? x : value;
}

/* exp(-|x|), or 0 from about 2^-halvings down, where the exponent's bits make a 0. It needs only one factor. */
WKI_INLINE float wki_decay_abovef(float x, int halvings) {
    uint32_t exponent = 0;
    float unit = wki_float_from_bits((uint32_t)(2 * 127 - halvings) << 23);
    float value = wki_reduced_expf(-wki_bounded_sizef(x, (float)(halvings * M_LN2)), unit, halvings, &exponent);
    value *= wki_float_from_bits(exponent << 23);
    return isnan(x) ? x : value;
}

/* exp(-|x|), denormals included. */
WKI_INLINE float wki_decayf(float x) {
    return wki_decay_abovef(x, 160);
}

/* The weight of a logit that is |x| below the largest, whose own is 1. Some processors take a hundred times as long
 * over a denormal, so a weight that counts for nothing is 0, and the rest leave room to be multiplied by a gradient. */
WKI_INLINE float wki_softmax_weightf(float x) {
    return wki_decay_abovef(x, 80);
}

/* log(x) = n * ln 2 + log(1 + f), with n whole and 1 + f between sqrt(1/2) and sqrt(2). */
WKI_INLINE float wki_logf(float x) {
    /* (log(1 + f) - f + f^2 / 2) / f^3 */
    const float fit[] = {-0.07638549F, 0.12764892F, -0.13160148F, 0.14201263F,
                         -0.16623317F, 0.2000125F,  -0.25000823F, 0.3333333F};
    const uint32_t one = 0x3F800000U;
    const uint32_t root_half = 0x3F3504F3U;
    uint32_t bits = wki_float_bits(x < FLT_MIN ? x * 8388608.0F : x) + (one - root_half);
    float n = (float)(int32_t)(bits >> 23) - (x < FLT_MIN ? 127.0F + 23.0F : 127.0F);
    float f = wki_float_from_bits((bits & 0x007FFFFFU) + root_half) - 1;
    float tail = WKI_FMAF(f * f, WKI_FMAF(f, wki_polynomialf(f, fit, 8), -0.5F), n * WKI_LN2_LOW);
    float value = WKI_FMAF(n, WKI_LN2_HIGH, f + tail);
    value = x < INFINITY ? value : x;
    value = x == 0 ? -INFINITY : value;
    return x < 0 ? NAN : value;
}

/* The second term puts back what rounding 1 + x lost. */
WKI_INLINE float wki_log1pf(float x) {
    float sum = 1 + x;
    float lost = (x - (sum - 1)) / sum;
    float value = wki_logf(sum) + (isnan(lost) ? 0 : lost);
    return x == 0 ? x : value;
}

WKI_INLINE float wki_tanhf(float x) {
    /* (tanh(x) / x - 1) / x^2 in x^2, up to 0.625, where the other form stops cancelling. */
    const float fit[] = {-0.005716203F, 0.020649709F, -0.053743172F, 0.13331486F, -0.33333284F};
    float size = fabsf(x);
    float small = WKI_FMAF(size, x * x * wki_polynomialf(x * x, fit, 5), size);
    float large = 1 - 2 / (wki_expf(2 * size) + 1);
    return copysignf(size < 0.625F ? small : large, x);
}

WKI_INLINE float wki_erff(float x) {
    /* erf(x) / x - 1 in x^2, up to 1. */
    const float small_fit[] = {7.920368e-05F, -0.00080307614F, 0.005190734F, -0.026855126F,
                               0.11283618F,   -0.3761263F,     0.12837917F};
    /* log(1 - erf(x)) in x - 1, from 1 to 4, where erf rounds to 1. */
    const float large_fit[] = {9.697717e-05F, -0.0015061472F, 0.009484545F, -0.041279297F,
                               -0.8431687F,   -2.638963F,     -1.8496056F};
    float size = fabsf(x);
    float small = WKI_FMAF(size, wki_polynomialf(x * x, small_fit, 7), size);
    float large = 1 - wki_expf(wki_polynomialf(size - 1, large_fit, 7));
    large = size > 4 ? 1 : large;
    return copysignf(size < 1 ? small : large, x);
}

/* The standard normal distribution's mass beyond |x|, over exp(-x^2 / 2). Unlike 1 - erf, it keeps its digits. */
WKI_INLINE float wki_scaled_normal_tailf(float x) {
    /* That over t, in t, up to |x| = 15, where the exponential is 0. */
    const float fit[] = {0.024649298F, -0.14753796F, 0.28511053F, -0.19302379F, 0.19280851F,
                         0.03681022F,  0.10273172F,  0.09866279F, 0.09978865F};
    float t = 1 / WKI_FMAF(fabsf(x), 0.25F, 1.0F);
    return t * wki_polynomialf(t, fit, 9);
}

#endif
