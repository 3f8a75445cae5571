/* The back-end table: all that a device must provide, in terms of pointers and strides.
 *
 * The ops have checked shapes and dtypes, and have resolved overlap: unless a kernel says otherwise, what it writes
 * overlaps neither itself nor what it reads. Any size, 0 included, and any strides may come. A kernel's result depends
 * on its arguments alone, never on the thread count. One that fails raises its error through wki_fail before it has
 * written anything.
 *
 * On a GPU a kernel is only queued, so it cannot raise what it finds in its arrays' values. It leaves a fault instead,
 * which `download` raises (see plugin.h), and it stays within its arrays whatever they hold. A kernel that is said to
 * need no memory may take a little there, for its list of jobs. */
#ifndef WICK_CORE_BACKEND_BACKEND_H
#define WICK_CORE_BACKEND_BACKEND_H

#include <wick/error.h>

#include "core/backend/formula_list.h"

/* Strided elements. Strides count elements and are not negative. An optional array that is absent has no `sizes`. */
typedef struct {
    void *data;
    const int64_t *sizes, *strides;
    int rank;
    wk_dtype dtype;
    bool is_number; /* one element in host memory, whatever the device */
} wki_array;

static inline bool wki_array_present(const wki_array *array) {
    return array->sizes != NULL;
}

static inline int64_t wki_array_numel(const wki_array *array) {
    /* Unsigned, because the other sizes of an empty array may be too large to multiply. */
    uint64_t count = 1;
    for (int d = 0; d < array->rank; d++) {
        count *= (uint64_t)array->sizes[d];
    }
    return (int64_t)count;
}

enum { WKI_MAP_MAX_INPUTS = 3 };

/* out = formula(in...), element by element. The inputs broadcast to out's shape and are converted to `compute`
 * (float32, float64 or int64), and the result is converted to out's dtype. An input may be `out` itself.
 * Conversions: to bool is "not zero"; to bfloat16 rounds to nearest even; a float becomes an integer by truncation,
 * saturating at int64's ends, with NaN as 0; uint8 takes the low byte of that. */
typedef struct {
    wki_array out, in[WKI_MAP_MAX_INPUTS];
    wk_dtype compute;
} wki_map_job;

/* A NaN wins in the last four, which get at least one element a result; the first of equals gives the position. */
typedef enum { WKI_REDUCE_SUM, WKI_REDUCE_MIN, WKI_REDUCE_MAX, WKI_REDUCE_ARGMIN, WKI_REDUCE_ARGMAX } wki_reduce_kind;

/* out [..., M, N] = alpha * a [..., M, K] b [..., K, N] + beta * addend. All have one dtype, which is not bool; a and b
 * have out's rank, and their leading sizes of 1 broadcast. `addend` is optional, broadcasts, and may be `out` itself.
 */
typedef struct {
    wki_array out, a, b, addend;
    double alpha, beta;
} wki_matmul_args;

/* One draw: element i, in row-major order, comes from Philox with this key and the counter (a function of i, offset).
 */
typedef struct {
    uint64_t seed, offset;
} wki_draw;

typedef enum {
    WKI_RANDOM_UNIFORM,     /* [a, b), also after rounding to the dtype; a if the two are equal */
    WKI_RANDOM_NORMAL,      /* mean a, deviation b */
    WKI_RANDOM_EXPONENTIAL, /* rate a; never 0 */
    WKI_RANDOM_BERNOULLI,   /* 1 with probability a; any dtype */
    WKI_RANDOM_INTEGER      /* [low, high); any dtype */
} wki_random_kind;

typedef struct {
    wki_random_kind kind;
    wki_draw draw;
    double a, b;
    int64_t low, high;
} wki_random_args;

