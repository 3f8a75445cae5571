/* What wk_interpolate shares with the Upsample layer. */
#ifndef WICK_CORE_OPS_INTERPOLATE_H
#define WICK_CORE_OPS_INTERPOLATE_H

#include <wick/interpolate.h>

/* `sizes` are the op's sizes, or the layer's factors. */
wk_status wki_check_interpolation(wk_ints sizes, wk_interpolation mode, bool align_corners);

#endif
