/* The classifiers that only the benchmark trains. Each is a classifier_fn. */
#ifndef WICK_BENCH_MODELS_H
#define WICK_BENCH_MODELS_H

#include "models/models.h"

/* A perceptron and a plain convolutional network, in whose widths no vector or tile fits evenly. */
wk_module *odd_mlp_new(int64_t inputs, int64_t classes, double dropout);
wk_module *odd_cnn_new(int64_t channels, int64_t classes, double dropout);

/* MobileNet V1, which alternates depthwise and 1x1 convolutions. */
wk_module *mobilenet_new(int64_t channels, int64_t classes, double dropout);

/* mlp_new in eval mode, since BatchNorm can take no statistics of one sample. */
wk_module *frozen_mlp_new(int64_t inputs, int64_t classes, double dropout);

#endif
