/* Collectives as ops: what the blocking calls, the handles and the gradients share. */
#ifndef WICK_DIST_COLLECTIVE_OP_H
#define WICK_DIST_COLLECTIVE_OP_H

#include "core/ops/op.h"
#include "dist/communicator.h"

/* A collective op's attributes. The pointers hold only while the call runs. */
typedef struct {
    wk_comm *comm;
    wki_collective_kind kind;
    wk_reduce_op op;
    int root;
    bool is_replicated, has_out;
    /* For a part of a backward pass, the name and the number of the collective whose gradient it is. With those in the
     * check, it cannot be taken for another rank's forward, or for the backward of another collective of its size. */
    const char *forward_name;
    uint64_t forward_number;

    /* The op fills these in. */
    uint64_t comm_serial, number;
    int size;
    bool has_answered; /* the other ranks have heard from this one */
    wk_tensor *result; /* computed already, for a handle's wait */
} wki_collective_call;
#define WKI_COLLECTIVE(communicator, ...) ((wki_collective_call){.comm = (communicator), .kind = __VA_ARGS__})

/* The call of a collective on t. An allgather or a reduce-scatter may have an `out`. `t` must outlive the result. */
wki_call wki_collective_call_of(wki_collective_call *c, wk_tensor *const *t, wk_tensor *out, const void *caller);
/* Runs it through the driver. A rank whose call is refused still answers the others. */
wk_tensor *wki_run_collective(wki_collective_call c, wk_tensor *t, wk_tensor *out, const void *caller);

/* Starts the transfer, with a check if the communicator makes them. With an error pending it tells the other ranks. */
wki_transfer *wki_begin_collective(wki_collective_call *c, wk_tensor *to, wk_tensor *from);
/* Whether t can be sent or received where it lies. */
bool wki_is_flat(const wk_tensor *t);
/* A row-major copy that the scope owns, unset unless `is_filled`. */
wk_tensor *wki_flat_twin(const wk_tensor *t, bool is_filled);

wk_tensor *wki_collective_gradient(const wki_backward *backward, size_t input);

#endif
