/* AVX-512, with the F, VL, DQ and BW extensions. isa_portable.h describes each name. */
#ifndef WICK_CORE_CPU_LOOPS_ISA_AVX512_H
#define WICK_CORE_CPU_LOOPS_ISA_AVX512_H

#include <immintrin.h>

#include "core/backend/formulas.h"

typedef wki_wrapping vector __attribute__((vector_size(64)));
enum { LANES = sizeof(vector) / sizeof(wki_value), REGISTERS = 32 };

/* 16 multiply-adds for 10 loads keep two multiply-add units busy. */
enum { TILE_ROWS = 8, TILE_VECTORS = 2 };

/* The intrinsic for the compute type. Integers use the loops of AVX2. */
#if WKI_COMPUTE == WKI_COMPUTE_F32
#define INTRINSIC(name) _mm512_##name##_ps
#else
#define INTRINSIC(name) _mm512_##name##_pd
#endif

WKI_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    return INTRINSIC(fmadd)(a, b, c);
}

WKI_INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << count) - 1);
}

WKI_INLINE vector vector_load_first(const wki_value *values, int64_t count) {
    return INTRINSIC(maskz_loadu)(first_lanes(count), values);
}

WKI_INLINE void vector_store_first(wki_value *values, vector v, int64_t count) {
    INTRINSIC(mask_storeu)(values, first_lanes(count), v);
}

enum { STRIP = LANES / 2, QUARTER = LANES / 4 };

/* Transposes the square in each quarter of QUARTER vectors, whose halves are rows QUARTER apart. */
WKI_INLINE void transpose_quarters(__m512 turned[QUARTER], const wki_value *rows, int64_t pitch) {
    __m512 pairs[QUARTER];
    for (int row = 0; row < QUARTER; row++) {
        __m512 first = _mm512_castps256_ps512(_mm256_loadu_ps((const float *)&rows[row * pitch]));
        pairs[row] = _mm512_insertf32x8(first, _mm256_loadu_ps((const float *)&rows[(row + QUARTER) * pitch]), 1);
    }
#if WKI_COMPUTE == WKI_COMPUTE_F32
    __m512 low[] = {_mm512_unpacklo_ps(pairs[0], pairs[1]), _mm512_unpacklo_ps(pairs[2], pairs[3])};
    __m512 high[] = {_mm512_unpackhi_ps(pairs[0], pairs[1]), _mm512_unpackhi_ps(pairs[2], pairs[3])};
    turned[0] = _mm512_shuffle_ps(low[0], low[1], 0x44);
    turned[1] = _mm512_shuffle_ps(low[0], low[1], 0xEE);
    turned[2] = _mm512_shuffle_ps(high[0], high[1], 0x44);
    turned[3] = _mm512_shuffle_ps(high[0], high[1], 0xEE);
#else
    turned[0] = _mm512_shuffle_ps(pairs[0], pairs[1], 0x44);
    turned[1] = _mm512_shuffle_ps(pairs[0], pairs[1], 0xEE);
#endif
}

WKI_INLINE void vector_transpose(vector columns[STRIP], const wki_value *rows, int64_t pitch) {
    __m512 upper[QUARTER];
    __m512 lower[QUARTER];
    transpose_quarters(upper, rows, pitch);
    transpose_quarters(lower, rows + STRIP * pitch, pitch);
    for (int column = 0; column < QUARTER; column++) {
        columns[column] = (vector)_mm512_shuffle_f32x4(upper[column], lower[column], 0x88);
        columns[column + QUARTER] = (vector)_mm512_shuffle_f32x4(upper[column], lower[column], 0xDD);
    }
}

#endif
