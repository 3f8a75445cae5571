/* The work behind the doubles of cuBLAS's matrix products. */
#ifndef WICK_TESTS_CUDA_SIM_GEMM_H
#define WICK_TESTS_CUDA_SIM_GEMM_H

#include <library_types.h>
#include <stdbool.h>
#include <stdint.h>

/* Column-major. `data` is the first matrix. */
typedef struct {
    const void *data;
    cudaDataType type;
    int64_t leading, stride;
    bool transposed;
} sim_operand;

/* c [m, n] = alpha * a [m, k] b [k, n] + beta * c, `batch` times. */
typedef struct {
    sim_operand a, b, c;
    int64_t m, n, k, batch;
    bool tf32;
    int device;
    double alpha, beta;
} sim_gemm;

cudaDataType sim_compute_type(const sim_gemm *gemm);

/* Takes a sim_gemm whose arguments are valid. */
void sim_run_gemm(void *gemm);

#endif
