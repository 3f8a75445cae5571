/* The vector loops of a softmax down the columns of a grid. loops.h has those along a line. */
#ifndef WICK_CORE_CPU_SOFTMAX_LOOPS_H
#define WICK_CORE_CPU_SOFTMAX_LOOPS_H

#include "core/cpu/loops.h"

/* Both work in place, on at least one row and at most WKI_BLOCK columns. */
typedef struct {
    void (*forward)(void *values, wki_grid grid, bool logarithm);
    void (*backward)(void *grads, const void *results, wki_grid grid, bool logarithm);
} wki_softmax_loops;
WKI_DECLARE_LOOPS(softmax)

#endif
