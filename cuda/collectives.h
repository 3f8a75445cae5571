/* What the files of the plug-in's collectives share. core/backend/nccl.h has their contract. */
#ifndef WICK_CUDA_COLLECTIVES_H
#define WICK_CUDA_COLLECTIVES_H

#include "core/backend/nccl.h"
#include "cuda/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pinned memory through which a communicator's stream and its watchdog talk, so that the watchdog needs no CUDA call,
 * which could block behind the very collective that it has to end. */
typedef struct {
    uint64_t progress;   /* from the GPU: odd while a collective runs */
    uint64_t is_aborted; /* from the host */
} wki_cuda_beacon;

/* These launch on the call's stream. */

/* Sets the beacon's progress. At a collective's end, it leaves a fault if the communicator has been aborted. */
void wki_cuda_mark_progress(wki_cuda_call *call, wki_cuda_beacon *beacon, uint64_t progress);
/* Sets *culprit to `rank` if the thread has a fault, and to INT64_MAX if not. */
void wki_cuda_confess(wki_cuda_call *call, int64_t *culprit, int rank);
/* Leaves a fault that names *culprit, unless that is INT64_MAX. */
void wki_cuda_blame(wki_cuda_call *call, const int64_t *culprit);

extern const wki_nccl_calls wki_cuda_nccl;

/* Fails if a communicator on the call's device has been aborted and is still open. */
wk_status wki_cuda_check_communicators(wki_cuda_call *call);

#ifdef __cplusplus
}
#endif

#endif
