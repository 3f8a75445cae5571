/* The ops that return one view. Each is a rule that turns a geometry into another. */
#include <inttypes.h>

#include "core/autograd/node.h"
#include "core/ops/rebind.h"
#include "core/ops/strided.h"

typedef struct {
    int dim, other_dim;
    int64_t start, stop, step; /* also a select's index, a diagonal's offset, and a window's or a narrow's size */
    wk_ints ints;
} view_attributes;

typedef struct {
    wk_status (*apply)(wki_geometry *g, const view_attributes *a);
} view_rule;

static wk_status plan_view(wki_call *call) {
    wki_geometry g = call->inputs.v[0]->geometry;
    const view_rule *rule = call->op->detail;
    return rule->apply(&g, call->attributes) || wki_check_shape(&g.shape) ? wk_error() : wki_result_view(call, &g);
}

#define VIEW_OP(op_name, rule, gradient_function) \
    { \
        (op_name), WK_ALIAS_VIEW, .plan = plan_view, .gradient = (gradient_function), .detail = &(const view_rule) { \
            rule \
        } \
    }

/* For the views that pick some elements: the rule, applied to a row-major tensor, says where each gradient belongs. */
static wk_tensor *picking_gradient(const wki_backward *b, size_t input) {
    wki_geometry whole = wki_row_major(wki_input_shape(b, input));
    wki_geometry picked = whole;
    const view_rule *rule = b->node->op->detail;
    return rule->apply(&picked, b->attributes) ? NULL : wki_transfer(b->grad, &picked, &whole);
}

static wk_tensor *reshape_gradient(const wki_backward *b, size_t input) {
    return wk_reshape(b->grad, *wki_input_shape(b, input));
}

static wk_status existing_dim(const wki_geometry *g, int dim, int *wrapped) {
    *wrapped = 0;
    return g->shape.n ? wki_wrap_dim(dim, g->shape.n, wrapped)
                      : wki_fail(WK_ERROR_INDEX, "a tensor of rank 0 has no dimension %d", dim);
}

static wk_status check_room(const wki_geometry *g) {
    return wki_check_length(&(wk_ints){g->shape.n + 1, {0}});
}

/* Changes of shape */

/* Fills in a size of -1. */
static wk_status infer_shape(const wk_ints *old, wk_ints *shape) {
    if (wki_check_length(shape)) {
        return wk_error();
    }
    wk_ints given = *shape;
    int unknown = -1;
    for (int d = 0; d < shape->n && unknown < 0; d++) {
        if (shape->v[d] == -1) {
            unknown = d;
            shape->v[d] = 1;
        }
    }
    if (wki_check_shape(shape)) {
        return wk_error();
    }
    int64_t known = wki_numel(shape);
    if (unknown >= 0 && known > 0) {
        shape->v[unknown] = wki_numel(old) / known;
    }
    if (wki_numel(shape) != wki_numel(old) || (unknown >= 0 && known == 0)) {
        return wki_fail(WK_ERROR_SHAPE, "the %" PRId64 " elements of shape %s do not make up shape %s", wki_numel(old),
                        wki_ints_text(*old).text, wki_ints_text(given).text);
    }
    return WK_OK;
}

static wk_status view_rule_for_shape(wki_geometry *g, const view_attributes *a) {
    wk_ints shape = a->ints;
    if (infer_shape(&g->shape, &shape) == WK_OK && !wki_try_view(g, &shape, g)) {
        wki_fail(WK_ERROR_SHAPE,
                 "the strides of this tensor of shape %s do not allow a view of shape %s. Use wk_reshape.",
                 wki_ints_text(g->shape).text, wki_ints_text(shape).text);
    }
    return wk_error();
}
static const wki_op view_op = VIEW_OP("view", view_rule_for_shape, reshape_gradient);

wk_tensor *wk_view(wk_tensor *t, wk_ints shape) {
    return WKI_CALL(view_op, WKI_WITH(view_attributes, .ints = shape), t);
}

static wk_status view_or_copy(wki_call *call, wk_ints shape) {
    wk_tensor *t = call->inputs.v[0];
    wki_geometry view;
    return wki_try_view(&t->geometry, &shape, &view) ? wki_result_view(call, &view)
                                                     : wki_result_is(call, wki_unsafe_view(t, shape));
}

static wk_status plan_reshape(wki_call *call) {
    wk_ints shape = ((const view_attributes *)call->attributes)->ints;
    return infer_shape(wki_shape(call->inputs.v[0]), &shape) ? wk_error() : view_or_copy(call, shape);
}
static const wki_op reshape_op = {"reshape", WK_ALIAS_VIEW_OR_FRESH, .plan = plan_reshape,
                                  .gradient = reshape_gradient};

