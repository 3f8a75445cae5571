/* What a file of kernels includes. A back-end function makes a Call, launches through it, and returns its status:
 *
 *     wk_status wki_cuda_example(const wki_array *out, const wki_array *in) {
 *         Call call(*out);
 *         Layout<2> layout = layout_of(*out, ALL_DIMS, MEMORY_ORDER, *out, *in);
 *         dispatch_floating(in->dtype, [&](auto zero) {
 *             using T = decltype(zero);
 *             call.launch(example<T>, call.cover(layout.count), (T *)out->data, (const T *)in->data, layout);
 *         });
 *         return call.status;
 *     }
 */
#ifndef WICK_CUDA_CALL_CUH
#define WICK_CUDA_CALL_CUH

#include <inttypes.h>
#include <stdlib.h>

#include "cuda/block.cuh"
#include "cuda/layout.cuh"

/* For a kernel that can find an error. See the note "Faults" in runtime.h. */
struct Fault : wki_cuda_fault {
    /* The kernel goes on, and must stay within its arrays. */
    DEVICE void raise(int64_t value, int64_t position, int64_t bound) const {
        unsigned long long holder = atomicCAS(&record->serial, 0ULL, serial);
        if (holder == 0) {
            record->origin = origin;
            record->bound = bound;
        }
        for (int p = 0; p < WKI_FAULT_PARTS && (holder == 0 || holder == serial); p++) {
            unsigned long long piece = static_cast<uint64_t>(value) >> (p * WKI_FAULT_PIECE_BITS);
            atomicMax(&record->parts[p], ~static_cast<unsigned long long>(position) << WKI_FAULT_PIECE_BITS |
                                             (piece & ((1ULL << WKI_FAULT_PIECE_BITS) - 1)));
        }
    }
};

/* For a kernel that must leave lasting state alone once an earlier one has found an error. */
struct FaultFlag {
    const wki_cuda_fault_record *record;

    DEVICE bool is_raised() const {
        return record && record->serial != 0;
    }
};

/* A launch's shape: {blocks}, {blocks, threads}, {blocks, threads, shared bytes}, or that and blocks along y and z. */
struct Grid {
    int64_t blocks;
    dim3 threads = BLOCK;
    size_t shared_bytes = 0;
    int64_t blocks_y = 1, blocks_z = 1;
};

constexpr int64_t MAX_BLOCKS = INT32_MAX, MAX_BLOCKS_YZ = 65535;

