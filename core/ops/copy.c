/* Copies, conversions and fills. */
#include <wick/device.h>

#include "core/ops/elementwise.h"
#include "core/runtime/site.h"

typedef struct {
    wk_dtype dtype;
    bool row_major;
} clone_attributes;

static wk_status plan_clone(wki_call *call) {
    const clone_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    if (wki_check_dtype(a->dtype)) {
        return wk_error();
    }
    return a->row_major ? wki_result_row_major(call, *wki_shape(t), a->dtype) : wki_result_like(call, t, a->dtype);
}

static wk_status run_clone(const wki_call *call) {
    return wki_copy_elements(call->outputs[0], call->inputs.v[0]) ? WK_OK : wk_error();
}

#define CLONE .plan = plan_clone, .run = run_clone, .gradient = wki_same_gradient
static const wki_op clone_op = {"clone", CLONE};
static const wki_op contiguous_op = {"contiguous", CLONE};
static const wki_op to_dtype_op = {"to_dtype", CLONE};

wk_tensor *wk_clone(wk_tensor *t) {
    return WKI_CALL(clone_op, WKI_WITH(clone_attributes, t ? t->dtype : WK_F32, false), t);
}

wk_tensor *wk_contiguous(wk_tensor *t) {
    if (t && !wk_error() && wki_is_row_major(&t->geometry)) {
        return wki_share(t);
    }
    return WKI_CALL(contiguous_op, WKI_WITH(clone_attributes, t ? t->dtype : WK_F32, true), t);
}

wk_tensor *wk_to_dtype(wk_tensor *t, wk_dtype dtype) {
    if (t && !wk_error() && t->dtype == dtype && !t->is_number) {
        return wki_share(t);
    }
    return WKI_CALL(to_dtype_op, WKI_WITH(clone_attributes, dtype, false), t);
}

static wk_tensor *copy_gradient(const wki_backward *b, size_t input) {
    return input == 0 ? wki_zero_gradient(b, input) : b->grad;
}
const wki_op wki_copy_op = {WKI_ELEMENTWISE("copy", COPY, WKI_ASSIGN), .gradient = copy_gradient};

wk_tensor *wk_copy_(wk_tensor *self, wk_tensor *source) {
    if (!self || !source || source->is_number || wk_device_equal(self->storage->device, source->storage->device)) {
        return WKI_CALL_(wki_copy_op, WKI_NO_ATTRIBUTES, self, source);
    }
    bool entered = wki_enter_variant("copy", "_", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_tensor *moved = wk_to_device(source, self->storage->device);
    self = WKI_CALL_(wki_copy_op, WKI_NO_ATTRIBUTES, self, moved);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return self;
}

static wk_status plan_fill(wki_call *call) {
    const wk_tensor *self = call->inputs.v[0];
    double value = ((const wki_parameter *)call->attributes)->value;
    return wki_check_fits(value, self->dtype) ? wk_error() : wki_result(call, &self->geometry, self->dtype);
}

static wk_status run_fill(const wki_call *call) {
    return wki_fill_elements(call->outputs[0], ((const wki_parameter *)call->attributes)->value) ? WK_OK : wk_error();
}

#define FILL .same_as_out = WKI_IN(0), .plan = plan_fill, .run = run_fill, .gradient = wki_zero_gradient
static const wki_op fill_op = {"fill", FILL};
static const wki_op zero_op = {"zero", FILL};

wk_tensor *wk_fill_(wk_tensor *self, double value) {
    return WKI_CALL_(fill_op, WKI_WITH(wki_parameter, value), self);
}

wk_tensor *wk_zero_(wk_tensor *self) {
    return WKI_CALL_(zero_op, WKI_WITH(wki_parameter, 0), self);
}
