/* A pooling op's settings in one form, which the layers also keep. */
#ifndef WICK_CORE_OPS_POOLING_H
#define WICK_CORE_OPS_POOLING_H

#include <wick/pooling.h>

typedef struct {
    int dims;
    bool is_max, is_adaptive, return_indices, ceil_mode, count_include_pad;
    wk_ints size; /* of the kernel, or if adaptive of the result */
    wk_ints stride, padding, dilation;
    int64_t divisor_override;
} wki_pool_settings;

/* These raise an error for settings that suit no input. */
wki_pool_settings wki_max_pool_settings(int dims, wk_ints kernel_size, const wk_max_pool_options *options);
wki_pool_settings wki_avg_pool_settings(int dims, wk_ints kernel_size, const wk_avg_pool_options *options);
wki_pool_settings wki_adaptive_pool_settings(int dims, wk_ints output_size, bool is_max);

/* Runs the op that the settings describe. `indices` may be NULL. */
wk_tensor *wki_pool_with(const wki_pool_settings *settings, wk_tensor *x, wk_tensor **indices, const void *caller);

#endif
