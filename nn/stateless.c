/* Layers that are one op and hold no tensors: the activations, Flatten, Unflatten and Identity. */
#include <math.h>
#include <wick/layers/activations.h>
#include <wick/views.h>

#include "nn/module.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_activation_options, negative_slope);
WKI_ASSERT_NO_TAIL_PADDING(wk_softplus_options, threshold);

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
    wk_module *self = wk_module_new(type_name, unary_forward, &op, sizeof op);
    wk_module_set_extra_repr(self, "%s", op == in_place ? "inplace=True" : "");
    return wk_module_finish(self);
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
    wk_module *self = wk_module_new("LeakyReLU", leaky_relu_forward, &copy, sizeof copy);
    wk_module_set_extra_repr(self, "negative_slope=%s%s", wki_repr_float(copy.negative_slope).text,
                             copy.inplace ? ", inplace=True" : "");
    return wk_module_finish(self);
}

static wk_tensor *elu_forward(wk_module *self, wk_tensor *x) {
    return wk_elu(x, *(const double *)wk_module_data(self));
}

wk_module *wk_elu_new(double alpha) {
    wk_module *self = wk_module_new("ELU", elu_forward, &alpha, sizeof alpha);
    wk_module_set_extra_repr(self, "alpha=%s", wki_repr_float(alpha).text);
    return wk_module_finish(self);
}

static wk_tensor *gelu_forward(wk_module *self, wk_tensor *x) {
    return wk_gelu(x, *(const wk_gelu_form *)wk_module_data(self));
}

wk_module *wk_gelu_new(wk_gelu_form form) {
    if ((unsigned)form > WK_GELU_TANH) {
        wk_error_set(WK_ERROR_ARGUMENT, "gelu_new(): the form must be WK_GELU_EXACT or WK_GELU_TANH, not %d",
                     (int)form);
    }
    wk_module *self = wk_module_new("GELU", gelu_forward, &form, sizeof form);
    wk_module_set_extra_repr(self, "approximate='%s'", form == WK_GELU_TANH ? "tanh" : "none");
    return wk_module_finish(self);
}

wk_status wk_softplus_options_init(wk_softplus_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_softplus_options)WK_SOFTPLUS_DEFAULTS, "wk_softplus_options");
}

static wk_tensor *softplus_forward(wk_module *self, wk_tensor *x) {
    const wk_softplus_options *options = wk_module_data(self);
    return wk_softplus(x, options->beta, options->threshold);
}

wk_module *wk_softplus_new(const wk_softplus_options *options) {
    wk_softplus_options o = WK_SOFTPLUS_DEFAULTS;
    wki_options_read(&o, options, "wk_softplus_options");
    if (!isfinite(o.beta) || o.beta == 0 || isnan(o.threshold)) {
        wk_error_set(WK_ERROR_ARGUMENT,
                     "softplus_new(): beta must be finite and not 0, and the threshold a number, not %g and %g", o.beta,
                     o.threshold);
    }
    wk_module *self = wk_module_new("Softplus", softplus_forward, &o, sizeof o);
    wk_module_set_extra_repr(self, "beta=%s, threshold=%s", wki_repr_float(o.beta).text,
                             wki_repr_float(o.threshold).text);
    return wk_module_finish(self);
}

static wk_module *along_dim_new(const char *type_name, wk_forward_fn forward, int dim) {
    wk_module *self = wk_module_new(type_name, forward, &dim, sizeof dim);
    wk_module_set_extra_repr(self, "dim=%d", dim);
    return wk_module_finish(self);
}

static wk_tensor *softmax_forward(wk_module *self, wk_tensor *x) {
    return wk_softmax(x, *(const int *)wk_module_data(self));
}

wk_module *wk_softmax_new(int dim) {
    return along_dim_new("Softmax", softmax_forward, dim);
}

static wk_tensor *log_softmax_forward(wk_module *self, wk_tensor *x) {
    return wk_log_softmax(x, *(const int *)wk_module_data(self));
}

wk_module *wk_log_softmax_new(int dim) {
    return along_dim_new("LogSoftmax", log_softmax_forward, dim);
}

static wk_tensor *flatten_forward(wk_module *self, wk_tensor *x) {
    const int *dims = wk_module_data(self);
    return wk_flatten(x, dims[0], dims[1]);
}

wk_module *wk_flatten_new(int start_dim, int end_dim) {
    int dims[] = {start_dim, end_dim};
    wk_module *self = wk_module_new("Flatten", flatten_forward, dims, sizeof dims);
    wk_module_set_extra_repr(self, "start_dim=%d, end_dim=%d", start_dim, end_dim);
    return wk_module_finish(self);
}

typedef struct {
    int dim;
    wk_ints sizes;
} unflattening;

static wk_tensor *unflatten_forward(wk_module *self, wk_tensor *x) {
    const unflattening *u = wk_module_data(self);
    return wk_unflatten(x, u->dim, u->sizes);
}

wk_module *wk_unflatten_new(int dim, wk_ints sizes) {
    if (sizes.n < 1 || sizes.n > WK_MAX_RANK) {
        wk_error_set(WK_ERROR_ARGUMENT, "unflatten_new(): it takes 1 to %d sizes, not %d", WK_MAX_RANK, sizes.n);
        return NULL;
    }
    wk_module *self = wk_module_new("Unflatten", unflatten_forward, &(unflattening){dim, sizes}, sizeof(unflattening));
    wk_module_set_extra_repr(self, "dim=%d, unflattened_size=%s", dim, wki_repr_tuple(sizes.v, sizes.n).text);
    return wk_module_finish(self);
}

static wk_tensor *identity_forward(wk_module *self, wk_tensor *x) {
    (void)self;
    return x;
}

wk_module *wk_identity_new(void) {
    return wk_module_new("Identity", identity_forward, NULL, 0);
}
