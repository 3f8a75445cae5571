/* Reductions over ranks. A strip of elements is kept at hand while the ranks' arrays pass by, so each array is read
 * once, and bfloat16 is rounded once. */
#include "dist/combine.h"

#include "core/backend/scalars.h"

enum {
    STRIP_BYTES = 128, /* half of the vector registers that every machine has */
    LINE_BYTES = 64,
    LEAD_BYTES = 4096 /* of work, in which a line has time to come from another core */
};

/* Another rank of the machine has read the destination, so a plain load would get its lines as shared ones, and each
 * store would then wait for that rank's core to give one up. A prefetch cannot fault, even past the end. */
static inline void claim_ahead(const void *strip) {
    for (uintptr_t at = LEAD_BYTES; at < LEAD_BYTES + STRIP_BYTES; at += LINE_BYTES) {
#ifdef __x86_64__
        __asm__("prefetchw (%0)" : : "r"((uintptr_t)strip + at)); /* the builtin gives a read's, without -mprfchw */
#else
        __builtin_prefetch((const void *)((uintptr_t)strip + at), 1);
#endif
    }
}

#define SAME(x) (x)
#define ADD(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
/* A NaN on either side wins. */
#define LESSER(a, b) ((((a) <= (b)) | __builtin_isnan(a)) ? (a) : (b))
#define GREATER(a, b) ((((a) >= (b)) | __builtin_isnan(a)) ? (a) : (b))
#define LESSER_INTEGER(a, b) ((a) <= (b) ? (a) : (b))
#define GREATER_INTEGER(a, b) ((a) >= (b) ? (a) : (b))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_COMBINE(name, stored, wide, load, store, operation, is_mean) \
    static inline __attribute__((always_inline)) void name##_strip(stored *to, const void *const *from, int ranks, \
                                                                   size_t at, size_t count) { \
        wide strip[STRIP_BYTES / sizeof(wide)]; \
        const stored *first = (const stored *)from[0] + at, *second = (const stored *)from[1] + at; \
        for (size_t i = 0; i < count; i++) { \
            strip[i] = (wide)operation(load(first[i]), load(second[i])); \
        } \
        for (int rank = 2; rank < ranks; rank++) { \
            const stored *next = (const stored *)from[rank] + at; \
            for (size_t i = 0; i < count; i++) { \
                strip[i] = (wide)operation(strip[i], load(next[i])); \
            } \
        } \
        for (size_t i = 0; i < count; i++) { \
            to[at + i] = store((is_mean) ? (wide)(strip[i] / (wide)ranks) : strip[i]); \
        } \
    } \
    static void name(void *to, const void *const *from, int ranks, size_t count) { \
        const size_t width = STRIP_BYTES / sizeof(wide); \
        size_t at = 0; \
        for (; at + width <= count; at += width) { \
            claim_ahead((stored *)to + at); \
            name##_strip(to, from, ranks, at, width); \
        } \
        name##_strip(to, from, ranks, at, count - at); \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define DEFINE_FLOATING(name, stored, wide, load, store) \
    DEFINE_COMBINE(name##_sum, stored, wide, load, store, ADD, false) \
    DEFINE_COMBINE(name##_mean, stored, wide, load, store, ADD, true) \
    DEFINE_COMBINE(name##_min, stored, wide, load, store, LESSER, false) \
    DEFINE_COMBINE(name##_max, stored, wide, load, store, GREATER, false) \
    DEFINE_COMBINE(name##_product, stored, wide, load, store, TIMES, false)

/* Sums and products are unsigned, so that they wrap. */
#define DEFINE_INTEGER(name, type, unsigned_type) \
    DEFINE_COMBINE(name##_sum, unsigned_type, unsigned_type, SAME, SAME, ADD, false) \
    DEFINE_COMBINE(name##_min, type, type, SAME, SAME, LESSER_INTEGER, false) \
    DEFINE_COMBINE(name##_max, type, type, SAME, SAME, GREATER_INTEGER, false) \
    DEFINE_COMBINE(name##_product, unsigned_type, unsigned_type, SAME, SAME, TIMES, false)

DEFINE_FLOATING(f32, float, float, SAME, SAME)
DEFINE_FLOATING(f64, double, double, SAME, SAME)
DEFINE_FLOATING(bf16, uint16_t, float, wki_bfloat16_to_float, wki_float_to_bfloat16)
DEFINE_INTEGER(i64, int64_t, uint64_t)
DEFINE_INTEGER(u8, uint8_t, uint8_t)

#ifdef __x86_64__
/* Gradients come this way. Wider vectors give the same bits, and count between cores that share a cache. */
__attribute__((target("avx2"), flatten)) static void f32_sum_avx2(void *to, const void *const *from, int ranks,
                                                                  size_t count) {
    f32_sum(to, from, ranks, count);
}
#endif

void wki_combine(void *to, const void *const *from, int ranks, size_t count, wk_dtype dtype, wk_reduce_op op) {
#ifdef __x86_64__
    if (dtype == WK_F32 && op == WK_REDUCE_SUM && __builtin_cpu_supports("avx2")) {
        f32_sum_avx2(to, from, ranks, count);
        return;
    }
#endif
    /* In wk_reduce_op's order. */
    static void (*const loops[][WK_REDUCE_PRODUCT + 1])(void *, const void *const *, int, size_t) = {
        [WK_F32] = {f32_sum, f32_mean, f32_min, f32_max, f32_product},
        [WK_F64] = {f64_sum, f64_mean, f64_min, f64_max, f64_product},
        [WK_BF16] = {bf16_sum, bf16_mean, bf16_min, bf16_max, bf16_product},
        [WK_I64] = {i64_sum, NULL, i64_min, i64_max, i64_product},
        [WK_U8] = {u8_sum, NULL, u8_min, u8_max, u8_product},
        [WK_BOOL] = {u8_max, NULL, u8_min, u8_max, u8_min},
    };
    loops[dtype][op](to, from, ranks, count);
}
