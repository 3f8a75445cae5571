/* Embedding, and its backward as an op too: each is the other's gradient. */
#include "core/backend/embedding.h"

#include <inttypes.h>
#include <wick/embedding.h>

#include "core/ops/op.h"

enum { INDICES, VALUES };

typedef struct {
    int64_t padding; /* -1 for none, once planned */
    int64_t table_rows;
} lookup;

static wk_status plan_embedding(wki_call *call) {
    lookup *a = call->attributes;
    const wk_tensor *indices = call->inputs.v[INDICES];
    const wk_tensor *weight = call->inputs.v[VALUES];
    if (indices->dtype != WK_U8 && wki_require_dtype(indices, WK_I64, "the indices")) {
        return wk_error();
    }
    if (wki_rank(weight) != 2 || wki_rank(indices) == WK_MAX_RANK) {
        return wki_fail(WK_ERROR_SHAPE, "it needs a weight of rank 2 and indices of rank below %d, not %s and %s",
                        WK_MAX_RANK, wki_shape_text(weight).text, wki_shape_text(indices).text);
    }
    a->table_rows = wki_shape(weight)->v[0];
    if (a->padding == WK_NO_PADDING_IDX) {
        a->padding = -1;
    } else if (a->padding < -a->table_rows || a->padding >= a->table_rows) {
        return wki_fail(WK_ERROR_INDEX, "padding_idx %" PRId64 " is out of range for %" PRId64 " rows", a->padding,
                        a->table_rows);
    } else if (a->padding < 0) {
        a->padding += a->table_rows;
    }
    wk_ints shape = *wki_shape(indices);
    shape.v[shape.n++] = wki_shape(weight)->v[1];
    return wki_result_row_major(call, shape, weight->dtype);
}

/* The indices as a contiguous int64 vector, and `rows` as a matrix with a row for each. */
static wki_embedding_args flattened(const wki_call *call, const wk_tensor *table, wk_tensor *rows) {
    const lookup *a = call->attributes;
    int64_t count = wk_numel(call->inputs.v[INDICES]);
    wk_tensor *indices = wk_view(wk_contiguous(wk_to_dtype(call->inputs.v[INDICES], WK_I64)), WK_INTS(count));
    rows = wk_reshape(rows, WK_INTS(count, wki_shape(table)->v[1]));
    return (wki_embedding_args){wki_array_of(table), wki_array_of(indices), wki_array_of(rows), a->padding};
}

static wk_status run_embedding(const wki_call *call) {
    wki_embedding_args args = flattened(call, call->inputs.v[VALUES], call->outputs[0]);
    if (wk_error() || call->backend->check_index(&args.indices, args.table.sizes[0])) {
        return wk_error();
    }
    wki_array across_rows = {args.indices.data, args.rows.sizes, (const int64_t[]){1, 0}, 2, WK_I64, false};
    return call->backend->gather(&args.rows, &args.table, &across_rows, 0);
}

static wk_status plan_backward(wki_call *call) {
    const lookup *a = call->attributes;
    const wk_tensor *grad = call->inputs.v[VALUES];
    return wki_result_row_major(call, WK_INTS(a->table_rows, wk_size(grad, -1)), grad->dtype);
}

static wk_status run_backward(const wki_call *call) {
    wki_embedding_args args = flattened(call, call->outputs[0], call->inputs.v[VALUES]);
    return wk_error() ? wk_error() : call->backend->embedding->embedding_backward(&args);
}

static wk_tensor *backward_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const lookup *a = b->attributes;
    wk_tensor *rows = wk_embedding(b->in[INDICES], b->grad, WK_NO_PADDING_IDX);
    wk_tensor *is_padding = wk_eq(wk_to_dtype(b->in[INDICES], WK_I64), wk_scalar_int(a->padding));
    return wk_masked_fill(rows, wk_unsqueeze(is_padding, -1), 0);
}
static const wki_op backward_op = {"embedding_backward", .plan = plan_backward, .run = run_backward,
                                   .gradient = backward_gradient, .saves = {[VALUES] = WKI_IN(INDICES)}};

static wk_tensor *embedding_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const lookup *a = b->attributes;
    return WKI_CALL(backward_op, WKI_WITH(lookup, a->padding, a->table_rows), b->in[INDICES], b->grad);
}
static const wki_op embedding_op = {"embedding", .plan = plan_embedding, .run = run_embedding,
                                    .gradient = embedding_gradient, .saves = {[VALUES] = WKI_IN(INDICES)}};

wk_tensor *wk_embedding(wk_tensor *indices, wk_tensor *weight, int64_t padding_idx) {
    return WKI_CALL(embedding_op, WKI_WITH(lookup, .padding = padding_idx), indices, weight);
}
