/* The inside of a communicator, for the files that make it and send through it. */
#ifndef WICK_DIST_COMMUNICATOR_H
#define WICK_DIST_COMMUNICATOR_H

#include "core/backend/nccl.h"
#include "dist/channel.h"

/* Where a rank stands on its machine. */
typedef struct {
    int local_rank, local_size;
    int gpu_turn; /* how many earlier ranks of the machine see the same GPUs */
} wki_rank_placement;

/* One rank has neither link. Others have a channel, or else NCCL from the start. */
struct wk_comm {
    wk_comm *next;
    uint64_t serial; /* by which a graph finds it, or finds that it is gone */
    uint64_t family; /* the serial of the communicator that it was first split from */
    int rank, size;
    wki_rank_placement placement;
    double timeout;
    bool checks_agreement;

    wki_channel *channel;
    const wki_nccl_calls *nccl_calls;
    wki_nccl_comm *nccl;
    int gpu; /* the index that NCCL joins, or -1 */

    wki_transfer *transfers; /* that have not been waited for */
    uint64_t told_error;     /* the serial of an error that all ranks have heard of */
    uint64_t checks;         /* made so far, which is the same number on all ranks */
};

/* comm.c */

/* NULL if it has been freed. */
wk_comm *wki_comm_find(uint64_t serial);

/* transfer.c */

/* wki_transfer_start behind an agreement check. With an error pending it answers the check and returns NULL. On the CPU
 * the wait raises a disagreement, and has written nothing then. */
wki_transfer *wki_transfer_start_checked(wk_comm *comm, const wki_collective *collective, const char *what,
                                         uint64_t fingerprint);
/* wki_transfer_wait that also says whether the collective began, and so may have written. */
wk_status wki_transfer_end(wki_transfer *transfer, bool *has_begun);
/* Finishes the communicator's transfers and parts them from it. Each keeps its outcome for its wait. */
void wki_transfers_detach(wk_comm *comm);

/* Whether it can carry tensors on that device. If not, it raises an error. */
bool wki_comm_takes(const wk_comm *comm, wk_device device);
/* Connects the ranks' GPUs, unless they are. All ranks call it, after a check or in step. */
wk_status wki_comm_connect(wk_comm *comm, wk_device device);

/* placement.c */

typedef struct {
    bool reaches_mpi; /* by PMI or PMIx, through which MPI finds the other ranks */
    int ranks;        /* 0 if nothing says */
} wki_launch;

/* What the environment says of a launcher. */
wki_launch wki_find_launch(void);

/* Finds out which ranks share this machine. All ranks call it. */
wk_status wki_comm_place(wk_comm *comm, bool shares_threads);

#endif
