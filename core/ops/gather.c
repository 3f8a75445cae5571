/* Picking elements by index or by triangle, and adding them back. */
#include <inttypes.h>

#include "core/ops/strided.h"

typedef struct {
    int dim;
} along;

/* Inputs 0 and 1 are the tensor and the index. */
static wk_status check_index(wki_call *call) {
    along *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    const wk_tensor *index = call->inputs.v[1];
    if (wki_require_dtype(index, WK_I64, "the index") || wki_wrap_dim(a->dim, wki_rank(t), &a->dim)) {
        return wk_error();
    }
    wki_array values = wki_vector_array_of(index);
    return call->backend->check_index(&values, wki_vector_array_of(t).sizes[a->dim]);
}

/* The index has t's rank and is no larger, except along `free_dim`. */
static wk_status check_index_fits(const wk_tensor *index, const wk_tensor *t, int free_dim, const char *name) {
    wki_array small = wki_vector_array_of(index);
    wki_array large = wki_vector_array_of(t);
    bool fits = small.rank == large.rank;
    for (int d = 0; fits && d < small.rank; d++) {
        fits = d == free_dim || small.sizes[d] <= large.sizes[d];
    }
    return fits ? WK_OK
                : wki_fail(WK_ERROR_SHAPE, "an index of shape %s does not fit %s, of shape %s",
                           wki_shape_text(index).text, name, wki_shape_text(t).text);
}

static int dim_of(const void *attributes) {
    return ((const along *)attributes)->dim;
}

static wk_status plan_gather(wki_call *call) {
    const wk_tensor *t = call->inputs.v[0];
    const wk_tensor *index = call->inputs.v[1];
    if (check_index(call) || check_index_fits(index, t, dim_of(call->attributes), "the input")) {
        return wk_error();
    }
    return wki_result_row_major(call, *wki_shape(index), t->dtype);
}

static wk_status gather_by(const wki_call *call, const wk_tensor *index) {
    wki_array out = wki_vector_array_of(call->outputs[0]);
    wki_array in = wki_vector_array_of(call->inputs.v[0]);
    wki_array positions = wki_vector_array_of(index);
    return call->backend->gather(&out, &in, &positions, dim_of(call->attributes));
}

static wk_status run_gather(const wki_call *call) {
    return gather_by(call, call->inputs.v[1]);
}

static wk_tensor *gather_gradient(const wki_backward *b, size_t input) {
    return wk_scatter_add_(wki_zero_gradient(b, input), dim_of(b->attributes), b->in[1], b->grad);
}
static const wki_op gather_op = {"gather", .plan = plan_gather, .run = run_gather, .gradient = gather_gradient,
                                 .saves = {WKI_IN(1)}};

wk_tensor *wk_gather(wk_tensor *t, int dim, wk_tensor *index) {
    return WKI_CALL(gather_op, WKI_WITH(along, dim), t, index);
}
wk_tensor *wk_gather_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index) {
    return WKI_CALL_OUT(gather_op, out, WKI_WITH(along, dim), t, index);
}

static wk_status plan_scatter_add(wki_call *call) {
    const wk_tensor *t = call->inputs.v[0];
    const wk_tensor *index = call->inputs.v[1];
    const wk_tensor *source = call->inputs.v[2];
    if (wki_require_dtype(source, t->dtype, "the source") || check_index(call) ||
        check_index_fits(index, t, dim_of(call->attributes), "the input") ||
        check_index_fits(index, source, -1, "the source")) {
        return wk_error();
    }
    return wki_result_like(call, t, t->dtype);
}

static wk_status run_scatter_add(const wki_call *call) {
    wk_tensor *result = call->outputs[0];
    if (!wki_same_elements(result, call->inputs.v[0]) && !wki_copy_elements(result, call->inputs.v[0])) {
        return wk_error();
    }
    wki_array out = wki_vector_array_of(result);
    wki_array index = wki_vector_array_of(call->inputs.v[1]);
    wki_array source = wki_vector_array_of(call->inputs.v[2]);
    source.sizes = index.sizes;
    return call->backend->scatter_add(&out, &source, &index, dim_of(call->attributes));
}

static wk_tensor *scatter_add_gradient(const wki_backward *b, size_t input) {
    if (input == 0) {
        return b->grad;
    }
    wk_tensor *used = wk_gather(b->grad, dim_of(b->attributes), b->in[1]);
    const wk_ints *shape = wki_input_shape(b, input);
    if (!used || wki_numel(wki_shape(used)) == wki_numel(shape)) {
        return wk_reshape(used, *shape);
    }
    /* Only the corner of the source that the index covers was used. */
    wki_geometry whole = wki_row_major(shape);
    wki_geometry corner = whole;
    corner.shape = *wki_shape(used);
    return wki_transfer(used, &corner, &whole);
}
static const wki_op scatter_add_op = {
    "scatter_add",          .same_as_out = WKI_IN(0),         .plan = plan_scatter_add,
    .run = run_scatter_add, .gradient = scatter_add_gradient, .saves = {0, 0, WKI_IN(1)}};

wk_tensor *wk_scatter_add(wk_tensor *t, int dim, wk_tensor *index, wk_tensor *source) {
    return WKI_CALL(scatter_add_op, WKI_WITH(along, dim), t, index, source);
}
wk_tensor *wk_scatter_add_(wk_tensor *self, int dim, wk_tensor *index, wk_tensor *source) {
    return WKI_CALL_(scatter_add_op, WKI_WITH(along, dim), self, index, source);
}
wk_tensor *wk_scatter_add_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index, wk_tensor *source) {
    return WKI_CALL_OUT(scatter_add_op, out, WKI_WITH(along, dim), t, index, source);
}

