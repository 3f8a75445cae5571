/* The CPU's entries of the back-end table, which backend.h describes, and the little that they all share. */
#ifndef WICK_CORE_CPU_KERNELS_H
#define WICK_CORE_CPU_KERNELS_H

#include "core/cpu/loops.h"

enum {
    /* Elements that pass through a stack buffer at a time: the few buffers of a kernel fit the first-level cache. */
    WKI_BLOCK = 512,
    /* Elements in one partial sum. It is fixed, so that the order of additions does not depend on the threads. */
    WKI_CHUNK = 32 * WKI_BLOCK
};

/* Room for a block of any compute type. */
typedef union {
    _Alignas(64) float f32[WKI_BLOCK];
    double f64[WKI_BLOCK];
    int64_t i64[WKI_BLOCK];
} wki_buffer;

#define WKI_EACH_DTYPE(X) X(WK_F32) X(WK_F64) X(WK_BF16) X(WK_I64) X(WK_U8) X(WK_BOOL)

static inline int64_t wki_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t wki_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t wki_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t wki_round_up(int64_t a, int64_t multiple) {
    return wki_divide_up(a, multiple) * multiple;
}

wk_status wki_cpu_map(wki_formula formula, double parameter, const wki_map_job *jobs, size_t count);
wk_status wki_cpu_arange(const wki_array *out, double start, double step);
wk_status wki_cpu_random(const wki_array *out, const wki_random_args *args);
wk_status wki_cpu_reduce(wki_reduce_kind kind, const wki_array *out, const wki_array *in, unsigned dims,
                         double divisor);
wk_status wki_cpu_norms(const wki_array *out, const wki_array *in, size_t count, double p);
wk_status wki_cpu_cumsum(const wki_array *out, const wki_array *in, int dim, bool reverse);
wk_status wki_cpu_topk(const wki_array *indices, const wki_array *in, int dim, bool largest);
wk_status wki_cpu_softmax(const wki_array *out, const wki_array *in, int dim, bool logarithm);
wk_status wki_cpu_softmax_backward(const wki_array *out, const wki_array *grad, const wki_array *result, int dim,
                                   bool logarithm);
wk_status wki_cpu_search_sorted(const wki_array *out, const wki_array *sorted, const wki_array *values);
wk_status wki_cpu_check_index(const wki_array *index, int64_t bound);
wk_status wki_cpu_check_flags(const wki_array *flags, const char *format);
wk_status wki_cpu_gather(const wki_array *out, const wki_array *in, const wki_array *index, int dim);
wk_status wki_cpu_scatter_add(const wki_array *out, const wki_array *source, const wki_array *index, int dim);
wk_status wki_cpu_accumulate(const wki_array *out, const wki_array *in);
wk_status wki_cpu_digest(uint64_t *out, const wki_array *in);
wk_status wki_cpu_matmul(const wki_matmul_args *args);

#endif
