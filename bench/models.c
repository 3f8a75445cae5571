/* The classifiers that only the benchmark trains. peers/ has the same ones in PyTorch. */
#include "models.h"

#include <stdio.h>

wk_module *odd_mlp_new(int64_t inputs, int64_t classes, double dropout) {
    return perceptron_new(WK_INTS(inputs, 1001, 333, 77), classes, dropout);
}

wk_module *frozen_mlp_new(int64_t inputs, int64_t classes, double dropout) {
    wk_module *model = mlp_new(inputs, classes, dropout);
    wk_module_eval(model);
    return wk_module_finish(model);
}

/* A Sequential as it grows, and the channels that it gives so far. */
typedef struct {
    wk_module *model;
    int count;
    int64_t channels;
} stack;

static void append(stack *s, wk_module *layer) {
    char name[16];
    snprintf(name, sizeof name, "%d", s->count++);
    wk_add_module(s->model, name, layer);
}

/* A convolution, its BatchNorm and a ReLU. */
static void convolve(stack *s, int64_t outputs, int64_t kernel, int64_t stride, int64_t groups) {
    wk_conv_module_options options = WK_CONV_MODULE_DEFAULTS;
    options.stride = WK_INTS(stride);
    options.padding = WK_INTS(kernel / 2);
    options.groups = groups;
    options.bias = false;
    wk_activation_options relu = WK_ACTIVATION_DEFAULTS;
    relu.inplace = true;
    append(s, wk_conv2d_new(s->channels, outputs, WK_INTS(kernel), &options));
    append(s, wk_batch_norm_new(outputs, NULL));
    append(s, wk_relu_new(&relu));
    s->channels = outputs;
}

static wk_module *finish_with_head(stack *s, int64_t classes, double dropout) {
    append(s, wk_adaptive_avg_pool2d_new(WK_INTS(1)));
    append(s, wk_flatten_new(1, -1));
    if (dropout > 0) {
        append(s, wk_dropout_new(dropout, NULL));
    }
    append(s, wk_linear_new(s->channels, classes, NULL));
    return wk_module_finish(s->model);
}

wk_module *odd_cnn_new(int64_t channels, int64_t classes, double dropout) {
    stack s = {wk_sequential_new((wk_modules){NULL, 0}), 0, channels};
    convolve(&s, 19, 5, 1, 1);
    convolve(&s, 37, 3, 2, 1);
    convolve(&s, 53, 3, 1, 1);
    convolve(&s, 75, 1, 1, 1);
    convolve(&s, 101, 3, 2, 1);
    return finish_with_head(&s, classes, dropout);
}

wk_module *mobilenet_new(int64_t channels, int64_t classes, double dropout) {
    static const int64_t widths[] = {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024};
    stack s = {wk_sequential_new((wk_modules){NULL, 0}), 0, channels};
    convolve(&s, 32, 3, 2, 1);
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        convolve(&s, s.channels, 3, i > 0 && widths[i] > s.channels ? 2 : 1, s.channels);
        convolve(&s, widths[i], 1, 1, 1);
    }
    return finish_with_head(&s, classes, dropout);
}
