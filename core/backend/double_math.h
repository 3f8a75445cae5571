/* The functions of float_math.h in float64, by the same methods and to the same bound of 2 units in the last place.
 * The coefficients interpolate at Chebyshev's points on the ranges given. */
#ifndef WICK_CORE_BACKEND_DOUBLE_MATH_H
#define WICK_CORE_BACKEND_DOUBLE_MATH_H

#include "core/backend/float_math.h"

/* ln 2 in two parts. The first is so short that its product with any exponent is exact. */
#define WKI_LN2_HEAD 0.6931471803691238
#define WKI_LN2_TAIL 1.9082149292705877e-10

/* An even number of coefficients, from the highest power down. Odd and even powers make a chain each, since one chain
 * of this length would keep the processor waiting. */
WKI_INLINE double wki_polynomial(double x, const double *coefficients, int count) {
    double odd = coefficients[0];
    double even = coefficients[1];
    for (int i = 2; i < count; i += 2) {
        odd = WKI_FMA(odd, x * x, coefficients[i]);
        even = WKI_FMA(even, x * x, coefficients[i + 1]);
    }
    return WKI_FMA(odd, x, even);
}

/* The lesser of |x| and `limit`, which a NaN gives too. */
WKI_INLINE double wki_bounded_size(double x, double limit) {
    int64_t size = (int64_t)wki_double_bits(fabs(x));
    int64_t most = (int64_t)wki_double_bits(limit);
    return wki_double_from_bits((uint64_t)(size < most ? size : most));
}

/* exp(x) = 2^n * the result, with n whole. *exponent gets n + bias, which must be from 0 to 4095. */
WKI_INLINE double wki_reduced_exp(double x, int bias, uint64_t *exponent) {
    /* (exp(r) - 1 - r) / r^2, for |r| <= ln 2 / 2 */
    const double fit[] = {2.510038549551032e-08,  2.7620088445409746e-07, 2.7557268459997064e-06,
                          2.4801521295954376e-05, 0.00019841269863053618, 0.0013888888917213717,
                          0.008333333333330062,   0.04166666666662413,    0.16666666666666669,
                          0.5000000000000001};
    /* From 4096 to 8192, the last 40 bits are the fraction. */
    uint64_t whole = wki_double_bits(WKI_FMA(x, M_LOG2E, 4096.5 + bias)) >> 40;
    double n = wki_double_from_bits(whole << 40) - (4096 + bias);
    double r = WKI_FMA(n, -WKI_LN2_TAIL, WKI_FMA(n, -WKI_LN2_HEAD, x));
    *exponent = whole & 4095;
    return 1 + WKI_FMA(r * r, wki_polynomial(r, fit, 10), r);
}

WKI_INLINE double wki_exp(double x) {
    uint64_t exponent = 0;
    double value = wki_reduced_exp(copysign(wki_bounded_size(x, 746), x), 2 * 1023, &exponent);
    uint64_t half = exponent >> 1;
    value = value * wki_double_from_bits(half << 52) * wki_double_from_bits((exponent - half) << 52);
    return isnan(x) ? x : value;
}

WKI_INLINE double wki_decay_above(double x, int halvings) {
    uint64_t exponent = 0;
    double unit = wki_double_from_bits((uint64_t)(2 * 1023 - halvings) << 52);
    double value = wki_reduced_exp(-wki_bounded_size(x, halvings * M_LN2), halvings, &exponent) * unit;
    value *= wki_double_from_bits(exponent << 52);
    return isnan(x) ? x : value;
}

WKI_INLINE double wki_decay(double x) {
    return wki_decay_above(x, 1100);
}

WKI_INLINE double wki_softmax_weight(double x) {
    return wki_decay_above(x, 900);
}

