/* The vector loops of convolution. They reach rows through tables of offsets, and so know nothing of images, strides or
 * padding. */
#ifndef WICK_CORE_CPU_CONVOLUTION_LOOPS_H
#define WICK_CORE_CPU_CONVOLUTION_LOOPS_H

#include "core/cpu/loops.h"

/* A matrix among the elements of an array. A row whose offset is negative is padding. */
typedef struct {
    char *data;
    wk_dtype dtype;
    const int64_t *offsets;
    int64_t rows, columns, column_stride;
} wki_listed_rows;

/* out[i][j] = start[j] + the sum over k of a[a_rows[i] + a_steps[k]] * b[k][j], for a panel's columns or, if `columns`
 * is no more than that, for one vector's. An element's value does not depend on its row or column. */
typedef struct {
    void *out;
    const int64_t *out_rows; /* their offsets, or NULL if `out` is a panel */
    const void *start;       /* NULL adds to `out` */
    const void *a;
    const int64_t *a_rows, *a_steps;
    bool a_has_columns; /* then j is added to the index into `a` */
    const void *b;      /* a panel */
    int64_t rows, steps, columns;
    double lines_per_step; /* of `a`, where the tiles read the same cache lines again and again; else 0 */
} wki_listed_product;

typedef struct {
    /* The values in a vector, and in each of the contiguous rows of a panel. */
    int64_t lanes, panel_columns;
    /* To and from rows of values that are `pitch` apart. Padding is read as zeros, and is never to be written. */
    void (*gather)(void *values, int64_t pitch, const wki_listed_rows *from);
    void (*scatter)(const wki_listed_rows *to, const void *values, int64_t pitch);
    void (*multiply)(const wki_listed_product *product);
} wki_convolution_loops;
WKI_DECLARE_LOOPS(convolution)

#endif
