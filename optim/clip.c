/* The total norm of the gradients, and clipping by norm and by value. */
#include "optim/clip.h"

#include <math.h>
#include <wick/autograd.h>
#include <wick/elementwise.h>
#include <wick/foreach.h>
#include <wick/scope.h>
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "optim/parameters.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_clip_options, norm_type);

static const double NORM_EPSILON = 1e-6; /* PyTorch's guard against dividing by zero */

wk_status wk_clip_options_init(wk_clip_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_clip_options)WK_CLIP_DEFAULTS, "wk_clip_options");
}

/* What each call here opens and closes: its name, a scope, and recording off. */
typedef struct {
    bool entered, grad_enabled;
    wk_scope scope;
} frame;

static frame begin(const char *name, const void *caller) {
    return (frame){wki_enter(name, caller), wk_set_grad_enabled(false), wk_scope_begin()};
}

static wk_tensor *end(frame call, wk_tensor *result) {
    result = wk_scope_end(call.scope, wk_error() ? NULL : result);
    wk_set_grad_enabled(call.grad_enabled);
    wki_leave(call.entered);
    return result;
}

/* The distinct parameters' gradients, borrowed. */
static wk_tensors gradients_of(wk_tensors parameters) {
    size_t count = 0;
    wk_tensor **list = wki_distinct_parameters(parameters, &count);
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        wk_tensor *grad = wki_grad_of(list[i]);
        if (grad) {
            list[found++] = grad;
        }
    }
    return (wk_tensors){list, found};
}

wk_tensor *wk_get_total_grad_norm(wk_tensors parameters, double p) {
    frame call = begin("get_total_grad_norm", WKI_CALLER);
    return end(call, wk_get_total_norm(gradients_of(parameters), p));
}

wk_tensor *wki_clip_factor(wk_tensor *norm, double max_norm) {
    wk_tensor *one = wk_scalar(1);
    wk_tensor *ratio = wk_div(wk_scalar(max_norm), wk_add_scalar(norm, NORM_EPSILON));
    return wk_where(wk_isfinite(norm), wk_minimum(ratio, one), one);
}

static void scale_down(wk_tensors grads, wk_tensor *norm, double max_norm) {
    if (wk_device_of(norm).type != WK_DEVICE_CPU) {
        wk_foreach_mul_(grads, WK_TENSORS(wki_clip_factor(norm, max_norm)));
        return;
    }
    /* Here a look at the norm is free, and spares those ops and often the whole pass over the gradients. */
    double value = wk_item(norm);
    if (isfinite(value) && value + NORM_EPSILON > max_norm) {
        wk_foreach_mul_(grads, WK_TENSORS(wk_scalar(max_norm / (value + NORM_EPSILON))));
    }
}

wk_tensor *wk_clip_grad_norm_(wk_tensors parameters, double max_norm, const wk_clip_options *options) {
    frame call = begin("clip_grad_norm_", WKI_CALLER);
    wk_clip_options o = WK_CLIP_DEFAULTS;
    wki_options_read(&o, options, "wk_clip_options");
    if (!(max_norm >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "max_norm must be 0 or more, not %g", max_norm);
    }
    wk_tensors grads = gradients_of(parameters);
    wk_tensor *norm = wk_get_total_norm(grads, o.norm_type);
    if (norm && o.error_if_nonfinite && !isfinite(wk_item(norm))) {
        wki_fail(WK_ERROR_NOT_FINITE, "the gradients' total norm is %s, so they cannot be clipped",
                 isnan(wk_item(norm)) ? "NaN" : "infinite");
    }
    if (!wk_error() && grads.n > 0) {
        scale_down(grads, norm, max_norm);
    }
    return end(call, norm);
}

wk_status wk_clip_grad_value_(wk_tensors parameters, double clip_value) {
    frame call = begin("clip_grad_value_", WKI_CALLER);
    if (!(clip_value >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "clip_value must be 0 or more, not %g", clip_value);
    }
    wk_tensors grads = gradients_of(parameters);
    if (grads.n > 0) {
        wk_foreach_clamp_(grads, WK_TENSORS(wk_scalar(-clip_value)), WK_TENSORS(wk_scalar(clip_value)));
    }
    end(call, NULL);
    return wk_error();
}
