/* The vector loops of convolution. They reach rows by offsets, and know nothing of images, strides or padding. */
#ifndef WICK_CORE_CPU_CONVOLUTION_LOOPS_H
#define WICK_CORE_CPU_CONVOLUTION_LOOPS_H

#include "core/cpu/lookahead.h"

/* A matrix among the elements of an array. A row whose offset is negative is padding. */
typedef struct {
    char *data;
    wk_dtype dtype;
    const int64_t *offsets;
    int64_t rows, columns, column_stride;
} wki_listed_rows;

/* out[i][j] = start[j] + the sum over k of a[a_rows[i] + a_steps[k]] * b[k][j], for up to a panel's columns. Dense
 * rows are whole vectors apart. An element's value does not depend on its row or column. */
typedef struct {
    void *out;
    const int64_t *out_rows; /* their offsets, or NULL if `out` is dense */
    const void *start;       /* NULL adds to `out` */
    const void *a;
    const int64_t *a_rows, *a_steps;
    bool a_has_columns; /* then j is added to the index into `a` */
    const void *b;      /* dense */
    int64_t rows, steps, columns;
    double lines_per_step; /* of `a`, where the tiles read the same cache lines again and again; else 0 */
    wki_lookahead *ahead;
} wki_listed_product;

/* `count` steps, and how far each goes in the input and in the weights. */
typedef struct {
    int64_t count, in, weights;
} wki_tap_steps;

/* Output pixels of a depthwise correlation that all meet the input with the same taps. Channels are contiguous. */
typedef struct {
    const void *in; /* at the first pixel's first tap */
    void *out;
    void *weights;     /* for that tap, in whole vectors */
    const void *start; /* likewise; NULL adds to the weights' gradient, where otherwise the loop fills `out` */
    int64_t channels, pixels, in_step, out_step;
    wki_tap_steps rows, columns;
    wki_lookahead *ahead;
} wki_depthwise_run;

typedef struct {
    /* The values in a vector, and in a row of the widest panel. */
    int64_t lanes, panel_columns;
    /* To and from rows of values that are `pitch` apart. Padding is read as zeros, and is never to be written. A
     * gather goes in order, and fills up each row's last vector with zeros, even past the pitch. */
    void (*gather)(void *values, int64_t pitch, const wki_listed_rows *from);
    void (*scatter)(const wki_listed_rows *to, const void *values, int64_t pitch);
    void (*multiply)(const wki_listed_product *product);
    /* Puts the sum of row i, which is whole vectors, in values[i]. */
    void (*add_up_rows)(void *values, wki_grid grid);
    void (*depthwise)(const wki_depthwise_run *run);
} wki_convolution_loops;
WKI_DECLARE_LOOPS(convolution)

#endif
