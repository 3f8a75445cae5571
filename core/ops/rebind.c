/* The calls that make or change a handle and touch no element: detach, data, set_data and in-place changes of shape;
 * and the conversion of leaves, which is set_data for many at once. */
#include "core/ops/rebind.h"

#include <wick/device.h>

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

/* `fitting` is from wki_prepare_accumulator, or NULL to keep the accumulator. */
static void take_data(wk_tensor *self, const wk_tensor *source, wki_node *fitting) {
    wki_replace_accumulator(self, fitting);
    wki_set_grad_layout(self, &source->geometry);
    wki_storage *old = self->storage;
    wki_count_up(&source->storage->references);
    self->storage = source->storage;
    self->geometry = source->geometry;
    self->dtype = source->dtype;
    self->is_number = false;
    self->moves++;
    self->rebinds++;
    self->version->rebinds++;
    wki_forget_base(self);
    wki_storage_unref(old);
}

static wk_status set_data(wk_tensor *self, const wk_tensor *source) {
    if (wki_check_argument(self, "self") || wki_check_argument(source, "the source") ||
        wki_region_check_recorded_write(self) || (!wk_is_leaf(self) && wki_refresh_history(self))) {
        return wk_error();
    }
    wki_type type = wki_type_of(self);
    bool same_type = wki_has_type(source, &type);
    if (self->history.node && !wk_device_equal(type.device, source->storage->device)) {
        return wki_fail(WK_ERROR_DEVICE, "a tensor on %s has a history, which would not fit data on %s",
                        wk_device_name(type.device), wk_device_name(source->storage->device));
    }
    if (!same_type && self->history.node) {
        return wki_fail(self->dtype == source->dtype ? WK_ERROR_SHAPE : WK_ERROR_DTYPE,
                        "a %s tensor of shape %s has a history, which would not fit %s data of shape %s",
                        wk_dtype_name(self->dtype), wki_shape_text(self).text, wk_dtype_name(source->dtype),
                        wki_shape_text(source).text);
    }
    if (self->wants_grad && wki_require_floating(source, "the data of a tensor that requires grad")) {
        return wk_error();
    }
    wki_node *fitting = same_type ? NULL : wki_prepare_accumulator(self, source, NULL);
    if (!wk_error()) {
        take_data(self, source, fitting);
    }
    return wk_error();
}

wk_tensor *wk_set_data(wk_tensor *self, wk_tensor *source) {
    bool entered = wki_enter("set_data", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_status status = set_data(self, source);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return status == WK_OK ? self : NULL;
}

typedef struct {
    wk_tensor *whole; /* all of a storage that several of the leaves share, converted */
    wk_tensor *data;  /* NULL if the leaf stays as it is */
    wki_node *fitting;
} conversion;

/* A private copy, since the device or the dtype differs. */
static wk_tensor *converted(wk_tensor *t, const wki_type *type) {
    wk_scope scope = wk_scope_begin();
    return wk_scope_end(scope, wk_to_dtype(wk_to_device(t, type->device), type->dtype));
}

static wk_tensor *converted_leaf(wk_tensors leaves, conversion *plan, size_t i, const wki_type *type) {
    wk_tensor *t = leaves.v[i];
    size_t sharers = 0;
    for (size_t j = 0; j < leaves.n; j++) {
        if (leaves.v[j]->storage == t->storage && leaves.v[j]->dtype == t->dtype) {
            sharers++;
            plan[i].whole = plan[i].whole ? plan[i].whole : plan[j].whole;
        }
    }
    if (sharers == 1) {
        return converted(t, type);
    }
    if (!plan[i].whole) {
        wki_geometry all = wki_row_major(&WK_INTS((int64_t)(t->storage->bytes / wk_dtype_size(t->dtype))));
        plan[i].whole = converted(wki_alias(t, &all), type);
    }
    return plan[i].whole ? wki_alias(plan[i].whole, &t->geometry) : NULL;
}

wk_status wki_convert_leaves(wk_tensors leaves, const wk_device *device, const wk_dtype *dtype) {
    wk_scope scope = wk_scope_begin();
    bool was_enabled = wk_set_grad_enabled(false);
    conversion *plan = wki_scope_alloc(leaves.n, sizeof *plan);
    for (size_t i = 0; i < leaves.n && !wk_error(); i++) {
        wk_tensor *t = leaves.v[i];
        wki_type type = {*wki_shape(t), dtype && wki_is_floating(t) ? *dtype : t->dtype,
                         device ? *device : t->storage->device};
        if (wki_has_type(t, &type) || wki_region_check_recorded_write(t)) {
            continue;
        }
        if (!wk_is_leaf(t)) {
            wki_fail(WK_ERROR_AUTOGRAD,
                     "a tensor of shape %s has a recorded history. Write buffers with gradients off.",
                     wki_shape_text(t).text);
        }
        wk_tensor *grad = wki_grad_of(t);
        plan[i].data = converted_leaf(leaves, plan, i, &type);
        plan[i].fitting = wki_prepare_accumulator(t, plan[i].data, grad ? converted(grad, &type) : NULL);
    }
    for (size_t i = 0; i < leaves.n && !wk_error(); i++) {
        if (plan[i].data) {
            take_data(leaves.v[i], plan[i].data, plan[i].fitting);
        }
    }
    wk_set_grad_enabled(was_enabled);
    wk_scope_end(scope, NULL);
    return wk_error();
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
    wki_node *fitting = moves ? wki_prepare_accumulator(self, view, grad_view ? wki_snapshot(grad_view) : NULL) : NULL;
    if (!view || wk_error()) {
        return wk_error();
    }
    wki_replace_accumulator(self, fitting);
    self->geometry = view->geometry;
    self->moves++;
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