typedef struct wki_backend {
    /* Memory on a multiple of 64 bytes, or NULL with an error raised. */
    void *(*allocate)(int device_index, size_t bytes);
    void (*release)(int device_index, void *data);
    /* Copies between the host's memory and the device's. */
    wk_status (*upload)(void *device_data, const void *host_data, size_t bytes);
    wk_status (*download)(void *host_data, const void *device_data, size_t bytes);

    /* Runs all jobs as one parallel pass. `parameter` is the formula's p. It needs no memory, so it cannot fail for
     * want of any. */
    wk_status (*map)(wki_formula formula, double parameter, const wki_map_job *jobs, size_t count);

    /* out[i] = start + i * step, for a vector of any dtype, computed in float64. */
    wk_status (*arange)(const wki_array *out, double start, double step);
    wk_status (*random)(const wki_array *out, const wki_random_args *args);

    /* `out` has in's rank, with size 1 along the dimensions whose bits are set in `dims`. Floats are summed in float64
     * and integers in int64; a float sum is divided by `divisor`, and either is converted to out's dtype. A position is
     * int64, row-major over the reduced dimensions. */
    wk_status (*reduce)(wki_reduce_kind kind, const wki_array *out, const wki_array *in, unsigned dims, double divisor);

    /* out[i], a contiguous float64 vector, is the p-norm of the floating-point in[i], for any p but NaN, all in one
     * parallel pass. Nothing overflows or underflows unless the result does. An empty array gives 0, or infinity for
     * p < 0, and a NaN element gives NaN unless p is 0. */
    wk_status (*norms)(const wki_array *out, const wki_array *in, size_t count, double p);

    /* These work along `dim`, on arrays of rank 1 or more. cumsum accumulates as reduce does, from the far end if
     * `reverse`. topk fills int64 `indices`, whose size along dim is k, from the most extreme on, with NaN above all
     * and ties in order. softmax_backward takes the forward result. */
    wk_status (*cumsum)(const wki_array *out, const wki_array *in, int dim, bool reverse);
    wk_status (*topk)(const wki_array *indices, const wki_array *in, int dim, bool largest);
    wk_status (*softmax)(const wki_array *out, const wki_array *in, int dim, bool logarithm);
    wk_status (*softmax_backward)(const wki_array *out, const wki_array *grad, const wki_array *result, int dim,
                                  bool logarithm);

    /* out[n][j], int64, is the first c with values[n][j] < sorted[n][c], or C. Both inputs are float64 matrices. */
    wk_status (*search_sorted)(const wki_array *out, const wki_array *sorted, const wki_array *values);

    /* Fails with WK_ERROR_INDEX, the value and its position, unless every int64 in `index` lies in [0, bound). */
    wk_status (*check_index)(const wki_array *index, int64_t bound);
    /* Fails with WK_ERROR_ARGUMENT if any bool in `flags` is set. `format` is a literal that takes one PRId64, the
     * first such position. */
    wk_status (*check_flags)(const wki_array *flags, const char *format);
    /* The three arrays have one rank, of 1 or more, and the index is valid. It has the shape of gather's `out` and of
     * scatter_add's `source`, and often a stride of 0 along all but `dim`. scatter_add adds in order along dim. Neither
     * needs memory. */
    wk_status (*gather)(const wki_array *out, const wki_array *in, const wki_array *index, int dim);
    wk_status (*scatter_add)(const wki_array *out, const wki_array *source, const wki_array *index, int dim);
    /* out += in, in row-major order, for one shape and floating-point dtype. Here `out` may overlap itself. */
    wk_status (*accumulate)(const wki_array *out, const wki_array *in);

    /* Stores in the device's memory a hash of the elements' bits and places, for comparing arrays of one layout. */
    wk_status (*digest)(uint64_t *out, const wki_array *in);

    wk_status (*matmul)(const wki_matmul_args *args);

    /* The fused kernels. Each family has a header of its name in this folder, and a table of nothing but functions
     * that return a wk_status, so that a back end can put an error in the place of one that it lacks. */
    const struct wki_attention_kernels *attention;
    const struct wki_batch_norm_kernels *batch_norm;
    const struct wki_convolution_kernels *convolution;
    const struct wki_dropout_kernels *dropout;
    const struct wki_embedding_kernels *embedding;
    const struct wki_loss_kernels *loss;
    const struct wki_normalization_kernels *normalization;
    const struct wki_optimizer_kernels *optimizer;
    const struct wki_pooling_kernels *pooling;
    const struct wki_recurrent_kernels *recurrent;
} wki_backend;

#define WKI_EACH_FAMILY(X) \
    X(attention) \
    X(batch_norm) X(convolution) X(dropout) X(embedding) X(loss) X(normalization) X(optimizer) X(pooling) X(recurrent)

/* The table for a device, or NULL with an error raised. */
const wki_backend *wki_backend_for(wk_device device);

/* The CPU's table, for the best instruction set that the machine has, or NULL with an error raised. */
const wki_backend *wki_cpu_backend(void);

#endif
