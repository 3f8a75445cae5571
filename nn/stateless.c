/* Layers that are one op and hold no tensors: the activations, Flatten and Identity. */
#include <wick/activations.h>
#include <wick/layers.h>
#include <wick/views.h>

#include "core/runtime/error.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_activation_options, negative_slope);

typedef wk_tensor *(*unary_op)(wk_tensor *t);

wk_status wk_activation_options_init(wk_activation_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_activation_options)WK_ACTIVATION_DEFAULTS, "wk_activation_options");
}

static wk_activation_options read_options(const wk_activation_options *given) {
    wk_activation_options options = WK_ACTIVATION_DEFAULTS;
    wki_options_read(&options, given, "wk_activation_options");
    return options;
}

static wk_tensor *unary_forward(wk_module *self, wk_tensor *x) {
    const unary_op *op = wk_module_data(self);
    return (*op)(x);
}

static wk_module *unary_new(const char *type_name, unary_op fresh, unary_op in_place,
                            const wk_activation_options *options) {
    unary_op op = read_options(options).inplace ? in_place : fresh;
    return wk_module_new(type_name, unary_forward, &op, sizeof op);
}

wk_module *wk_relu_new(const wk_activation_options *options) {
    return unary_new("ReLU", wk_relu, wk_relu_, options);
}

wk_module *wk_sigmoid_new(const wk_activation_options *options) {
    return unary_new("Sigmoid", wk_sigmoid, wk_sigmoid_, options);
}

wk_module *wk_tanh_new(const wk_activation_options *options) {
    return unary_new("Tanh", wk_tanh, wk_tanh_, options);
}

wk_module *wk_silu_new(const wk_activation_options *options) {
    return unary_new("SiLU", wk_silu, wk_silu_, options);
}

static wk_tensor *leaky_relu_forward(wk_module *self, wk_tensor *x) {
    const wk_activation_options *options = wk_module_data(self);
    return (options->inplace ? wk_leaky_relu_ : wk_leaky_relu)(x, options->negative_slope);
}

wk_module *wk_leaky_relu_new(const wk_activation_options *options) {
    wk_activation_options copy = read_options(options);
    return wk_module_new("LeakyReLU", leaky_relu_forward, &copy, sizeof copy);
}

static wk_tensor *softmax_forward(wk_module *self, wk_tensor *x) {
    return wk_softmax(x, *(const int *)wk_module_data(self));
}

wk_module *wk_softmax_new(int dim) {
    return wk_module_new("Softmax", softmax_forward, &dim, sizeof dim);
}

static wk_tensor *log_softmax_forward(wk_module *self, wk_tensor *x) {
    return wk_log_softmax(x, *(const int *)wk_module_data(self));
}

wk_module *wk_log_softmax_new(int dim) {
    return wk_module_new("LogSoftmax", log_softmax_forward, &dim, sizeof dim);
}

static wk_tensor *flatten_forward(wk_module *self, wk_tensor *x) {
    const int *dims = wk_module_data(self);
    return wk_flatten(x, dims[0], dims[1]);
}

wk_module *wk_flatten_new(int start_dim, int end_dim) {
    int dims[] = {start_dim, end_dim};
    return wk_module_new("Flatten", flatten_forward, dims, sizeof dims);
}

static wk_tensor *identity_forward(wk_module *self, wk_tensor *x) {
    (void)self;
    return x;
}

wk_module *wk_identity_new(void) {
    return wk_module_new("Identity", identity_forward, NULL, 0);
}
