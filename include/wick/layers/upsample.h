/* The Upsample layer. */
#ifndef WICK_LAYERS_UPSAMPLE_H
#define WICK_LAYERS_UPSAMPLE_H

#include <wick/interpolate.h>
#include <wick/module.h>

/* wk_interpolate to `scale_factor` times the input's spatial sizes: one whole number for all, or one for each. */
WK_API wk_module *wk_upsample_new(wk_ints scale_factor, wk_interpolation mode, bool align_corners);

#endif
