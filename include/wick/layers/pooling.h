/* The pooling layers. Each is the op of its name in wick/pooling.h, and holds no tensors. */
#ifndef WICK_LAYERS_POOLING_H
#define WICK_LAYERS_POOLING_H

#include <wick/module.h>
#include <wick/pooling.h>

/* With `return_indices` a max pool has two outputs, the values and the indices, and is run by wk_forward_many. */
WK_API wk_module *wk_max_pool1d_new(wk_ints kernel_size, const wk_max_pool_options *options);
WK_API wk_module *wk_max_pool2d_new(wk_ints kernel_size, const wk_max_pool_options *options);
WK_API wk_module *wk_adaptive_max_pool1d_new(wk_ints output_size, bool return_indices);
WK_API wk_module *wk_adaptive_max_pool2d_new(wk_ints output_size, bool return_indices);

WK_API wk_module *wk_avg_pool1d_new(wk_ints kernel_size, const wk_avg_pool_options *options);
WK_API wk_module *wk_avg_pool2d_new(wk_ints kernel_size, const wk_avg_pool_options *options);
WK_API wk_module *wk_adaptive_avg_pool1d_new(wk_ints output_size);
WK_API wk_module *wk_adaptive_avg_pool2d_new(wk_ints output_size);

#endif
