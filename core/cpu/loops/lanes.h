/* Adding up one vector, for the loops whose sums are too short to deal out to ways. */
#ifndef WICK_CORE_CPU_LOOPS_LANES_H
#define WICK_CORE_CPU_LOOPS_LANES_H

#include "core/cpu/loops/vector.h"

WKI_INLINE wki_value sum_of_lanes(vector v) {
    wki_value lanes[LANES];
    vector_store(lanes, v);
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED for (int lane = 0; lane < half; lane++) {
            lanes[lane] += lanes[lane + half];
        }
    }
    return lanes[0];
}

#endif
