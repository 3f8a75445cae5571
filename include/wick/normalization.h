/* Layer, RMS, group and instance normalisation. batch_norm.h has batch normalisation.
 *
 * Each computes (x - mean) / sqrt(biased variance + eps) * weight + bias, and they differ in the elements that a mean
 * and a variance cover. Those are accurate however large the mean is beside the spread. The result has x's dtype.
 * `weight` and `bias` may be NULL, and may have any floating-point dtype. */
#ifndef WICK_NORMALIZATION_H
#define WICK_NORMALIZATION_H

#include <wick/error.h>

/* Over the last dimensions, whose sizes `normalized_shape` gives. The weight and the bias have that shape. */
WK_API wk_tensor *wk_layer_norm(wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, wk_tensor *bias, double eps);
WK_API wk_tensor *wk_layer_norm_out(wk_tensor *out, wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight,
                                    wk_tensor *bias, double eps);

/* PyTorch's eps=None for RMS norm: the machine epsilon of float64 for a float64 input, and else that of float32. */
#define WK_MACHINE_EPS (-1.0)

/* Layer norm with the mean taken as zero: x / sqrt(mean of x^2 + eps) * weight. */
WK_API wk_tensor *wk_rms_norm(wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight, double eps);
WK_API wk_tensor *wk_rms_norm_out(wk_tensor *out, wk_tensor *x, wk_ints normalized_shape, wk_tensor *weight,
                                  double eps);

/* x is [N, C, ...], and each sample's channels fall into `num_groups` equal groups, each normalised by itself. The
 * weight and the bias are [C]. A fresh result is channels last in memory if x is. */
WK_API wk_tensor *wk_group_norm(wk_tensor *x, int64_t num_groups, wk_tensor *weight, wk_tensor *bias, double eps);
WK_API wk_tensor *wk_group_norm_out(wk_tensor *out, wk_tensor *x, int64_t num_groups, wk_tensor *weight,
                                    wk_tensor *bias, double eps);

/* With `use_input_stats`, group norm with a group for each channel, which must hold more than one value. The running
 * statistics, [C] or both NULL, move toward the batch's average of the means and of the unbiased variances; an empty
 * batch leaves them alone. Without it, wk_batch_norm by the running statistics. */
WK_API wk_tensor *wk_instance_norm(wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var, wk_tensor *weight,
                                   wk_tensor *bias, bool use_input_stats, double momentum, double eps);
WK_API wk_tensor *wk_instance_norm_out(wk_tensor *out, wk_tensor *x, wk_tensor *running_mean, wk_tensor *running_var,
                                       wk_tensor *weight, wk_tensor *bias, bool use_input_stats, double momentum,
                                       double eps);

/* Not of that family: t / max(its p-norm along `dim`, eps). PyTorch's defaults are 2, 1 and 1e-12. */
WK_API wk_tensor *wk_normalize(wk_tensor *t, double p, int dim, double eps);
/* The sum along `dim` of the products of a and b, of one dtype, each broadcast and then normalised so with p = 2.
 * PyTorch's defaults are 1 and 1e-8. */
WK_API wk_tensor *wk_cosine_similarity(wk_tensor *a, wk_tensor *b, int dim, double eps);

#endif