/* With s = f / (2 + f), log(1 + f) = 2 atanh(s), whose series is the shorter. */
WKI_INLINE double wki_log(double x) {
    /* (2 atanh(s) / s - 2) / s^2 in s^2 */
    const double fit[] = {0.13086767009948175, 0.13268759668560612, 0.15386240205813478, 0.18181795630884753,
                          0.2222222239180047,  0.2857142857080323,  0.4000000000000088,  0.6666666666666666};
    const double two_to_52 = 4503599627370496.0;
    const uint64_t root_half = wki_double_bits(M_SQRT1_2);
    uint64_t bits = wki_double_bits(x < DBL_MIN ? x * two_to_52 : x) + (wki_double_bits(1) - root_half);
    /* Few processors convert vectors of 64-bit integers, but the last bits of 2^52 count in ones. */
    double n = wki_double_from_bits(wki_double_bits(two_to_52) | bits >> 52) - two_to_52;
    n -= x < DBL_MIN ? 1023.0 + 52.0 : 1023.0;
    double f = wki_double_from_bits((bits << 12 >> 12) + root_half) - 1;
    double s = f / (2 + f);
    double tail = WKI_FMA(s, WKI_FMA(s * s, wki_polynomial(s * s, fit, 8), -f), n * WKI_LN2_TAIL);
    double value = WKI_FMA(n, WKI_LN2_HEAD, f + tail);
    value = x < INFINITY ? value : x;
    value = x == 0 ? -INFINITY : value;
    return x < 0 ? NAN : value;
}

WKI_INLINE double wki_log1p(double x) {
    double sum = 1 + x;
    double lost = (x - (sum - 1)) / sum;
    double value = wki_log(sum) + (isnan(lost) ? 0 : lost);
    return x == 0 ? x : value;
}

WKI_INLINE double wki_tanh(double x) {
    /* (tanh(x) / x - 1) / x^2 in x^2, up to 0.625 */
    const double fit[] = {6.485163482793113e-06, -3.12011014257974e-05,  9.257116129556769e-05, -0.0002375906496055562,
                          0.0005896606577757043, -0.0014557754120478055, 0.0035921217511549622, -0.008863235103240878,
                          0.021869488519008305,  -0.05396825396789699,   0.13333333333333042,   -0.3333333333333333};
    double size = fabs(x);
    double small = WKI_FMA(size, x * x * wki_polynomial(x * x, fit, 12), size);
    double decay = wki_decay_above(2 * x, 64);
    return copysign(size < 0.625 ? small : 1 - 2 * decay / (1 + decay), x);
}

WKI_INLINE double wki_scaled_normal_tail(double x) {
    /* That times |x| + 5, in (|x| - 5) / (|x| + 5), up to |x| = 39, where the exponential is 0. */
    const double fit[] = {
        2.224938767716443e-09, 7.630410417873182e-09,  -1.0618274174239376e-08, -6.667529339227571e-08,
        4.375841598285575e-08, 4.3443907263764586e-07, -3.374965203524632e-07,  -2.7703209441469523e-06,
        3.981182741532577e-06, 1.668170360977268e-05,  -4.9762853165030135e-05, -5.937586616736071e-05,
        0.000544899062695852,  -0.0007978693748911934, -0.002993376769094473,   0.020795066797569855,
        -0.06911863870647982,  0.1650203661705007,     -0.3135331566712971,     0.49530561596997413,
        -0.6653825028900567,   0.769193049750063};
    double t = 1 / (fabs(x) + 5);
    return t * wki_polynomial(WKI_FMA(t, -10.0, 1.0), fit, 22);
}

WKI_INLINE double wki_erf(double x) {
    /* erf(x) / x - 1 in x^2, up to 1 */
    const double fit[] = {-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                          1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
                          -0.0008548325975389692, 0.0052239776071164225,  -0.02686617064323777,
                          0.11283791670945006,    -0.37612638903183543,   0.12837916709551256};
    double size = fabs(x);
    double small = WKI_FMA(size, wki_polynomial(x * x, fit, 12), size);
    double large = WKI_FMA(-2 * wki_decay_above(x * x, 64), wki_scaled_normal_tail(M_SQRT2 * x), 1.0);
    return copysign(size < 1 ? small : large, x);
}

#endif
