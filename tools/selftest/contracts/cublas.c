/* Contracts of cuBLAS. */
#include <cublas_v2.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "tools/selftest/contracts/bench.h"

enum { REGION = BENCH_BYTES / 4, WORKSPACE = 3 * REGION /* A, B and C come first */ };

/* Row-major c [m, n] = 2 * a [m, k] b [k, n] + beta * c, for each batch. */
typedef struct {
    cudaDataType in, out;
    cublasComputeType_t compute;
    int64_t m, n, k, batches;
    bool a_transposed, b_transposed;
    int64_t padding; /* elements before each operand, and behind each row */
    double beta;
    double a_scale; /* a holds whole numbers times this */
} product;

/* Element (i, j) of matrix `batch`. As with the heads of attention, batches lie side by side within each row. */
typedef struct {
    size_t region;
    cudaDataType type;
    int64_t start, leading, batch_stride;
    bool transposed;
} matrix;

static size_t offset_of(const matrix *x, int64_t batch, int64_t i, int64_t j) {
    int64_t element = x->start + batch * x->batch_stride + (x->transposed ? j * x->leading + i : i * x->leading + j);
    return x->region + (size_t)element * (x->type == CUDA_R_64F ? 8 : x->type == CUDA_R_32F ? 4 : 2);
}

/* A bfloat16 is the upper half of a float, and these values need no rounding. */
static void put(bench *b, const matrix *x, int64_t batch, int64_t i, int64_t j, double value) {
    char *cell = (char *)b->pinned + offset_of(x, batch, i, j);
    float narrow = (float)value;
    if (x->type == CUDA_R_64F) {
        memcpy(cell, &value, sizeof value);
    } else {
        size_t skipped = x->type == CUDA_R_32F ? 0 : 2;
        memcpy(cell, (char *)&narrow + skipped, sizeof narrow - skipped);
    }
}

static double get(const bench *b, const matrix *x, int64_t batch, int64_t i, int64_t j) {
    const char *cell = (const char *)b->pinned + offset_of(x, batch, i, j);
    size_t skipped = x->type == CUDA_R_32F ? 0 : 2;
    float narrow = 0;
    memcpy((char *)&narrow + skipped, cell, sizeof narrow - skipped);
    return x->type == CUDA_R_64F ? *(const double *)cell : narrow;
}

static double a_value(int64_t batch, int64_t i, int64_t p) {
    return (double)((batch + 2 * i + 5 * p) % 7 - 2);
}

static double b_value(int64_t p, int64_t j) {
    return (double)((3 * p + j) % 5 - 1);
}

