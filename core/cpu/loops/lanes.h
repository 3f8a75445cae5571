/* Adding up one vector, for the loops whose sums are too short to deal out to ways. */
#ifndef WICK_CORE_CPU_LOOPS_LANES_H
#define WICK_CORE_CPU_LOOPS_LANES_H

#include "core/cpu/loops/vector.h"

WKI_INLINE wki_value sum_of_lanes(vector v) {
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        vector swapped = v;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            swapped[lane] = v[lane ^ half];
        }
        v += swapped;
    }
    return (wki_value)v[0];
}

#endif
