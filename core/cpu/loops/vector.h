/* What all loops share: the instruction set's vector type, and sums in a fixed order that vectorise. */
#ifndef WICK_CORE_CPU_LOOPS_VECTOR_H
#define WICK_CORE_CPU_LOOPS_VECTOR_H

#include "core/cpu/kernels.h"

#include WKI_ISA_HEADER

/* Before a loop whose iterations are independent, although what it writes may be the very array that it reads. */
#ifdef __clang__
/* Not every such loop can be vectorised: some call the C library, and sanitizers put calls in all. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Before a short loop over registers. Given a count, clang would unroll it before inlining has made its length a
 * constant, and leave the registers in memory. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#if WKI_COMPUTE_IS_REAL
typedef double wide, wide_wrapping;
#else
typedef int64_t wide;
typedef uint64_t wide_wrapping;
#endif

WKI_INLINE vector vector_load(const wki_value *values) {
    vector v;
    memcpy(&v, values, sizeof v);
    return v;
}

WKI_INLINE void vector_store(wki_value *values, vector v) {
    memcpy(values, &v, sizeof v);
}

/* Subtracting 0 changes no value, not even -0, so only the broadcast remains. */
WKI_INLINE vector vector_of(wki_value value) {
    return (wki_wrapping)value - (vector){0};
}

/* A compiler may not reorder a floating-point sum, so the loops deal its terms out to this many running sums, enough
 * vectors of them to hide an addition's latency. */
enum { WAYS = 4 * sizeof(vector) / sizeof(wide) };

/* Keeps a loop over the ways whole until it is vectorised. */
#define NOT_UNROLLED _Pragma("GCC unroll 1")

WKI_INLINE wide_wrapping sum_of_ways(wide_wrapping ways[WAYS]) {
    UNROLLED for (int half = WAYS / 2; half > 0; half /= 2) {
        for (int way = 0; way < half; way++) {
            ways[way] += ways[way + half];
        }
    }
    return ways[0];
}

/* Returns `sum` with the term for x and y added. */
typedef wide_wrapping term_adder(wide_wrapping sum, wki_value x, wki_value y);

WKI_INLINE wide_wrapping sum_terms(term_adder *add, const wki_value *x, const wki_value *y, int64_t count) {
    wide_wrapping sum = 0;
    int64_t i = 0;
    if (count >= WAYS) {
        wide_wrapping ways[WAYS] = {0};
        for (; i + WAYS <= count; i += WAYS) {
            NOT_UNROLLED for (int way = 0; way < WAYS; way++) {
                ways[way] = add(ways[way], x[i + way], y[i + way]);
            }
        }
        sum = sum_of_ways(ways);
    }
    for (; i < count; i++) {
        sum = add(sum, x[i], y[i]);
    }
    return sum;
}

/* Rows that are summed into one go a few at a time, so that the sums are loaded and stored less often. */
enum { ROWS_AT_ONCE = 4 };

#endif
