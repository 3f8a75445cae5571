/* Checks on the lists of parameters that optimizers, clipping and EMA are given, and the state that follows them. */
#ifndef WICK_OPTIM_PARAMETERS_H
#define WICK_OPTIM_PARAMETERS_H

#include <wick/device.h>
#include <wick/state.h>
#include <wick/tensor.h>

#include "core/tensor/access.h"

/* The list with each tensor once, in an array that the scope owns and the caller may change. NULL on failure, as when
 * an entry is NULL. */
wk_tensor **wki_distinct_parameters(wk_tensors parameters, size_t *count);

/* Fails unless one kernel call can write them all: they are floating point and on one device, and no element is there
 * twice. */
wk_status wki_check_writable_together(wk_tensors parameters);

/* Brings a tensor of state to its parameter's device and to `dtype`, unless it is there. The handle stays the same, so
 * a wk_state that holds it stays live. */
wk_status wki_follow(wk_tensor *state, wk_tensor *parameter, wk_dtype dtype);

/* The most that a load accepts for a count which is still to be raised: far from overflowing. */
#define WKI_MAX_COUNT 0x1p62

static inline void wki_state_add_count(wk_state *state, const char *prefix, const char *name, int64_t *count) {
    wk_state_add_int(state, prefix, name, count);
    wk_state_set_range(state, prefix, name, 0, WKI_MAX_COUNT);
}

static inline bool wki_on_one_device(const wk_tensor *a, const wk_tensor *b) {
    return wk_device_equal(wk_device_of(a), wk_device_of(b));
}

static inline bool wki_arrays_have_one_shape(const wki_array *a, const wki_array *b) {
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++) {
        same = a->sizes[d] == b->sizes[d];
    }
    return same;
}

#endif
