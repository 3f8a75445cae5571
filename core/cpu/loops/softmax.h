/* Softmax and its gradient along one line of at least one value. Sums are in float64. */
#ifndef WICK_CORE_CPU_LOOPS_SOFTMAX_H
#define WICK_CORE_CPU_LOOPS_SOFTMAX_H

#include "core/cpu/loops/lanewise.h"
#include "core/cpu/loops/reductions.h"

#define EACH_VECTOR for (int64_t i = 0; i < count; i += LANES)

/* A NaN may go unnoticed, and spreads through the sum instead. */
WKI_INLINE wki_value largest_of(const wki_value *x, int64_t count) {
    vector largest = vector_of((wki_value)-INFINITY);
    EACH_VECTOR {
        largest = vector_larger(largest, vector_load_padded(x + i, count - i, (wki_value)-INFINITY));
    }
    return largest_lane(largest);
}

/* Each step waits for the one before it, so it is taken for all rows before the next: they overlap in time. */
static void softmax_terms(double *maxes, double *sums, const void *values, int64_t rows, int64_t count) {
    const wki_value *x = values;
    for (int64_t row = 0; row < rows; row++) {
        maxes[row] = largest_of(x + row * count, count);
    }
    for (int64_t row = 0; row < rows; row++, x += count) {
        wki_value max = (wki_value)maxes[row];
        wide_lanes sum = {{{0}}};
        EACH_VECTOR {
            vector gaps = vector_load_padded(x + i, count - i, (wki_value)-INFINITY) - max;
            add_widened(&sum, vector_map(WKI_FAST(softmax_weight), gaps));
        }
        sums[row] = total_of(sum);
    }
}

static void scaled_weights(void *destination, const void *values, int64_t rows, int64_t count, const double *maxes,
                           const double *factors) {
    wki_value *out = destination;
    const wki_value *x = values;
    for (int64_t row = 0; row < rows; row++, x += count, out += count) {
        wki_value max = (wki_value)maxes[row];
        wki_value factor = (wki_value)factors[row];
        EACH_VECTOR {
            vector weights = vector_map(WKI_FAST(softmax_weight), vector_load_next(x + i, count - i) - max);
            vector_store_next(out + i, weights * factor, count - i);
        }
    }
}

static void log_softmax(wki_value *out, const wki_value *x, int64_t count) {
    double max;
    double sum;
    softmax_terms(&max, &sum, x, 1, count);
    wki_value log_sum = (wki_value)log(sum);
    EACH_VECTOR {
        vector_store_next(out + i, (vector_load_next(x + i, count - i) - (wki_value)max) - log_sum, count - i);
    }
}

static void softmax(void *destination, const void *values, int64_t count, bool logarithm) {
    wki_value *out = destination;
    const wki_value *x = values;
    if (logarithm) {
        log_softmax(out, x, count);
        return;
    }
    wki_value max = largest_of(x, count);
    wide_lanes sums = {{{0}}};
    vector weights = {0};
    /* The last vector waits in its register, since a part of one is slow to read back. */
    int64_t last = (count - 1) / LANES * LANES;
    EACH_VECTOR {
        weights = vector_map(WKI_FAST(decay), vector_load_padded(x + i, count - i, (wki_value)-INFINITY) - max);
        add_widened(&sums, weights);
        if (i < last) {
            vector_store(out + i, weights);
        }
    }
    wki_value scale = (wki_value)(1 / total_of(sums));
    for (int64_t i = 0; i < last; i += LANES) {
        vector_store(out + i, vector_load(out + i) * scale);
    }
    vector_store_next(out + last, weights * scale, count - last);
}

static void softmax_backward(void *destination, const void *upstream, const void *forward, int64_t count,
                             bool logarithm) {
    wki_value *out = destination;
    const wki_value *grad = upstream;
    const wki_value *result = forward;
    wide_lanes sums = {{{0}}};
    EACH_VECTOR {
        vector g = vector_load_next(grad + i, count - i);
        add_widened(&sums, logarithm ? g : g * vector_load_next(result + i, count - i));
    }
    wki_value sum = (wki_value)total_of(sums);
    EACH_VECTOR {
        vector g = vector_load_next(grad + i, count - i);
        vector y = vector_load_next(result + i, count - i);
        vector_store_next(out + i, logarithm ? g - vector_map(WKI_FAST(decay), y) * sum : (g - sum) * y, count - i);
    }
}

#endif
