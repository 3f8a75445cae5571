/* Padding and cropping. */
#include <inttypes.h>

#include "core/ops/op.h"

typedef struct {
    wk_ints pad;
    wk_pad_mode mode;
    double value;
} pad_attributes;

static wk_status padded_shape(const wk_tensor *t, const wk_ints *pad, wk_ints *shape) {
    const int64_t limit = INT64_MAX / 4;
    *shape = *wki_shape(t);
    if (pad->n < 0 || pad->n > WK_MAX_RANK || pad->n % 2 != 0 || pad->n / 2 > shape->n) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "%s is not a pair (before, after) for each of the last dimensions of shape %s",
                        wki_ints_text(*pad).text, wki_shape_text(t).text);
    }
    for (int i = 0; i < pad->n; i++) {
        if (pad->v[i] < -limit || pad->v[i] > limit) {
            return wki_fail(WK_ERROR_SHAPE, "the amounts %s overflow", wki_ints_text(*pad).text);
        }
        shape->v[shape->n - 1 - i / 2] += pad->v[i];
    }
    return wki_check_shape(shape);
}

static int64_t positive_part(int64_t value) {
    return value > 0 ? value : 0;
}

static wk_status plan_constant_pad(wki_call *call) {
    const pad_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    wk_ints shape;
    if (padded_shape(t, &a->pad, &shape) || wki_check_fits(a->value, t->dtype)) {
        return wk_error();
    }
    return wki_result_row_major(call, shape, t->dtype);
}

static wk_status run_constant_pad(const wki_call *call) {
    const pad_attributes *a = call->attributes;
    wki_geometry from = call->inputs.v[0]->geometry;
    wki_geometry to = call->outputs[0]->geometry;
    if (!wki_fill_elements(call->outputs[0], a->value)) {
        return wk_error();
    }
    for (int i = 0; i < a->pad.n; i += 2) {
        int d = from.shape.n - 1 - i / 2;
        int64_t kept = from.shape.v[d] - positive_part(-a->pad.v[i]) - positive_part(-a->pad.v[i + 1]);
        if (kept <= 0) {
            return WK_OK;
        }
        from.shape.v[d] = to.shape.v[d] = kept;
        from.offset += positive_part(-a->pad.v[i]) * from.strides[d];
        to.offset += positive_part(a->pad.v[i]) * to.strides[d];
    }
    return wki_copy_array(call->backend, wki_array_as(call->outputs[0], &to), wki_array_as(call->inputs.v[0], &from));
}

static wk_tensor *constant_pad_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    wk_ints opposite = ((const pad_attributes *)b->attributes)->pad;
    for (int i = 0; i < opposite.n; i++) {
        opposite.v[i] = -opposite.v[i];
    }
    return wk_pad(b->grad, opposite, WK_PAD_CONSTANT, 0);
}
static const wki_op constant_pad_op = {"pad", .plan = plan_constant_pad, .run = run_constant_pad,
                                       .gradient = constant_pad_gradient};

/* For each position along one padded dimension, the one that it repeats. */
static wk_tensor *source_positions(wk_pad_mode mode, int64_t size, int64_t before, int64_t after, wk_device device) {
    /* Circular padding wraps around what cropping leaves. */
    int64_t first = mode == WK_PAD_CIRCULAR ? positive_part(-before) : 0;
    int64_t end = mode == WK_PAD_CIRCULAR ? size - positive_part(-after) : size;
    int64_t most = mode == WK_PAD_REFLECT ? size - 1 : mode == WK_PAD_CIRCULAR ? end - first : size ? INT64_MAX : 0;
    if (positive_part(before) > positive_part(most) || positive_part(after) > positive_part(most)) {
        wki_fail(WK_ERROR_SHAPE,
                 "a size of %" PRId64 " is too small to be padded by (%" PRId64 ", %" PRId64 ") in this mode", size,
                 before, after);
        return NULL;
    }
    int64_t count = before + size + after;
    int64_t *positions = wki_scope_alloc((size_t)count, sizeof *positions);
    for (int64_t i = 0; positions && i < count; i++) {
        int64_t p = i - before;
        if (p < first) {
            p = mode == WK_PAD_REFLECT ? -p : mode == WK_PAD_CIRCULAR ? p + (end - first) : 0;
        } else if (p >= end) {
            p = mode == WK_PAD_REFLECT ? 2 * (size - 1) - p : mode == WK_PAD_CIRCULAR ? p - (end - first) : size - 1;
        }
        positions[i] = p;
    }
    return wk_from_array(positions, WK_INTS(count), WK_I64, device);
}

static wk_status plan_repeating_pad(wki_call *call) {
    const pad_attributes *a = call->attributes;
    wk_tensor *t = call->inputs.v[0];
    wk_ints shape;
    if ((unsigned)a->mode > WK_PAD_CIRCULAR) {
        return wki_fail(WK_ERROR_ARGUMENT, "%d is not a padding mode", (int)a->mode);
    }
    if (padded_shape(t, &a->pad, &shape)) {
        return wk_error();
    }
    for (int i = 0; t && i < a->pad.n; i += 2) {
        int d = shape.n - 1 - i / 2;
        t = wk_index_select(t, d,
                            source_positions(a->mode, wki_shape(t)->v[d], a->pad.v[i], a->pad.v[i + 1], call->device));
    }
    return wki_result_is(call, a->pad.n ? t : wk_clone(t));
}
static const wki_op repeating_pad_op = {"pad", .plan = plan_repeating_pad, .is_composed = true};

wk_tensor *wk_pad(wk_tensor *t, wk_ints pad, wk_pad_mode mode, double value) {
    const wki_op *op = mode == WK_PAD_CONSTANT ? &constant_pad_op : &repeating_pad_op;
    return WKI_CALL(*op, WKI_WITH(pad_attributes, pad, mode, value), t);
}
