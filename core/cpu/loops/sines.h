/* The sine and the cosine, to the bounds of float_math.h. They compute in float64, which a GPU would be slow at, and
 * leave huge angles to the C library, so they are a loop of the CPU's own and no formula. */
#ifndef WICK_CORE_CPU_LOOPS_SINES_H
#define WICK_CORE_CPU_LOOPS_SINES_H

#include "core/cpu/loops/lanewise.h"

/* Whether the angle has so few quarter turns that their products with 32 bits of pi / 2 are exact. */
WKI_INLINE bool is_moderate(wki_value angle) {
    return WKI_LIBM(fabs)(angle) < 1 << 20;
}

/* |x| = n * pi / 2 + r, with n whole and |r| <= pi / 4. Then n picks the sine or the cosine of r, and its sign. */
WKI_INLINE wki_value moderate_sine(double x, bool is_cosine) {
    /* (sin(r) / r - 1) / r^2 and (cos(r) - 1 + r^2 / 2) / r^4, in r^2 */
    const double sine_fit[] = {1.591810123027412e-10,  -2.5051131455427946e-08, 2.755731610068303e-06,
                               -0.0001984126983675497, 0.008333333333330946,    -0.16666666666666666};
    const double cosine_fit[] = {-1.1382614868556325e-11, 2.0876146024689747e-09, -2.7557317270560326e-07,
                                 2.4801587298763433e-05,  -0.0013888888888887395, 0.041666666666666664};
    const double quarter_turn[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
    /* From 2^20 to 2^21, the last 32 bits are the fraction. */
    uint64_t whole = wki_double_bits(WKI_FMA(fabs(x), M_2_PI, 0x1p20 + 0.5)) >> 32;
    double n = wki_double_from_bits(whole << 32) - 0x1p20;
    double first = WKI_FMA(n, -quarter_turn[0], fabs(x));
    double second = WKI_FMA(n, -quarter_turn[1], first);
    double r = WKI_FMA(n, -quarter_turn[2], second);
    double square = r * r;
    double sine = r * square * wki_polynomial(square, sine_fit, 6);
    double cosine = square * WKI_FMA(square, wki_polynomial(square, cosine_fit, 6), -0.5);
    if (WKI_COMPUTE == WKI_COMPUTE_F64) {
        /* What rounding r lost, and the last part of pi / 2. */
        double lost = WKI_FMA(n, -quarter_turn[1], first - second) + WKI_FMA(n, -quarter_turn[2], second - r);
        lost = WKI_FMA(n, -quarter_turn[3], lost);
        sine += lost;
        cosine = WKI_FMA(-r, lost, cosine);
    }
    /* A cosine is the sine a quarter turn on, and only the sine is odd. */
    uint64_t quadrant = whole + (is_cosine ? 1 : 0);
    double value = (quadrant & 1) != 0 ? 1 + cosine : r + sine;
    return (wki_value)(((quadrant & 2) != 0 ? -value : value) * (is_cosine ? 1 : copysign(1, x)));
}

/* `count` is a multiple of LANES. */
static void map_sines(wki_value *out, const wki_value *x, int64_t count, bool is_cosine) {
    wki_value sines[WKI_BLOCK];
    for (int64_t first = 0; first < count; first += WKI_BLOCK) {
        int64_t length = wki_min(WKI_BLOCK, count - first) / LANES * LANES;
        int huge = 0;
        for (int64_t i = 0; i < length; i++) {
            sines[i] = moderate_sine(x[first + i], is_cosine);
        }
        for (int64_t i = 0; i < length; i++) {
            huge += !is_moderate(x[first + i]);
        }
        for (int64_t i = 0; i < length && huge > 0; i++) {
            if (!is_moderate(x[first + i])) {
                sines[i] = (is_cosine ? wki_formula_cos : wki_formula_sin)(x[first + i], 0, 0, 0);
            }
        }
        memcpy(out + first, sines, (size_t)length * sizeof *out);
    }
}

#endif
