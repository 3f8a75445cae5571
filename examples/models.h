/* The models that the examples train and the benchmark times. Each maps [N, inputs] to [N, classes]. */
#ifndef WICK_EXAMPLES_MODELS_H
#define WICK_EXAMPLES_MODELS_H

#include <wick/wick.h>

/* Linear to 512, BatchNorm, ReLU, Linear to 256, BatchNorm, ReLU, Linear. */
wk_module *mlp_new(int64_t inputs, int64_t classes);

/* Linear to 64, BatchNorm, ReLU, Linear. */
wk_module *tiny_new(int64_t inputs, int64_t classes);

#endif
