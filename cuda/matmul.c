/* Matrix products through cuBLAS. A matrix whose rows or columns are contiguous is used where it lies, unless a large
 * product gains by aligning them. */
#include <cublas_v2.h>

#include "cuda/device.h"

enum { WORKSPACE_BYTES = 32 << 20 }; /* what cuBLAS asks for on Hopper and later, and more than enough before */
enum { FAST_ALIGNMENT = 16, CACHE_LINE = 128 }; /* bytes: its fastest kernels need the first, and like the second */

typedef struct {
    wki_array array;
    int64_t sizes[WK_MAX_RANK], strides[WK_MAX_RANK]; /* of a copy */
    bool is_transposed;                               /* its columns are contiguous, and not its rows */
    int64_t leading;
    enum { STAYS, GATHERED, REALIGNED } move;
} operand;

static wk_status check_blas(wki_cuda_call *call, cublasStatus_t result, const char *doing) {
    if (result == CUBLAS_STATUS_SUCCESS) {
        return call->status;
    }
    return wki_cuda_fail(call, result == CUBLAS_STATUS_ALLOC_FAILED ? WK_ERROR_MEMORY : WK_ERROR_DEVICE,
                         "cuBLAS failed to %s on cuda:%d: %s", doing, call->device->index,
                         cublasGetStatusString(result));
}

/* One stream and a workspace of its own make a handle's results repeat, and keep it from allocating. Setting the stream
 * forgets the workspace, so that comes last. */
static void open_blas(wki_cuda_call *call) {
    cublasHandle_t handle;
    if (call->status || call->device->blas || check_blas(call, cublasCreate(&handle), "start")) {
        return;
    }
    check_blas(call, cublasSetStream(handle, call->stream), "take a stream");
    /* Or the partial sums of a bfloat16 product could be rounded to bfloat16. */
    check_blas(call, cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "take a mode");
    void *workspace = wki_cuda_allocate_lasting(call, WORKSPACE_BYTES);
    if (!workspace || check_blas(call, cublasSetWorkspace(handle, workspace, WORKSPACE_BYTES), "take a workspace")) {
        cublasDestroy(handle);
        return;
    }
    call->device->blas = handle;
}

/* Whether cuBLAS can take the matrices as they lie. The stride along a size of 1 means nothing. */
static bool describe(operand *o) {
    const int64_t *sizes = o->array.sizes + o->array.rank - 2;
    const int64_t *strides = o->array.strides + o->array.rank - 2;
    for (int outer = 0; outer < 2; outer++) {
        int inner = 1 - outer;
        o->is_transposed = outer == 1;
        o->leading = sizes[outer] == 1 ? sizes[inner] : strides[outer];
        if ((strides[inner] == 1 || sizes[inner] == 1) && o->leading >= sizes[inner]) {
            return true;
        }
    }
    return false;
}

/* Whether the product would run on tensor cores, and is large enough to repay copies that let it use the fastest
 * kernels for them. Those are several times as fast as the others, and a copy costs an element about what 200
 * multiply-adds lose. It also costs a launch. */
static bool repays_alignment(const wki_cuda_call *call, const wki_matmul_args *args) {
    const int64_t least_size = 256;
    const double least_work = 1 << 22; /* multiply-adds for each multiprocessor */
    const int64_t *sizes = args->out.sizes + args->out.rank - 2;
    int64_t depth = args->a.sizes[args->a.rank - 1];
    return (args->a.dtype == WK_BF16 || (args->a.dtype == WK_F32 && wki_cuda_host->allows_tf32())) &&
           sizes[0] >= least_size && sizes[1] >= least_size && depth >= least_size &&
           (double)numel(&args->out) * (double)depth >= least_work * call->multiprocessors;
}

static int row_dim(const operand *o) {
    return o->array.rank - (o->is_transposed ? 2 : 1);
}

static bool has_aligned_rows(const operand *o) {
    int64_t size = (int64_t)element_size(o->array.dtype);
    bool has = (uintptr_t)o->array.data % FAST_ALIGNMENT == 0;
    for (int d = 0; d < o->array.rank; d++) {
        has = has && (d == row_dim(o) || o->array.sizes[d] == 1 || o->array.strides[d] * size % FAST_ALIGNMENT == 0);
    }
    return has;
}