/* As the plug-in sets one up. */
static cublasHandle_t open_handle(bench *b) {
    cublasHandle_t handle = NULL;
    if (SUCCEEDS(cublasCreate(&handle))) {
        SUCCEEDS(cublasSetStream(handle, b->stream));
        SUCCEEDS(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
        SUCCEEDS(cublasSetWorkspace(handle, (char *)b->memory + WORKSPACE, REGION));
    }
    return handle;
}

static void multiply(bench *b, const product *p, const matrix *a, const matrix *shared, const matrix *c) {
    const double wide[] = {2, p->beta};
    const float narrow[] = {2, (float)p->beta};
    const void *alpha = p->in == CUDA_R_64F ? (const void *)&wide[0] : &narrow[0];
    const void *beta = p->in == CUDA_R_64F ? (const void *)&wide[1] : &narrow[1];
    char *memory = b->memory, *left = memory + offset_of(shared, 0, 0, 0), *right = memory + offset_of(a, 0, 0, 0);
    char *out = memory + offset_of(c, 0, 0, 0);
    cublasOperation_t left_op = shared->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t right_op = a->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasHandle_t handle = open_handle(b);
    bench_upload(b, WORKSPACE);
    if (p->batches == 1) {
        SUCCEEDS(cublasGemmEx_64(handle, left_op, right_op, p->n, p->m, p->k, alpha, left, p->in, shared->leading,
                                 right, p->in, a->leading, beta, out, p->out, c->leading, p->compute,
                                 CUBLAS_GEMM_DEFAULT));
    } else {
        SUCCEEDS(cublasGemmStridedBatchedEx_64(handle, left_op, right_op, p->n, p->m, p->k, alpha, left, p->in,
                                               shared->leading, 0, right, p->in, a->leading, a->batch_stride, beta, out,
                                               p->out, c->leading, c->batch_stride, p->batches, p->compute,
                                               CUBLAS_GEMM_DEFAULT));
    }
    bench_download(b, WORKSPACE);
    SUCCEEDS(cublasDestroy(handle));
}

/* Returns the largest error as a share of the largest result, or NaN. All that is no operand holds NaN, and so does c
 * if beta is 0. */
static double error_of(bench *b, product p) {
    int64_t a_width = p.a_transposed ? p.m : p.k;
    matrix a = {0, p.in, p.padding, p.batches * a_width + p.padding, a_width, p.a_transposed};
    matrix shared = {REGION, p.in, p.padding, (p.b_transposed ? p.k : p.n) + p.padding, 0, p.b_transposed};
    matrix c = {(size_t)2 * REGION, p.out, p.padding, p.batches * p.n + p.padding, p.n, false};
    memset(b->pinned, 0xFF, BENCH_BYTES);
    for (int64_t e = 0; e < p.batches * p.m * p.k; e++) {
        int64_t batch = e / p.k / p.m, i = e / p.k % p.m;
        put(b, &a, batch, i, e % p.k, p.a_scale * a_value(batch, i, e % p.k));
    }
    for (int64_t e = 0; e < p.k * p.n; e++) {
        put(b, &shared, 0, e / p.n, e % p.n, b_value(e / p.n, e % p.n));
    }
    for (int64_t e = 0; p.beta != 0 && e < p.batches * p.m * p.n; e++) {
        put(b, &c, e / p.n / p.m, e / p.n % p.m, e % p.n, 4);
    }
    multiply(b, &p, &a, &shared, &c);
    double error = 0, largest = 0;
    for (int64_t e = 0; e < p.batches * p.m * p.n; e++) {
        int64_t batch = e / p.n / p.m, i = e / p.n % p.m, j = e % p.n;
        double expected = 4 * p.beta;
        for (int64_t q = 0; q < p.k; q++) {
            expected += 2 * p.a_scale * a_value(batch, i, q) * b_value(q, j);
        }
        double off = fabs(get(b, &c, batch, i, j) - expected);
        error = isnan(off) || off > error ? off : error;
        largest = fmax(largest, fabs(expected));
    }
    return error / largest;
}

static product small(cudaDataType in, cudaDataType out) {
    cublasComputeType_t compute = in == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    return (product){in, out, compute, .m = 5, .n = 3, .k = 7, .batches = 1, .beta = 0.5, .a_scale = 1};
}

static const cudaDataType typings[][2] = {
    {CUDA_R_32F, CUDA_R_32F}, {CUDA_R_64F, CUDA_R_64F}, {CUDA_R_16BF, CUDA_R_16BF}, {CUDA_R_16BF, CUDA_R_32F}};
enum { TYPINGS = sizeof typings / sizeof typings[0] };

CONTRACT(with_no_driver_cublas_gives_no_handle, 0) {
    cublasHandle_t handle = NULL;
    EXPECT(cublasCreate(&handle) == CUBLAS_STATUS_NOT_INITIALIZED);
}

CONTRACT(swapped_operands_give_a_row_major_product_at_any_alignment, 1) {
    for (int i = 0; i < 4 * TYPINGS; i++) {
        product p = small(typings[i / 4][0], typings[i / 4][1]);
        p.a_transposed = i & 1;
        p.b_transposed = i & 2;
        p.padding = 1;
        EXPECT(error_of(b, p) == 0);
    }
}

CONTRACT(with_beta_zero_the_result_is_not_read, 1) {
    for (int i = 0; i < TYPINGS; i++) {
        product p = small(typings[i][0], typings[i][1]);
        p.beta = 0;
        EXPECT(error_of(b, p) == 0);
    }
}

CONTRACT(batches_may_interleave_and_share_an_operand, 1) {
    for (int i = 0; i < 2 * TYPINGS; i++) {
        product p = small(typings[i / 2][0], typings[i / 2][1]);
        p.batches = 3;
        p.a_transposed = i & 1;
        EXPECT(error_of(b, p) == 0);
    }
}

CONTRACT(bfloat16_is_summed_in_float32, 1) {
    product p = small(CUDA_R_16BF, CUDA_R_32F);
    p.k = 4096;
    EXPECT(error_of(b, p) == 0);
    p.out = CUDA_R_16BF;
    EXPECT(error_of(b, p) <= 0x1p-8);
}

/* The sizes suit tensor cores, and the scale has a bit that TF32 drops. Every sum fits a float. */
CONTRACT(float32_is_rounded_to_tf32_only_on_request, 1) {
    product p = small(CUDA_R_32F, CUDA_R_32F);
    p.m = p.n = p.k = 64;
    p.a_scale = 1 + 0x1p-12;
    EXPECT(error_of(b, p) == 0);
    p.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    EXPECT(error_of(b, p) <= 0x1p-10);
}

CONTRACT(a_product_that_rounds_repeats_to_the_bit, 1) {
    static char first[REGION];
    const char *result = (char *)b->pinned + (size_t)2 * REGION;
    product p = small(CUDA_R_32F, CUDA_R_32F);
    p.k = 2048;
    p.a_scale = 1.0 / 3;
    EXPECT(error_of(b, p) <= 0x1p-14);
    memcpy(first, result, sizeof first);
    error_of(b, p);
    EXPECT(memcmp(first, result, sizeof first) == 0);
}

static cublasStatus_t try_product(bench *b, cublasHandle_t handle, int lda, cudaDataType a_type) {
    const float one = 1;
    char *memory = b->memory;
    return cublasGemmEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, memory, a_type, lda, memory + REGION,
                           CUDA_R_32F, 4, &one, memory + (size_t)2 * REGION, CUDA_R_32F, 4, CUBLAS_COMPUTE_32F,
                           CUBLAS_GEMM_DEFAULT);
}

/* The real library also prints a line about the leading dimension. */
CONTRACT(bad_arguments_are_refused_and_do_not_stick, 1) {
    cublasHandle_t handle = open_handle(b);
    EXPECT(try_product(b, handle, 3, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    EXPECT(try_product(b, handle, 4, CUDA_R_16BF) != CUBLAS_STATUS_SUCCESS);
    SUCCEEDS(try_product(b, handle, 4, CUDA_R_32F));
    SUCCEEDS(cudaStreamSynchronize(b->stream));
    SUCCEEDS(cublasDestroy(handle));
}
