/* Working on runs of any length a whole vector at a time. A compiler's own loop for the last few values takes as long
 * as many vectors, and triples the code. */
#ifndef WICK_CORE_CPU_LOOPS_LANEWISE_H
#define WICK_CORE_CPU_LOOPS_LANEWISE_H

#include "core/cpu/loops/vector.h"

/* Becomes one pass over a vector. */
#define EACH_LANE NOT_UNROLLED for (int lane = 0; lane < LANES; lane++)

WKI_INLINE vector vector_map(wki_value (*function)(wki_value x), vector v) {
    wki_value lanes[LANES];
    vector_store(lanes, v);
    EACH_LANE {
        lanes[lane] = function(lanes[lane]);
    }
    return vector_load(lanes);
}

/* b wherever either is NaN. */
WKI_INLINE vector vector_larger(vector a, vector b) {
    wki_value x[LANES];
    wki_value y[LANES];
    wki_value larger[LANES];
    vector_store(x, a);
    vector_store(y, b);
    EACH_LANE {
        larger[lane] = x[lane] > y[lane] ? x[lane] : y[lane];
    }
    return vector_load(larger);
}

/* The first `count` lanes of a, and the rest of b. */
WKI_INLINE vector vector_splice(vector a, vector b, int64_t count) {
    static const wki_value places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    _Static_assert(sizeof places >= sizeof(vector), "every lane needs its place");
    typedef __typeof__(a < b) mask;
    mask is_first = vector_load(places) < vector_of((wki_value)count);
    return (vector)(((mask)a & is_first) | ((mask)b & ~is_first));
}

/* The next vector of a run that has `left` values to go. A whole one goes with no mask, which can be slow. */
WKI_INLINE vector vector_load_next(const wki_value *values, int64_t left) {
    return __builtin_expect(left >= LANES, 1) ? vector_load(values) : vector_load_first(values, left);
}

WKI_INLINE vector vector_load_padded(const wki_value *values, int64_t left, wki_value padding) {
    return __builtin_expect(left >= LANES, 1)
               ? vector_load(values)
               : vector_splice(vector_load_first(values, left), vector_of(padding), left);
}

WKI_INLINE void vector_store_next(wki_value *values, vector v, int64_t left) {
    if (__builtin_expect(left >= LANES, 1)) {
        vector_store(values, v);
    } else {
        vector_store_first(values, v, left);
    }
}

/* Lane by lane, the other half of each group of 2 * `half` lanes. */
WKI_INLINE vector swap_halves(vector v, int half) {
    vector swapped = v;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        swapped[lane] = v[lane ^ half];
    }
    return swapped;
}

WKI_INLINE wki_value largest_lane(vector v) {
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        v = vector_larger(v, swap_halves(v, half));
    }
    return (wki_value)v[0];
}

WKI_INLINE wki_value sum_of_lanes(vector v) {
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        v += swap_halves(v, half);
    }
    return (wki_value)v[0];
}

/* A float64 for each lane. */
typedef double wide_vector __attribute__((vector_size(sizeof(vector))));
enum { WIDE_LANES = sizeof(wide_vector) / sizeof(double) };
typedef struct {
    wide_vector parts[LANES / WIDE_LANES];
} wide_lanes;

WKI_INLINE void add_widened(wide_lanes *sums, vector v) {
    wki_value lanes[LANES];
    double widened[LANES];
    vector_store(lanes, v);
    EACH_LANE {
        widened[lane] = (double)lanes[lane];
    }
    UNROLLED for (size_t part = 0; part < LANES / WIDE_LANES; part++) {
        wide_vector terms;
        memcpy(&terms, &widened[part * WIDE_LANES], sizeof terms);
        sums->parts[part] += terms;
    }
}

WKI_INLINE double total_of(wide_lanes sums) {
    UNROLLED for (int part = 1; part < LANES / WIDE_LANES; part++) {
        sums.parts[0] += sums.parts[part];
    }
    double lanes[WIDE_LANES];
    memcpy(lanes, sums.parts, sizeof lanes);
    UNROLLED for (int half = WIDE_LANES / 2; half > 0; half /= 2) {
        UNROLLED for (int lane = 0; lane < half; lane++) {
            lanes[lane] += lanes[lane + half];
        }
    }
    return lanes[0];
}

#endif
