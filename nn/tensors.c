/* The initial values of the tensors that several kinds of layer have. */
#include "nn/tensors.h"

#include <math.h>

#include <wick/scope.h>
#include <wick/tensor.h>

void wki_register_linear_tensors(wk_module *self, wk_ints shape, int64_t outputs, const wk_linear_options *options) {
    double fan_in = 1;
    for (int d = 1; d < shape.n; d++) {
        fan_in *= (double)shape.v[d];
    }
    /* Kaiming's uniform bound, sqrt(6 / ((1 + a^2) * fan_in)), at PyTorch's a = sqrt(5). */
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    wk_scope scope = wk_scope_begin();
    wk_tensor *weight = wk_empty(shape, options->dtype, options->device);
    wk_register_parameter(self, "weight", wk_uniform_(weight, -bound, bound, options->generator));
    if (options->bias) {
        wk_tensor *bias = wk_empty(WK_INTS(outputs), options->dtype, options->device);
        wk_register_parameter(self, "bias", wk_uniform_(bias, -bound, bound, options->generator));
    }
    wk_scope_end(scope, NULL);
}

void wki_register_norm_tensors(wk_module *self, const wki_norm_tensors *tensors) {
    wk_scope scope = wk_scope_begin();
    if (tensors->has_weight) {
        wk_register_parameter(self, "weight", wk_ones(tensors->shape, tensors->dtype, tensors->device));
    }
    if (tensors->has_bias) {
        wk_register_parameter(self, "bias", wk_zeros(tensors->shape, tensors->dtype, tensors->device));
    }
    if (tensors->is_tracking) {
        wk_register_buffer(self, "running_mean", wk_zeros(tensors->shape, tensors->dtype, tensors->device));
        wk_register_buffer(self, "running_var", wk_ones(tensors->shape, tensors->dtype, tensors->device));
        wk_register_buffer(self, "num_batches_tracked", wk_zeros(WK_NO_DIMS, WK_I64, tensors->device));
    }
    wk_scope_end(scope, NULL);
}
