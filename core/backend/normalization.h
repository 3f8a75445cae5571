/* The back-end table's kernels for layer, RMS, group and instance norm. */
#ifndef WICK_CORE_BACKEND_NORMALIZATION_H
#define WICK_CORE_BACKEND_NORMALIZATION_H

#include "core/backend/backend.h"

/* Each sample's channels fall into equal groups, and a group's values at all points share a mean and a variance. In
 * layer norm a sample is a row, with one point and one group. No size is 0.
 *
 * These kernels go by the sizes here and not by the arrays' own: all but the running statistics are dense. */
typedef struct {
    int64_t samples, channels, points, groups;
    bool channels_last; /* x, grad and out lie as [samples, points, channels], not [samples, channels, points] */
    bool is_rms;        /* for layer norm: the mean is taken as 0 */
    double eps, momentum;

    wki_array x, grad, out; /* of one floating-point dtype */
    wki_array mean, invstd; /* [samples, groups], float64 */
    /* [channels], each optional: float64 if x is, and else float32. */
    wki_array weight, bias, grad_weight, grad_bias;
    /* For group norm with a channel a group. [channels] of any floating-point dtype and stride, both or neither. */
    wki_array running_mean, running_var;
} wki_norm_args;

typedef wk_status wki_norm_kernel(const wki_norm_args *args);

typedef struct wki_normalization_kernels {
    /* x, weight, bias -> out, mean, invstd, accurate however large the mean. out may be x. The running statistics move
     * toward the samples' average of the means and of the unbiased variances. */
    wki_norm_kernel *layer_norm, *group_norm;
    /* grad, x, weight, mean, invstd -> out, which is x's gradient and is optional, grad_weight, grad_bias. */
    wki_norm_kernel *layer_norm_backward, *group_norm_backward;
} wki_normalization_kernels;

#endif
