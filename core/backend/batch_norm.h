/* The back-end table's kernels for batch norm. */
#ifndef WICK_CORE_BACKEND_BATCH_NORM_H
#define WICK_CORE_BACKEND_BATCH_NORM_H

#include "core/backend/backend.h"

/* For the four batch-norm kernels. x, grad and out are [N, C, ...] of one floating-point dtype. The rest are [C]: those
 * that a kernel fills are contiguous float64, and the others have any floating-point dtype and stride. weight and bias
 * are optional. */
typedef struct {
    wki_array x, grad, out;
    wki_array mean, invstd, weight, bias;
    wki_array running_mean, running_var; /* optional, both or neither */
    wki_array sum_dy, sum_dy_xmu, grad_weight;
    wki_array count; /* optional, one float64: the values a channel that the sums cover, if not x's own */
    double momentum, eps, negative_slope;
} wki_batch_norm_args;

typedef struct wki_batch_norm_kernels {
    /* x -> mean, invstd, accurate however large the mean; moves the running statistics, with the unbiased variance. An
     * empty x has mean 0 and variance 0, and leaves the running statistics alone. */
    wk_status (*stats)(const wki_batch_norm_args *args);
    /* out = leaky_relu((x - mean) * invstd * weight + bias), with all of a float64 mean's digits; a slope of 1 is no
     * activation. out may be x. */
    wk_status (*elemt)(const wki_batch_norm_args *args);
    /* grad, x, mean, invstd -> sum_dy, sum_dy_xmu, grad_weight. */
    wk_status (*backward_reduce)(const wki_batch_norm_args *args);
    /* out = (grad - sum_dy / count - (x - mean) * invstd^2 * sum_dy_xmu / count) * invstd * weight. */
    wk_status (*backward_elemt)(const wki_batch_norm_args *args);
} wki_batch_norm_kernels;

#endif
