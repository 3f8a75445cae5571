/* The convolution modules. convolution.h describes their inputs, their results and most of their options. */
#ifndef WICK_LAYERS_CONVOLUTION_H
#define WICK_LAYERS_CONVOLUTION_H

#include <wick/indexing.h>
#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_conv_module_options {
    size_t size;
    wk_ints stride, padding, dilation, output_padding;
    int64_t groups;
    bool same_padding;
    bool bias;
    wk_pad_mode padding_mode; /* WK_PAD_CONSTANT is zeros, and the only mode of a transposed convolution */
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_conv_module_options;
#define WK_CONV_MODULE_DEFAULTS \
    { \
        sizeof(wk_conv_module_options), {1, {1}}, {1, {0}}, {1, {1}}, {1, {0}}, 1, false, true, WK_PAD_CONSTANT, \
            WK_F32, {WK_DEVICE_CPU, 0}, NULL \
    }
WK_API wk_status wk_conv_module_options_init(wk_conv_module_options *options, size_t size);

/* Each has "weight", shaped as its op wants it, and "bias" [out_channels]. Both start uniform within 1 / sqrt(n) of
 * zero, where n is the size of one slice weight[i]. `kernel_size` is one number, or one for each spatial dimension:
 *
 *     wk_conv2d_new(3, 64, WK_INTS(7), &options)
 */
WK_API wk_module *wk_conv1d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                const wk_conv_module_options *options);
WK_API wk_module *wk_conv2d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                const wk_conv_module_options *options);
WK_API wk_module *wk_conv_transpose1d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                          const wk_conv_module_options *options);
WK_API wk_module *wk_conv_transpose2d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                          const wk_conv_module_options *options);

#endif