/* The vector of indices, repeated over the other dimensions of `shape`, as gather and scatter_add want it. */
static wk_tensor *spread_index(const wk_tensor *index, const wk_ints *shape, int dim) {
    wki_geometry spread = {.shape = *shape, .offset = index->geometry.offset};
    spread.strides[dim] = wki_vector_array_of(index).strides[0];
    return wki_alias(index, &spread);
}

static wk_status plan_index_select(wki_call *call) {
    const wk_tensor *t = call->inputs.v[0];
    const wk_tensor *index = call->inputs.v[1];
    int64_t count = wki_numel(wki_shape(index));
    if (wki_rank(index) > 1 || (wki_rank(t) == 0 && count != 1)) {
        return wki_fail(WK_ERROR_SHAPE, "the index must be a vector that fits shape %s, but has shape %s",
                        wki_shape_text(t).text, wki_shape_text(index).text);
    }
    if (check_index(call)) {
        return wk_error();
    }
    wk_ints shape = *wki_shape(t);
    shape.v[dim_of(call->attributes)] = shape.n ? count : 0;
    return wki_result_row_major(call, shape, t->dtype);
}

static wk_status run_index_select(const wki_call *call) {
    const wk_tensor *index = spread_index(call->inputs.v[1], wki_shape(call->outputs[0]), dim_of(call->attributes));
    return index ? gather_by(call, index) : wk_error();
}

static wk_tensor *index_select_gradient(const wki_backward *b, size_t input) {
    int dim = dim_of(b->attributes);
    return wk_scatter_add_(wki_zero_gradient(b, input), dim, spread_index(b->in[1], wki_shape(b->grad), dim), b->grad);
}
static const wki_op index_select_op = {"index_select", .plan = plan_index_select, .run = run_index_select,
                                       .gradient = index_select_gradient, .saves = {WKI_IN(1)}};

wk_tensor *wk_index_select(wk_tensor *t, int dim, wk_tensor *index) {
    return WKI_CALL(index_select_op, WKI_WITH(along, dim), t, index);
}
wk_tensor *wk_index_select_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index) {
    return WKI_CALL_OUT(index_select_op, out, WKI_WITH(along, dim), t, index);
}

static wk_status plan_one_hot(wki_call *call) {
    int64_t count = *(const int64_t *)call->attributes;
    if (count < 1) {
        return wki_fail(WK_ERROR_ARGUMENT, "num_classes must be positive, not %" PRId64, count);
    }
    wk_tensor *index = wk_unsqueeze(call->inputs.v[0], -1);
    if (!index) {
        return wk_error();
    }
    wk_ints shape = *wki_shape(index);
    wk_tensor *ones = wk_ones(shape, WK_I64, call->device);
    shape.v[shape.n - 1] = count;
    return wki_result_is(call, wk_scatter_add_(wk_zeros(shape, WK_I64, call->device), -1, index, ones));
}
static const wki_op one_hot_op = {"one_hot", .plan = plan_one_hot, .is_composed = true};

wk_tensor *wk_one_hot(wk_tensor *index, int64_t num_classes) {
    return WKI_CALL(one_hot_op, WKI_WITH(int64_t, num_classes), index);
}

typedef struct {
    int64_t diagonal;
    bool upper;
} triangle;

static wk_status plan_triangle(wki_call *call) {
    const triangle *a = call->attributes;
    wk_tensor *t = call->inputs.v[0];
    if (wki_rank(t) < 2) {
        return wki_fail(WK_ERROR_SHAPE, "it needs two dimensions, but the input has shape %s", wki_shape_text(t).text);
    }
    if (wk_numel(t) == 0) {
        return wki_result_is(call, wk_clone(t));
    }
    wk_tensor *rows = wk_arange(0, (double)wk_size(t, -2), 1, WK_I64, call->device);
    wk_tensor *columns = wk_arange(0, (double)wk_size(t, -1), 1, WK_I64, call->device);
    wk_tensor *kept = (a->upper ? wk_ge : wk_le)(wk_sub(columns, wk_unsqueeze(rows, 1)), wk_scalar_int(a->diagonal));
    return wki_result_is(call, wk_where(kept, t, wk_zeros(WK_NO_DIMS, t->dtype, call->device)));
}
static const wki_op tril_op = {"tril", .plan = plan_triangle, .is_composed = true};
static const wki_op triu_op = {"triu", .plan = plan_triangle, .is_composed = true};

wk_tensor *wk_tril(wk_tensor *t, int64_t diagonal) {
    return WKI_CALL(tril_op, WKI_WITH(triangle, diagonal, false), t);
}
wk_tensor *wk_tril_(wk_tensor *self, int64_t diagonal) {
    return WKI_CALL_(tril_op, WKI_WITH(triangle, diagonal, false), self);
}
wk_tensor *wk_tril_out(wk_tensor *out, wk_tensor *t, int64_t diagonal) {
    return WKI_CALL_OUT(tril_op, out, WKI_WITH(triangle, diagonal, false), t);
}

wk_tensor *wk_triu(wk_tensor *t, int64_t diagonal) {
    return WKI_CALL(triu_op, WKI_WITH(triangle, diagonal, true), t);
}
wk_tensor *wk_triu_(wk_tensor *self, int64_t diagonal) {
    return WKI_CALL_(triu_op, WKI_WITH(triangle, diagonal, true), self);
}
wk_tensor *wk_triu_out(wk_tensor *out, wk_tensor *t, int64_t diagonal) {
    return WKI_CALL_OUT(triu_op, out, WKI_WITH(triangle, diagonal, true), t);
}
