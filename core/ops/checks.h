/* The two debugging modes: alias checks and NaN detection. */
#ifndef WICK_CORE_OPS_CHECKS_H
#define WICK_CORE_OPS_CHECKS_H

#include "core/ops/op.h"

bool wki_checks_aliasing(void);

/* Where a destination was before the call. */
typedef struct {
    const wk_tensor *tensor;
    const wki_storage *storage;
    wki_geometry geometry;
} wki_place;
wki_place wki_place_of(const wk_tensor *t);

/* Holds one output to its declaration. `before` is for a destination. Counters of an era below `era` are older than the
 * call; 0 skips that test. */
wk_status wki_check_alias(wk_alias alias, wk_tensors inputs, wk_tensors outputs, size_t output, const wki_place *before,
                          uint64_t era);

bool wki_detects_nan(void);
/* Any of the tensors may be NULL. */
bool wki_any_nan(wk_tensors tensors);
wk_status wki_fail_made_nan(void);

#endif
