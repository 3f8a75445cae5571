/* Activation checkpointing, as the driver, saved tensors and the generator see it. Outside a checkpointed region each
 * of the calls without a region argument does nothing. */
#ifndef WICK_CORE_AUTOGRAD_REGION_H
#define WICK_CORE_AUTOGRAD_REGION_H

#include "core/autograd/digest.h"
#include "core/autograd/saved.h"

/* The place of one tensor that an op in the region saved. */
typedef struct {
    wk_ints shape;
    wki_version *version; /* kept after the region only if the region itself overwrote the tensor */
    uint64_t saved_version;
    wki_digest digest;
    wk_tensor *tensor; /* from the second run until it is used */
    bool is_released;
} wki_saved_slot;

bool wki_region_is_open(void);

/* Notes that an op read t, so that backward can tell if it has changed. */
wk_status wki_region_note_read(const wk_tensor *t);
/* Fails if t is from outside the region: a recorded write to it could not be run again. */
wk_status wki_region_check_recorded_write(const wk_tensor *t);
/* Whether this is a second run and t is from outside, so that the first run's write must not be repeated. */
bool wki_region_skips_write(const wk_tensor *t);

/* In a second run, gives the draw that the first run made at this point. */
bool wki_region_replay_draw(wki_draw *draw);
wk_status wki_region_note_draw(wki_draw draw);

/* Makes sure that wki_region_take can be called `count` times. That moves a tensor that the region made
 * from the node to the region. */
wk_status wki_region_reserve_slots(size_t count);
void wki_region_take(wki_saved *saved);

const wki_saved_slot *wki_region_slot(const wki_region *region, size_t slot);
/* Fails if anything that the region read has changed. */
wk_status wki_region_check(wki_region *region);
/* The slot's tensor, which the scope owns. Runs the region again if it must. */
wk_tensor *wki_region_recompute(wki_region *region, size_t slot);
void wki_region_release_slot(wki_region *region, size_t slot);

#endif