/* Moves the operand to scratch memory, unset, if it must or if it is to be aligned. */
static void place(wki_cuda_call *call, operand *o, wki_array given, bool aligns) {
    o->array = given;
    bool is_usable = describe(o);
    o->move = !is_usable ? GATHERED : aligns && !has_aligned_rows(o) ? REALIGNED : STAYS;
    if (o->move == STAYS) {
        return;
    }
    o->is_transposed = is_usable && o->is_transposed;
    int64_t multiple = aligns ? CACHE_LINE / (int64_t)element_size(given.dtype) : 1;
    int64_t count = (given.sizes[row_dim(o)] + multiple - 1) / multiple * multiple;
    for (int d = given.rank - 1; d >= 0; d--) {
        bool repeats = d < given.rank - 2 && given.strides[d] == 0;
        o->sizes[d] = repeats ? 1 : given.sizes[d];
        o->strides[d] = d == row_dim(o) ? 1 : count;
        count *= d == row_dim(o) ? 1 : o->sizes[d];
    }
    o->array.data = wki_cuda_scratch(call, (size_t)count, element_size(given.dtype));
    o->array.sizes = o->sizes;
    o->array.strides = o->strides;
    describe(o);
}

/* Between an operand's two places, if it has moved. */
static wk_status carry(wki_cuda_call *call, const operand *o, const wki_array *to, const wki_array *from) {
    return o->move == REALIGNED  ? wki_cuda_copy_rows(call, to, from, row_dim(o))
           : o->move == GATHERED ? wki_cuda_copy(call, to, from)
                                 : call->status;
}

static void prepare_input(wki_cuda_call *call, operand *o, wki_array given, bool aligns) {
    place(call, o, given, aligns);
    given.sizes = o->array.sizes;
    carry(call, o, &o->array, &given);
}

static cudaDataType data_type_of(const operand *o) {
    return o->array.dtype == WK_F64 ? CUDA_R_64F : o->array.dtype == WK_F32 ? CUDA_R_32F : CUDA_R_16BF;
}

