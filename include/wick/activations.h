/* Activation functions. elementwise.h explains the _ and _out forms. */
#ifndef WICK_ACTIVATIONS_H
#define WICK_ACTIVATIONS_H

#include <wick/error.h>

WK_API wk_tensor *wk_relu(wk_tensor *t);
WK_API wk_tensor *wk_relu_(wk_tensor *self);
WK_API wk_tensor *wk_leaky_relu(wk_tensor *t, double negative_slope);
WK_API wk_tensor *wk_leaky_relu_(wk_tensor *self, double negative_slope);
WK_API wk_tensor *wk_sigmoid(wk_tensor *t);
WK_API wk_tensor *wk_sigmoid_(wk_tensor *self);
WK_API wk_tensor *wk_sigmoid_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_tanh(wk_tensor *t);
WK_API wk_tensor *wk_tanh_(wk_tensor *self);
WK_API wk_tensor *wk_tanh_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_silu(wk_tensor *t);
WK_API wk_tensor *wk_silu_(wk_tensor *self);

/* Along `dim`, for floating-point tensors. */
WK_API wk_tensor *wk_softmax(wk_tensor *t, int dim);
WK_API wk_tensor *wk_softmax_out(wk_tensor *out, wk_tensor *t, int dim);
WK_API wk_tensor *wk_log_softmax(wk_tensor *t, int dim);
WK_API wk_tensor *wk_log_softmax_out(wk_tensor *out, wk_tensor *t, int dim);

#endif
