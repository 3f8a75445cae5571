/* The plug-in's host side: devices, streams, memory, faults and matrix products. Kernels reach it through call.cuh.
 *
 * A device has one compute stream, on which all threads queue all kernels. So a block of memory can be given out again
 * as soon as it is released: whatever uses it next is queued behind whatever used it last. */
#ifndef WICK_CUDA_RUNTIME_H
#define WICK_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>
#include <stdarg.h>
#include <wick/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/backend/plugin.h"

typedef struct wki_cuda_device wki_cuda_device;
typedef struct wki_cuda_block wki_cuda_block;

/* A piece of work on one device. Its first failure is raised and sticks, and every later step then does nothing. */
typedef struct {
    wk_status status;
    wki_cuda_device *device;
    cudaStream_t stream;
    int multiprocessors;
    int outer_device; /* the host program's current one, or -1 if that has not been changed */
    wki_cuda_block *scratch;
} wki_cuda_call;

/* Begins on a device, or on the one that holds `data`. wki_cuda_end must follow, even after a failure. */
wk_status wki_cuda_begin(wki_cuda_call *call, int index);
wk_status wki_cuda_begin_at(wki_cuda_call *call, const void *data);
wk_status wki_cuda_end(wki_cuda_call *call);

wk_status wki_cuda_fail(wki_cuda_call *call, wk_status status, const char *format, ...) WK_PRINTF(3, 4);
/* Fails unless the result is success. `doing` follows "CUDA failed to". Returns the call's status. */
wk_status wki_cuda_check(wki_cuda_call *call, cudaError_t result, const char *doing);

/* Device memory that lasts until the call ends, on a multiple of 256 bytes; NULL on failure. */
void *wki_cuda_scratch(wki_cuda_call *call, size_t count, size_t size);
/* Queues a copy of host memory, which may change as soon as this returns. */
wk_status wki_cuda_send(wki_cuda_call *call, void *device_data, const void *host_data, size_t bytes);

/* Note [Faults]. A kernel cannot raise an error, so it writes one into a record on the device, of which each host
 * thread has its own. The first call to find a fault keeps the record, and within it the lowest position wins, so the
 * message does not depend on the order in which GPU threads run. */
typedef struct {
    wk_status status;
    const char *format; /* takes up to three int64_t: the value, its position and the bound */
    wki_site site;
} wki_cuda_fault_origin;

/* A part holds the complement of the position above a piece of the value, so that one atomic maximum sets both. */
enum { WKI_FAULT_PARTS = 3, WKI_FAULT_PIECE_BITS = 22 };

typedef struct {
    unsigned long long serial; /* of the call that found it; 0 while there is no fault */
    unsigned long long parts[WKI_FAULT_PARTS];
    int64_t bound;
    wki_cuda_fault_origin origin;
} wki_cuda_fault_record;

typedef struct {
    wki_cuda_fault_record *record;
    unsigned long long serial;
    wki_cuda_fault_origin origin;
} wki_cuda_fault;

/* What a kernel needs to report a fault. The thread's next read will look for one. */
wki_cuda_fault wki_cuda_allow_fault(wki_cuda_call *call, wk_status status, const char *format);
/* The thread's record, or NULL if it cannot hold a fault. */
const wki_cuda_fault_record *wki_cuda_possible_fault(const wki_cuda_call *call);

/* The back-end table's matmul, within a call. Here bfloat16 operands may also have a float32 `out`. */
wk_status wki_cuda_multiply(wki_cuda_call *call, const wki_matmul_args *args);
wk_status wki_cuda_multiply_integers(wki_cuda_call *call, const wki_matmul_args *args);
wk_status wki_cuda_check_digest(const uint64_t *expected, const wki_array *in);
/* out = in, broadcast and converted. */
wk_status wki_cuda_copy(wki_cuda_call *call, const wki_array *out, const wki_array *in);
/* The same for bfloat16 or float32 arrays of one dtype whose long rows along `dim` are contiguous, at any alignment. */
wk_status wki_cuda_copy_rows(wki_cuda_call *call, const wki_array *out, const wki_array *in, int dim);

/* Lists the dimensions of `shape` that are in the mask `dims`, the fastest first, with each array's stride along them.
 * Their order is row-major, or that of shape's strides. Those of size 1 are left out, and neighbours are merged where
 * one stride serves both in every array. The arrays broadcast to `shape`, and an absent one has strides of 0. Returns
 * how many dimensions there are, at least one. */
int wki_cuda_merge_dims(const wki_array *shape, unsigned dims, bool in_memory_order, const wki_array *const *arrays,
                        int array_count, int64_t sizes[WK_MAX_RANK], int64_t (*strides)[WK_MAX_RANK]);

static inline int64_t numel(const wki_array *array) {
    return wki_array_numel(array);
}

size_t element_size(wk_dtype dtype);

/* The entries of the back-end table. One that no file defines is NULL, and plugin.c puts an error in its place. */
/* clang-format off */
#define WKI_CUDA_EACH_KERNEL(X) \
    X(map) X(arange) X(random) X(reduce) X(norms) X(cumsum) X(topk) X(softmax) X(softmax_backward) \
    X(search_sorted) X(check_index) X(check_flags) X(gather) X(scatter_add) X(accumulate) X(digest) X(matmul)
/* clang-format on */
#define WKI_CUDA_OPTIONAL __attribute__((weak, visibility("hidden")))
#define WKI_CUDA_DECLARE_KERNEL(name) WKI_CUDA_OPTIONAL __typeof__(*((wki_backend *)0)->name) wki_cuda_##name;
#define WKI_CUDA_DECLARE_FAMILY(name) WKI_CUDA_OPTIONAL extern const struct wki_##name##_kernels wki_cuda_##name;
WKI_CUDA_EACH_KERNEL(WKI_CUDA_DECLARE_KERNEL)
WKI_EACH_FAMILY(WKI_CUDA_DECLARE_FAMILY)

#ifdef __cplusplus
}
#endif

#endif
