/* Which of the parameters' elements each rank of a sharded optimizer keeps state for and updates. The collectives come
 * from dist/, as functions. */
#ifndef WICK_OPTIM_SHARDS_H
#define WICK_OPTIM_SHARDS_H

#include <wick/optimizer.h>

#include "core/backend/backend.h"

/* A range of indices along a shard's dimension. */
typedef struct {
    int64_t begin, end;
} wki_row_range;

/* One parameter's division among the ranks. Each has a run of its rows along `dim`, which may be empty or all. */
typedef struct {
    wk_ints shape;
    int dim; /* -1 for a parameter that every rank has whole: one of rank 0, or with no elements */
    /* The one rank that has it, for a rule that needs whole tensors. Otherwise it is -1: the group's parameters lie end
     * to end, with this one from `first` on, and are cut into even shares at the nearest rows. */
    int owner;
    int64_t first, group_elements;

    /* This rank's. */
    wk_ints own_shape;
    int64_t own_begin;
} wki_shard;

typedef struct {
    int rank, size;
    int64_t
        round_bytes; /* what one allgather carries in all, unless a single row is longer than a rank's share of it */
    void *comm;
    /* Fails on all ranks if one has an error pending, or another fingerprint of `what`. */
    wk_status (*agree)(void *comm, const char *what, uint64_t fingerprint);
    /* `mine` is this rank's slice of the vector `all`. Both may be NULL with an error pending. */
    wk_status (*allgather)(void *comm, wk_tensor *all, wk_tensor *mine);
    /* With an error pending: makes sure that no other rank waits for this one. */
    void (*abandon)(void *comm);
} wki_sharding;

/* Divides the parameters, and cuts the state down to this rank's part. On failure nothing has changed. */
wk_status wki_optimizer_shard(wk_optimizer *optimizer, wki_sharding sharding);

/* For a sharded optimizer: divides its last group, which is new. The list of shards has room for it. */
void wki_shard_last_group(wk_optimizer *optimizer);

wki_row_range wki_rows_of(const wki_shard *shard, int rank, int size);

/* Parameter `index`'s shard if some other rank has a part of it, and else NULL. */
const wki_shard *wki_partial_shard(const wk_optimizer *optimizer, size_t index);

/* This rank's part of a parameter or gradient. NULL is all of it. The array points into the shard. */
wki_array wki_own_array(const wki_shard *shard, wki_array whole);
wk_tensor *wki_own_view(const wki_shard *shard, wk_tensor *whole);

/* Fails if parameter `index` has changed its shape since it was divided. */
wk_status wki_check_shard(const wk_optimizer *optimizer, size_t index);

/* A hash of the groups, their rules, and the parameters' shapes and dtypes. */
uint64_t wki_fingerprint_of(const wk_optimizer *optimizer);

/* The collectives, in exchange.c. `indices` are of the parameters that have a gradient. A step calls the first before
 * it writes anything, even if it has failed, and if that succeeds the second at its end, even if it has failed since.
 */
wk_status wki_agree_on_step(const wk_optimizer *optimizer, const size_t *indices, size_t count);
wk_status wki_exchange_parameters(const wk_optimizer *optimizer, const size_t *indices, size_t count);
wk_status wki_consolidated_state(wk_optimizer *optimizer, wk_state *state, const char *prefix);

#endif
