/* For kernels that take only dense tensors, with the channels first or last: what lies otherwise passes through a copy.
 */
#ifndef WICK_CORE_OPS_STAGING_H
#define WICK_CORE_OPS_STAGING_H

#include "core/ops/op.h"

/* Whether t's channels vary faster in memory than the dimensions after them. */
bool wki_has_channels_last(const wk_tensor *t, int channel_dim);

/* Row-major, but with dimension `channel_dim` the fastest if `channels_last`. */
wki_geometry wki_channel_layout(const wk_ints *shape, int channel_dim, bool channels_last);

/* t itself if it has this layout and dtype. Else a tensor that has them: a copy of an input, or unset for an output.
 * NULL passes. */
wk_tensor *wki_stage_input(wk_tensor *t, const wki_geometry *layout, wk_dtype dtype);
wk_tensor *wki_stage_output(wk_tensor *t, const wki_geometry *layout, wk_dtype dtype);

/* Brings a staged output home. */
wk_status wki_unstage(wk_tensor *t, const wk_tensor *staged);

#endif
