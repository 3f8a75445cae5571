/* Portable C: 16-byte vectors, which the compiler maps to whatever the baseline processor has. */
#ifndef WICK_CORE_CPU_LOOPS_ISA_PORTABLE_H
#define WICK_CORE_CPU_LOOPS_ISA_PORTABLE_H

#include "core/backend/formulas.h"

typedef wki_wrapping vector __attribute__((vector_size(16)));
/* The values in a vector, and the vectors that a loop can keep out of memory. */
enum { LANES = sizeof(vector) / sizeof(wki_value), REGISTERS = 16 };

/* Convolution's tile: 12 sums, 2 vectors of b, 1 of a and 1 product fill 16 registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

/* It rounds as WKI_MULTIPLY_ADD does, so that a value has the same bits in a loop's tail as in a whole vector. */
WKI_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
#if WKI_HAS_FMA && WKI_COMPUTE_IS_REAL
    for (int lane = 0; lane < LANES; lane++) {
        c[lane] = WKI_MULTIPLY_ADD(a[lane], b[lane], c[lane]);
    }
    return c;
#else
    return a * b + c;
#endif
}

/* These touch the memory of the first `count` lanes only, from 0 to LANES of them. The other lanes load as 0. */
WKI_INLINE vector vector_load_first(const wki_value *values, int64_t count) {
    vector v = {0};
    for (int lane = 0; lane < LANES; lane++) {
        v[lane] = lane < count ? (wki_wrapping)values[lane] : 0;
    }
    return v;
}

WKI_INLINE void vector_store_first(wki_value *values, vector v, int64_t count) {
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < count) {
            values[lane] = (wki_value)v[lane];
        }
    }
}

/* Turns LANES rows of STRIP values into STRIP vectors. */
enum { STRIP = 2 };
WKI_INLINE void vector_transpose(vector columns[STRIP], const wki_value *rows, int64_t pitch) {
    for (int column = 0; column < STRIP; column++) {
        vector values = {0};
        for (int row = 0; row < LANES; row++) {
            values[row] = (wki_wrapping)rows[row * pitch + column];
        }
        columns[column] = values;
    }
}

#endif
