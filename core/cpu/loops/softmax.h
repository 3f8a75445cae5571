/* Softmax and its gradient along one line of at least one value. Sums are in float64. */
#ifndef WICK_CORE_CPU_LOOPS_SOFTMAX_H
#define WICK_CORE_CPU_LOOPS_SOFTMAX_H

#include "core/cpu/loops/reductions.h"

/* out = exp(x - shift) * scale. The last vector overlaps the one before it, because a few exponentials on their own
 * take longer than a whole vector of them. */
WKI_INLINE void scaled_exp(wki_value *restrict out, const wki_value *x, int64_t count, wki_value shift,
                           wki_value scale) {
    int64_t whole = count < LANES ? count : count / LANES * LANES;
    for (int64_t i = 0; i < whole; i++) {
        out[i] = WKI_FAST(exp)(x[i] - shift) * scale;
    }
    if (whole < count) {
        NOT_UNROLLED for (int64_t lane = 0; lane < LANES; lane++) {
            out[count - LANES + lane] = WKI_FAST(exp)(x[count - LANES + lane] - shift) * scale;
        }
    }
}

static wki_softmax_terms softmax_terms(const void *values, int64_t count) {
    const wki_value *x = values;
    wki_value max = extreme_of(x, count, true);
    wki_value exponentials[WKI_BLOCK];
    double sum = 0;
    for (int64_t first = 0; first < count; first += WKI_BLOCK) {
        int64_t length = wki_min(WKI_BLOCK, count - first);
        scaled_exp(exponentials, x + first, length, max, 1);
        sum += sum_of(exponentials, length);
    }
    return (wki_softmax_terms){max, log(sum)};
}

static void scaled_softmax(void *out, const void *x, int64_t count, wki_softmax_terms terms, double scale) {
    scaled_exp(out, x, count, (wki_value)terms.max, (wki_value)(scale * exp(-terms.log_sum)));
}

static void softmax(void *destination, const void *values, int64_t count, bool logarithm) {
    wki_value *restrict out = destination;
    const wki_value *x = values;
    if (logarithm) {
        wki_softmax_terms terms = softmax_terms(x, count);
        for (int64_t i = 0; i < count; i++) {
            out[i] = (x[i] - (wki_value)terms.max) - (wki_value)terms.log_sum;
        }
        return;
    }
    scaled_exp(out, x, count, extreme_of(x, count, true), 1);
    wki_value scale = (wki_value)(1 / sum_of(out, count));
    for (int64_t i = 0; i < count; i++) {
        out[i] *= scale;
    }
}

static void softmax_backward(void *destination, const void *upstream, const void *forward, int64_t count,
                             bool logarithm) {
    wki_value *restrict out = destination;
    const wki_value *grad = upstream;
    const wki_value *result = forward;
    if (logarithm) {
        scaled_exp(out, result, count, 0, (wki_value)sum_of(grad, count));
        for (int64_t i = 0; i < count; i++) {
            out[i] = grad[i] - out[i];
        }
        return;
    }
    wki_value dot = (wki_value)sum_terms(add_product, grad, result, count);
    for (int64_t i = 0; i < count; i++) {
        out[i] = (grad[i] - dot) * result[i];
    }
}

#endif
