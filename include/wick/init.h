/* Initial values for parameters, as torch.nn.init gives them.
 *
 * Each call overwrites a tensor with gradients off, so it takes a parameter, or a view of one, as it is. Each returns
 * the tensor. A NULL generator is the thread's own. A weight is [out, in, ...]: its fans are `in` and `out`, times the
 * sizes that follow. */
#ifndef WICK_INIT_H
#define WICK_INIT_H

#include <wick/random.h>

WK_API wk_tensor *wk_init_constant_(wk_tensor *self, double value);
WK_API wk_tensor *wk_init_zeros_(wk_tensor *self);
WK_API wk_tensor *wk_init_ones_(wk_tensor *self);
/* For a matrix. */
WK_API wk_tensor *wk_init_eye_(wk_tensor *self);

WK_API wk_tensor *wk_init_uniform_(wk_tensor *self, double low, double high, wk_generator *generator);
WK_API wk_tensor *wk_init_normal_(wk_tensor *self, double mean, double std, wk_generator *generator);
/* The normal distribution's part from `low` to `high`, which are values and not numbers of deviations. They may be
 * infinite, or far out in a tail. PyTorch's defaults are 0, 1, -2 and 2. */
WK_API wk_tensor *wk_init_trunc_normal_(wk_tensor *self, double mean, double std, double low, double high,
                                        wk_generator *generator);

typedef enum {
    WK_NONLINEARITY_LINEAR, /* a convolution too */
    WK_NONLINEARITY_SIGMOID,
    WK_NONLINEARITY_TANH,
    WK_NONLINEARITY_RELU,
    WK_NONLINEARITY_LEAKY_RELU,
    WK_NONLINEARITY_SELU
} wk_nonlinearity;

/* The gain that suits a layer which that function follows; NaN on failure. Only leaky ReLU's uses the slope. */
WK_API double wk_init_calculate_gain(wk_nonlinearity nonlinearity, double negative_slope);

/* Mean 0 and deviation gain * sqrt(2 / (fan_in + fan_out)). PyTorch's default gain, here and below, is 1. */
WK_API wk_tensor *wk_init_xavier_uniform_(wk_tensor *self, double gain, wk_generator *generator);
WK_API wk_tensor *wk_init_xavier_normal_(wk_tensor *self, double gain, wk_generator *generator);

typedef enum { WK_FAN_IN, WK_FAN_OUT } wk_fan_mode;

typedef struct wk_kaiming_options {
    size_t size;
    wk_fan_mode mode;
    wk_nonlinearity nonlinearity;
    double a; /* leaky ReLU's negative slope */
    wk_generator *generator;
} wk_kaiming_options;
#define WK_KAIMING_DEFAULTS \
    { sizeof(wk_kaiming_options), WK_FAN_IN, WK_NONLINEARITY_LEAKY_RELU, 0, NULL }
WK_API wk_status wk_kaiming_options_init(wk_kaiming_options *options, size_t size);

/* Mean 0 and deviation gain / sqrt(fan), with the nonlinearity's gain. */
WK_API wk_tensor *wk_init_kaiming_uniform_(wk_tensor *self, const wk_kaiming_options *options);
WK_API wk_tensor *wk_init_kaiming_normal_(wk_tensor *self, const wk_kaiming_options *options);

/* `gain` times a uniformly random matrix [out, all else] whose rows, or columns if those are fewer, are orthonormal. */
WK_API wk_tensor *wk_init_orthogonal_(wk_tensor *self, double gain, wk_generator *generator);

#endif
