/* Conversions of single values between the dtypes, as backend.h defines them, for host and device code alike. */
#ifndef WICK_CORE_BACKEND_SCALARS_H
#define WICK_CORE_BACKEND_SCALARS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* A loop vectorises only if all that it calls is inlined. */
#ifdef __CUDACC__
#define WKI_INLINE static __host__ __device__ __forceinline__
#else
#define WKI_INLINE static inline __attribute__((always_inline))
#endif

WKI_INLINE uint32_t wki_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

WKI_INLINE float wki_float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

WKI_INLINE uint64_t wki_double_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

WKI_INLINE double wki_double_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A bfloat16 is the upper half of a float32. */
WKI_INLINE float wki_bfloat16_to_float(uint16_t x) {
    return wki_float_from_bits((uint32_t)x << 16);
}

/* Rounds to nearest even. A value that came from a bfloat16, any NaN included, gets its bits back. */
WKI_INLINE uint16_t wki_float_to_bfloat16(float x) {
    uint32_t bits = wki_float_bits(x);
    uint32_t rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
    uint32_t not_a_number = (bits >> 16) | ((bits & 0xFFFFU) != 0 ? 0x40U : 0U);
    return (uint16_t)(isnan(x) ? not_a_number : rounded);
}

/* Rounding to float32 on the way could make a tie out of a value that is none. Rounding it to odd cannot. */
WKI_INLINE uint16_t wki_double_to_bfloat16(double x) {
    float nearest = (float)x;
    uint32_t toward_zero = wki_float_bits(nearest) - (fabs((double)nearest) > fabs(x) ? 1U : 0U);
    return wki_float_to_bfloat16(wki_float_from_bits(toward_zero | ((double)nearest != x ? 1U : 0U)));
}

/* Truncates, saturating at the ends, with NaN as 0. */
WKI_INLINE int64_t wki_double_to_int64(double x) {
    const double limit = 9223372036854775808.0;
    if (fabs(x) < limit) {
        return (int64_t)x;
    }
    return x > 0 ? INT64_MAX : (x < 0 ? INT64_MIN : 0);
}

#endif
