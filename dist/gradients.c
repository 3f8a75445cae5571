/* The gradients of collectives. They are written in collectives, so they have gradients too. */
#include "core/autograd/node.h"
#include "dist/collective_op.h"

/* The forward's attributes, as the start of a collective in its backward. */
static wki_collective_call part_of(const wki_backward *backward, const char *name) {
    const wki_collective_call *forward = backward->attributes;
    wki_collective_call part = {
        .comm = wki_comm_find(forward->comm_serial), .forward_name = name, .forward_number = forward->number};
    if (!part.comm) {
        wki_fail(WK_ERROR_AUTOGRAD, "the gradient of %s needs its communicator, which has been freed", name);
    }
    return part;
}

static wk_tensor *summed(wki_collective_call part, wk_tensor *t) {
    part.kind = WKI_ALLREDUCE;
    return wki_run_collective(part, wk_clone(t), NULL, NULL);
}

static wk_tensor *gathered(wki_collective_call part, wk_tensor *t) {
    part.kind = WKI_ALLGATHER;
    return wki_run_collective(part, t, NULL, NULL);
}

/* With no division, so that it is right where a factor is zero. */
static wk_tensor *product_of_others(wki_collective_call part, wk_tensor *x) {
    wk_tensor *all = gathered(part, wk_reshape(x, WK_INTS(1, wk_numel(x))));
    wk_tensor *product = wk_ones_like(x);
    for (int rank = 0; rank < wk_comm_size(part.comm); rank++) {
        if (rank != wk_comm_rank(part.comm)) {
            product = wk_mul(product, wk_reshape(wk_select(all, 0, rank), *wki_shape(x)));
        }
    }
    return product;
}

/* This rank's share of `grad`, which is the gradient of the whole reduction. */
static wk_tensor *through_reduction(const wki_backward *backward, wki_collective_call part, wk_tensor *grad) {
    const wki_collective_call *forward = backward->attributes;
    wk_tensor *x = backward->in[0];
    if (forward->op == WK_REDUCE_SUM || forward->op == WK_REDUCE_MEAN) {
        return forward->op == WK_REDUCE_SUM ? grad : wk_div_scalar(grad, forward->size);
    }
    if (forward->op == WK_REDUCE_PRODUCT) {
        return wk_mul(grad, product_of_others(part, x));
    }
    wk_tensor *result = wk_detach(backward->out[0]);
    result = forward->kind == WKI_REDUCE_SCATTER ? gathered(part, result) : result;
    wk_tensor *has_won = wk_logical_or(wk_eq(x, result), wk_isnan(x));
    wk_tensor *winners = summed(part, wk_to_dtype(has_won, WK_F32));
    return wk_where(has_won, wk_div(grad, winners), wk_scalar(0));
}

wk_tensor *wki_collective_gradient(const wki_backward *backward, WKI_ONLY_INPUT) {
    const wki_collective_call *forward = backward->attributes;
    wk_tensor *grad = backward->grad;
    bool is_linear = forward->op == WK_REDUCE_SUM || forward->op == WK_REDUCE_MEAN;
    if (forward->is_replicated && is_linear && !backward->recording) {
        return through_reduction(backward, (wki_collective_call){0}, grad);
    }
    wki_collective_call part = part_of(backward, backward->node->op->name);
    if (!part.comm) {
        return NULL;
    }
    switch (forward->kind) {
    case WKI_ALLREDUCE:
        return through_reduction(backward, part,
                                 forward->is_replicated ? wk_allreduce_grad(part.comm, grad) : summed(part, grad));
    case WKI_REDUCE_SCATTER:
        return through_reduction(backward, part, gathered(part, grad));
    case WKI_ALLGATHER:
        part.kind = WKI_REDUCE_SCATTER;
        return wk_reshape(wki_run_collective(part, grad, NULL, NULL), *wki_input_shape(backward, 0));
    default:
        /* Every rank's result depends on the sum, so that every rank has a part in a second backward. */
        return wk_where(wk_full(WK_NO_DIMS, part.comm->rank == forward->root, WK_BOOL, wk_device_of(grad)),
                        summed(part, grad), wk_scalar(0));
    }
}

static wk_status plan_allreduce_grad(wki_call *call) {
    wki_collective_call *c = call->attributes;
    if (!c->comm) {
        return wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
    }
    c->comm_serial = c->comm->serial;
    c->number = c->comm->checks;
    return wki_result_is(call, wk_clone(call->inputs.v[0]));
}

static wk_tensor *allreduce_grad_gradient(const wki_backward *backward, WKI_ONLY_INPUT) {
    wki_collective_call part = part_of(backward, "allreduce_grad");
    part.is_replicated = true;
    return summed(part, backward->grad);
}

wk_tensor *wk_allreduce_grad(wk_comm *comm, wk_tensor *t) {
    static const wki_op op = {
        .name = "allreduce_grad", .plan = plan_allreduce_grad, .gradient = allreduce_grad_gradient};
    return WKI_CALL(op, WKI_WITH(wki_collective_call, .comm = comm), t);
}
