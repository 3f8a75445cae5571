/* The back-end table's kernels for convolution. */
#ifndef WICK_CORE_BACKEND_CONVOLUTION_H
#define WICK_CORE_BACKEND_CONVOLUTION_H

#include "core/backend/backend.h"

/* Along the height and then the width, tap t of position p in y meets position p * stride + t * dilation - padding in
 * x. Taps that fall outside x meet zeros, so the sizes of x and y imply the padding of the far side, and may be any.
 * No term of that sum reaches 2^61. */
typedef struct {
    int64_t stride[2], padding[2], dilation[2];
    int64_t groups;
} wki_convolution_window;

/* x is [N, C, H, W], the weight [K, C / groups, R, S] with R and S at least 1, and y [N, K, P, Q], all of one
 * floating-point dtype. The bias is optional, and has that dtype and a value for each channel of the result. */
typedef struct {
    wki_array x, weight, y, bias;
    wki_convolution_window window;
} wki_convolution_args;

/* Take the sum of x * weight * y over all that meet. Each kernel fills one of the three arrays with that sum's
 * derivative with respect to it, so the three are also each other's gradients. bfloat16 is summed in float32. Channels
 * last is the fastest layout of x and y, and row-major that of the weight. */
typedef struct wki_convolution_kernels {
    wk_status (*forward)(const wki_convolution_args *args);         /* fills y, and adds the bias */
    wk_status (*backward_input)(const wki_convolution_args *args);  /* fills x, and adds the bias */
    wk_status (*backward_weight)(const wki_convolution_args *args); /* fills the weight, and gets no bias */
} wki_convolution_kernels;

#endif
