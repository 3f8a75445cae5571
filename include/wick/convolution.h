/* Convolution (which, as in PyTorch, is cross-correlation) and its transpose.
 *
 * x is [N, C, L] for the 1d ops and [N, C, H, W] for the 2d ones, or the same without N. x, the weight and the bias,
 * which may be NULL, have one floating-point dtype.
 *
 * A fresh result has PyTorch's shape but lies channels last in memory, whatever x's layout. Every op takes that as it
 * is, except wk_view, which cannot merge the channels with what follows them: use wk_reshape or wk_flatten. */
#ifndef WICK_CONVOLUTION_H
#define WICK_CONVOLUTION_H

#include <wick/error.h>

/* Each list holds one number for all spatial dimensions, or one for each: o.stride = WK_INTS(2). */
typedef struct wk_conv_options {
    size_t size;
    wk_ints stride;
    wk_ints padding; /* zeros on both sides */
    wk_ints dilation;
    wk_ints output_padding; /* transposed only: extends the result's far side by less than a stride or a dilation */
    bool same_padding;      /* PyTorch's padding="same", in place of `padding`: for stride 1, and not transposed */
    int64_t groups;
} wk_conv_options;
#define WK_CONV_DEFAULTS \
    { sizeof(wk_conv_options), {1, {1}}, {1, {0}}, {1, {1}}, {1, {0}}, false, 1 }
WK_API wk_status wk_conv_options_init(wk_conv_options *options, size_t size);

/* The weight is [out, in / groups, kernel...] and the bias [out]. Each spatial size becomes
 * (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1, rounded down. */
WK_API wk_tensor *wk_conv1d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options);
WK_API wk_tensor *wk_conv1d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                const wk_conv_options *options);
WK_API wk_tensor *wk_conv2d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options);
WK_API wk_tensor *wk_conv2d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                const wk_conv_options *options);

/* The gradient of a convolution with respect to its input. The weight is [in, out / groups, kernel...] and the bias
 * [out]. Each spatial size becomes (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1. */
WK_API wk_tensor *wk_conv_transpose1d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options);
WK_API wk_tensor *wk_conv_transpose1d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                          const wk_conv_options *options);
WK_API wk_tensor *wk_conv_transpose2d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options);
WK_API wk_tensor *wk_conv_transpose2d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                          const wk_conv_options *options);

#endif
