/* The ops that return several views. One node serves them all, so backward joins the pieces once. */
#include <inttypes.h>

#include "core/autograd/node.h"

typedef struct {
    int dim;
    bool drops_dim;
    int64_t size;         /* of each piece, or the number of chunks */
    const int64_t *sizes; /* or of each in turn; read only during the call */
    size_t count;
} split_attributes;

static wk_status length_along_dim(wki_call *call, int64_t *length) {
    split_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    if (wki_rank(t) == 0) {
        return wki_fail(WK_ERROR_SHAPE, "a tensor of rank 0 cannot be split");
    }
    wki_wrap_dim(a->dim, wki_rank(t), &a->dim);
    *length = wki_shape(t)->v[a->dim];
    return wk_error();
}

static wk_status add_pieces(wki_call *call, int64_t length, int64_t size, size_t count) {
    const split_attributes *a = call->attributes;
    int64_t start = 0;
    wki_expect_outputs(call, count);
    for (size_t i = 0; i < count && !wk_error(); i++) {
        wki_geometry piece = call->inputs.v[0]->geometry;
        piece.offset += start * piece.strides[a->dim];
        piece.shape.v[a->dim] = a->sizes ? a->sizes[i] : size < length - start ? size : length - start;
        start += piece.shape.v[a->dim];
        if (a->drops_dim) {
            wki_remove_dim(&piece, a->dim);
        }
        wki_result_view(call, &piece);
    }
    return wk_error();
}

static int64_t divide_up(int64_t length, int64_t size) {
    return length && size ? (length - 1) / size + 1 : 0;
}

static wk_status plan_split(wki_call *call) {
    int64_t size = ((const split_attributes *)call->attributes)->size;
    int64_t length = 0;
    if (length_along_dim(call, &length)) {
        return wk_error();
    }
    if (size < 0 || (size == 0 && length > 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "the size of a piece must be positive, not %" PRId64, size);
    }
    return add_pieces(call, length, size, length ? (size_t)divide_up(length, size) : 1);
}

static wk_status plan_split_with_sizes(wki_call *call) {
    const split_attributes *a = call->attributes;
    int64_t length = 0;
    if (length_along_dim(call, &length)) {
        return wk_error();
    }
    if (a->count && !a->sizes) {
        return wki_fail(WK_ERROR_ARGUMENT, "the sizes are NULL");
    }
    int64_t left = length;
    for (size_t i = 0; i < a->count && left >= 0; i++) {
        left = a->sizes[i] < 0 ? -1 : left - a->sizes[i];
    }
    if (left != 0) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the sizes must add up to %" PRId64 ", that of dimension %d, and not be negative", length,
                        a->dim);
    }
    return add_pieces(call, length, 0, a->count);
}

static wk_status plan_chunk(wki_call *call) {
    int64_t chunks = ((const split_attributes *)call->attributes)->size;
    int64_t length = 0;
    if (length_along_dim(call, &length)) {
        return wk_error();
    }
    if (chunks <= 0) {
        return wki_fail(WK_ERROR_ARGUMENT, "the number of chunks must be positive, not %" PRId64, chunks);
    }
    int64_t size = divide_up(length, chunks);
    return add_pieces(call, length, size, (size_t)(length ? divide_up(length, size) : chunks));
}

static wk_status plan_unbind(wki_call *call) {
    int64_t length = 0;
    return length_along_dim(call, &length) ? wk_error() : add_pieces(call, length, 1, (size_t)length);
}

static wk_tensor *split_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const split_attributes *a = b->attributes;
    for (size_t o = 0; o < b->node->output_count; o++) {
        const wki_type *type = &b->node->output_types[o];
        b->grads[o] = b->grads[o] ? b->grads[o] : wk_zeros(type->shape, type->dtype, type->device);
    }
    return (a->drops_dim ? wk_stack : wk_cat)((wk_tensors){b->grads, b->node->output_count}, a->dim);
}

static const wki_op split_op = {"split", WK_ALIAS_VIEW, .plan = plan_split, .gradient = split_gradient};
static const wki_op split_with_sizes_op = {"split_with_sizes", WK_ALIAS_VIEW, .plan = plan_split_with_sizes,
                                           .gradient = split_gradient};
static const wki_op chunk_op = {"chunk", WK_ALIAS_VIEW, .plan = plan_chunk, .gradient = split_gradient};
static const wki_op unbind_op = {"unbind", WK_ALIAS_VIEW, .plan = plan_unbind, .gradient = split_gradient};

#define SPLIT(op, t, ...) \
    wki_run_many(WKI_CALL_OF(op, WKI_WITH(split_attributes, __VA_ARGS__), .inputs = WK_TENSORS(t)))

wk_tensors wk_split(wk_tensor *t, int64_t size, int dim) {
    return SPLIT(split_op, t, .dim = dim, .size = size);
}
wk_tensors wk_split_with_sizes(wk_tensor *t, const int64_t *sizes, size_t count, int dim) {
    return SPLIT(split_with_sizes_op, t, .dim = dim, .sizes = sizes, .count = count);
}
wk_tensors wk_chunk(wk_tensor *t, int64_t chunks, int dim) {
    return SPLIT(chunk_op, t, .dim = dim, .size = chunks);
}
wk_tensors wk_unbind(wk_tensor *t, int dim) {
    return SPLIT(unbind_op, t, .dim = dim, .drops_dim = true);
}
