/* Wick: train neural networks from C. This header includes all the others. */
#ifndef WICK_WICK_H
#define WICK_WICK_H

#include <wick/activations.h>
#include <wick/attention.h>
#include <wick/autograd.h>
#include <wick/base.h>
#include <wick/batch_norm.h>
#include <wick/checkpoint.h>
#include <wick/clip.h>
#include <wick/convolution.h>
#include <wick/curves.h>
#include <wick/data.h>
#include <wick/device.h>
#include <wick/dropout.h>
#include <wick/elementwise.h>
#include <wick/ema.h>
#include <wick/embedding.h>
#include <wick/error.h>
#include <wick/fit.h>
#include <wick/foreach.h>
#include <wick/function.h>
#include <wick/indexing.h>
#include <wick/init.h>
#include <wick/layers.h>
#include <wick/losses.h>
#include <wick/matmul.h>
#include <wick/memory.h>
#include <wick/metrics.h>
#include <wick/module.h>
#include <wick/normalization.h>
#include <wick/optimizer.h>
#include <wick/pooling.h>
#include <wick/precision.h>
#include <wick/profile.h>
#include <wick/random.h>
#include <wick/readers.h>
#include <wick/reductions.h>
#include <wick/schedule.h>
#include <wick/scope.h>
#include <wick/state.h>
#include <wick/summary.h>
#include <wick/table.h>
#include <wick/tensor.h>
#include <wick/views.h>

#endif
