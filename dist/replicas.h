/* Lists of tensors of which every rank holds a copy: telling whether the copies are alike, and making them equal. */
#ifndef WICK_DIST_REPLICAS_H
#define WICK_DIST_REPLICAS_H

#include <wick/comm.h>

/* Adds each tensor's shape, dtype and type of device. One that requires grad adds its order in memory too. */
uint64_t wki_fingerprint_tensors(uint64_t fingerprint, wk_tensors tensors);

/* Gives every rank the root's values, in messages of about `piece_bytes`, with no history. The ranks must have agreed
 * on the list, in which no tensor overlaps itself. A rank that fails breaks the communicator. */
wk_status wki_broadcast_tensors(wk_comm *comm, wk_tensors tensors, int root, size_t piece_bytes);

#endif
