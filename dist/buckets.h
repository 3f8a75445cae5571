/* Flat buffers that gradients live in, and their sums over the ranks.
 *
 * Buckets fill from the last parameter to the first, which is roughly the order of backward. They are sent in that
 * order whatever this rank's graph looks like, so the ranks need not agree on which parameters they use. */
#ifndef WICK_DIST_BUCKETS_H
#define WICK_DIST_BUCKETS_H

#include <wick/comm.h>

#include "core/autograd/engine.h"

typedef struct wki_buckets wki_buckets;

/* For those of the shared leaves that require grad, which must outlive it. Freeing passes NULL through. */
wki_buckets *wki_buckets_new(wk_tensors parameters, size_t bucket_bytes);
void wki_buckets_free(wki_buckets *self);

/* Sums a stand-in for each bucket on a GPU. NCCL connects an algorithm when a size first picks it, and holds the host
 * until all ranks have come, which in the middle of backward could wait for a rank that waits in SyncBatchNorm. A rank
 * that fails breaks the communicator. */
void wki_buckets_rehearse(const wki_buckets *self, wk_comm *comm);

/* Readies the memory for one backward pass, and returns the watcher that moves each bucket's gradients in as soon as
 * they are done, or NULL on failure. */
wki_pass_watcher *wki_buckets_begin(wki_buckets *self);
/* Has it send them too. The three calls below must then follow the pass. */
void wki_buckets_send_to(wki_buckets *self, wk_comm *comm);

/* These work with an error pending: the other ranks wait for every bucket, whatever it holds. */

/* Sends the buckets that are left, and sets used[i] if parameter i has a gradient on this rank. */
void wki_buckets_send_rest(wki_buckets *self, bool *used);
/* Waits for the sums, and has the ranks' GPUs share their faults. */
void wki_buckets_wait(wki_buckets *self);
/* Makes the sums the gradients of the parameters that `used` marks. */
void wki_buckets_hand_out(wki_buckets *self, const bool *used);

#endif
