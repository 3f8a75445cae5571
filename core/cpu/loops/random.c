/* Philox on several counters at once, and the draws and dropout masks made from it. */
#include "core/cpu/loops/vector.h"
#include "core/cpu/random_loops.h"

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* One of Philox's words for each of several counters, in the low half of a lane. The high half may hold anything. */
typedef uint64_t words __attribute__((vector_size(sizeof(vector))));

/* A round waits for the one before it, so this many vectors of counters go through the rounds side by side. */
enum { SIDE_BY_SIDE = 2, COUNTERS = sizeof(words) / sizeof(uint64_t), BATCH = SIDE_BY_SIDE * COUNTERS };

/* gcc does not see that this is one instruction. */
WKI_INLINE words widening_product(words a, uint32_t b) {
#if defined(__AVX512F__)
    return (words)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
#elif defined(__AVX2__)
    return (words)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
#elif defined(__SSE2__)
    return (words)_mm_mul_epu32((__m128i)a, _mm_set1_epi64x(b));
#elif defined(__aarch64__)
    return (words)vmull_n_u32(vmovn_u64((uint64x2_t)a), b);
#else
    return (a & UINT32_MAX) * b;
#endif
}

WKI_INLINE void philox_round(words c[4], uint32_t key0, uint32_t key1) {
    words product0 = widening_product(c[0], WKI_PHILOX_MULTIPLIER_0);
    words product1 = widening_product(c[2], WKI_PHILOX_MULTIPLIER_1);
    c[0] = (product1 >> 32) ^ (c[1] ^ key0);
    c[1] = product1;
    c[2] = (product0 >> 32) ^ (c[3] ^ key1);
    c[3] = product0;
}

/* The low and high halves of `count` blocks from number `first` on, and of more up to a whole batch. */
static void philox_halves(uint64_t *low, uint64_t *high, wki_draw draw, int64_t first, int64_t count) {
    words index = {0};
    for (int lane = 0; lane < COUNTERS; lane++) {
        index[lane] = (uint64_t)(first + lane);
    }
    for (int64_t done = 0; done < count; done += BATCH) {
        words c[SIDE_BY_SIDE][4];
        UNROLLED for (int v = 0; v < SIDE_BY_SIDE; v++, index += COUNTERS) {
            c[v][0] = index;
            c[v][1] = index >> 32;
            c[v][2] = (words){0} + draw.offset;
            c[v][3] = c[v][2] >> 32;
        }
        UNROLLED for (uint32_t round = 0; round < WKI_PHILOX_ROUNDS; round++) {
            UNROLLED for (int v = 0; v < SIDE_BY_SIDE; v++) {
                philox_round(c[v], (uint32_t)draw.seed + round * WKI_PHILOX_KEY_STEP_0,
                             (uint32_t)(draw.seed >> 32) + round * WKI_PHILOX_KEY_STEP_1);
            }
        }
        UNROLLED for (int64_t v = 0; v < SIDE_BY_SIDE; v++) {
            words halves[] = {(c[v][0] & UINT32_MAX) | c[v][1] << 32, (c[v][2] & UINT32_MAX) | c[v][3] << 32};
            memcpy(low + done + v * COUNTERS, &halves[0], sizeof(words));
            memcpy(high + done + v * COUNTERS, &halves[1], sizeof(words));
        }
    }
}

#if WKI_COMPUTE == WKI_COMPUTE_F64

/* Each call has a constant kind, so it becomes a loop of its own. */
WKI_INLINE void reals_of(wki_random_kind kind, double *restrict out, wki_real_draw draw, const uint64_t *low,
                         const uint64_t *high, int64_t pairs) {
    for (int64_t i = 0; i < pairs; i++) {
        wki_draw_pair(kind, &draw, low[i], high[i], out + 2 * i);
    }
}

static void reals(double *out, const wki_real_draw *draw, int64_t first, int64_t count) {
    uint64_t low[WKI_BLOCK / 2] = {0};
    uint64_t high[WKI_BLOCK / 2] = {0};
    int64_t pairs = wki_divide_up(count, 2);
    philox_halves(low, high, draw->args.draw, first / 2, pairs);
    switch (draw->args.kind) {
    case WKI_RANDOM_UNIFORM:
        reals_of(WKI_RANDOM_UNIFORM, out, *draw, low, high, pairs);
        break;
    case WKI_RANDOM_NORMAL:
        reals_of(WKI_RANDOM_NORMAL, out, *draw, low, high, pairs);
        break;
    case WKI_RANDOM_EXPONENTIAL:
        reals_of(WKI_RANDOM_EXPONENTIAL, out, *draw, low, high, pairs);
        break;
    default:
        reals_of(WKI_RANDOM_BERNOULLI, out, *draw, low, high, pairs);
    }
}

#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a half's low word must come first in memory");

static void dropout(void *destination, const void *values, wki_draw draw, int64_t first, int64_t count,
                    uint32_t threshold, double scale) {
    uint64_t low[WKI_BLOCK / 4];
    uint64_t high[WKI_BLOCK / 4];
    union {
        uint64_t halves[WKI_BLOCK / 2];
        uint32_t words[WKI_BLOCK];
    } bits;
    wki_value *out = destination;
    const wki_value *in = values;
    const wki_value kept = (wki_value)scale;
    for (int64_t done = 0, length = 0; done < count; done += length) {
        int64_t skipped = (first + done) % 4;
        length = wki_min(WKI_BLOCK - skipped, count - done);
        int64_t blocks = wki_divide_up(skipped + length, 4);
        philox_halves(low, high, draw, (first + done) / 4, blocks);
        for (int64_t i = 0; i < blocks; i++) {
            bits.halves[2 * i] = low[i];
            bits.halves[2 * i + 1] = high[i];
        }
        INDEPENDENT for (int64_t i = 0; i < length; i++) {
            out[done + i] = in[done + i] * (bits.words[skipped + i] >= threshold ? kept : 0);
        }
    }
}

WKI_DEFINE_LOOPS(random) = {
#if WKI_COMPUTE == WKI_COMPUTE_F64
    .reals = reals,
#endif
    .dropout = dropout,
};