static cublasComputeType_t compute_type_of(const operand *o) {
    if (o->array.dtype == WK_F64) {
        return CUBLAS_COMPUTE_64F;
    }
    return o->array.dtype == WK_F32 && wki_cuda_host->allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

enum { OUT, A, B, OPERANDS };

/* cuBLAS is column-major, so it sees a row-major result as the transpose, and is asked for b' a'. */
static void multiply_batch(wki_cuda_call *call, const operand *o, char *const *data, const int64_t *steps,
                           int64_t batches, double alpha, double beta) {
    int rank = o[OUT].array.rank;
    bool direct = o[OUT].is_transposed;
    int left = direct ? A : B;
    int right = direct ? B : A;
    int64_t m = o[OUT].array.sizes[rank - (direct ? 2 : 1)];
    int64_t n = o[OUT].array.sizes[rank - (direct ? 1 : 2)];
    int64_t k = o[A].array.sizes[rank - 1];
    cublasOperation_t left_op = o[left].is_transposed == direct ? CUBLAS_OP_N : CUBLAS_OP_T;
    cublasOperation_t right_op = o[right].is_transposed == direct ? CUBLAS_OP_N : CUBLAS_OP_T;
    /* The factors have the compute type, which is float32 for bfloat16 too. */
    const float narrow[] = {(float)alpha, (float)beta};
    bool is_wide = o[A].array.dtype == WK_F64;
    const void *scale = is_wide ? (const void *)&alpha : &narrow[0];
    const void *keep = is_wide ? (const void *)&beta : &narrow[1];
    cudaDataType type = data_type_of(&o[A]);
    cublasStatus_t result =
        batches == 1
            ? cublasGemmEx_64(call->device->blas, left_op, right_op, m, n, k, scale, data[left], type, o[left].leading,
                              data[right], type, o[right].leading, keep, data[OUT], data_type_of(&o[OUT]),
                              o[OUT].leading, compute_type_of(&o[A]), CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx_64(call->device->blas, left_op, right_op, m, n, k, scale, data[left], type,
                                            o[left].leading, steps[left], data[right], type, o[right].leading,
                                            steps[right], keep, data[OUT], data_type_of(&o[OUT]), o[OUT].leading,
                                            steps[OUT], batches, compute_type_of(&o[A]), CUBLAS_GEMM_DEFAULT);
    check_blas(call, result, "multiply");
}

/* One call takes one dimension of batches. That is the longest, and a loop here takes any that would not merge. */
static void multiply_all(wki_cuda_call *call, const operand *o, double alpha, double beta) {
    const wki_array *const arrays[OPERANDS] = {&o[OUT].array, &o[A].array, &o[B].array};
    int64_t sizes[WK_MAX_RANK];
    int64_t strides[OPERANDS][WK_MAX_RANK];
    int rank =
        wki_cuda_merge_dims(arrays[OUT], (1U << (arrays[OUT]->rank - 2)) - 1, true, arrays, OPERANDS, sizes, strides);
    int longest = 0;
    int64_t total = 1;
    for (int d = 0; d < rank; d++) {
        longest = sizes[d] > sizes[longest] ? d : longest;
        total *= sizes[d];
    }
    for (int64_t turn = 0; turn < total / sizes[longest] && !call->status; turn++) {
        char *data[OPERANDS];
        int64_t steps[OPERANDS];
        for (int i = 0; i < OPERANDS; i++) {
            int64_t offset = 0;
            for (int64_t d = 0, rest = turn; d < rank; d++) {
                int64_t size = d == longest ? 1 : sizes[d];
                offset += rest % size * strides[i][d];
                rest /= size;
            }
            data[i] = (char *)arrays[i]->data + offset * (int64_t)element_size(arrays[i]->dtype);
            steps[i] = strides[i][longest];
        }
        multiply_batch(call, o, data, steps, sizes[longest], alpha, beta);
    }
}

/* The product is empty, which leaves beta * addend. */
static wk_status scale_addend(wki_cuda_call *call, const wki_matmul_args *args, double beta) {
    static const int64_t no_dims[1];
    wki_array factor = {.data = &beta, .sizes = no_dims, .strides = no_dims, .dtype = WK_F64, .is_number = true};
    wki_map_job job = {args->out, {factor, args->addend}, args->out.dtype == WK_F64 ? WK_F64 : WK_F32};
    return call->status = wki_cuda_map(beta == 0 ? WKI_FORMULA_COPY : WKI_FORMULA_MUL, 0, &job, 1);
}

static bool is_same(const wki_array *a, const wki_array *b) {
    bool same = a->data == b->data && a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++) {
        same = a->sizes[d] == b->sizes[d] && (a->strides[d] == b->strides[d] || a->sizes[d] == 1);
    }
    return same;
}

wk_status wki_cuda_multiply(wki_cuda_call *call, const wki_matmul_args *args) {
    if (call->status || numel(&args->out) == 0) {
        return call->status;
    }
    if (args->a.dtype == WK_I64 || args->a.dtype == WK_U8) {
        return wki_cuda_multiply_integers(call, args);
    }
    double beta = wki_array_present(&args->addend) ? args->beta : 0;
    if (args->a.sizes[args->a.rank - 1] == 0) {
        return scale_addend(call, args, beta);
    }
    operand o[OPERANDS];
    bool aligns = repays_alignment(call, args);
    prepare_input(call, &o[A], args->a, aligns);
    prepare_input(call, &o[B], args->b, aligns);
    place(call, &o[OUT], args->out, aligns);

    /* A product can be several kernels that share the workspace, so another thread's must not come between them. */
    pthread_mutex_lock(&call->device->lock);
    open_blas(call);
    if (beta != 0 && !is_same(&o[OUT].array, &args->addend)) {
        wki_cuda_copy(call, &o[OUT].array, &args->addend);
    }
    if (!call->status) {
        multiply_all(call, o, args->alpha, beta);
    }
    pthread_mutex_unlock(&call->device->lock);
    return carry(call, &o[OUT], &args->out, &o[OUT].array);
}

wk_status wki_cuda_matmul(const wki_matmul_args *args) {
    if (numel(&args->out) == 0) {
        return WK_OK;
    }
    wki_cuda_call call;
    wki_cuda_begin_at(&call, args->out.data);
    wki_cuda_multiply(&call, args);
    return wki_cuda_end(&call);
}
