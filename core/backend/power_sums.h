/* Putting a p-norm together from parts with no overflow or underflow on the way, for host and device code alike. */
#ifndef WICK_CORE_BACKEND_POWER_SUMS_H
#define WICK_CORE_BACKEND_POWER_SUMS_H

#include <float.h>
#include <wick/base.h>

#include "core/backend/scalars.h"

/* Some elements' sum of |x|^p, as scale^p * sum. Scaling by the magnitude that counts most, the largest for a positive
 * p and the smallest for a negative one, keeps each term within 1. If that magnitude is 0, infinite or NaN, or p is
 * infinite, it is the norm by itself. */
typedef struct {
    double scale, sum;
} wki_power_sum;

WKI_INLINE bool wki_is_ordinary(double magnitude) {
    return magnitude > 0 && magnitude < HUGE_VAL;
}

/* (magnitude / scale)^p. With a small p the power of a ratio that is out of range need not be. */
WKI_INLINE double wki_scaled_power(double magnitude, double scale, double p) {
    double ratio = magnitude / scale;
    if (ratio >= DBL_MIN && ratio <= DBL_MAX) {
        return p == 2 ? ratio * ratio : pow(ratio, p);
    }
    return exp(p * (log(magnitude) - log(scale)));
}

WKI_INLINE bool wki_counts_more(double magnitude, double other, double p) {
    return isnan(magnitude) || (p > 0 ? magnitude > other : magnitude < other);
}

WKI_INLINE wki_power_sum wki_merge_sums(wki_power_sum a, wki_power_sum b, double p) {
    if (a.scale == b.scale) {
        a.sum += b.sum;
        return a;
    }
    wki_power_sum lead = wki_counts_more(b.scale, a.scale, p) ? b : a;
    wki_power_sum rest = wki_counts_more(b.scale, a.scale, p) ? a : b;
    if (rest.sum != 0 && wki_is_ordinary(lead.scale) && isfinite(p)) {
        lead.sum += rest.sum * wki_scaled_power(rest.scale, lead.scale, p);
    }
    return lead;
}

WKI_INLINE wki_power_sum wki_empty_sum(double p) {
    wki_power_sum empty = {p < 0 ? HUGE_VAL : p == 0, 0};
    return empty;
}

/* For these, the terms are first summed as they are. With p of 0, a term is 1 unless the element is zero. */
WKI_INLINE bool wki_sums_unscaled(double p) {
    return p == 0 || p == 1 || p == 2;
}

/* Whether such a sum will do. Only the squares of float64 can leave float64's range. Within these bounds, those that
 * underflowed do not count, and the sum of all such sums cannot overflow. */
WKI_INLINE bool wki_is_safe_sum(double sum, double p, wk_dtype dtype) {
    return p != 2 || dtype != WK_F64 || (sum > 0x1p-900 && sum < 0x1p900);
}

/* Zeros must not set the scale for tiny elements elsewhere. */
WKI_INLINE wki_power_sum wki_unscaled_sum(double sum, double p) {
    wki_power_sum unscaled = {1, sum};
    return sum == 0 ? wki_empty_sum(p) : unscaled;
}

WKI_INLINE double wki_norm_of(wki_power_sum total, double p) {
    if (p == 0) {
        return total.sum;
    }
    if (!wki_is_ordinary(total.scale) || isinf(p)) {
        return total.scale;
    }
    if (p == 1 || p == 2) {
        return total.scale * (p == 1 ? total.sum : sqrt(total.sum));
    }
    double root = pow(total.sum, 1 / p);
    return root >= DBL_MIN && root <= DBL_MAX ? total.scale * root : exp(log(total.scale) + log(total.sum) / p);
}

#endif
