/* The built-in modules, with PyTorch's defaults, initialisation and state names. */
#ifndef WICK_LAYERS_H
#define WICK_LAYERS_H

#include <wick/layers/activations.h>
#include <wick/layers/attention.h>
#include <wick/layers/convolution.h>
#include <wick/layers/dropout.h>
#include <wick/layers/embedding.h>
#include <wick/layers/normalization.h>
#include <wick/layers/pooling.h>
#include <wick/layers/recurrent.h>
#include <wick/module.h>
#include <wick/random.h>

/* Runs its children, named "0", "1" and so on, one after another, and drops each activation once the next is made. It
 * takes them over even on failure. wk_add_module appends one under any name.
 *
 *     wk_sequential_new(WK_MODULES(wk_linear_new(784, 256, NULL), wk_relu_new(NULL), wk_linear_new(256, 10, NULL)))
 */
WK_API wk_module *wk_sequential_new(wk_modules children);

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

typedef struct wk_activation_options {
    size_t size;
    bool inplace;          /* write the result over the input */
    double negative_slope; /* for leaky ReLU */
} wk_activation_options;
#define WK_ACTIVATION_DEFAULTS \
    { sizeof(wk_activation_options), false, 0.01 }
WK_API wk_status wk_activation_options_init(wk_activation_options *options, size_t size);

WK_API wk_module *wk_relu_new(const wk_activation_options *options);
WK_API wk_module *wk_leaky_relu_new(const wk_activation_options *options);
WK_API wk_module *wk_sigmoid_new(const wk_activation_options *options);
WK_API wk_module *wk_tanh_new(const wk_activation_options *options);
WK_API wk_module *wk_silu_new(const wk_activation_options *options);

WK_API wk_module *wk_softmax_new(int dim);
WK_API wk_module *wk_log_softmax_new(int dim);

/* wk_flatten; PyTorch's defaults are 1 and -1. */
WK_API wk_module *wk_flatten_new(int start_dim, int end_dim);
/* Returns its input. */
WK_API wk_module *wk_identity_new(void);

#endif
