/* The back-end table's kernels for batch norm. */
#ifndef WICK_CORE_BACKEND_BATCH_NORM_H
#define WICK_CORE_BACKEND_BATCH_NORM_H

#include <inttypes.h>

#include "core/backend/backend.h"
#include "core/backend/scalars.h"

/* For the batch-norm kernels. x, grad and out are [N, C, ...] of one floating-point dtype. The rest are [C]: those
 * that a kernel fills are contiguous float64, and the others have any floating-point dtype and stride. weight and bias
 * are optional. */
typedef struct {
    wki_array x, grad, out;
    wki_array mean, invstd, weight, bias;
    wki_array running_mean, running_var; /* optional, both or neither */
    wki_array batches;                   /* optional, one int64: how many have moved the running statistics */
    wki_array sum_dy, sum_dy_xmu, grad_weight;
    wki_array count; /* optional, one float64: the values a channel that the sums cover, if not x's own */
    double momentum, eps, negative_slope;
    bool cumulative; /* the momentum is 1 / batches instead, with this one counted */
} wki_batch_norm_args;

/* The statistics of some shards: means and invstds are [shards, channels], and counts is [shards]. */
typedef struct {
    const double *means, *invstds, *counts;
    int64_t mean_strides[2], invstd_strides[2], count_stride;
    int64_t shards, channels;
} wki_shard_stats;

WKI_INLINE double wki_total_count(const wki_shard_stats *s) {
    double total = 0;
    for (int64_t r = 0; r < s->shards; r++) {
        total += s->counts[r * s->count_stride];
    }
    return total;
}

typedef struct {
    double mean, variance;
} wki_moments;

/* Each shard adds its own variance and its mean's distance from the whole's, so nothing cancels. What an empty shard
 * reports is never used. */
WKI_INLINE wki_moments wki_merge_shards(const wki_shard_stats *s, int64_t channel, double total, double eps) {
    const double *means = s->means + channel * s->mean_strides[1];
    const double *invstds = s->invstds + channel * s->invstd_strides[1];
    wki_moments whole = {0, 0};
    for (int64_t r = 0; r < s->shards; r++) {
        double count = s->counts[r * s->count_stride];
        whole.mean += count > 0 ? count / total * means[r * s->mean_strides[0]] : 0;
    }
    for (int64_t r = 0; r < s->shards; r++) {
        double count = s->counts[r * s->count_stride];
        double invstd = invstds[r * s->invstd_strides[0]];
        double own = 1 / (invstd * invstd) - eps;
        double distance = means[r * s->mean_strides[0]] - whole.mean;
        whole.variance += count > 0 ? count / total * ((own < 0 ? 0 : own) + distance * distance) : 0;
    }
    return whole;
}

/* Recovering the input of a batch norm from its result subtracts the bias. A weight this much smaller loses three of
 * float32's seven digits by that. The message takes the channel. */
#define WKI_LEAST_WEIGHT_TO_BIAS 1e-3
#define WKI_IRREVERSIBLE_CHANNEL \
    "channel %" PRId64 "'s weight is zero or tiny beside its bias, so backward could not recover the input. Use " \
    "wk_batch_norm and wk_leaky_relu_."

typedef struct wki_batch_norm_kernels {
    /* x -> mean, invstd, accurate however large the mean; moves the running statistics, with the unbiased variance, and
     * counts the batch. An empty x has mean 0 and variance 0, and does neither. */
    wk_status (*stats)(const wki_batch_norm_args *args);
    /* out = leaky_relu((x - mean) * invstd * weight + bias), with all of a float64 mean's digits; a slope of 1 is no
     * activation. out may be x. */
    wk_status (*elemt)(const wki_batch_norm_args *args);
    /* grad, x, mean, invstd -> sum_dy, sum_dy_xmu, grad_weight. */
    wk_status (*backward_reduce)(const wki_batch_norm_args *args);
    /* out = (grad - sum_dy / count - (x - mean) * invstd^2 * sum_dy_xmu / count) * invstd * weight. */
    wk_status (*backward_elemt)(const wki_batch_norm_args *args);
    /* Fails with WK_ERROR_AUTOGRAD, on a GPU at the next read, if a weight is too small to be divided out again. Of x
     * it reads only the shape. */
    wk_status (*check_reversible)(const wki_batch_norm_args *args);
    /* `stats` of the shards together, with no x. A single value leaves the running variance as it is. */
    wk_status (*merge_stats)(const wki_batch_norm_args *args, const wki_shard_stats *shards);
} wki_batch_norm_kernels;

#endif
