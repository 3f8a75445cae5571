/* What whole batch normalisation shares with its public parts and its module. */
#ifndef WICK_CORE_OPS_BATCH_NORM_H
#define WICK_CORE_OPS_BATCH_NORM_H

#include "core/ops/op.h"

/* x is floating point and [N, C, ...]; each of `vectors` is NULL, or floating point and [C]. */
wk_status wki_check_channels(const wk_tensor *x, wk_tensors vectors, const char *const *names);
wk_status wki_check_running(const wk_tensor *running_mean, const wk_tensor *running_var, double momentum, double eps);

int64_t wki_values_per_channel(const wk_ints *shape);

/* Declares that many float64 [C] outputs. */
wk_status wki_result_statistics(wki_call *call, const wk_tensor *x, int count);

/* Sums over all dimensions but the second. */
wk_tensor *wki_sum_per_channel(wk_tensor *t);

/* wk_batch_norm in training, which adds 1 to `batches` whenever it moves the running statistics. If `cumulative` they
 * are plain averages over that many batches. The count stays on its device. */
wk_tensor *wki_batch_norm_counted(wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var, wk_tensor *weight,
                                  wk_tensor *bias, wk_tensor *batches, bool cumulative, double momentum, double eps);

#endif
