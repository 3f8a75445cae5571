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

/* x where it is positive, and elsewhere alpha * (exp(x) - 1). PyTorch's default alpha is 1. */
WK_API wk_tensor *wk_elu(wk_tensor *t, double alpha);

/* x times the standard normal distribution's mass below x, or the approximation of that by tanh which GPT-2 uses. In
 * float32 both keep their relative accuracy far into the negative tail. */
typedef enum { WK_GELU_EXACT, WK_GELU_TANH } wk_gelu_form;
WK_API wk_tensor *wk_gelu(wk_tensor *t, wk_gelu_form form);
WK_API wk_tensor *wk_gelu_(wk_tensor *self, wk_gelu_form form);
WK_API wk_tensor *wk_gelu_out(wk_tensor *out, wk_tensor *t, wk_gelu_form form);

/* log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`. PyTorch's defaults are 1 and 20. */
WK_API wk_tensor *wk_softplus(wk_tensor *t, double beta, double threshold);
WK_API wk_tensor *wk_softplus_out(wk_tensor *out, wk_tensor *t, double beta, double threshold);

/* Along `dim`, for floating-point tensors. */
WK_API wk_tensor *wk_softmax(wk_tensor *t, int dim);
WK_API wk_tensor *wk_softmax_out(wk_tensor *out, wk_tensor *t, int dim);
WK_API wk_tensor *wk_log_softmax(wk_tensor *t, int dim);
WK_API wk_tensor *wk_log_softmax_out(wk_tensor *out, wk_tensor *t, int dim);

#endif
