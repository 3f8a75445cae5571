/* The vector loops: all the arithmetic of the CPU back end, on contiguous values of one compute type and on one thread.
 * loops/ holds their one source, which is compiled for each instruction set and compute type. The kernels in this
 * folder deal with strides, dtypes, chunks and threads, and know neither. This is the general table; a family of fused
 * kernels has one of its own, as isa.h explains.
 *
 * A `void *` here points to values of the table's type. A wide value is float64 for a real type, and else int64. */
#ifndef WICK_CORE_CPU_LOOPS_H
#define WICK_CORE_CPU_LOOPS_H

#include "core/backend/backend.h"
#include "core/cpu/isa.h"

typedef union {
    double real;
    int64_t integer;
} wki_wide;

/* Rows of contiguous values, `pitch` values apart. */
typedef struct {
    int64_t rows, columns, pitch;
} wki_grid;

typedef struct {
    void *data;
    int64_t row_stride, column_stride;
} wki_matrix;

/* out [m, n] = alpha * a [m, k] b [k, n] + beta * addend, with no size 0. The rows of `out` and `addend` are
 * contiguous. An absent addend has no data. */
typedef struct {
    wki_matrix out, a, b, addend;
    int64_t m, n, k;
    double alpha, beta;
} wki_gemm;

static inline wki_matrix wki_transposed(wki_matrix matrix) {
    return (wki_matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

/* The same product as out' = b' a'. */
static inline wki_gemm wki_transposed_gemm(const wki_gemm *g) {
    return (wki_gemm){.out = wki_transposed(g->out),
                      .a = wki_transposed(g->b),
                      .b = wki_transposed(g->a),
                      .addend = wki_transposed(g->addend),
                      .m = g->n,
                      .n = g->m,
                      .k = g->k,
                      .alpha = g->alpha,
                      .beta = g->beta};
}

typedef void wki_thin_loop(const wki_gemm *gemm);

/* `out` may be one of the inputs. */
typedef void wki_map_loop(void *out, const void *const *in, double parameter, int64_t count);

typedef struct {
    wk_dtype dtype;
    int64_t size;  /* of a value, in bytes */
    int64_t lanes; /* values in a vector */

    /* Convert from and to elements of any dtype and stride. */
    void (*load)(void *values, const void *elements, wk_dtype dtype, int64_t stride, int64_t count);
    void (*store)(void *elements, wk_dtype dtype, int64_t stride, const void *values, int64_t count);

    wki_map_loop *map[WKI_FORMULA_COUNT];

    /* These fold more values into running results: a run into one, or each column into its own. `first` is the position
     * of the first value or row, and 0 starts afresh. Only the ARG kinds make use of positions. */
    void (*reduce_run)(wki_reduce_kind kind, wki_wide *result, int64_t *position, const void *x, int64_t count,
                       int64_t first);
    void (*reduce_columns)(wki_reduce_kind kind, wki_wide *results, int64_t *positions, const void *x, wki_grid grid,
                           int64_t first);

    /* An element's value does not depend on where in `out` it lies, so a product can be cut up in any way, though most
     * cheaply at whole vectors. `scratch` has gemm_scratch(gemm) bytes, which is no less than any part needs. */
    void (*gemm)(const wki_gemm *gemm, void *scratch);
    size_t (*gemm_scratch)(const wki_gemm *gemm);
    /* The same with no packing, where the rows of `a` are contiguous. `dots` is for a small m or n and contiguous
     * columns of `b`, and `gemv` for m = 1 and contiguous rows. */
    wki_thin_loop *dots, *gemv;

    /* The rest are for the real types only. */

    /* The sum of |x| for p = 1 or of x^2 for p = 2, and the number of values that are not zero for p = 0. */
    double (*power_sum)(const void *x, int64_t count, int p);

    /* For each row of x, its softmax is exp(x - max) / sum. Short rows keep the processor busy only if they come
     * several at a time. */
    void (*softmax_terms)(double *maxes, double *sums, const void *x, int64_t rows, int64_t count);
    /* out = exp(x - max) * factor, with negligible weights as 0 */
    void (*scaled_weights)(void *out, const void *x, int64_t rows, int64_t count, const double *maxes,
                           const double *factors);
    void (*softmax)(void *out, const void *x, int64_t count, bool logarithm);
    void (*softmax_backward)(void *out, const void *grad, const void *result, int64_t count, bool logarithm);
} wki_loops;

/* The chosen instruction set's loops for the type that each dtype computes in: float32 for bfloat16, and int64 for
 * uint8 and bool. wki_cpu_backend fills it in. */
extern const wki_loops *wki_loops_for[WK_BOOL + 1];

/* The loops in which a dtype is summed. */
static inline const wki_loops *wki_wide_loops_for(wk_dtype dtype) {
    return wki_loops_for[wki_loops_for[dtype]->dtype == WK_I64 ? WK_I64 : WK_F64];
}

#endif