wk_tensor *wk_reshape(wk_tensor *t, wk_ints shape) {
    return WKI_CALL(reshape_op, WKI_WITH(view_attributes, .ints = shape), t);
}

static wk_status plan_flatten(wki_call *call) {
    const view_attributes *a = call->attributes;
    const wk_ints *old = wki_shape(call->inputs.v[0]);
    int first = 0;
    int last = 0;
    if (wki_wrap_dim(a->dim, old->n, &first) || wki_wrap_dim(a->other_dim, old->n, &last)) {
        return wk_error();
    }
    if (first > last) {
        return wki_fail(WK_ERROR_INDEX, "start_dim %d comes after end_dim %d", first, last);
    }
    wk_ints shape = {old->n ? 0 : 1, {1}};
    for (int d = 0; d < old->n; d++) {
        if (d > first && d <= last) {
            shape.v[first] *= old->v[d];
        } else {
            shape.v[shape.n++] = old->v[d];
        }
    }
    return view_or_copy(call, shape);
}
static const wki_op flatten_op = {"flatten", WK_ALIAS_VIEW_OR_FRESH, .plan = plan_flatten,
                                  .gradient = reshape_gradient};

wk_tensor *wk_flatten(wk_tensor *t, int start_dim, int end_dim) {
    int rank = t ? wki_rank(t) : 0;
    int first = start_dim < 0 ? start_dim + rank : start_dim;
    int last = end_dim < 0 ? end_dim + rank : end_dim;
    if (first == last && first >= 0 && first < rank && !wk_error()) {
        return wki_share(t);
    }
    return WKI_CALL(flatten_op, WKI_WITH(view_attributes, .dim = start_dim, .other_dim = end_dim), t);
}

static wk_status unflatten_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    wk_ints sizes = a->ints;
    if (existing_dim(g, a->dim, &dim) || infer_shape(&WK_INTS(g->shape.v[dim]), &sizes) ||
        wki_check_length(&(wk_ints){g->shape.n - 1 + sizes.n, {0}})) {
        return wk_error();
    }
    if (sizes.n == 0) {
        return wki_fail(WK_ERROR_SHAPE, "it needs at least one size");
    }
    int64_t stride = g->strides[dim];
    wki_remove_dim(g, dim);
    for (int i = sizes.n - 1; i >= 0; i--) {
        wki_insert_dim(g, dim, sizes.v[i], stride);
        stride *= wki_numel(&sizes) ? sizes.v[i] : 1;
    }
    return WK_OK;
}
static const wki_op unflatten_op = VIEW_OP("unflatten", unflatten_rule, reshape_gradient);

wk_tensor *wk_unflatten(wk_tensor *t, int dim, wk_ints sizes) {
    return WKI_CALL(unflatten_op, WKI_WITH(view_attributes, .dim = dim, .ints = sizes), t);
}

static wk_status squeeze_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (wki_wrap_dim(a->dim, g->shape.n, &dim) == WK_OK && g->shape.n && g->shape.v[dim] == 1) {
        wki_remove_dim(g, dim);
    }
    return wk_error();
}
static const wki_op squeeze_op = VIEW_OP("squeeze", squeeze_rule, reshape_gradient);

wk_tensor *wk_squeeze(wk_tensor *t, int dim) {
    return WKI_CALL(squeeze_op, WKI_WITH(view_attributes, .dim = dim), t);
}
wk_tensor *wk_squeeze_(wk_tensor *self, int dim) {
    return wki_become_view(WKI_CALL_OF(squeeze_op, WKI_WITH(view_attributes, .dim = dim), .inputs = WK_TENSORS(self)));
}

static wk_status unsqueeze_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (check_room(g) == WK_OK && wki_wrap_dim(a->dim, g->shape.n + 1, &dim) == WK_OK) {
        wki_insert_dim(g, dim, 1, dim < g->shape.n ? g->shape.v[dim] * g->strides[dim] : 1);
    }
    return wk_error();
}
static const wki_op unsqueeze_op = VIEW_OP("unsqueeze", unsqueeze_rule, reshape_gradient);

wk_tensor *wk_unsqueeze(wk_tensor *t, int dim) {
    return WKI_CALL(unsqueeze_op, WKI_WITH(view_attributes, .dim = dim), t);
}
wk_tensor *wk_unsqueeze_(wk_tensor *self, int dim) {
    return wki_become_view(
        WKI_CALL_OF(unsqueeze_op, WKI_WITH(view_attributes, .dim = dim), .inputs = WK_TENSORS(self)));
}

/* Changes of order */

static wk_status transpose_rule(wki_geometry *g, const view_attributes *a) {
    int dim0 = 0;
    int dim1 = 0;
    if (wki_wrap_dim(a->dim, g->shape.n, &dim0) == WK_OK && wki_wrap_dim(a->other_dim, g->shape.n, &dim1) == WK_OK) {
        wki_swap_dims(g, dim0, dim1);
    }
    return wk_error();
}

