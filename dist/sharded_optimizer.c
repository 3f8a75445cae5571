/* A communicator's collectives, lent to an optimizer. optim/shards.c divides the work, and optim/exchange.c joins it.
 */
#include <wick/sharded_optimizer.h>

#include "core/runtime/error.h"
#include "dist/transfer.h"
#include "optim/optimizer.h"

/* Of one allgather: enough to hide its latency, and little beside the state that sharding saves. With very many ranks,
 * each still gets a slice that is worth sending. */
enum { ROUND_BYTES = 16 << 20, MIN_SLICE_BYTES = 256 << 10 };

static wk_status agree(void *comm, const char *what, uint64_t fingerprint) {
    return wki_comm_agree(comm, what, fingerprint);
}

/* The ranks have agreed on all rounds at once. */
static wk_status allgather(void *comm, wk_tensor *all, wk_tensor *mine) {
    wki_transfer_wait(wki_transfer_start(comm, &(wki_collective){WKI_ALLGATHER, all, .from = mine}));
    return wk_error();
}

static void abandon(void *comm) {
    wk_comm_abort(comm, NULL);
}

wk_status wk_optimizer_shard(wk_optimizer *optimizer, wk_comm *comm) {
    bool entered = wki_enter("optimizer_shard", WKI_CALLER);
    if (!wki_optimizer_check_idle(optimizer, "optimizer_shard") && optimizer->shards) {
        wki_fail(WK_ERROR_ARGUMENT, "the optimizer is sharded already");
    }
    int size = wk_comm_size(comm);
    if (size > 1 && !agree(comm, "the optimizer to be sharded", wk_error() ? 0 : wki_fingerprint_of(optimizer))) {
        int64_t least_bytes = (int64_t)size * MIN_SLICE_BYTES;
        wki_optimizer_shard(optimizer, (wki_sharding){wk_comm_rank(comm), size,
                                                      least_bytes > ROUND_BYTES ? least_bytes : ROUND_BYTES, comm,
                                                      agree, allgather, abandon});
        agree(comm, "sharding the optimizer", 0);
    }
    wki_leave(entered);
    return wk_error();
}

wk_status wk_optimizer_consolidated_state(wk_optimizer *optimizer, wk_state *state, const char *prefix) {
    bool entered = wki_enter("optimizer_consolidated_state", WKI_CALLER);
    wk_status status = wki_optimizer_check_idle(optimizer, "optimizer_consolidated_state");
    if (optimizer && optimizer->shards && !optimizer->is_stepping) {
        wki_consolidated_state(optimizer, state, prefix);
    } else if (!status) {
        wki_optimizer_state(optimizer, state, prefix, NULL);
    }
    wki_leave(entered);
    return wk_error();
}
