/* What the rest of the library builds on: agreement checks, small exchanges between hosts, and bare collectives.
 *
 * A communicator runs all of these in the order in which they were started, which must be the same on all ranks. A wait
 * on one moves all others on too. Each works in a world of one rank. */
#ifndef WICK_DIST_TRANSFER_H
#define WICK_DIST_TRANSFER_H

#include <wick/collectives.h>

/* Fails on all ranks if one has an error pending, or passes another `what` or fingerprint; the communicator then still
 * works. `what` is quoted in the message, as in "a step of 12 parameters". It is made whatever the options say. Where
 * there is MPI, it does not wait for a GPU. An error is told once: while the one that a check ended in stays pending,
 * further checks on the communicator fail at once, as they do on the other ranks. */
wk_status wki_comm_agree(wk_comm *comm, const char *what, uint64_t fingerprint);

/* wki_comm_agree on `what` and `bytes`, and then an allgather in the host's memory: `all` gets `bytes` from each rank.
 */
wk_status wki_comm_exchange(wk_comm *comm, const char *what, void *all, const void *mine, size_t bytes);

/* The same ranks with an order of their own, and on a GPU a stream. All ranks call it. It also connects the ranks'
 * `device`s, which the first collective on a GPU otherwise does, waiting for all ranks. Free it with wk_comm_free. */
wk_comm *wki_comm_duplicate(wk_comm *comm, wk_device device);

typedef enum {
    WKI_ALLREDUCE,      /* `to` and `from` have one size */
    WKI_BROADCAST,      /* the same */
    WKI_ALLGATHER,      /* `to` holds a `from` for each rank */
    WKI_REDUCE_SCATTER, /* the other way round */
    WKI_SHARE_FAULTS,   /* `to` and `from` only name the device; see core/backend/nccl.h. Nothing on the CPU. */
    WKI_BARRIER         /* no tensors */
} wki_collective_kind;

/* The tensors are dense, with one dtype and device, and are taken in the order of memory. They lie apart, or the
 * smaller is this rank's part of the larger, which for equal sizes is all of it. */
typedef struct {
    wki_collective_kind kind;
    wk_tensor *to, *from;
    wk_reduce_op op;
    int root;
} wki_collective;

typedef struct wki_transfer wki_transfer;

/* Starts a collective with no check of any kind, no version bump and no history, and holds its tensors until the wait.
 * It works with an error pending. If it fails it returns NULL and aborts the communicator, since the others would wait.
 */
wki_transfer *wki_transfer_start(wk_comm *comm, const wki_collective *collective);
/* Moves this and all other CPU collectives on, as far as they go without waiting: nothing else does, between waits.
 * Returns whether a wait would return at once. It raises nothing. */
bool wki_transfer_poll(wki_transfer *transfer);
/* Waits, on a GPU without the host, and frees it. It does both with an error pending too. NULL passes. */
wk_status wki_transfer_wait(wki_transfer *transfer);

#endif
