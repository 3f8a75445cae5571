/* Batch normalisation, whole and in its parts.
 *
 * x is [N, C, ...] and every other tensor is [C], of any floating-point dtype. `weight` and `bias` may be NULL.
 * Statistics come back as float64 whatever x is, because a float32 mean is too coarse where it is far larger than the
 * spread. */
#ifndef WICK_BATCH_NORM_H
#define WICK_BATCH_NORM_H

#include <wick/error.h>

/* In training, normalises by the batch's statistics and moves the running ones, which may both be NULL, toward them.
 * That needs more than one value a channel; an empty batch changes nothing. Otherwise normalises by the running
 * statistics. */
WK_API wk_tensor *wk_batch_norm(wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var, wk_tensor *weight,
                                wk_tensor *bias, bool training, double momentum, double eps);
WK_API wk_tensor *wk_batch_norm_out(wk_tensor *out, wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var,
                                    wk_tensor *weight, wk_tensor *bias, bool training, double momentum, double eps);

/* wk_batch_norm and then leaky ReLU, over `self`. Backward recovers the input from the result, so one activation buffer
 * is kept where the two ops keep two. That takes a positive slope and, while recording, no weight that is zero or
 * under a thousandth of its bias, which a GPU reports at the next read. It has no second gradients. */
WK_API wk_tensor *wk_batch_norm_leaky_relu_(wk_tensor *self, wk_tensor *running_mean, wk_tensor *running_var,
                                            wk_tensor *weight, wk_tensor *bias, bool training, double momentum,
                                            double eps, double negative_slope);

/* Each channel's mean and 1 / sqrt(biased variance + eps). An empty batch counts as mean 0 and variance 0. */
WK_API wk_status wk_batch_norm_stats(wk_tensor **mean, wk_tensor **invstd, wk_tensor *x, double eps);

/* Merges the statistics of R shards: `means` and `invstds` are [R, C], and `counts` [R] holds each shard's number of
 * values a channel, which may be 0. Updates the running statistics, which may both be NULL. It has no backward. */
WK_API wk_status wk_batch_norm_gather_stats_with_counts(wk_tensor **mean, wk_tensor **invstd, wk_tensor *means,
                                                        wk_tensor *invstds, wk_tensor *counts, wk_tensor *running_mean,
                                                        wk_tensor *running_var, double momentum, double eps);

/* (x - mean) * invstd * weight + bias. */
WK_API wk_tensor *wk_batch_norm_elemt(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, wk_tensor *mean,
                                      wk_tensor *invstd);
WK_API wk_tensor *wk_batch_norm_elemt_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                          wk_tensor *mean, wk_tensor *invstd);

/* Each channel's sum of grad, which is also the bias's gradient; its sum of grad * (x - mean); and the weight's
 * gradient. All are float64, and any of the three pointers may be NULL. It has no backward. */
WK_API wk_status wk_batch_norm_backward_reduce(wk_tensor **sum_dy, wk_tensor **sum_dy_xmu, wk_tensor **grad_weight,
                                               wk_tensor *grad, wk_tensor *x, wk_tensor *mean, wk_tensor *invstd);

/* x's gradient, from those two sums taken over all shards and the shards' `counts`. It has no backward. */
WK_API wk_tensor *wk_batch_norm_backward_elemt(wk_tensor *grad, wk_tensor *x, wk_tensor *mean, wk_tensor *invstd,
                                               wk_tensor *weight, wk_tensor *sum_dy, wk_tensor *sum_dy_xmu,
                                               wk_tensor *counts);

#endif
