/* The activation layers. Each is the op of its name in wick/activations.h. */
#ifndef WICK_LAYERS_ACTIVATIONS_H
#define WICK_LAYERS_ACTIVATIONS_H

#include <wick/activations.h>
#include <wick/module.h>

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

/* PyTorch's default alpha is 1. */
WK_API wk_module *wk_elu_new(double alpha);

/* wk_gelu. PyTorch's default is WK_GELU_EXACT. */
WK_API wk_module *wk_gelu_new(wk_gelu_form form);

typedef struct wk_softplus_options {
    size_t size;
    double beta, threshold;
} wk_softplus_options;
#define WK_SOFTPLUS_DEFAULTS \
    { sizeof(wk_softplus_options), 1, 20 }
WK_API wk_status wk_softplus_options_init(wk_softplus_options *options, size_t size);

WK_API wk_module *wk_softplus_new(const wk_softplus_options *options);

#endif
