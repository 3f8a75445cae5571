/* Minima, maxima and their positions, topk and sort. */
#include <inttypes.h>

#include "core/ops/reduce.h"

static wki_reduce_kind kind_of(const wki_call *call) {
    return *(const wki_reduce_kind *)call->op->detail;
}
#define KIND(kind) \
    .detail = &(const wki_reduce_kind) { \
        WKI_REDUCE_##kind \
    }

static wk_status plan_extreme(wki_call *call) {
    const wk_tensor *t = call->inputs.v[0];
    const wki_reduction *r = wki_resolve_reduction(call);
    if (!r) {
        return wk_error();
    }
    if (r->count == 0) {
        return wki_fail(WK_ERROR_SHAPE, "there is no element to choose along the reduced dimensions of shape %s",
                        wki_shape_text(t).text);
    }
    bool is_position = kind_of(call) == WKI_REDUCE_ARGMIN || kind_of(call) == WKI_REDUCE_ARGMAX;
    return wki_result_row_major(call, r->shape, is_position ? WK_I64 : t->dtype);
}

static wk_status run_extreme(const wki_call *call) {
    return wki_run_reduction(call, kind_of(call), 1);
}

wk_tensor *wki_share_among_ties(wk_tensor *grad, wk_tensor *values, wk_tensor *extreme, wk_ints dims) {
    wk_tensor *chosen = wk_logical_or(wk_eq(values, extreme), wk_isnan(values));
    return wk_where(chosen, wk_div(grad, wk_sum_dims(chosen, dims, true)), wk_scalar_int(0));
}

static wk_tensor *extreme_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const wki_reduction *r = b->attributes;
    return wki_share_among_ties(wki_with_dims_kept(r, b->grad), b->in[0], wki_with_dims_kept(r, b->out[0]), r->dims);
}

#define POSITION .plan = plan_extreme, .run = run_extreme
#define EXTREME POSITION, .gradient = extreme_gradient, .saves = {WKI_IN(0) | WKI_OUT(0)}
static const wki_op min_op = {"min", EXTREME, KIND(MIN)};
static const wki_op max_op = {"max", EXTREME, KIND(MAX)};
static const wki_op amin_op = {"amin", EXTREME, KIND(MIN)};
static const wki_op amax_op = {"amax", EXTREME, KIND(MAX)};
static const wki_op argmin_op = {"argmin", POSITION, KIND(ARGMIN)};
static const wki_op argmax_op = {"argmax", POSITION, KIND(ARGMAX)};

