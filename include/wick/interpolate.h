/* Resizing signals, images and volumes. */
#ifndef WICK_INTERPOLATE_H
#define WICK_INTERPOLATE_H

#include <wick/error.h>

typedef enum {
    WK_INTERPOLATE_NEAREST, /* where `size` values become `n`, result i is value floor(i * size / n) */
    WK_INTERPOLATE_LINEAR   /* PyTorch's linear, bilinear and trilinear, for floating-point tensors */
} wk_interpolation;

/* x is [N, C, ...] with one to three spatial dimensions, and `size` holds one number for all of them or one for each.
 * With `align_corners`, which is for the linear mode, the first and last results are the first and last values; without
 * it, values lie at the centres of cells that cover the same length. */
WK_API wk_tensor *wk_interpolate(wk_tensor *x, wk_ints size, wk_interpolation mode, bool align_corners);

#endif
