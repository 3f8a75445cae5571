/* The vector loops of the optimizers' updates. */
#ifndef WICK_CORE_CPU_OPTIMIZER_LOOPS_H
#define WICK_CORE_CPU_OPTIMIZER_LOOPS_H

#include "core/backend/step_terms.h"
#include "core/cpu/loops.h"

typedef struct {
    /* `values` has a run for each of a job's arrays. */
    void (*update[WKI_UPDATE_COUNT])(void *const *values, int64_t count, const wki_step_terms *terms);
    /* out = grad * factor, rounded to `dtype`. */
    void (*clip)(void *out, const void *grad, int64_t count, double factor, wk_dtype dtype);
} wki_optimizer_loops;
WKI_DECLARE_LOOPS(optimizer)

#endif