/* Every launch comes through here. An empty grid launches nothing. */
template <typename... Parameters, typename... Arguments>
void launch_in(wki_cuda_call *call, void (*kernel)(Parameters...), Grid grid, const Arguments &...arguments) {
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "older drivers take no more");
    if (call->status || grid.blocks == 0 || grid.blocks_y == 0 || grid.blocks_z == 0) {
        return;
    }
    if (grid.blocks > MAX_BLOCKS || grid.blocks_y > MAX_BLOCKS_YZ || grid.blocks_z > MAX_BLOCKS_YZ) {
        wki_cuda_fail(call, WK_ERROR_UNSUPPORTED, "the tensors are too large for this CUDA kernel");
        return;
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(grid.blocks, grid.blocks_y, grid.blocks_z);
    config.blockDim = grid.threads;
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = call->stream;
    wki_cuda_check(call, cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

/* Matrices at even steps: element (i, j) of matrix b lies at b * batch_stride + i * row_stride + j * column_stride. */
struct Matrices {
    const void *data;
    wk_dtype dtype;
    int64_t row_stride, column_stride, batch_stride;
};

inline Matrices transposed(Matrices m) {
    return {m.data, m.dtype, m.column_stride, m.row_stride, m.batch_stride};
}

/* After a failure, scratch memory is NULL and launches do nothing, so only `status` needs a look, at the end. Take all
 * scratch memory before the first launch that writes a result. */
struct Call : wki_cuda_call {
    /* On the device of an array that is present and not a number. */
    explicit Call(const wki_array &array) {
        wki_cuda_begin_at(this, array.data);
    }
    ~Call() {
        wki_cuda_end(this);
    }
    Call(const Call &) = delete;

    template <typename... Parameters, typename... Arguments>
    void launch(void (*kernel)(Parameters...), Grid grid, const Arguments &...arguments) {
        launch_in(this, kernel, grid, arguments...);
    }

    /* For a loop that steps by grid_threads(): a thread for each item, up to a few times what the device holds. */
    Grid cover(int64_t items) const {
        constexpr int64_t BLOCKS_PER_MULTIPROCESSOR = 32;
        return {smaller(divide_up(items, BLOCK), multiprocessors * BLOCKS_PER_MULTIPROCESSOR)};
    }

    /* Device memory that lasts as long as the call: unset, or a copy of the host's. */
    template <typename T> T *allocate(int64_t count) {
        return static_cast<T *>(wki_cuda_scratch(this, count, sizeof(T)));
    }
    template <typename T> const T *upload(const T *host_data, int64_t count) {
        T *data = allocate<T>(count);
        wki_cuda_send(this, data, host_data, count * sizeof(T));
        return data;
    }

    void clear(void *data, size_t bytes) {
        if (!status && bytes > 0) {
            wki_cuda_check(this, cudaMemsetAsync(data, 0, bytes, stream), "clear memory");
        }
    }

    /* out = in, broadcast and converted. */
    void copy(const wki_array &out, const wki_array &in) {
        wki_cuda_copy(this, &out, &in);
    }

    /* For each batch, out [m, n] = alpha * a [m, k] b [k, n] + beta * out, which is not read if beta is 0. bfloat16
     * operands may have a float32 result. Matrices whose rows or columns are contiguous are used where they lie. */
    void gemm(int64_t batches, int64_t m, int64_t n, int64_t k, Matrices out, Matrices a, Matrices b, double alpha = 1,
              double beta = 0) {
        const int64_t sizes[3][3] = {{batches, m, n}, {batches, m, k}, {batches, k, n}};
        const Matrices given[3] = {out, a, b};
        int64_t strides[3][3];
        wki_array arrays[3];
        for (int i = 0; i < 3; i++) {
            strides[i][0] = given[i].batch_stride;
            strides[i][1] = given[i].row_stride;
            strides[i][2] = given[i].column_stride;
            arrays[i] = {const_cast<void *>(given[i].data), sizes[i], strides[i], 3, given[i].dtype, false};
        }
        wki_matmul_args args = {arrays[0], arrays[1], arrays[2], arrays[0], alpha, beta};
        wki_cuda_multiply(this, &args);
    }

    /* `format` is a literal that takes up to three PRId64: the value, its position and the bound. */
    Fault fault(wk_status kind, const char *format) {
        return {wki_cuda_allow_fault(this, kind, format)};
    }
    FaultFlag fault_flag() const {
        return {wki_cuda_possible_fault(this)};
    }
};

/* Many jobs in one launch, each with a run of blocks of its own. */
template <typename Job> struct Jobs {
    struct Entry {
        int64_t first_block;
        Job job;
    };
    const Entry *entries;
    int64_t count;

    /* The entry whose run holds that block. Within the job it is block number `block - entry.first_block`. */
    DEVICE const Entry &find(int64_t block) const {
        return entries[bisect(count - 1, [&](int64_t i) { return entries[i + 1].first_block > block; })];
    }
};

/* Collects them on the host: call.launch(kernel, {list.blocks}, list.upload()). */
template <typename Job> struct JobList {
    using Entry = typename Jobs<Job>::Entry;
    Call &call;
    Entry *entries;
    int64_t count = 0, blocks = 0;

    JobList(Call &owner, size_t capacity)
        : call(owner), entries(static_cast<Entry *>(calloc(larger<size_t>(capacity, 1), sizeof(Entry)))) {
        if (!entries) {
            wki_cuda_fail(&call, WK_ERROR_MEMORY, "out of memory for a list of %zu tensors", capacity);
        }
    }
    ~JobList() {
        free(entries);
    }
    JobList(const JobList &) = delete;

    /* A job with no blocks has an entry too, which no block finds. */
    void add(const Job &job, int64_t job_blocks) {
        if (entries) {
            entries[count++] = {blocks, job};
            blocks += job_blocks;
        }
    }
    Jobs<Job> upload() {
        return {call.upload(entries, count), count};
    }
};

#endif
