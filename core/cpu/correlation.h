/* A correlation, the one form to which the CPU brings all passes of a convolution.
 *
 * It is a matrix product: out [pixels, channels] = patches [pixels, depth] times weights [depth, channels], where the
 * depth runs over input channels and taps. The patches are never written out. */
#ifndef WICK_CORE_CPU_CORRELATION_H
#define WICK_CORE_CPU_CORRELATION_H

#include "core/cpu/kernels.h"

/* The batch is an axis too, with one tap. */
enum { WKI_BATCH, WKI_HEIGHT, WKI_WIDTH, WKI_CORRELATION_AXES };

/* Tap t of output position p meets input position first + p * stride + t * dilation. A dilation may be negative. */
typedef struct {
    int64_t in_size, out_size, taps;
    int64_t in_step, out_step, weight_step; /* in elements */
    int64_t first, stride, dilation;
} wki_correlation_axis;

/* One of the arrays, with the distance in elements from a group to the next, and from a channel to the next. The
 * channels of the weights are the output's. */
typedef struct {
    char *data;
    int64_t group_step, channel_step;
} wki_channels;

/* The output has no size 0. */
typedef struct {
    wk_dtype dtype;
    wki_correlation_axis axes[WKI_CORRELATION_AXES];
    int64_t groups, in_channels, out_channels; /* the channels of one group */
    wki_channels in, out, weight, bias;        /* an absent bias has no data */
    int64_t weight_in_step;
    bool fills_weights; /* with their gradient, from `in` and `out`, where otherwise it fills `out` */
    int most_parts;     /* of wki_parallel */
} wki_correlation;

/* The memory that it needs. A float64 cannot overflow, and is exact for any size that could be allocated. */
double wki_correlation_bytes(const wki_correlation *c);
void wki_correlate(const wki_correlation *c, char *memory);

#endif
