/* Doubles of cuBLAS's handles and matrix products: the checks of their arguments. cuBLAS lets some mistakes through
 * that its manual forbids, so a setting that no contract shows to be refused is a fault here, and not a status. */
#include "tests/cuda/sim/gemm.h"
#include "tests/cuda/sim/memory.h"
#include "tests/cuda/sim/reals.h"
#include "tests/cuda/sim/streams.h"

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop
#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 256 };

struct cublasContext {
    int device;
    cudaStream_t stream;
    cublasMath_t math;
    void *workspace;
    size_t workspace_bytes;
};

static cublasHandle_t *handles;
static size_t handle_count;

static size_t index_of(cublasHandle_t handle) {
    size_t i = 0;
    while (i < handle_count && handles[i] != handle) {
        i++;
    }
    return i;
}

#define ENTER_WITH(handle) \
    SIM_ENTER_OR(CUBLAS_STATUS_EXECUTION_FAILED); \
    if (index_of(handle) == handle_count) { \
        return CUBLAS_STATUS_NOT_INITIALIZED; \
    } \
    (void)0

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    SIM_ENTER_OR(CUBLAS_STATUS_NOT_INITIALIZED);
    *handle = sim_new(sizeof **handle);
    (*handle)->device = sim_device;
    handles = sim_grow(handles, handle_count, sizeof *handles);
    handles[handle_count++] = *handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    ENTER_WITH(handle);
    sim_counted.synchronizations++;
    size_t index = index_of(handle);
    handles[index] = handles[--handle_count];
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    ENTER_WITH(handle);
    handle->stream = streamId;
    handle->workspace_bytes = 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    ENTER_WITH(handle);
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT != 0) {
        sim_fault("cuBLAS's workspace is not on a multiple of %d bytes", WORKSPACE_ALIGNMENT);
    }
    handle->workspace = workspace;
    handle->workspace_bytes = workspaceSizeInBytes;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasMath_t without_flags(cublasMath_t mode) {
    return mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    ENTER_WITH(handle);
    if (without_flags(mode) > CUBLAS_TF32_TENSOR_OP_MATH) {
        sim_fault("cuBLAS's math mode %d is not simulated", (int)mode);
    }
    handle->math = without_flags(mode);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
#define NAME(status) [status] = #status
    static const char *const names[] = {NAME(CUBLAS_STATUS_SUCCESS), NAME(CUBLAS_STATUS_NOT_INITIALIZED),
                                        NAME(CUBLAS_STATUS_INVALID_VALUE), NAME(CUBLAS_STATUS_EXECUTION_FAILED),
                                        NAME(CUBLAS_STATUS_NOT_SUPPORTED)};
    return status < sizeof names / sizeof names[0] && names[status] ? names[status] : "an unknown status";
}

static bool has_leading_dimension(const sim_operand *o, int64_t rows, int64_t columns) {
    return o->leading >= 1 && o->leading >= (o->transposed ? columns : rows);
}

static bool is_supported(const sim_gemm *g, cublasComputeType_t compute) {
    cudaDataType in = g->a.type, out = g->c.type;
    bool plain = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
    if (in != g->b.type) {
        return false;
    }
    if (in == CUDA_R_64F) {
        return out == in && (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC);
    }
    if (in == CUDA_R_32F) {
        return out == in && (plain || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    }
    return in == CUDA_R_16BF && (out == in || out == CUDA_R_32F) && plain;
}

static cublasStatus_t multiply(cublasHandle_t handle, sim_gemm g, const void *alpha, const void *beta,
                               cublasComputeType_t compute) {
    ENTER_WITH(handle);
    if (g.m < 0 || g.n < 0 || g.k < 0 || g.batch < 0 || !has_leading_dimension(&g.a, g.m, g.k) ||
        !has_leading_dimension(&g.b, g.k, g.n) || !has_leading_dimension(&g.c, g.m, g.n) || !alpha || !beta) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (!is_supported(&g, compute)) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    cudaStream_t stream = sim_find_stream(handle->stream);
    if (!stream || sim_stream_device(stream) != sim_device || handle->device != sim_device) {
        sim_fault("a cuBLAS handle or its stream does not belong to the current device, %d", sim_device);
    }
    if (handle->workspace_bytes && sim_device_of(handle->workspace, handle->workspace_bytes) != sim_device) {
        sim_fault("cuBLAS has a workspace that is not its own: %s", sim_describe_address(handle->workspace));
    }
    sim_counted.products++;
    g.device = sim_device;
    g.tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
             (compute == CUBLAS_COMPUTE_32F && handle->math == CUBLAS_TF32_TENSOR_OP_MATH);
    g.alpha = sim_load(alpha, sim_compute_type(&g), 0);
    g.beta = sim_load(beta, sim_compute_type(&g), 0);
    if (g.m > 0 && g.n > 0) {
        *(sim_gemm *)sim_enqueue(stream, sim_run_gemm, sizeof g) = g;
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void *alpha, const void *A,
                                             cudaDataType Atype, int64_t lda, long long strideA, const void *B,
                                             cudaDataType Btype, int64_t ldb, long long strideB, const void *beta,
                                             void *C, cudaDataType Ctype, int64_t ldc, long long strideC,
                                             int64_t batchCount, cublasComputeType_t computeType,
                                             cublasGemmAlgo_t algo) {
    (void)algo;
    sim_gemm g = {.a = {A, Atype, lda, strideA, transa != CUBLAS_OP_N},
                  .b = {B, Btype, ldb, strideB, transb != CUBLAS_OP_N},
                  .c = {C, Ctype, ldc, strideC, false},
                  .m = m,
                  .n = n,
                  .k = k,
                  .batch = batchCount};
    bool known = (unsigned)transa <= CUBLAS_OP_C && (unsigned)transb <= CUBLAS_OP_C;
    return known ? multiply(handle, g, alpha, beta, computeType) : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m,
                               int64_t n, int64_t k, const void *alpha, const void *A, cudaDataType Atype, int64_t lda,
                               const void *B, cudaDataType Btype, int64_t ldb, const void *beta, void *C,
                               cudaDataType Ctype, int64_t ldc, cublasComputeType_t computeType,
                               cublasGemmAlgo_t algo) {
    return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0,
                                         beta, C, Ctype, ldc, 0, 1, computeType, algo);
}
