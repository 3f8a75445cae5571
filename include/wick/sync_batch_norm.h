/* SyncBatchNorm: BatchNorm whose batch is the shards of all ranks together.
 *
 * In training mode its forward is a collective, and so is its backward if the input requires grad. Shards may differ in
 * every size but the channels', and may be empty. In eval mode it is plain BatchNorm. The gradients of its weight and
 * bias are this rank's part, which data parallelism sums like any other. `comm` must outlive the layer's use. */
#ifndef WICK_SYNC_BATCH_NORM_H
#define WICK_SYNC_BATCH_NORM_H

#include <wick/comm.h>
#include <wick/layers.h>

WK_API wk_module *wk_sync_batch_norm_new(int64_t num_features, wk_comm *comm, const wk_batch_norm_options *options);

/* Turns every BatchNorm in the tree into a SyncBatchNorm, where it stands. Names, tensors and modes stay, so
 * optimizers and checkpoints from before still fit. It is no collective. */
WK_API wk_status wk_convert_sync_batchnorm(wk_module *model, wk_comm *comm);

#endif
