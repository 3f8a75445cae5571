/* What clipping in place and clipping inside a step share. */
#ifndef WICK_OPTIM_CLIP_H
#define WICK_OPTIM_CLIP_H

#include <wick/clip.h>

#include "core/backend/optimizer.h"

/* The scope owns both. */
typedef struct {
    wk_tensor *norm;
    const double *factor; /* in the device's memory, for wki_step_args */
} wki_clip;

/* Checks the arguments, and measures the gradients. `skipped`, unless NULL, counts a norm that is not finite and that
 * the options do not make an error of. Both fields are NULL on failure. */
wki_clip wki_clip_measure(wk_device device, const wki_array *grads, size_t count, double max_norm,
                          const wk_clip_options *options, wk_tensor *skipped);

#endif
