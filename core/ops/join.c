/* cat and stack. */
#include "core/autograd/node.h"

typedef struct {
    int dim;
    bool adds_dim;
} join_attributes;

/* As in PyTorch, cat passes over an empty vector, whatever the others' shapes. */
static bool is_passed_over(const join_attributes *a, const wk_ints *shape) {
    return !a->adds_dim && shape->n == 1 && shape->v[0] == 0;
}

static int64_t length_of(const join_attributes *a, const wk_ints *shape) {
    return a->adds_dim ? 1 : is_passed_over(a, shape) ? 0 : shape->v[a->dim];
}

static wk_status plan_join(wki_call *call) {
    join_attributes *a = call->attributes;
    wk_tensors parts = call->inputs;
    if (parts.n == 0) {
        return wki_fail(WK_ERROR_ARGUMENT, "the list of tensors is empty");
    }
    size_t first = 0;
    while (first + 1 < parts.n && is_passed_over(a, wki_shape(parts.v[first]))) {
        first++;
    }
    const wk_ints *model = wki_shape(parts.v[first]);
    wki_geometry result = {.shape = *model};
    int rank = model->n + a->adds_dim;
    if (rank == 0) {
        return wki_fail(WK_ERROR_SHAPE, "tensors of rank 0 have no dimension to be joined along. Use wk_stack.");
    }
    if (wki_check_length(&(wk_ints){rank, {0}}) || wki_wrap_dim(is_passed_over(a, model) ? 0 : a->dim, rank, &a->dim)) {
        return wk_error();
    }
    if (a->adds_dim) {
        wki_insert_dim(&result, a->dim, 0, 0);
    }
    result.shape.v[a->dim] = 0;
    wk_dtype dtype = WK_BOOL;
    for (size_t i = 0; i < parts.n; i++) {
        wk_ints shape = *wki_shape(parts.v[i]);
        if (!a->adds_dim) {
            shape.v[a->dim] = model->v[a->dim];
        }
        if (!is_passed_over(a, wki_shape(parts.v[i])) && !wki_same_shape(&shape, model)) {
            return wki_fail(WK_ERROR_SHAPE,
                            "tensor %zu has shape %s, which does not go with tensor %zu's %s along dimension %d", i,
                            wki_shape_text(parts.v[i]).text, first, wki_ints_text(*model).text, a->dim);
        }
        result.shape.v[a->dim] += length_of(a, wki_shape(parts.v[i]));
        dtype = wki_promote(dtype, parts.v[i]->dtype);
        if (wki_check_shape(&result.shape)) {
            return wk_error();
        }
    }
    return wki_result_row_major(call, result.shape, dtype);
}

static wk_status run_join(const wki_call *call) {
    const join_attributes *a = call->attributes;
    const wk_tensor *out = call->outputs[0];
    wki_geometry place = out->geometry;
    if (a->adds_dim) {
        wki_remove_dim(&place, a->dim);
    }
    wki_map_job *jobs = wki_scope_alloc(call->inputs.n, sizeof *jobs);
    size_t count = 0;
    for (size_t i = 0; jobs && i < call->inputs.n; i++) {
        const wk_tensor *part = call->inputs.v[i];
        if (wki_numel(wki_shape(part)) > 0) {
            wki_array to = wki_array_as(out, &place);
            to.sizes = wki_shape(part)->v;
            jobs[count++] = wki_copy_job(to, wki_array_of(part));
        }
        place.offset += length_of(a, wki_shape(part)) * out->geometry.strides[a->dim];
    }
    return jobs ? call->backend->map(WKI_FORMULA_COPY, 0, jobs, count) : wk_error();
}

/* One split, not a slice for each input: its own backward then joins them once. */
static wk_status join_backward(const wki_backward *b) {
    const join_attributes *a = b->attributes;
    size_t count = b->node->input_count;
    int64_t *lengths = wki_scope_alloc(count, sizeof *lengths);
    for (size_t i = 0; lengths && i < count; i++) {
        lengths[i] = length_of(a, wki_input_shape(b, i));
    }
    wk_tensors pieces = a->adds_dim ? wk_unbind(b->grad, a->dim) : wk_split_with_sizes(b->grad, lengths, count, a->dim);
    for (size_t i = 0; i < pieces.n; i++) {
        b->results[i] = is_passed_over(a, wki_input_shape(b, i)) ? wki_zero_gradient(b, i) : pieces.v[i];
    }
    return wk_error();
}

static const wki_op cat_op = {"cat", .plan = plan_join, .run = run_join, .backward = join_backward};
static const wki_op stack_op = {"stack", .plan = plan_join, .run = run_join, .backward = join_backward};

wk_tensor *wk_cat(wk_tensors tensors, int dim) {
    return wki_run(WKI_CALL_OF(cat_op, WKI_WITH(join_attributes, dim, false), .inputs = tensors));
}
wk_tensor *wk_cat_out(wk_tensor *out, wk_tensors tensors, int dim) {
    return wki_run(WKI_CALL_OF(cat_op, WKI_WITH(join_attributes, dim, false), WKI_TO(out), .inputs = tensors));
}

wk_tensor *wk_stack(wk_tensors tensors, int dim) {
    return wki_run(WKI_CALL_OF(stack_op, WKI_WITH(join_attributes, dim, true), .inputs = tensors));
}
wk_tensor *wk_stack_out(wk_tensor *out, wk_tensors tensors, int dim) {
    return wki_run(WKI_CALL_OF(stack_op, WKI_WITH(join_attributes, dim, true), WKI_TO(out), .inputs = tensors));
}
