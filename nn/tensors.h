/* The parameters and buffers that several kinds of layer start with. */
#ifndef WICK_NN_TENSORS_H
#define WICK_NN_TENSORS_H

#include <wick/layers/linear.h>

/* Registers "weight", of that shape, and if the options ask for one "bias" [outputs], as Linear and the convolutions
 * have them. */
void wki_register_linear_tensors(wk_module *self, wk_ints shape, int64_t outputs, const wk_linear_options *options);

typedef struct {
    wk_ints shape;
    bool has_weight, has_bias, is_tracking;
    wk_dtype dtype;
    wk_device device;
} wki_norm_tensors;

/* Registers a norm's "weight" and "bias", and its running statistics with their count. */
void wki_register_norm_tensors(wk_module *self, const wki_norm_tensors *tensors);

#endif
