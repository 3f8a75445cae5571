/* The vector loops of pooling. */
#ifndef WICK_CORE_CPU_POOLING_LOOPS_H
#define WICK_CORE_CPU_POOLING_LOOPS_H

#include "core/cpu/loops.h"

/* `count` steps, and how far each goes in the input, in the result, and in position within a plane. */
typedef struct {
    int64_t count, in, out, position;
} wki_pool_steps;

/* Windows of one shape, in a grid of repeats by lanes. A vector holds neighbouring lanes. */
typedef struct {
    void *in, *out;   /* the first window's first value, and its result */
    int64_t *indices; /* optional */
    int64_t position; /* of that first value */
    wki_pool_steps repeats, lanes;
    wki_pool_steps rows, columns; /* within a window */
    double divisor;
} wki_pool_run;

typedef struct {
    void (*max)(const wki_pool_run *run);
    void (*average)(const wki_pool_run *run);
    /* Adds out / divisor to each value of its window. */
    void (*spread)(const wki_pool_run *run);
    /* For a dense grid of points by channels: adds each of `out` to in[its index][its channel], unless the index lies
     * outside [begin, end). */
    void (*route)(void *in, const void *out, const int64_t *indices, wki_grid grid, int64_t begin, int64_t end);
} wki_pooling_loops;
WKI_DECLARE_LOOPS(pooling)

#endif
