/* NEON, which every 64-bit Arm processor has. isa_portable.h describes each name. */
#ifndef WICK_CORE_CPU_LOOPS_ISA_NEON_H
#define WICK_CORE_CPU_LOOPS_ISA_NEON_H

#include <arm_neon.h>

#include "core/backend/formulas.h"

typedef wki_wrapping vector __attribute__((vector_size(16)));
enum { LANES = sizeof(vector) / sizeof(wki_value), REGISTERS = 32 };

/* 16 independent sums keep four multiply-add units busy through a latency of 4 cycles. */
enum { TILE_ROWS = 8, TILE_VECTORS = 2 };

/* The intrinsic for the compute type. Integers use the portable loops, as NEON multiplies none of 64 bits. */
#if WKI_COMPUTE == WKI_COMPUTE_F32
#define INTRINSIC(name) v##name##q_f32
#else
#define INTRINSIC(name) v##name##q_f64
#endif

WKI_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    return INTRINSIC(fma)(c, a, b);
}

/* NEON has no masks, so a part of a vector moves a lane at a time. */
WKI_INLINE vector vector_load_first(const wki_value *values, int64_t count) {
    if (count == LANES) {
        return INTRINSIC(ld1)(values);
    }
    vector v = {0};
    for (int lane = 0; lane < LANES - 1 && lane < count; lane++) {
        v[lane] = values[lane];
    }
    return v;
}

WKI_INLINE void vector_store_first(wki_value *values, vector v, int64_t count) {
    if (count == LANES) {
        INTRINSIC(st1)(values, v);
        return;
    }
    for (int lane = 0; lane < LANES - 1 && lane < count; lane++) {
        values[lane] = v[lane];
    }
}

enum { STRIP = LANES };
WKI_INLINE void vector_transpose(vector columns[STRIP], const wki_value *rows, int64_t pitch) {
    vector row[LANES];
    for (int i = 0; i < LANES; i++) {
        row[i] = INTRINSIC(ld1)(&rows[i * pitch]);
    }
#if WKI_COMPUTE == WKI_COMPUTE_F32
    vector low[] = {vzip1q_f32(row[0], row[2]), vzip1q_f32(row[1], row[3])};
    vector high[] = {vzip2q_f32(row[0], row[2]), vzip2q_f32(row[1], row[3])};
    columns[0] = vzip1q_f32(low[0], low[1]);
    columns[1] = vzip2q_f32(low[0], low[1]);
    columns[2] = vzip1q_f32(high[0], high[1]);
    columns[3] = vzip2q_f32(high[0], high[1]);
#else
    columns[0] = vzip1q_f64(row[0], row[1]);
    columns[1] = vzip2q_f64(row[0], row[1]);
#endif
}

#endif
