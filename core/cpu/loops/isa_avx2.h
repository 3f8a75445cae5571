/* AVX2 with FMA. isa_portable.h describes each name. */
#ifndef WICK_CORE_CPU_LOOPS_ISA_AVX2_H
#define WICK_CORE_CPU_LOOPS_ISA_AVX2_H

#include <immintrin.h>

#include "core/backend/formulas.h"

typedef wki_wrapping vector __attribute__((vector_size(32)));
enum { LANES = sizeof(vector) / sizeof(wki_value), REGISTERS = 16 };

/* 12 independent sums keep two multiply-add units busy through a latency of up to 6 cycles. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

WKI_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
#if WKI_COMPUTE == WKI_COMPUTE_F32
    return _mm256_fmadd_ps(a, b, c);
#elif WKI_COMPUTE == WKI_COMPUTE_F64
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

WKI_INLINE __m256i first_lanes(int64_t count) {
    const int words = (int)count * (int)(sizeof(wki_value) / sizeof(float));
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

WKI_INLINE vector vector_load_first(const wki_value *values, int64_t count) {
    return (vector)_mm256_maskload_ps((const float *)values, first_lanes(count));
}

WKI_INLINE void vector_store_first(wki_value *values, vector v, int64_t count) {
    _mm256_maskstore_ps((float *)values, first_lanes(count), (__m256)v);
}

/* Loading two rows into the halves of a vector saves the slow shuffles from half to half. */
enum { STRIP = LANES / 2 };
WKI_INLINE void vector_transpose(vector columns[STRIP], const wki_value *rows, int64_t pitch) {
    __m256 pairs[STRIP];
    for (int row = 0; row < STRIP; row++) {
        pairs[row] = _mm256_loadu2_m128((const float *)&rows[(row + STRIP) * pitch], (const float *)&rows[row * pitch]);
    }
#if WKI_COMPUTE == WKI_COMPUTE_F32
    __m256 low[] = {_mm256_unpacklo_ps(pairs[0], pairs[1]), _mm256_unpacklo_ps(pairs[2], pairs[3])};
    __m256 high[] = {_mm256_unpackhi_ps(pairs[0], pairs[1]), _mm256_unpackhi_ps(pairs[2], pairs[3])};
    columns[0] = _mm256_shuffle_ps(low[0], low[1], 0x44);
    columns[1] = _mm256_shuffle_ps(low[0], low[1], 0xEE);
    columns[2] = _mm256_shuffle_ps(high[0], high[1], 0x44);
    columns[3] = _mm256_shuffle_ps(high[0], high[1], 0xEE);
#else
    columns[0] = (vector)_mm256_shuffle_ps(pairs[0], pairs[1], 0x44);
    columns[1] = (vector)_mm256_shuffle_ps(pairs[0], pairs[1], 0xEE);
#endif
}

#endif
