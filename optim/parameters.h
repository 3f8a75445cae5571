/* Checks on the lists of parameters that optimizers, clipping and EMA are given. */
#ifndef WICK_OPTIM_PARAMETERS_H
#define WICK_OPTIM_PARAMETERS_H

#include "core/tensor/access.h"

/* The list with each tensor once, in an array that the scope owns and the caller may change. NULL on failure, as when
 * an entry is NULL. */
wk_tensor **wki_distinct_parameters(wk_tensors parameters, size_t *count);

/* Fails unless one kernel call can write them all: they are floating point and on one device, and no element is there
 * twice. */
wk_status wki_check_writable_together(wk_tensors parameters);

static inline bool wki_arrays_have_one_shape(const wki_array *a, const wki_array *b) {
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++) {
        same = a->sizes[d] == b->sizes[d];
    }
    return same;
}

#endif