static wk_tensor *transpose_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const view_attributes *a = b->attributes;
    return wk_transpose(b->grad, a->dim, a->other_dim);
}
static const wki_op transpose_op = VIEW_OP("transpose", transpose_rule, transpose_gradient);

wk_tensor *wk_transpose(wk_tensor *t, int dim0, int dim1) {
    return WKI_CALL(transpose_op, WKI_WITH(view_attributes, .dim = dim0, .other_dim = dim1), t);
}
wk_tensor *wk_transpose_(wk_tensor *self, int dim0, int dim1) {
    return wki_become_view(WKI_CALL_OF(transpose_op, WKI_WITH(view_attributes, .dim = dim0, .other_dim = dim1),
                                       .inputs = WK_TENSORS(self)));
}

static wk_status permute_rule(wki_geometry *g, const view_attributes *a) {
    wki_geometry old = *g;
    unsigned seen = 0;
    for (int d = 0; a->ints.n == old.shape.n && d < old.shape.n; d++) {
        int source = 0;
        if (wki_wrap_dim(a->ints.v[d], old.shape.n, &source)) {
            return wk_error();
        }
        seen |= 1U << source;
        g->shape.v[d] = old.shape.v[source];
        g->strides[d] = old.strides[source];
    }
    if (a->ints.n != old.shape.n || seen != (1U << old.shape.n) - 1) {
        return wki_fail(WK_ERROR_INDEX, "%s does not name each dimension of shape %s once", wki_ints_text(a->ints).text,
                        wki_ints_text(old.shape).text);
    }
    return WK_OK;
}

static wk_tensor *permute_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const wk_ints *dims = &((const view_attributes *)b->attributes)->ints;
    wk_ints inverse = {dims->n, {0}};
    for (int d = 0; d < dims->n; d++) {
        inverse.v[dims->v[d] < 0 ? dims->v[d] + dims->n : dims->v[d]] = d;
    }
    return wk_permute(b->grad, inverse);
}
static const wki_op permute_op = VIEW_OP("permute", permute_rule, permute_gradient);

wk_tensor *wk_permute(wk_tensor *t, wk_ints dims) {
    return WKI_CALL(permute_op, WKI_WITH(view_attributes, .ints = dims), t);
}

/* Picking and repeating elements */

static int64_t clamp_bound(int64_t bound, int64_t size) {
    bound += bound < 0 ? size : 0;
    return bound < 0 ? 0 : bound > size ? size : bound;
}

static wk_status check_step(int64_t step) {
    return step > 0 ? WK_OK : wki_fail(WK_ERROR_ARGUMENT, "the step must be positive, not %" PRId64, step);
}

/* With one element or none left the step is never taken, and may be too large to multiply by. */
static void take_steps(wki_geometry *g, int dim, int64_t count, int64_t step) {
    g->shape.v[dim] = count;
    g->strides[dim] *= count > 1 ? step : 1;
}

static wk_status slice_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (existing_dim(g, a->dim, &dim) || check_step(a->step)) {
        return wk_error();
    }
    int64_t start = clamp_bound(a->start, g->shape.v[dim]);
    int64_t stop = clamp_bound(a->stop, g->shape.v[dim]);
    g->offset += start * g->strides[dim];
    take_steps(g, dim, stop > start ? (stop - start - 1) / a->step + 1 : 0, a->step);
    return WK_OK;
}
static const wki_op slice_op = VIEW_OP("slice", slice_rule, picking_gradient);

wk_tensor *wk_slice(wk_tensor *t, int dim, int64_t start, int64_t stop, int64_t step) {
    return WKI_CALL(slice_op, WKI_WITH(view_attributes, .dim = dim, .start = start, .stop = stop, .step = step), t);
}

static wk_status narrow_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (existing_dim(g, a->dim, &dim)) {
        return wk_error();
    }
    int64_t length = a->stop;
    int64_t start = a->start < 0 ? a->start + g->shape.v[dim] : a->start;
    if (start < 0 || length < 0 || length > g->shape.v[dim] - start) {
        return wki_fail(WK_ERROR_INDEX, "%" PRId64 " elements from %" PRId64 " on do not fit dimension %d of shape %s",
                        length, a->start, dim, wki_ints_text(g->shape).text);
    }
    g->offset += start * g->strides[dim];
    g->shape.v[dim] = length;
    return WK_OK;
}
static const wki_op narrow_op = VIEW_OP("narrow", narrow_rule, picking_gradient);

wk_tensor *wk_narrow(wk_tensor *t, int dim, int64_t start, int64_t length) {
    return WKI_CALL(narrow_op, WKI_WITH(view_attributes, .dim = dim, .start = start, .stop = length), t);
}

