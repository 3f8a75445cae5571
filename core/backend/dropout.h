/* The back-end table's kernel for dropout, and the rule that gives every device the same mask. */
#ifndef WICK_CORE_BACKEND_DROPOUT_H
#define WICK_CORE_BACKEND_DROPOUT_H

#include "core/backend/backend.h"
#include "core/backend/philox.h"

/* Element i of a draw, in row-major order, is kept if word i % 4 of wki_philox(seed, offset, i / 4) is at least this.
 */
WKI_INLINE uint32_t wki_dropout_threshold(double p) {
    return p < 1 ? (uint32_t)(p * 0x1p32) : UINT32_MAX;
}

/* What a kept element is multiplied by, in the compute type. The others are multiplied by 0, so a NaN stays. */
WKI_INLINE double wki_dropout_scale(double p) {
    return p < 1 ? 1 / (1 - p) : 0;
}

typedef struct wki_dropout_kernels {
    /* The arrays have one shape and floating-point dtype, and `out` may be `in` itself. It is its own backward. */
    wk_status (*dropout)(const wki_array *out, const wki_array *in, wki_draw draw, double p);
} wki_dropout_kernels;

#endif
