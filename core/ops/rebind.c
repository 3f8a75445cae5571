/* The calls that make or change a handle and touch no element: detach, data, set_data and in-place changes of shape. */
#include "core/ops/rebind.h"

#include "core/autograd/accumulator.h"
#include "core/autograd/history.h"
#include "core/autograd/region.h"
#include "core/runtime/site.h"

wk_tensor *wk_detach(wk_tensor *t) {
    bool entered = wki_enter("detach", WKI_CALLER);
    wk_tensor *result = wki_check_argument(t, "the tensor") ? NULL : wki_alias(t, &t->geometry);
    wki_leave(entered);
    return result;
}

wk_tensor *wk_data(wk_tensor *t) {
    bool entered = wki_enter("data", WKI_CALLER);
    wk_tensor *result = wki_check_argument(t, "the tensor") ? NULL : wki_carve(t, &t->geometry, t->dtype);
    wki_leave(entered);
    return result;
}

static wk_status set_data(wk_tensor *self, const wk_tensor *source) {
    if (wki_check_argument(self, "self") || wki_check_argument(source, "the source") ||
        wki_region_check_recorded_write(self) || (!wk_is_leaf(self) && wki_refresh_history(self))) {
        return wk_error();
    }
    bool same_type = self->dtype == source->dtype && wki_same_shape(wki_shape(self), wki_shape(source));
    if (!same_type && self->history.node) {
        return wki_fail(self->dtype == source->dtype ? WK_ERROR_SHAPE : WK_ERROR_DTYPE,
                        "a %s tensor of shape %s has a history, which would not fit %s data of shape %s",
                        wk_dtype_name(self->dtype), wki_shape_text(self).text, wk_dtype_name(source->dtype),
                        wki_shape_text(source).text);
    }
    if ((self->wants_grad && wki_require_floating(source, "the data of a tensor that requires grad")) ||
        (!same_type && wki_replace_accumulator(self, &source->geometry, source->dtype, NULL))) {
        return wk_error();
    }
    wki_set_grad_layout(self, &source->geometry);
    wki_storage *old = self->storage;
    wki_count_up(&source->storage->references);
    self->storage = source->storage;
    self->geometry = source->geometry;
    self->dtype = source->dtype;
    self->is_number = false;
    self->rebinds++;
    self->version->rebinds++;
    wki_forget_base(self);
    wki_storage_unref(old);
    return WK_OK;
}

wk_tensor *wk_set_data(wk_tensor *self, wk_tensor *source) {
    bool entered = wki_enter("set_data", WKI_CALLER);
    wk_status status = set_data(self, source);
    wki_leave(entered);
    return status == WK_OK ? self : NULL;
}

static wk_status become_view(wki_call *view_call) {
    wk_tensor *self = view_call->inputs.v[0];
    if (wki_check_argument(self, "self") || wki_check_may_write(self, false) || wki_region_check_recorded_write(self)) {
        return wk_error();
    }
    /* A history for the old shape would not fit the new one, so the change is recorded even with gradients off. A
     * restricted view's history is never used again once its version has moved. */
    bool has_history = !wk_is_leaf(self) && !self->restriction;
    wk_tensor *grad = wki_grad_of(self);
    wki_call grad_call = *view_call;
    grad_call.inputs = (wk_tensors){&grad, 1};
    bool was_enabled = wk_set_grad_enabled(has_history);
    const wk_tensor *view = wki_run(view_call);
    const wk_tensor *grad_view = grad ? wki_run(&grad_call) : NULL;
    wk_set_grad_enabled(was_enabled);
    /* In a tensor that overlaps itself, two dimensions can swap and leave the layout as it was. */
    bool moves = view && (!wki_same_layout(&self->geometry, &view->geometry) || !wki_is_nested(&self->geometry));
    if (!view || wk_error() || (moves && wki_replace_accumulator(self, &view->geometry, self->dtype, grad_view))) {
        return wk_error();
    }
    self->geometry = view->geometry;
    self->is_number = false;
    if (has_history) {
        wki_set_history(self, view->history.node, 0);
    }
    if (!self->base) {
        self->rewrites++;
    }
    wki_bump_version(self);
    return WK_OK;
}

wk_tensor *wki_become_view(wki_call *view_call) {
    wk_tensor *self = view_call->inputs.v[0];
    bool entered = wki_enter_variant(view_call->op->name, "_", view_call->caller);
    wk_scope scope = wk_scope_begin();
    wk_status status = become_view(view_call);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return status == WK_OK ? self : NULL;
}