static wk_status select_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (existing_dim(g, a->dim, &dim)) {
        return wk_error();
    }
    int64_t size = g->shape.v[dim];
    if (a->start < -size || a->start >= size) {
        return wki_fail(WK_ERROR_INDEX, "index %" PRId64 " is out of range for dimension %d of shape %s", a->start, dim,
                        wki_ints_text(g->shape).text);
    }
    g->offset += (a->start < 0 ? a->start + size : a->start) * g->strides[dim];
    wki_remove_dim(g, dim);
    return WK_OK;
}
static const wki_op select_op = VIEW_OP("select", select_rule, picking_gradient);

wk_tensor *wk_select(wk_tensor *t, int dim, int64_t index) {
    return WKI_CALL(select_op, WKI_WITH(view_attributes, .dim = dim, .start = index), t);
}

static wk_status expand_rule(wki_geometry *g, const view_attributes *a) {
    if (wki_check_length(&a->ints)) {
        return wk_error();
    }
    wki_geometry old = *g;
    int extra = a->ints.n - old.shape.n;
    g->shape = a->ints;
    for (int d = 0; extra >= 0 && d < g->shape.n; d++) {
        if (d >= extra && g->shape.v[d] == -1) {
            g->shape.v[d] = old.shape.v[d - extra];
        }
        g->strides[d] = d >= extra && g->shape.v[d] == old.shape.v[d - extra] ? old.strides[d - extra] : 0;
    }
    if (!wki_broadcasts_to(&old.shape, &g->shape)) {
        return wki_fail(WK_ERROR_SHAPE, "shape %s does not expand to %s: only sizes of 1 can grow",
                        wki_ints_text(old.shape).text, wki_ints_text(a->ints).text);
    }
    return WK_OK;
}
static const wki_op expand_op = VIEW_OP("expand", expand_rule, wki_same_gradient);

wk_tensor *wk_expand(wk_tensor *t, wk_ints shape) {
    return WKI_CALL(expand_op, WKI_WITH(view_attributes, .ints = shape), t);
}

static wk_status unfold_rule(wki_geometry *g, const view_attributes *a) {
    int dim = 0;
    if (wki_wrap_dim(a->dim, g->shape.n, &dim) || check_step(a->step) || check_room(g)) {
        return wk_error();
    }
    int64_t window = a->stop;
    int64_t size = g->shape.n ? g->shape.v[dim] : 1;
    if (window < 0 || window > size) {
        return wki_fail(WK_ERROR_SHAPE, "a window of %" PRId64 " does not fit dimension %d of shape %s", window, dim,
                        wki_ints_text(g->shape).text);
    }
    wki_insert_dim(g, g->shape.n, window, g->shape.n ? g->strides[dim] : 1);
    if (g->shape.n > 1) {
        take_steps(g, dim, (size - window) / a->step + 1, a->step);
    }
    return WK_OK;
}
static const wki_op unfold_op = VIEW_OP("unfold", unfold_rule, picking_gradient);

wk_tensor *wk_unfold(wk_tensor *t, int dim, int64_t size, int64_t step) {
    return WKI_CALL(unfold_op, WKI_WITH(view_attributes, .dim = dim, .stop = size, .step = step), t);
}

static wk_status diagonal_rule(wki_geometry *g, const view_attributes *a) {
    int rows = 0;
    int columns = 0;
    if (existing_dim(g, a->dim, &rows) || existing_dim(g, a->other_dim, &columns)) {
        return wk_error();
    }
    if (rows == columns) {
        return wki_fail(WK_ERROR_INDEX, "it needs two different dimensions, but both are %d", rows);
    }
    int64_t offset = a->start;
    int64_t size = 0;
    if (offset > -g->shape.v[rows] && offset < g->shape.v[columns]) {
        int64_t rows_left = g->shape.v[rows] + (offset < 0 ? offset : 0);
        int64_t columns_left = g->shape.v[columns] - (offset > 0 ? offset : 0);
        size = rows_left < columns_left ? rows_left : columns_left;
        g->offset += offset < 0 ? -offset * g->strides[rows] : offset * g->strides[columns];
    }
    int64_t stride = g->strides[rows] + g->strides[columns];
    wki_remove_dim(g, rows > columns ? rows : columns);
    wki_remove_dim(g, rows > columns ? columns : rows);
    wki_insert_dim(g, g->shape.n, size, stride);
    return WK_OK;
}
static const wki_op diagonal_op = VIEW_OP("diagonal", diagonal_rule, picking_gradient);

wk_tensor *wk_diagonal(wk_tensor *t, int64_t offset, int dim0, int dim1) {
    return WKI_CALL(diagonal_op, WKI_WITH(view_attributes, .dim = dim0, .other_dim = dim1, .start = offset), t);
}
