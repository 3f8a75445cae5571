/* NCCL's functions, which are looked up on first use: the library is hundreds of MiB that one GPU has no need of. */
#ifndef WICK_CUDA_NCCL_LIBRARY_H
#define WICK_CUDA_NCCL_LIBRARY_H

#include <nccl.h>

#include "cuda/runtime.h"

/* clang-format off */
#define WKI_EACH_NCCL_FUNCTION(X) \
    X(GetUniqueId) X(GetErrorString) X(GetLastError) \
    X(CommInitRankConfig) X(CommGetAsyncError) X(CommFinalize) X(CommDestroy) X(CommAbort) \
    X(AllReduce) X(Broadcast) X(AllGather) X(ReduceScatter)
/* clang-format on */

#define WKI_NCCL_POINTER(name) __typeof__(nccl##name) *(name);
typedef struct {
    WKI_EACH_NCCL_FUNCTION(WKI_NCCL_POINTER)
} wki_nccl_library;

/* NULL on failure. */
const wki_nccl_library *wki_cuda_load_nccl(wki_cuda_call *call);

#endif
