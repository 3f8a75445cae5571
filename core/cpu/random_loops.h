/* The vector loops that draw random numbers. `first` is the first element's position in its draw. */
#ifndef WICK_CORE_CPU_RANDOM_LOOPS_H
#define WICK_CORE_CPU_RANDOM_LOOPS_H

#include "core/backend/distributions.h"
#include "core/backend/dropout.h"
#include "core/cpu/isa.h"

typedef struct {
    /* In the float64 table only. `first` is even, and `out` has room for WKI_BLOCK values, which `count` is at most. */
    void (*reals)(double *out, const wki_real_draw *draw, int64_t first, int64_t count);
    /* As backend/dropout.h defines it. `out` may be `in`. */
    void (*dropout)(void *out, const void *in, wki_draw draw, int64_t first, int64_t count, uint32_t threshold,
                    double scale);
} wki_random_loops;
WKI_DECLARE_LOOPS(random)

#endif
