/* as_strided, and the two linear maps that make up the gradient of any view or any write through one. Each map's
 * gradient is a map of the same kind, so gradients of gradients come for free. */
#include "core/ops/strided.h"

#include <inttypes.h>

#include "core/autograd/history.h"
#include "core/tensor/overlap.h"

typedef struct {
    wki_geometry from, to;
} route;

/* Shifts both geometries to start at 0, and returns the span that covers them. Neither is empty. */
static int64_t rebase(route *r) {
    int64_t first = r->from.offset < r->to.offset ? r->from.offset : r->to.offset;
    r->from.offset -= first;
    r->to.offset -= first;
    int64_t from_end = r->from.offset + wki_span(&r->from);
    int64_t to_end = r->to.offset + wki_span(&r->to);
    return from_end > to_end ? from_end : to_end;
}

static wk_tensor *transfer(const wk_tensor *t, route r) {
    if (wki_span(&r.from) == 0 || wki_span(&r.to) == 0) {
        return wk_zeros(r.to.shape, t->dtype, t->storage->device);
    }
    int64_t span = rebase(&r);
    bool fills_span = wki_span(&r.from) == span && wki_is_dense(&r.from);
    if (fills_span && wki_same_layout(&t->geometry, &r.from)) {
        r.to.offset += t->geometry.offset;
        wk_tensor *part = wki_alias(t, &r.to);
        return part ? wki_snapshot(part) : NULL;
    }
    wk_tensor *buffer = (fills_span ? wk_empty : wk_zeros)(WK_INTS(span), t->dtype, t->storage->device);
    if (!buffer) {
        return NULL;
    }
    wki_array place = wki_array_as(buffer, &r.from);
    wki_array values = wki_array_of(t);
    const wki_backend *backend = buffer->storage->backend;
    if (wki_is_nested(&r.from) ? wki_copy_array(backend, place, values) : backend->accumulate(&place, &values)) {
        return NULL;
    }
    wk_tensor *result = wki_carve(buffer, &r.to, t->dtype);
    return !result || (wki_span(&r.to) == span && wki_is_dense(&r.to)) ? result : wki_snapshot(result);
}

static wk_status plan_transfer(wki_call *call) {
    return wki_result_is(call, transfer(call->inputs.v[0], *(const route *)call->attributes));
}

static wk_tensor *transfer_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const route *r = b->attributes;
    return wki_transfer(b->grad, &r->to, &r->from);
}
static const wki_op transfer_op = {"transfer", .plan = plan_transfer, .gradient = transfer_gradient};

wk_tensor *wki_transfer(wk_tensor *t, const wki_geometry *from, const wki_geometry *to) {
    return WKI_CALL(transfer_op, WKI_WITH(route, *from, *to), t);
}

/* A tensor of the base's shape, with zeros in the view's place. */
static wk_status plan_erase(wki_call *call) {
    wki_placement p = *(const wki_placement *)call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    p.view.offset -= p.base.offset;
    p.base.offset = 0;
    wk_tensor *result = wki_copy_elements(wki_new(&p.base, t->dtype, call->device), t);
    if (result && wki_span(&p.view) > 0) {
        wki_fill_array(call->backend, wki_array_as(result, &p.view), 0);
    }
    return wki_result_is(call, wk_error() ? NULL : result);
}

static wk_tensor *splice_gradient(const wki_backward *b, size_t input);
static const wki_op erase_op = {"erase", .plan = plan_erase, .gradient = splice_gradient};
const wki_op wki_splice_op = {"splice", .gradient = splice_gradient};

static wk_tensor *splice_gradient(const wki_backward *b, size_t input) {
    const wki_placement *p = b->attributes;
    return input == 0 ? WKI_CALL(erase_op, WKI_WITH(wki_placement, p->base, p->view), b->grad)
                      : wki_transfer(b->grad, &p->base, &p->view);
}

static wk_status plan_view_of_base(wki_call *call) {
    return wki_result_view(call, &((const wki_placement *)call->attributes)->view);
}

static wk_tensor *view_of_base_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const wki_placement *p = b->attributes;
    wk_tensor *grad = wki_transfer(b->grad, &p->view, &p->base);
    if (grad && wki_overlaps_itself(&p->base)) {
        /* Elements that are the same memory share its gradient equally. */
        return wk_div(grad, wki_transfer(wk_ones_like(grad), &p->base, &p->base));
    }
    return grad;
}
const wki_op wki_view_of_base_op = {"as_strided", WK_ALIAS_VIEW, .plan = plan_view_of_base,
                                    .gradient = view_of_base_gradient};

typedef struct {
    wk_ints shape, strides;
    int64_t offset;
} as_strided_attributes;

/* Elements outside t are not t's to differentiate, so a view that reaches them is taken from the base. It keeps t's
 * restriction. */
static wk_tensor *view_beyond(wk_tensor *t, const wki_geometry *view) {
    wk_tensor *base = t->base;
    if (!base || t->rebinds != base->rebinds || !wki_lies_within(view, &base->geometry)) {
        wki_fail(WK_ERROR_SHAPE,
                 "shape %s at offset %" PRId64 " with these strides reaches outside the elements of a base of shape %s "
                 "at offset %" PRId64,
                 wki_ints_text(view->shape).text, view->offset, wki_shape_text(wki_root(t)).text,
                 wki_root(t)->geometry.offset);
        return NULL;
    }
    if (t->restriction == WKI_FROM_CUSTOM_FUNCTION && t->history.node && wk_is_grad_enabled()) {
        wki_fail(WK_ERROR_AUTOGRAD, "it reaches outside a view that a custom function returned, and so around that "
                                    "function's backward. Use the base.");
        return NULL;
    }
    bool is_cut = t->restriction == WKI_MADE_WITHOUT_GRAD || (t->restriction && !t->history.node);
    bool was_enabled = wk_set_grad_enabled(wk_is_grad_enabled() && !is_cut);
    wk_tensor *result = WKI_CALL(wki_view_of_base_op, WKI_WITH(wki_placement, base->geometry, *view), base);
    wk_set_grad_enabled(was_enabled);
    if (result && was_enabled) {
        result->restriction = t->restriction;
    }
    return result;
}

static wk_status plan_as_strided(wki_call *call) {
    const as_strided_attributes *a = call->attributes;
    wk_tensor *t = call->inputs.v[0];
    wki_geometry view;
    if (wki_make_geometry(&view, &a->shape, &a->strides, a->offset)) {
        return wk_error();
    }
    return wki_result_is(call, wki_lies_within(&view, &t->geometry)
                                   ? WKI_CALL(wki_view_of_base_op, WKI_WITH(wki_placement, t->geometry, view), t)
                                   : view_beyond(t, &view));
}
static const wki_op as_strided_op = {"as_strided", WK_ALIAS_VIEW, .plan = plan_as_strided, .is_composed = true};

wk_tensor *wk_as_strided(wk_tensor *t, wk_ints shape, wk_ints strides, int64_t offset) {
    return WKI_CALL(as_strided_op, WKI_WITH(as_strided_attributes, shape, strides, offset), t);
}
