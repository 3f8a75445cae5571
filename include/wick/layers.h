/* The built-in modules, with PyTorch's defaults, initialisation and state names. */
#ifndef WICK_LAYERS_H
#define WICK_LAYERS_H

#include <wick/layers/activations.h>
#include <wick/layers/attention.h>
#include <wick/layers/batch_norm.h>
#include <wick/layers/convolution.h>
#include <wick/layers/dropout.h>
#include <wick/layers/embedding.h>
#include <wick/layers/linear.h>
#include <wick/layers/normalization.h>
#include <wick/layers/pooling.h>
#include <wick/layers/recurrent.h>
#include <wick/layers/sequential.h>
#include <wick/layers/upsample.h>

#endif
