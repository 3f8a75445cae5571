/* Max, average and adaptive pooling.
 *
 * x is [N, C, L] for the 1d ops and [N, C, H, W] for the 2d ones, or the same without N. The result has x's dtype, and
 * is channels last in memory if x is. Integers are pooled as float64, so exactly up to 2^53, and an average is then
 * truncated. Each list holds one number for all spatial dimensions, or one for each.
 *
 * A window's maximum is its last NaN if it has one, and else the first of its largest values, in row-major order. That
 * element gets the gradient. The _with_indices forms store its int64 position, h * W + w, in *indices. */
#ifndef WICK_POOLING_H
#define WICK_POOLING_H

#include <wick/error.h>

typedef struct wk_max_pool_options {
    size_t size;
    bool ceil_mode;      /* keep a last window that runs past the padding, unless it starts past the input */
    bool return_indices; /* for the modules; a function's name decides what it returns */
    wk_ints stride;      /* an empty list, the default, stands for the kernel's size */
    wk_ints padding;     /* on both sides, at most half the kernel's size; it is never the maximum */
    wk_ints dilation;
} wk_max_pool_options;
#define WK_MAX_POOL_DEFAULTS \
    { \
        sizeof(wk_max_pool_options), false, false, {0, {0}}, {1, {0}}, { \
            1, { \
                1 \
            } \
        } \
    }
WK_API wk_status wk_max_pool_options_init(wk_max_pool_options *options, size_t size);

/* Each spatial size becomes (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1. */
WK_API wk_tensor *wk_max_pool1d(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options);
WK_API wk_tensor *wk_max_pool2d(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options);
WK_API wk_tensor *wk_max_pool1d_with_indices(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options,
                                             wk_tensor **indices);
WK_API wk_tensor *wk_max_pool2d_with_indices(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options,
                                             wk_tensor **indices);

typedef struct wk_avg_pool_options {
    size_t size;
    bool ceil_mode;         /* this, the stride and the padding are as for max pooling */
    bool count_include_pad; /* the padding's zeros count in the divisor */
    wk_ints stride, padding;
    int64_t divisor_override; /* divides every sum, unless it is 0 */
} wk_avg_pool_options;
#define WK_AVG_POOL_DEFAULTS \
    { sizeof(wk_avg_pool_options), false, true, {0, {0}}, {1, {0}}, 0 }
WK_API wk_status wk_avg_pool_options_init(wk_avg_pool_options *options, size_t size);

WK_API wk_tensor *wk_avg_pool1d(wk_tensor *x, wk_ints kernel_size, const wk_avg_pool_options *options);
WK_API wk_tensor *wk_avg_pool2d(wk_tensor *x, wk_ints kernel_size, const wk_avg_pool_options *options);

/* Where `size` values become `n`, window i runs from floor(i * size / n) to before ceil((i + 1) * size / n). An output
 * size of -1, PyTorch's None, keeps the input's. */
WK_API wk_tensor *wk_adaptive_avg_pool1d(wk_tensor *x, wk_ints output_size);
WK_API wk_tensor *wk_adaptive_avg_pool2d(wk_tensor *x, wk_ints output_size);
WK_API wk_tensor *wk_adaptive_max_pool1d(wk_tensor *x, wk_ints output_size);
WK_API wk_tensor *wk_adaptive_max_pool2d(wk_tensor *x, wk_ints output_size);
WK_API wk_tensor *wk_adaptive_max_pool1d_with_indices(wk_tensor *x, wk_ints output_size, wk_tensor **indices);
WK_API wk_tensor *wk_adaptive_max_pool2d_with_indices(wk_tensor *x, wk_ints output_size, wk_tensor **indices);

#endif