wk_tensor *wk_min(wk_tensor *t) {
    return WKI_CALL(min_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_amin(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(amin_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}
wk_tensor *wk_amin_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(amin_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

wk_tensor *wk_max(wk_tensor *t) {
    return WKI_CALL(max_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_amax(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(amax_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}
wk_tensor *wk_amax_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(amax_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

wk_tensor *wk_argmin(wk_tensor *t) {
    return WKI_CALL(argmin_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_argmin_dim(wk_tensor *t, int dim, bool keepdim) {
    return WKI_CALL(argmin_op, WKI_OVER(.dims = WK_INTS(dim), .keepdim = keepdim), t);
}
wk_tensor *wk_argmin_dim_out(wk_tensor *out, wk_tensor *t, int dim, bool keepdim) {
    return WKI_CALL_OUT(argmin_op, out, WKI_OVER(.dims = WK_INTS(dim), .keepdim = keepdim), t);
}

wk_tensor *wk_argmax(wk_tensor *t) {
    return WKI_CALL(argmax_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_argmax_dim(wk_tensor *t, int dim, bool keepdim) {
    return WKI_CALL(argmax_op, WKI_OVER(.dims = WK_INTS(dim), .keepdim = keepdim), t);
}
wk_tensor *wk_argmax_dim_out(wk_tensor *out, wk_tensor *t, int dim, bool keepdim) {
    return WKI_CALL_OUT(argmax_op, out, WKI_OVER(.dims = WK_INTS(dim), .keepdim = keepdim), t);
}

/* The ops that give values and positions: they find the positions and gather from there. */

typedef struct {
    int dim;
    bool largest, keepdim;
    int64_t k;
    wk_ints index_shape; /* with `dim` kept */
} pick_attributes;

static wk_status declare_picks(wki_call *call, wk_tensor *indices, wk_ints shape) {
    pick_attributes *a = call->attributes;
    wk_tensor *values = wk_gather(call->inputs.v[0], a->dim, indices);
    if (!values) {
        return wk_error();
    }
    a->index_shape = *wki_shape(indices);
    wki_result_is(call, wki_unsafe_view(values, shape));
    return wk_error() ? wk_error() : wki_result_is(call, wki_unsafe_view(indices, shape));
}

static wk_status plan_extreme_dim(wki_call *call) {
    pick_attributes *a = call->attributes;
    wk_tensor *t = call->inputs.v[0];
    wki_wrap_dim(a->dim, wki_rank(t), &a->dim);
    wk_tensor *indices = (a->largest ? wk_argmax_dim : wk_argmin_dim)(t, a->dim, true);
    if (!indices) {
        return wk_error();
    }
    wki_geometry result = indices->geometry;
    if (!a->keepdim && wki_rank(t) > 0) {
        wki_remove_dim(&result, a->dim);
    }
    return declare_picks(call, indices, result.shape);
}

static wk_status plan_topk(wki_call *call) {
    pick_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    wki_array in = wki_vector_array_of(t);
    if (wki_wrap_dim(a->dim, wki_rank(t), &a->dim)) {
        return wk_error();
    }
    if (a->k < (wki_rank(t) ? 0 : 1) || a->k > in.sizes[a->dim]) {
        return wki_fail(WK_ERROR_INDEX, "k is %" PRId64 ", out of range for dimension %d of shape %s", a->k, a->dim,
                        wki_shape_text(t).text);
    }
    wk_ints shape = *wki_shape(t);
    shape.v[a->dim] = wki_rank(t) ? a->k : 0;
    wk_tensor *indices = wk_empty(shape, WK_I64, call->device);
    if (!indices) {
        return wk_error();
    }
    wki_array out = wki_vector_array_of(indices);
    return call->backend->topk(&out, &in, a->dim, a->largest) ? wk_error() : declare_picks(call, indices, shape);
}

static wk_status plan_sort(wki_call *call) {
    pick_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    if (wki_wrap_dim(a->dim, wki_rank(t), &a->dim)) {
        return wk_error();
    }
    a->k = wki_vector_array_of(t).sizes[a->dim];
    return plan_topk(call);
}

static wk_tensor *pick_gradient(const wki_backward *b, size_t input) {
    const pick_attributes *a = b->attributes;
    return wk_scatter_add_(wki_zero_gradient(b, input), a->dim, wk_reshape(b->out[1], a->index_shape),
                           wk_reshape(b->grad, a->index_shape));
}

#define PICKS .gradient = pick_gradient, .saves = {WKI_OUT(1)}
static const wki_op min_dim_op = {"min_dim", .plan = plan_extreme_dim, PICKS};
static const wki_op max_dim_op = {"max_dim", .plan = plan_extreme_dim, PICKS};
static const wki_op topk_op = {"topk", .plan = plan_topk, PICKS};
static const wki_op sort_op = {"sort", .plan = plan_sort, PICKS};

static wk_tensor *values_and_indices(wki_call *call, wk_tensor **indices) {
    wk_tensors results = wki_run_many(call);
    if (indices) {
        *indices = results.n ? results.v[1] : NULL;
    }
    return results.n ? results.v[0] : NULL;
}

#define PICK(op, t, ...) WKI_CALL_OF(op, WKI_WITH(pick_attributes, __VA_ARGS__), .inputs = WK_TENSORS(t))
#define PICK_INTO(op, out, out_indices, t, ...) \
    wki_run(WKI_CALL_OF(op, WKI_WITH(pick_attributes, __VA_ARGS__), .variant = WKI_INTO, \
                        .destinations = {out, out_indices}, .destination_count = 2, .inputs = WK_TENSORS(t)))

wk_tensor *wk_min_dim(wk_tensor *t, int dim, bool keepdim, wk_tensor **indices) {
    return values_and_indices(PICK(min_dim_op, t, .dim = dim, .keepdim = keepdim), indices);
}
wk_tensor *wk_min_dim_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int dim, bool keepdim) {
    return PICK_INTO(min_dim_op, out, out_indices, t, .dim = dim, .keepdim = keepdim);
}

wk_tensor *wk_max_dim(wk_tensor *t, int dim, bool keepdim, wk_tensor **indices) {
    return values_and_indices(PICK(max_dim_op, t, .dim = dim, .largest = true, .keepdim = keepdim), indices);
}
wk_tensor *wk_max_dim_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int dim, bool keepdim) {
    return PICK_INTO(max_dim_op, out, out_indices, t, .dim = dim, .largest = true, .keepdim = keepdim);
}

wk_tensor *wk_topk(wk_tensor *t, int64_t k, int dim, bool largest, wk_tensor **indices) {
    return values_and_indices(PICK(topk_op, t, .dim = dim, .largest = largest, .k = k), indices);
}
wk_tensor *wk_topk_out(wk_tensor *out, wk_tensor *out_indices, wk_tensor *t, int64_t k, int dim, bool largest) {
    return PICK_INTO(topk_op, out, out_indices, t, .dim = dim, .largest = largest, .k = k);
}

wk_tensor *wk_sort(wk_tensor *t, int dim, bool descending, wk_tensor **indices) {
    return values_and_indices(PICK(sort_op, t, .dim = dim, .largest = descending), indices);
}
