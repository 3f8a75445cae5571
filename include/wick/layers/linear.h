/* The Linear layer. */
#ifndef WICK_LAYERS_LINEAR_H
#define WICK_LAYERS_LINEAR_H

#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_linear_options {
    size_t size;
    bool bias;
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_linear_options;
#define WK_LINEAR_DEFAULTS \
    { sizeof(wk_linear_options), true, WK_F32, {WK_DEVICE_CPU, 0}, NULL }
WK_API wk_status wk_linear_options_init(wk_linear_options *options, size_t size);

/* wk_linear with "weight" [out, in] and "bias" [out], both uniform within 1 / sqrt(in) of zero. */
WK_API wk_module *wk_linear_new(int64_t in_features, int64_t out_features, const wk_linear_options *options);

#endif
