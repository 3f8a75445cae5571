/* Reductions and scans.
 *
 * A plain name reduces all elements to a tensor of rank 0, and _dims reduces the listed dimensions, or all of them for
 * WK_NO_DIMS. Floats are summed in float64, in an order that the shape and strides alone decide. Integers sum to
 * int64. */
#ifndef WICK_REDUCTIONS_H
#define WICK_REDUCTIONS_H

#include <wick/error.h>

WK_API wk_tensor *wk_sum(wk_tensor *t);
WK_API wk_tensor *wk_sum_dims(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_sum_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim);

/* These take floating-point tensors. */
WK_API wk_tensor *wk_mean(wk_tensor *t);
WK_API wk_tensor *wk_mean_dims(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_mean_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_logsumexp(wk_tensor *t);
WK_API wk_tensor *wk_logsumexp_dims(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_logsumexp_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim);

/* The divisor is the count less `correction`: PyTorch's default is 1. */
WK_API wk_tensor *wk_var(wk_tensor *t, double correction);
WK_API wk_tensor *wk_var_dims(wk_tensor *t, double correction, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_var_dims_out(wk_tensor *out, wk_tensor *t, double correction, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_std(wk_tensor *t, double correction);
WK_API wk_tensor *wk_std_dims(wk_tensor *t, double correction, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_std_dims_out(wk_tensor *out, wk_tensor *t, double correction, wk_ints dims, bool keepdim);

/* The vector p-norm, for any p, the infinities included. It overflows only if the result does. */
WK_API wk_tensor *wk_norm(wk_tensor *t, double p);
WK_API wk_tensor *wk_norm_dims(wk_tensor *t, double p, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_norm_dims_out(wk_tensor *out, wk_tensor *t, double p, wk_ints dims, bool keepdim);

/* Whether every element, or at least one, is not zero, as bool. */
WK_API wk_tensor *wk_all(wk_tensor *t);
WK_API wk_tensor *wk_all_dims(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_any(wk_tensor *t);
WK_API wk_tensor *wk_any_dims(wk_tensor *t, wk_ints dims, bool keepdim);

/* A NaN wins, ties share the gradient equally, and having no element to choose is an error. */
WK_API wk_tensor *wk_min(wk_tensor *t);
WK_API wk_tensor *wk_amin(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_amin_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_max(wk_tensor *t);
WK_API wk_tensor *wk_amax(wk_tensor *t, wk_ints dims, bool keepdim);
WK_API wk_tensor *wk_amax_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim);

/* The first extreme's position: among all elements in row-major order, or along `dim`. */
WK_API wk_tensor *wk_argmin(wk_tensor *t);
WK_API wk_tensor *wk_argmin_dim(wk_tensor *t, int dim, bool keepdim);
WK_API wk_tensor *wk_argmin_dim_out(wk_tensor *out, wk_tensor *t, int dim, bool keepdim);
WK_API wk_tensor *wk_argmax(wk_tensor *t);
WK_API wk_tensor *wk_argmax_dim(wk_tensor *t, int dim, bool keepdim);
WK_API wk_tensor *wk_argmax_dim_out(wk_tensor *out, wk_tensor *t, int dim, bool keepdim);

/* These return the values, and store their int64 positions in *indices unless `indices` is NULL. The gradient goes to
 * those positions. wk_topk sorts from the most extreme, ranks NaN above all, and keeps ties in order. */
WK_API wk_tensor *wk_min_dim(wk_tensor *t, int dim, bool keepdim, wk_tensor **indices);
WK_API wk_tensor *wk_min_dim_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int dim, bool keepdim);
WK_API wk_tensor *wk_max_dim(wk_tensor *t, int dim, bool keepdim, wk_tensor **indices);
WK_API wk_tensor *wk_max_dim_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int dim, bool keepdim);
WK_API wk_tensor *wk_topk(wk_tensor *t, int64_t k, int dim, bool largest, wk_tensor **indices);
WK_API wk_tensor *wk_topk_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int64_t k, int dim, bool largest);
/* wk_topk of all the elements along `dim`. */
WK_API wk_tensor *wk_sort(wk_tensor *t, int dim, bool descending, wk_tensor **indices);

WK_API wk_tensor *wk_cumsum(wk_tensor *t, int dim);
WK_API wk_tensor *wk_cumsum_(wk_tensor *self, int dim);
WK_API wk_tensor *wk_cumsum_out(wk_tensor *out, wk_tensor *t, int dim);

#endif
