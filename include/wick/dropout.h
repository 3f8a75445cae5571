/* Dropout. The mask is one draw from the generator (NULL is the thread's own), so it is the same at any strides, on any
 * device and at any thread count. */
#ifndef WICK_DROPOUT_H
#define WICK_DROPOUT_H

#include <wick/random.h>

/* Multiplies each element of a floating-point tensor by 0 with probability p, and else by 1 / (1 - p). Backward draws
 * the mask again, so none is stored. If p is 0 or `training` is off, this returns t itself and draws nothing. */
WK_API wk_tensor *wk_dropout(wk_tensor *t, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout_(wk_tensor *self, double p, bool training, wk_generator *generator);

/* The same for whole channels of [N, C, L] or [C, L]; [N, C, H, W] or [N, C, L]; [N, C, D, H, W] or [C, D, H, W]. */
WK_API wk_tensor *wk_dropout1d(wk_tensor *t, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout1d_(wk_tensor *self, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout2d(wk_tensor *t, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout2d_(wk_tensor *self, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout3d(wk_tensor *t, double p, bool training, wk_generator *generator);
WK_API wk_tensor *wk_dropout3d_(wk_tensor *self, double p, bool training, wk_generator *generator);

#endif
