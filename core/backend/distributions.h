/* How Philox's bits become the elements of a draw, the same on every back end. The functions of a block have no branch
 * and no library call, so loops over them vectorise. */
#ifndef WICK_CORE_BACKEND_DISTRIBUTIONS_H
#define WICK_CORE_BACKEND_DISTRIBUTIONS_H

#include <float.h>

#include "core/backend/backend.h"
#include "core/backend/philox.h"

/* The low (0) or high (1) 64 bits. */
WKI_INLINE uint64_t wki_philox_half(wki_philox_block block, size_t half) {
    return (uint64_t)block.word[2 * half + 1] << 32 | block.word[2 * half];
}

/* One of 2^52 evenly spaced values strictly between 0 and 1. */
WKI_INLINE double wki_unit_interval(uint64_t bits) {
    return wki_double_from_bits(wki_double_bits(1) | bits >> 12) - (1 - 0x1p-53);
}

/* log(u) for such a value: n ln 2 + 2 atanh(s), where u = 2^n (1 + s) / (1 - s) and |s| < 0.172. */
WKI_INLINE double wki_unit_log(double u) {
    const double series[] = {2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2};
    const uint64_t root_half = wki_double_bits(M_SQRT1_2);
    uint64_t bits = wki_double_bits(u) + (wki_double_bits(1) - root_half);
    double n = wki_double_from_bits(wki_double_bits(0x1p52) | bits >> 52) - (0x1p52 + 1023);
    double fraction = wki_double_from_bits((bits << 12 >> 12) + root_half);
    double s = (fraction - 1) / (fraction + 1);
    double sum = series[0];
    for (int i = 1; i < 10; i++) {
        sum = sum * (s * s) + series[i];
    }
    return n * M_LN2 + s * sum;
}

/* sin(2 pi turns) for up to a quarter turn either way, by Taylor's series. */
WKI_INLINE double wki_sine_of_turns(double turns) {
    const double factorials[] = {51090942171709440000.0,
                                 121645100408832000.0,
                                 355687428096000.0,
                                 1307674368000.0,
                                 6227020800.0,
                                 39916800,
                                 362880,
                                 5040,
                                 120,
                                 6,
                                 1};
    double x = 2 * M_PI * turns;
    double sum = 1 / factorials[0];
    for (int i = 1; i < 11; i++) {
        sum = 1 / factorials[i] - sum * (x * x);
    }
    return x * sum;
}

/* Any kind of draw but WKI_RANDOM_INTEGER, for one dtype. Values are clamped between two that the dtype holds exactly,
 * so rounding cannot take them outside. */
typedef struct {
    wki_random_args args;
    double lowest, highest;
} wki_real_draw;

/* Elements 2 i and 2 i + 1, before rounding, from the halves of block i. `kind` is the draw's. */
WKI_INLINE void wki_draw_pair(wki_random_kind kind, const wki_real_draw *draw, uint64_t low, uint64_t high,
                              double pair[2]) {
    const double a = draw->args.a;
    const double b = draw->args.b;
    const double u[2] = {wki_unit_interval(low), wki_unit_interval(high)};
    if (kind == WKI_RANDOM_NORMAL) {
        /* Box and Muller's transform, with the angle u[1] folded into the first quarter turn. */
        double radius = b * sqrt(-2 * wki_unit_log(u[0]));
        double to_half = 0.5 - u[1];
        double to_quarter = fabs(to_half) - 0.25;
        pair[0] = a + radius * wki_sine_of_turns(to_quarter);
        pair[1] = a + radius * copysign(wki_sine_of_turns(0.25 - fabs(to_quarter)), to_half);
        return;
    }
    for (int i = 0; i < 2; i++) {
        double value = kind == WKI_RANDOM_UNIFORM       ? a * (1 - u[i]) + b * u[i] /* b - a could overflow */
                       : kind == WKI_RANDOM_EXPONENTIAL ? -wki_unit_log(u[i]) / a
                                                        : (u[i] < a ? 1 : 0);
        value = value < draw->lowest ? draw->lowest : value;
        pair[i] = value > draw->highest ? draw->highest : value;
    }
}

/* The least value of a floating-point dtype that is not below x. For the host. */
static inline double wki_round_up_to(wk_dtype dtype, double x) {
    if (dtype == WK_F64) {
        return x;
    }
    float single = (float)x;
    single = single < x ? nextafterf(single, INFINITY) : single;
    if (dtype == WK_F32) {
        return single;
    }
    return wki_float_from_bits((wki_float_bits(single) + (single > 0 ? 0xFFFFU : 0U)) & 0xFFFF0000U);
}

/* For the host. */
static inline wki_real_draw wki_real_draw_for(const wki_random_args *args, wk_dtype dtype) {
    wki_real_draw draw = {*args, -INFINITY, INFINITY};
    if (args->kind == WKI_RANDOM_EXPONENTIAL) {
        draw.lowest = wki_round_up_to(dtype, DBL_MIN);
    } else if (args->kind == WKI_RANDOM_UNIFORM) {
        draw.lowest = wki_round_up_to(dtype, args->a);
        draw.highest = -wki_round_up_to(dtype, -nextafter(args->b, -INFINITY));
        if (draw.lowest > draw.highest) {
            draw.lowest = draw.highest = args->a;
        }
    }
    return draw;
}

/* Element `index` of a WKI_RANDOM_INTEGER draw. It scales all 128 bits of a block to the range, which leaves a bias
 * below 2^-64 however wide the range is. */
WKI_INLINE int64_t wki_draw_integer(const wki_random_args *args, uint64_t index) {
    wki_philox_block block = wki_philox(args->draw.seed, args->draw.offset, index);
    __uint128_t range = (uint64_t)args->high - (uint64_t)args->low;
    __uint128_t scaled = range * wki_philox_half(block, 1) + (range * wki_philox_half(block, 0) >> 64);
    return (int64_t)((uint64_t)args->low + (uint64_t)(scaled >> 64));
}

#endif
