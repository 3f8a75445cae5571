/* The BatchNorm layer. */
#ifndef WICK_LAYERS_BATCH_NORM_H
#define WICK_LAYERS_BATCH_NORM_H

#include <wick/module.h>

typedef struct wk_batch_norm_options {
    size_t size;
    bool affine; /* learn "weight", and "bias" too unless that option is off */
    bool bias;
    bool track_running_stats; /* if off, eval mode normalises by the batch too */
    bool cumulative;          /* a plain average over all batches, whatever `momentum`: PyTorch's momentum=None */
    wk_dtype dtype;
    wk_device device;
    double eps, momentum;
} wk_batch_norm_options;
#define WK_BATCH_NORM_DEFAULTS \
    { sizeof(wk_batch_norm_options), true, true, true, false, WK_F32, {WK_DEVICE_CPU, 0}, 1e-5, 0.1 }
WK_API wk_status wk_batch_norm_options_init(wk_batch_norm_options *options, size_t size);

/* BatchNorm1d, 2d and 3d in one: wk_batch_norm for [N, C] up to [N, C, D, H, W], with the buffers "running_mean",
 * "running_var" and "num_batches_tracked". A batch that is empty or refused is not counted. */
WK_API wk_module *wk_batch_norm_new(int64_t num_features, const wk_batch_norm_options *options);

#endif
