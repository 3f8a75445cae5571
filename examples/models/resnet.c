/* Residual networks. */
#include <stdio.h>

#include "children.h"
#include "models.h"

static wk_module *convolution_new(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride) {
    wk_conv_module_options options = WK_CONV_MODULE_DEFAULTS;
    options.stride = WK_INTS(stride);
    options.padding = WK_INTS(kernel / 2);
    options.bias = false; /* a BatchNorm follows, and would cancel it */
    return wk_conv2d_new(inputs, outputs, WK_INTS(kernel), &options);
}

static wk_tensor *block_forward(wk_module *self, wk_tensor *x) {
    wk_tensor *y = wk_relu_(through(self, "bn1", through(self, "conv1", x)));
    y = through(self, "bn2", through(self, "conv2", y));
    return wk_relu_(wk_add_(y, through(self, "downsample", x)));
}

/* A block that widens the channels also halves the image. */
static wk_module *block_new(int64_t inputs, int64_t width) {
    int64_t stride = inputs == width ? 1 : 2;
    wk_module *self = wk_module_new("BasicBlock", block_forward, NULL, 0);
    wk_add_module(self, "conv1", convolution_new(inputs, width, 3, stride));
    wk_add_module(self, "bn1", wk_batch_norm_new(width, NULL));
    wk_add_module(self, "conv2", convolution_new(width, width, 3, 1));
    wk_add_module(self, "bn2", wk_batch_norm_new(width, NULL));
    wk_add_module(self, "downsample",
                  stride == 1 ? wk_identity_new()
                              : wk_sequential_new(WK_MODULES(convolution_new(inputs, width, 1, stride),
                                                             wk_batch_norm_new(width, NULL))));
    return wk_module_finish(self);
}

static wk_module *stem_new(int64_t channels, int64_t width, int64_t kernel, int64_t stride) {
    wk_activation_options relu = WK_ACTIVATION_DEFAULTS;
    relu.inplace = true;
    wk_module *model = wk_sequential_new(WK_NO_MODULES);
    wk_add_module(model, "conv1", convolution_new(channels, width, kernel, stride));
    wk_add_module(model, "bn1", wk_batch_norm_new(width, NULL));
    wk_add_module(model, "relu", wk_relu_new(&relu));
    return model;
}

/* Stages of one or two blocks, each stage twice as wide as the last. Returns the last width. */
static int64_t add_stages(wk_module *model, int64_t inputs, int stages, bool two_blocks) {
    for (int stage = 0; stage < stages; stage++) {
        int64_t width = stage == 0 ? inputs : 2 * inputs;
        wk_module *blocks = wk_sequential_new(WK_MODULES(block_new(inputs, width)));
        if (two_blocks) {
            wk_add_module(blocks, "1", block_new(width, width));
        }
        char name[24];
        snprintf(name, sizeof name, "layer%d", stage + 1);
        wk_add_module(model, name, blocks);
        inputs = width;
    }
    return inputs;
}

static wk_module *finish_with_head(wk_module *model, int64_t width, int64_t classes, double dropout) {
    wk_add_module(model, "avgpool", wk_adaptive_avg_pool2d_new(WK_INTS(1)));
    wk_add_module(model, "flatten", wk_flatten_new(1, -1));
    if (dropout > 0) {
        wk_add_module(model, "dropout", wk_dropout_new(dropout, NULL));
    }
    wk_add_module(model, "fc", wk_linear_new(width, classes, NULL));
    return wk_module_finish(model);
}

wk_module *resnet_new(int64_t channels, int64_t classes, double dropout) {
    wk_module *model = stem_new(channels, 16, 3, 1);
    return finish_with_head(model, add_stages(model, 16, 3, false), classes, dropout);
}

wk_module *resnet18_new(int64_t channels, int64_t classes, double dropout) {
    wk_module *model = stem_new(channels, 64, 7, 2);
    wk_max_pool_options pool = WK_MAX_POOL_DEFAULTS;
    pool.stride = WK_INTS(2);
    pool.padding = WK_INTS(1);
    wk_add_module(model, "maxpool", wk_max_pool2d_new(WK_INTS(3), &pool));
    return finish_with_head(model, add_stages(model, 64, 4, true), classes, dropout);
}
