/* Copies with the elements in another order, or several times over: flip, roll and repeat. */
#include <inttypes.h>

#include "core/ops/op.h"

typedef struct {
    wk_ints dims, counts;
} rearrangement;

static wk_status plan_flip(wki_call *call) {
    const wk_ints *dims = &((const rearrangement *)call->attributes)->dims;
    wk_tensor *t = call->inputs.v[0];
    wki_mask_of_dims(dims, wki_rank(t));
    for (int i = 0; i < dims->n && !wk_error(); i++) {
        int dim = (int)dims->v[i];
        double last = wki_rank(t) ? (double)wk_size(t, dim) - 1 : 0;
        t = wk_index_select(t, dim, wk_arange(last, -1, -1, WK_I64, call->device));
    }
    return wki_result_is(call, dims->n ? t : wk_clone(t));
}
static const wki_op flip_op = {"flip", .plan = plan_flip, .is_composed = true};

wk_tensor *wk_flip(wk_tensor *t, wk_ints dims) {
    return WKI_CALL(flip_op, WKI_WITH(rearrangement, .dims = dims), t);
}

static wk_tensor *roll_along(wk_tensor *t, int64_t shift, int64_t given_dim) {
    int dim = 0;
    if (!t || wki_wrap_dim(given_dim, wki_rank(t), &dim)) {
        return NULL;
    }
    int64_t size = wk_size(t, dim);
    int64_t cut = size ? -(shift % size) : 0; /* a slice's negative bound counts from the end */
    return wk_cat(WK_TENSORS(wk_slice(t, dim, cut, size, 1), wk_slice(t, dim, 0, cut, 1)), dim);
}

static wk_status plan_roll(wki_call *call) {
    const rearrangement *a = call->attributes;
    wk_tensor *t = call->inputs.v[0];
    if (wki_check_length(&a->dims) || a->counts.n != (a->dims.n ? a->dims.n : 1)) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "it needs a shift for each dimension, or one for all elements, not %d for %d", a->counts.n,
                        a->dims.n);
    }
    if (a->dims.n == 0) {
        wk_tensor *rolled = roll_along(wk_flatten(t, 0, -1), a->counts.v[0], 0);
        return wki_result_is(call, wk_clone(wk_view(rolled, *wki_shape(t))));
    }
    for (int i = 0; i < a->dims.n; i++) {
        t = roll_along(t, a->counts.v[i], a->dims.v[i]);
    }
    return wki_result_is(call, t);
}
static const wki_op roll_op = {"roll", .plan = plan_roll, .is_composed = true};

wk_tensor *wk_roll(wk_tensor *t, wk_ints shifts, wk_ints dims) {
    return WKI_CALL(roll_op, WKI_WITH(rearrangement, .dims = dims, .counts = shifts), t);
}

/* Row-major data is [all before, the dimension and all after], so each step needs rank 3 whatever t's is. */
static wk_status plan_repeat(wki_call *call) {
    const wk_ints *counts = &((const rearrangement *)call->attributes)->counts;
    wk_tensor *t = call->inputs.v[0];
    const wk_ints *given = wki_shape(t);
    if (wki_check_length(counts) || counts->n < given->n) {
        return wki_fail(WK_ERROR_SHAPE, "it needs a count for each dimension of shape %s", wki_shape_text(t).text);
    }
    wk_ints shape = {counts->n, {0}};
    for (int d = 0; d < shape.n; d++) {
        int source = d - (shape.n - given->n);
        if (counts->v[d] < 0 || __builtin_mul_overflow(source < 0 ? 1 : given->v[source], counts->v[d], &shape.v[d])) {
            return wki_fail(WK_ERROR_SHAPE, "the count %" PRId64 " is negative or too large", counts->v[d]);
        }
    }
    if (wki_check_shape(&shape)) {
        return wk_error();
    }
    if (wki_numel(&shape) == 0) {
        return wki_result_is(call, wk_clone(wk_view(wk_slice(wk_flatten(t, 0, -1), 0, 0, 0, 1), shape)));
    }
    int64_t after = 1;
    for (int d = shape.n - 1; d >= 0; d--) {
        t = wk_expand(wk_reshape(t, WK_INTS(-1, 1, after * (shape.v[d] / counts->v[d]))),
                      WK_INTS(-1, counts->v[d], -1));
        after *= shape.v[d];
    }
    return wki_result_is(call, wk_clone(wk_reshape(t, shape)));
}
static const wki_op repeat_op = {"repeat", .plan = plan_repeat, .is_composed = true};

wk_tensor *wk_repeat(wk_tensor *t, wk_ints counts) {
    return WKI_CALL(repeat_op, WKI_WITH(rearrangement, .counts = counts), t);
}
