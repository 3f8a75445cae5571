/* The two tensor-parallel layers, on one custom function: x times the transposed weight. */
#include "tensor_parallel/linear.h"

/* wk_matmul folds x's leading dimensions into one product, and its result is never a view. A view from a custom
 * function could not be written in place. */
static wk_status forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    outputs[0] = wk_matmul(inputs.v[0], wk_transpose(inputs.v[1], 0, 1));
    return wk_context_save(context, inputs);
}

static wk_tensor *as_rows(wk_tensor *t) {
    return wk_reshape(t, WK_INTS(-1, wk_size(t, -1)));
}

/* The gradient of a shared input is reduced while that of the weight is computed. */
static wk_status backward(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    wk_comm *sharers = *(wk_comm **)wk_context_data(context);
    wk_tensor *x = wk_context_saved(context, 0), *weight = wk_context_saved(context, 1), *grad = grads.v[0];
    wk_work *work = NULL;
    if (wk_context_needs_grad(context, 0)) {
        input_grads[0] = wk_matmul(grad, weight);
        work = sharers ? wk_allreduce_async_(sharers, input_grads[0], WK_REDUCE_SUM) : NULL;
    }
    if (wk_context_needs_grad(context, 1)) {
        input_grads[1] = wk_matmul(wk_transpose(as_rows(grad), 0, 1), as_rows(x));
    }
    return work ? wk_work_wait(work) : wk_error();
}

/* `sharers` are the ranks that hold the same x, or NULL. */
static wk_tensor *product(wk_comm *sharers, wk_tensor *x, wk_tensor *weight) {
    wk_function function = WK_FUNCTION_DEFAULTS;
    function.name = "parallel_linear";
    function.forward = forward;
    function.backward = backward;
    wk_tensors outputs = wk_function_apply(&function, WK_TENSORS(x, weight), &sharers, sizeof sharers);
    return outputs.n ? outputs.v[0] : NULL;
}

wk_tensor *column_parallel_linear(wk_comm *comm, wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
    return wk_add_(product(comm, x, weight), bias);
}

wk_tensor *row_parallel_linear(wk_comm *comm, wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
    return wk_add_(wk_allreduce_replicated_(comm, product(NULL, x, weight), WK_REDUCE_SUM), bias);
}
