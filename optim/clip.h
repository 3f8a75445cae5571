/* The part of clipping that only a device other than the CPU reaches. */
#ifndef WICK_OPTIM_CLIP_H
#define WICK_OPTIM_CLIP_H

#include <wick/clip.h>

/* What gradients of that norm are scaled by, as a tensor beside it, so that the host never waits for the device. */
wk_tensor *wki_clip_factor(wk_tensor *norm, double max_norm);

#endif
