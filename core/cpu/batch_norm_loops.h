/* The vector loops of batch norm. */
#ifndef WICK_CORE_CPU_BATCH_NORM_LOOPS_H
#define WICK_CORE_CPU_BATCH_NORM_LOOPS_H

#include "core/cpu/loops.h"

/* Batch norm's loops see a grid in which either each column is a channel, or all belongs to one channel. Their
 * per-channel arguments start at the grid's first channel. */
typedef struct {
    wki_grid grid;
    bool by_column;
    const void *x, *grad;
} wki_channel_block;

/* Without grad, out = leaky_relu((x - center) * scale + shift).
 * With it,      out = (grad + (x - center) * slope + shift) * scale. */
typedef struct {
    const void *center, *scale, *shift, *slope;
    double negative_slope;
} wki_channel_terms;

typedef struct {
    /* With d = x - center: adds grad to `sums` and grad * d to `products`. Without grad, d stands in for it. */
    void (*channel_sums)(double *sums, double *products, const wki_channel_block *block, const double *centers);
    void (*channel_map)(void *out, const wki_channel_block *block, const wki_channel_terms *terms);
} wki_batch_norm_loops;
WKI_DECLARE_LOOPS(batch_norm)

#endif
