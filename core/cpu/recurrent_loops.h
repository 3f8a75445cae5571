/* The vector loops of a recurrent layer's step. */
#ifndef WICK_CORE_CPU_RECURRENT_LOOPS_H
#define WICK_CORE_CPU_RECURRENT_LOOPS_H

#include "core/backend/recurrent.h"
#include "core/cpu/parallel.h"

/* For each kind of cell. The context is the wki_cell_args, and the range is of rows. */
typedef struct {
    wki_range_body *step[2], *step_backward[2];
} wki_recurrent_loops;
WKI_DECLARE_LOOPS(recurrent)

#endif
