/* Measuring and clipping gradients. A parameter that is listed twice counts once, and one with no gradient is passed
 * over. Nothing here is recorded. */
#ifndef WICK_CLIP_H
#define WICK_CLIP_H

#include <wick/error.h>

/* The p-norm of all the parameters' gradients together, as wk_get_total_norm gives it; 0 if there are none. */
WK_API wk_tensor *wk_get_total_grad_norm(wk_tensors parameters, double p);

typedef struct wk_clip_options {
    size_t size;
    bool error_if_nonfinite; /* fail with WK_ERROR_NOT_FINITE where the norm is NaN or infinite */
    double norm_type;        /* p */
} wk_clip_options;
#define WK_CLIP_DEFAULTS \
    { sizeof(wk_clip_options), false, 2 }
WK_API wk_status wk_clip_options_init(wk_clip_options *options, size_t size);

/* Scales the gradients by max_norm / (norm + 1e-6) where that is below 1, and returns the norm that they had. If that
 * is not finite they stay as they are. `max_norm` is not negative. */
WK_API wk_tensor *wk_clip_grad_norm_(wk_tensors parameters, double max_norm, const wk_clip_options *options);

/* Clamps each element of the gradients to within `clip_value`, which is not negative, of zero. */
WK_API wk_status wk_clip_grad_value_(wk_tensors parameters, double clip_value);

#endif
