/* What whole batch normalisation shares with its public parts. */
#ifndef WICK_CORE_OPS_BATCH_NORM_H
#define WICK_CORE_OPS_BATCH_NORM_H

#include "core/ops/op.h"

/* x is floating point and [N, C, ...]; each of `vectors` is NULL, or floating point and [C]. */
wk_status wki_check_channels(const wk_tensor *x, wk_tensors vectors, const char *const *names);
wk_status wki_check_running(const wk_tensor *running_mean, const wk_tensor *running_var, double momentum, double eps);

int64_t wki_values_per_channel(const wk_ints *shape);

/* Declares that many float64 [C] outputs. */
wk_status wki_result_statistics(wki_call *call, const wk_tensor *x, int count);

#endif
