/* Data parallelism: each rank holds the whole model and a shard of the batch, and gets the whole batch's gradients.
 *
 *     wk_data_parallel *parallel = wk_data_parallel_new(model, comm, NULL);
 *     ...
 *     wk_tensor *loss = wk_cross_entropy(wk_forward(model, shard.inputs), shard.targets, NULL);
 *     wk_optimizer_zero_grad(optimizer);
 *     wk_data_parallel_backward(parallel, loss, (double)shard_rows / batch_rows);
 *     wk_optimizer_step(optimizer);
 *
 * All ranks make each call but wk_data_parallel_accumulate, in the same order, even with an error pending: that is how
 * the others hear of it. In a world of one rank nothing is sent, and no bucket is made. */
#ifndef WICK_DATA_PARALLEL_H
#define WICK_DATA_PARALLEL_H

#include <wick/comm.h>
#include <wick/module.h>

typedef struct wk_data_parallel wk_data_parallel;

typedef struct wk_data_parallel_options {
    size_t size;
    bool init_sync; /* start by giving every rank the parameters and buffers of rank 0 */
    /* With each sum, the buffers that have been written, such as plain BatchNorm's, take their values from the first
     * rank that had a share of the batch. */
    bool broadcast_buffers;
    size_t bucket_bytes;   /* gradients are sent in pieces of about this size */
    wk_tensors parameters; /* leaves to train besides the model's; one that is listed twice counts once */
} wk_data_parallel_options;
#define WK_DATA_PARALLEL_DEFAULTS \
    { \
        sizeof(wk_data_parallel_options), true, true, (size_t)25 << 20, { \
            NULL, 0 \
        } \
    }
WK_API wk_status wk_data_parallel_options_init(wk_data_parallel_options *options, size_t size);

/* Fails on all ranks unless their models and options are alike. `model` may be NULL if the options list parameters. It
 * is kept alive, and `comm` must outlive the result. Tie weights before this call. Afterwards parameters can still be
 * loaded, frozen, thawed, moved and converted, on all ranks alike. A parameter can have several of these, but only
 * over one communicator. */
WK_API wk_data_parallel *wk_data_parallel_new(wk_module *model, wk_comm *comm, const wk_data_parallel_options *options);
/* The gradients stay. It passes NULL through, and works with an error pending. */
WK_API void wk_data_parallel_free(wk_data_parallel *parallel);

/* wk_backward of loss * share, summing the gradients over the ranks while it runs. For a mean loss, `share` is this
 * shard's part of the whole batch's denominator; for a summed loss, or one that is scaled already, it is 1. Give 0 for
 * an empty shard, whose loss may then be NaN, or a constant.
 *
 * Every rank ends with the same bits. A parameter that no rank has used has no gradient. Gradients that were not
 * cleared are added to, as in one process. A failure on any rank is an error on all, and optimizers refuse the
 * gradients until they are cleared. */
WK_API wk_status wk_data_parallel_backward(wk_data_parallel *parallel, wk_tensor *loss, double share);

/* The same with no sum, for all but the last part of a batch; plain wk_backward does as well. Optimizers refuse such
 * gradients until they have been summed. */
WK_API wk_status wk_data_parallel_accumulate(wk_data_parallel *parallel, wk_tensor *loss, double share);
/* The sum with no backward: after wk_autograd_backward, or on a rank that has no loss while the others call
 * wk_data_parallel_backward. SyncBatchNorm needs every rank's forward and backward, so there use an empty shard. */
WK_API wk_status wk_data_parallel_reduce(wk_data_parallel *parallel);

/* `weight`, such as a shard's number of rows or tokens, over the sum of all ranks' weights; 0 if that is 0 or on
 * failure. */
WK_API double wk_data_parallel_share(wk_data_parallel *parallel, double weight);
/* The whole batch's loss, to report: the sum over the ranks of loss * share, in float64, with no history. */
WK_API wk_tensor *wk_data_parallel_loss(wk_data_parallel *parallel, wk_tensor *loss, double share);

/* Gives every rank all of rank 0's buffers. */
WK_API wk_status wk_data_parallel_broadcast_buffers(wk_data_parallel *parallel);

#endif
