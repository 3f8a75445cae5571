/* The activation layers that have settings of their own. layers.h has the others. */
#ifndef WICK_LAYERS_ACTIVATIONS_H
#define WICK_LAYERS_ACTIVATIONS_H

#include <wick/activations.h>
#include <wick/module.h>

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
