/* A correlation, the one form to which the CPU brings all passes of a convolution, and how it is cut up.
 *
 * It is a matrix product: out [pixels, channels] = patches [pixels, depth] times weights [depth, channels], where the
 * depth runs over input channels and taps. The patches are never written out. A block of the input is staged as it is,
 * with its padding, channels last and in the compute type, and there element (i, k) of the patches lies at
 * pixel_offsets[i] + depth_offsets[k]. The weights' gradient is the same product with those two tables exchanged.
 *
 * The columns go in panels, and the panels that read the same input channels form a bundle. Usually a bundle is a
 * group, and a panel some of its output channels. Where a group has too few to fill a vector, as in a depthwise
 * convolution, vectors run across the groups instead: a bundle is several groups, and a panel one channel of each. */
#ifndef WICK_CORE_CPU_CORRELATION_H
#define WICK_CORE_CPU_CORRELATION_H

#include "core/cpu/convolution_loops.h"

/* The batch is an axis too, with one tap. */
enum { WKI_CORRELATION_AXES = 3 };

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

typedef struct {
    wk_dtype dtype;
    wki_correlation_axis axes[WKI_CORRELATION_AXES];
    int64_t groups, in_channels, out_channels; /* the channels of one group */
    wki_channels in, out, weight, bias;        /* an absent bias has no data */
    int64_t weight_in_step;

    /* wki_plan_correlation fills in the rest, from the sizes alone. */
    const wki_convolution_loops *loops;
    bool across_groups;
    int64_t bundles, bundle_panels, panels, depth;
    int64_t block_sizes[WKI_CORRELATION_AXES], blocks, block_pixels;
    int64_t staged_pixels, pitch; /* the pitch is the values from a staged pixel to the next */
} wki_correlation;

/* The output has no size 0. */
void wki_plan_correlation(wki_correlation *c);

/* Fills two tables of `depth` offsets: from a pixel's place in a staged block, and from a panel's in the weights. */
void wki_list_depth(const wki_correlation *c, int64_t *depth_offsets, int64_t *weight_offsets);

/* A thread's view of one block of output pixels. Offsets into the arrays start at its first image. */
typedef struct {
    int64_t first_image, images, place;   /* `place` counts the blocks within those images */
    int64_t pixels;                       /* no more than block_pixels */
    int64_t *pixel_offsets, *out_offsets; /* for each: into `staged`, and into the output */
    int64_t *in_offsets;                  /* for each of the staged_pixels */
    char *staged;
} wki_staged_block;

/* Moves on to a block, from another or, with `images` 0, from none. The tables serve all bundles. */
void wki_list_block(const wki_correlation *c, int64_t index, wki_staged_block *block);
void wki_stage_bundle(const wki_correlation *c, int64_t bundle, const wki_staged_block *block);

/* A panel's columns of the output in a block, and of rows of the weights or the bias. */
wki_listed_rows wki_output_rows(const wki_correlation *c, const wki_staged_block *block, int64_t panel);
wki_listed_rows wki_panel_rows(const wki_correlation *c, const wki_channels *array, int64_t panel,
                               const int64_t *offsets, int64_t rows);

#endif
