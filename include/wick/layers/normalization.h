/* The layers for the ops of wick/normalization.h. A "weight" starts as ones, and a "bias" as zeros. */
#ifndef WICK_LAYERS_NORMALIZATION_H
#define WICK_LAYERS_NORMALIZATION_H

#include <wick/module.h>
#include <wick/normalization.h>

typedef struct wk_layer_norm_options {
    size_t size;
    bool elementwise_affine; /* learn "weight", and "bias" too unless that option is off */
    bool bias;
    wk_dtype dtype;
    wk_device device;
    double eps;
} wk_layer_norm_options;
#define WK_LAYER_NORM_DEFAULTS \
    { sizeof(wk_layer_norm_options), true, true, WK_F32, {WK_DEVICE_CPU, 0}, 1e-5 }
WK_API wk_status wk_layer_norm_options_init(wk_layer_norm_options *options, size_t size);

WK_API wk_module *wk_layer_norm_new(wk_ints normalized_shape, const wk_layer_norm_options *options);

typedef struct wk_rms_norm_options {
    size_t size;
    bool elementwise_affine; /* learn "weight" */
    wk_dtype dtype;
    wk_device device;
    double eps;
} wk_rms_norm_options;
#define WK_RMS_NORM_DEFAULTS \
    { sizeof(wk_rms_norm_options), true, WK_F32, {WK_DEVICE_CPU, 0}, WK_MACHINE_EPS }
WK_API wk_status wk_rms_norm_options_init(wk_rms_norm_options *options, size_t size);

WK_API wk_module *wk_rms_norm_new(wk_ints normalized_shape, const wk_rms_norm_options *options);

typedef struct wk_group_norm_options {
    size_t size;
    bool affine; /* learn "weight", and "bias" too unless that option is off */
    bool bias;
    wk_dtype dtype;
    wk_device device;
    double eps;
} wk_group_norm_options;
#define WK_GROUP_NORM_DEFAULTS \
    { sizeof(wk_group_norm_options), true, true, WK_F32, {WK_DEVICE_CPU, 0}, 1e-5 }
WK_API wk_status wk_group_norm_options_init(wk_group_norm_options *options, size_t size);

WK_API wk_module *wk_group_norm_new(int64_t num_groups, int64_t num_channels, const wk_group_norm_options *options);

typedef struct wk_instance_norm_options {
    size_t size;
    bool affine; /* learn "weight", and "bias" too unless that option is off */
    bool bias;
    bool track_running_stats; /* keep "running_mean" and "running_var", and normalise by them in eval mode */
    wk_dtype dtype;
    wk_device device;
    double eps, momentum;
} wk_instance_norm_options;
#define WK_INSTANCE_NORM_DEFAULTS \
    { sizeof(wk_instance_norm_options), false, true, false, WK_F32, {WK_DEVICE_CPU, 0}, 1e-5, 0.1 }
WK_API wk_status wk_instance_norm_options_init(wk_instance_norm_options *options, size_t size);

/* For [N, C, ...] with that many spatial dimensions, or the same without N. As in PyTorch, tracking also adds the
 * buffer "num_batches_tracked", which stays 0. */
WK_API wk_module *wk_instance_norm1d_new(int64_t num_features, const wk_instance_norm_options *options);
WK_API wk_module *wk_instance_norm2d_new(int64_t num_features, const wk_instance_norm_options *options);
WK_API wk_module *wk_instance_norm3d_new(int64_t num_features, const wk_instance_norm_options *options);

#endif
