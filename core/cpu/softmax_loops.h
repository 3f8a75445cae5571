/* The vector loops of a softmax down the columns of a grid. loops.h has those along a line. */
#ifndef WICK_CORE_CPU_SOFTMAX_LOOPS_H
#define WICK_CORE_CPU_SOFTMAX_LOOPS_H

#include "core/cpu/loops.h"

/* At least one row, and at most WKI_BLOCK columns. Rows are contiguous, and `out` may be `in`. */
typedef struct {
    wki_matrix out, in;
    wki_matrix result; /* of forward, when `in` is its gradient */
    int64_t rows, columns;
    bool logarithm;
} wki_softmax_panel;

typedef struct {
    void (*forward)(const wki_softmax_panel *panel);
    void (*backward)(const wki_softmax_panel *panel);
} wki_softmax_loops;
WKI_DECLARE_LOOPS(softmax)

#endif
