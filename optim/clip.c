/* The total norm of the gradients, and clipping by norm and by value. */
#include "optim/clip.h"

#include <math.h>
#include <wick/autograd.h>
#include <wick/elementwise.h>
#include <wick/foreach.h>
#include <wick/tensor.h>

#include "core/ops/norms.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "optim/parameters.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_clip_options, norm_type);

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

wki_clip wki_clip_measure(wk_device device, const wki_array *grads, size_t count, double max_norm,
                          const wk_clip_options *options, wk_tensor *skipped) {
    wk_clip_options o = WK_CLIP_DEFAULTS;
    wki_options_read(&o, options, "wk_clip_options");
    if (!(max_norm >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "max_norm must be 0 or more, not %g", max_norm);
    }
    wki_measure_args args = {o.norm_type, max_norm, wki_array_of(wk_empty(WK_NO_DIMS, WK_F64, device)).data,
                             o.error_if_nonfinite ? NULL : wki_array_of(skipped).data};
    wk_tensor *norm = wk_error() ? NULL : wki_total_norm(device, grads, count, &args);
    double value = norm && o.error_if_nonfinite ? wk_item(norm) : 0;
    if (!isfinite(value)) {
        wki_fail(WK_ERROR_NOT_FINITE, "the gradients' total norm is %s, so they cannot be clipped",
                 isnan(value) ? "NaN" : "infinite");
    }
    return wk_error() ? (wki_clip){NULL, NULL} : (wki_clip){norm, args.clip_factor};
}

/* No two leaves' gradients share an element, so one pass can write them all. */
static void scale_down(wk_tensors grads, const wki_array *arrays, wk_device device, const double *factor) {
    /* On the CPU a look at the factor is free, and often spares the pass. */
    if (device.type == WK_DEVICE_CPU && !(*factor < 1)) {
        return;
    }
    wki_step_job *jobs = wki_scope_alloc(grads.n, sizeof *jobs);
    for (size_t i = 0; jobs && i < grads.n && !wki_check_writable(grads.v[i]); i++) {
        jobs[i].arrays[WKI_PARAMETER] = jobs[i].arrays[WKI_GRAD] = arrays[i];
    }
    wki_step_args args = {WKI_UPDATE_COPY, .clip_factor = factor};
    if (!wk_error() && !wki_backend_for(device)->optimizer->step(&args, jobs, grads.n)) {
        for (size_t i = 0; i < grads.n; i++) {
            wki_bump_version(grads.v[i]);
        }
    }
}

wk_tensor *wk_clip_grad_norm_(wk_tensors parameters, double max_norm, const wk_clip_options *options) {
    frame call = begin("clip_grad_norm_", WKI_CALLER);
    wk_tensors grads = gradients_of(parameters);
    const wki_array *arrays = wki_arrays_to_measure(grads);
    wk_device device = arrays && grads.n > 0 ? wk_device_of(grads.v[0]) : WK_CPU;
    wki_clip clip = wki_clip_measure(device, arrays, grads.n, max_norm, options, NULL);
    if (arrays && clip.factor) {
        scale_down(grads, arrays, device, clip.factor);
    }
    return end(call, clip.norm);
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
