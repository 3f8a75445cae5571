/* What all loops share: the instruction set's vector type, and sums in a fixed order that vectorise. */
#ifndef WICK_CORE_CPU_LOOPS_VECTOR_H
#define WICK_CORE_CPU_LOOPS_VECTOR_H

#include "core/cpu/kernels.h"

#include WKI_ISA_HEADER

/* Before a loop whose iterations are independent, although what it writes may be the very array that it reads. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Before a short loop over registers. */
#define UNROLLED _Pragma("GCC unroll 16")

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

WKI_INLINE vector vector_of(wki_value value) {
    vector v = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        v[lane] = (wki_wrapping)value;
    }
    return v;
}

/* A compiler may not reorder a floating-point sum, so the loops deal its terms out to this many running sums, enough
 * vectors of them to hide an addition's latency. */
enum { WAYS = 4 * sizeof(vector) / sizeof(wide) };

/* Runs `statement` for each i below `count`, with `way` as i % WAYS. */
#define FOR_EACH_IN_WAYS(count, statement) \
    do { \
        int64_t whole = (count) / WAYS * WAYS; \
        for (int64_t base = 0; base < whole; base += WAYS) { \
            _Pragma("GCC unroll 1") for (int way = 0; way < WAYS; way++) { \
                int64_t i = base + way; \
                statement; \
            } \
        } \
        for (int64_t i = whole; i < (count); i++) { \
            int64_t way = i - whole; \
            statement; \
        } \
    } while (0)

WKI_INLINE wide_wrapping sum_of_ways(wide_wrapping ways[WAYS]) {
    UNROLLED for (int half = WAYS / 2; half > 0; half /= 2) {
        for (int way = 0; way < half; way++) {
            ways[way] += ways[way + half];
        }
    }
    return ways[0];
}

#endif
