/* Collectives: ops that all ranks of a communicator call, in the same order, on tensors of one dtype, type of device
 * and number of elements. Strides may differ. comm.h says what happens when ranks disagree or fail.
 *
 * All ranks get the same bits. On the CPU, values are combined in the order of the ranks, bfloat16 in float32 with one
 * rounding, and a NaN wins a min or a max. On a GPU those three are up to NCCL, and the host does not wait for it.
 *
 * Gradients are those of the sum of all ranks' losses, so a collective's backward is a collective too, and every rank
 * must run it. The communicator must not be freed before that. */
#ifndef WICK_COLLECTIVES_H
#define WICK_COLLECTIVES_H

#include <wick/comm.h>

/* A mean needs floating point. Integers wrap. For bool, a sum or a max is "any", and a product or a min "all". Ranks
 * that tie for a min or a max share its gradient evenly. */
typedef enum { WK_REDUCE_SUM, WK_REDUCE_MEAN, WK_REDUCE_MIN, WK_REDUCE_MAX, WK_REDUCE_PRODUCT } wk_reduce_op;

/* Replaces each element with its reduction over the ranks. */
WK_API wk_tensor *wk_allreduce_(wk_comm *comm, wk_tensor *self, wk_reduce_op op);

/* Replaces self with the root's. The root gets the sum of the ranks' gradients, and the others zero. */
WK_API wk_tensor *wk_broadcast_(wk_comm *comm, wk_tensor *self, int root);

/* The ranks' tensors, joined in order along dimension 0: [n, ...] gives [ranks * n, ...], and a scalar [ranks]. */
WK_API wk_tensor *wk_allgather(wk_comm *comm, wk_tensor *t);
WK_API wk_tensor *wk_allgather_out(wk_comm *comm, wk_tensor *out, wk_tensor *t);

/* This rank's part of the reduction over the ranks: [ranks * n, ...] gives [n, ...]. */
WK_API wk_tensor *wk_reduce_scatter(wk_comm *comm, wk_tensor *t, wk_reduce_op op);
WK_API wk_tensor *wk_reduce_scatter_out(wk_comm *comm, wk_tensor *out, wk_tensor *t, wk_reduce_op op);

/* Returns once every rank has called it. It does not wait for work that is queued on a GPU. */
WK_API wk_status wk_barrier(wk_comm *comm);

/* Tensor parallelism, where there is one loss and every rank holds a copy of it. */

/* wk_allreduce_, whose backward takes the gradient as it is and does not sum it over the ranks. */
WK_API wk_tensor *wk_allreduce_replicated_(wk_comm *comm, wk_tensor *self, wk_reduce_op op);
/* Its counterpart, for a tensor that all ranks hold and each uses for its own part of the work: a copy of t, whose
 * backward sums the gradient over the ranks. Only that backward is a collective. */
WK_API wk_tensor *wk_allreduce_grad(wk_comm *comm, wk_tensor *t);

/* Collectives that return at once, with a handle that must be given to wk_work_wait, on the same thread.
 *
 * Until then the destination must not be used, and a write to it or to the input is an error at the wait. The write
 * enters the graph at the wait, in the grad mode of the start. A CPU collective moves on only inside calls on
 * communicators and handles, and a disagreement is raised by the wait. On a GPU the start checks the agreement. */
typedef struct wk_work wk_work;

WK_API wk_work *wk_allreduce_async_(wk_comm *comm, wk_tensor *self, wk_reduce_op op);
WK_API wk_work *wk_allreduce_replicated_async_(wk_comm *comm, wk_tensor *self, wk_reduce_op op);
WK_API wk_work *wk_broadcast_async_(wk_comm *comm, wk_tensor *self, int root);
/* With NULL for `out`, wk_work_result gives a fresh tensor, which can have a gradient. */
WK_API wk_work *wk_allgather_async(wk_comm *comm, wk_tensor *out, wk_tensor *t);
WK_API wk_work *wk_reduce_scatter_async(wk_comm *comm, wk_tensor *out, wk_tensor *t, wk_reduce_op op);
WK_API wk_work *wk_barrier_async(wk_comm *comm);

/* Moves collectives on, and says whether a wait would now return at once. It raises nothing. */
WK_API bool wk_work_is_completed(wk_work *work);
/* Finishes the collective and frees the handle, also with an error pending. On a GPU only later work waits. */
WK_API wk_status wk_work_wait(wk_work *work);
/* wk_work_wait that returns the result, as the blocking call does. A barrier's is NULL, with no error. */
WK_API wk_tensor *wk_work_result(wk_work *work);

#endif
