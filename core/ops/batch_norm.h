/* What whole batch normalisation shares with its public parts and its module. */
#ifndef WICK_CORE_OPS_BATCH_NORM_H
#define WICK_CORE_OPS_BATCH_NORM_H

#include "core/ops/op.h"

/* x is floating point and [N, C, ...]; each of `vectors` is NULL, or floating point and [C]. */
wk_status wki_check_channels(const wk_tensor *x, wk_tensors vectors, const char *const *names);
wk_status wki_check_running(const wk_tensor *running_mean, const wk_tensor *running_var, double momentum, double eps);
wk_status wki_check_batches(const wk_tensor *batches);

int64_t wki_values_per_channel(const wk_ints *shape);

/* Declares that many float64 [C] outputs. */
wk_status wki_result_statistics(wki_call *call, const wk_tensor *x, int count);

/* Sums over all dimensions but the second. */
wk_tensor *wki_sum_per_channel(wk_tensor *t);

/* A layer's tensors, of which any may be NULL, and its settings. `batches` grows by 1 whenever the running statistics
 * move, and stays on its device. If `cumulative` they are plain averages over that many batches. */
typedef struct {
    wk_tensor *weight, *bias, *running_mean, *running_var, *batches;
    double momentum, eps;
    bool cumulative;
} wki_batch_norm_state;

/* wk_batch_norm in training, and wk_batch_norm_gather_stats_with_counts, for a layer. */
wk_tensor *wki_batch_norm_counted(wk_tensor *x, const wki_batch_norm_state *state);
wk_status wki_batch_norm_gather_counted(wk_tensor **mean, wk_tensor **invstd, wk_tensor *means, wk_tensor *invstds,
                                        wk_tensor *counts, const wki_batch_norm_state *state);

#endif
