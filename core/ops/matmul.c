/* Matrix products. A result is allocated in its final shape, and only the kernel sees it folded, so it is never a
 * view. */
#include <math.h>

#include "core/ops/op.h"

enum { EVERY_OPERAND = WKI_IN(0) | WKI_IN(1) | WKI_IN(2) };

/* An operand as the kernel will see it. */
typedef struct {
    const wk_tensor *tensor;
    wki_geometry geometry;
} operand;

/* A copy for `multiply` to change, which lasts to the end of the block. */
#define OPERAND_OF(t) (&(operand){t, (t)->geometry})

static wk_ints folded_shape(const wk_ints *shape) {
    int64_t rows = 1;
    for (int d = 0; d < shape->n - 1; d++) {
        rows *= shape->v[d];
    }
    return WK_INTS(rows, shape->v[shape->n - 1]);
}

/* [..., M, K] times one matrix is one product of all the rows. If the left side's strides do not allow that, copying it
 * costs less than many small products would. */
static wk_status fold(operand *out, operand *a) {
    wk_ints out_shape = folded_shape(&out->geometry.shape);
    wk_ints a_shape = folded_shape(&a->geometry.shape);
    if (wki_try_view(&out->geometry, &out_shape, &out->geometry) &&
        !wki_try_view(&a->geometry, &a_shape, &a->geometry)) {
        const wk_tensor *t = a->tensor;
        a->tensor = wki_copy_elements(wki_new_row_major(wki_shape(t), t->dtype, t->storage->device), t);
        a->geometry = wki_row_major(&a_shape);
    }
    return wk_error();
}

/* out = alpha * a b + beta * addend. Vectors become matrices, and the leading dimensions are folded or lined up. */
static wk_status multiply(const wk_tensor *result, operand *a, operand *b, const wk_tensor *addend, double beta,
                          double alpha) {
    operand *out = OPERAND_OF(result);
    if (b->geometry.shape.n == 1) {
        wki_insert_dim(&b->geometry, 1, 1, 1);
        wki_insert_dim(&out->geometry, out->geometry.shape.n, 1, 1);
    }
    if (a->geometry.shape.n == 1) {
        wki_insert_dim(&a->geometry, 0, 1, 1);
        wki_insert_dim(&out->geometry, out->geometry.shape.n - 1, 1, 1);
    }
    if (a->geometry.shape.n > 2 && b->geometry.shape.n == 2 && fold(out, a)) {
        return wk_error();
    }
    while (a->geometry.shape.n < out->geometry.shape.n) {
        wki_insert_dim(&a->geometry, 0, 1, 0);
    }
    while (b->geometry.shape.n < out->geometry.shape.n) {
        wki_insert_dim(&b->geometry, 0, 1, 0);
    }
    wki_matmul_args args = {.out = wki_array_as(out->tensor, &out->geometry),
                            .a = wki_array_as(a->tensor, &a->geometry),
                            .b = wki_array_as(b->tensor, &b->geometry),
                            .addend = wki_array_of(addend),
                            .alpha = alpha,
                            .beta = beta};
    return result->storage->backend->matmul(&args);
}

static wk_status check_dtypes(wk_tensors operands) {
    for (size_t i = 0; i < operands.n; i++) {
        const wk_tensor *t = operands.v[i];
        if (t && (t->dtype != operands.v[0]->dtype || t->dtype == WK_BOOL)) {
            return wki_fail(WK_ERROR_DTYPE,
                            "the operands need one dtype that is not bool, but are %s and %s. Use wk_to_dtype.",
                            wk_dtype_name(operands.v[0]->dtype), wk_dtype_name(t->dtype));
        }
    }
    return WK_OK;
}

static wk_status product_shape(const wk_ints *a, const wk_ints *b, wk_ints *result) {
    *result = WK_NO_DIMS;
    if (a->n == 0 || b->n == 0 || a->v[a->n - 1] != b->v[b->n == 1 ? 0 : b->n - 2]) {
        return wki_fail(WK_ERROR_SHAPE, "shapes %s and %s cannot be multiplied: %s", wki_ints_text(*a).text,
                        wki_ints_text(*b).text, a->n && b->n ? "the inner sizes differ" : "one has rank 0");
    }
    wk_ints b_batch = *b;
    b_batch.n = b->n > 2 ? b->n - 2 : 0;
    *result = *a;
    result->n = a->n > 2 ? a->n - 2 : 0;
    if (wki_broadcast(result, &b_batch)) {
        return wk_error();
    }
    if (a->n > 1) {
        result->v[result->n++] = a->v[a->n - 2];
    }
    if (b->n > 1) {
        result->v[result->n++] = b->v[b->n - 1];
    }
    return WK_OK;
}

static wk_tensor *transposed(wk_tensor *t) {
    return wk_transpose(t, -2, -1);
}

static wk_tensor *folded(wk_tensor *t) {
    return !t || wki_rank(t) == 2 ? t : wk_reshape(t, folded_shape(wki_shape(t)));
}

static wk_status plan_matmul(wki_call *call) {
    const wk_tensor *a = call->inputs.v[0];
    wk_ints shape;
    if (check_dtypes(call->inputs) || product_shape(wki_shape(a), wki_shape(call->inputs.v[1]), &shape)) {
        return wk_error();
    }
    return wki_result_row_major(call, shape, a->dtype);
}

static wk_status run_matmul(const wki_call *call) {
    return multiply(call->outputs[0], OPERAND_OF(call->inputs.v[0]), OPERAND_OF(call->inputs.v[1]), NULL, 0, 1);
}

static wk_tensor *matmul_gradient(const wki_backward *b, size_t input) {
    int a_rank = wki_input_shape(b, 0)->n;
    int b_rank = wki_input_shape(b, 1)->n;
    wk_tensor *grad = b_rank == 1 ? wk_unsqueeze(b->grad, -1) : b->grad;
    grad = a_rank == 1 ? wk_unsqueeze(grad, -2) : grad;
    if (input == 0) {
        return wk_matmul(grad, b_rank == 1 ? wk_unsqueeze(b->in[1], 0) : transposed(b->in[1]));
    }
    wk_tensor *a = a_rank == 1 ? wk_unsqueeze(b->in[0], 0) : b->in[0];
    wk_tensor *result = b_rank <= 2 ? wk_matmul(transposed(folded(a)), folded(grad)) : wk_matmul(transposed(a), grad);
    return b_rank == 1 ? wk_squeeze(result, -1) : result;
}
static const wki_op matmul_op = {"matmul",
                                 .plan = plan_matmul,
                                 .run = run_matmul,
                                 .gradient = matmul_gradient,
                                 .saves = {WKI_IN(1), WKI_IN(0)},
                                 .lowers = EVERY_OPERAND};

wk_tensor *wk_matmul(wk_tensor *a, wk_tensor *b) {
    return WKI_CALL(matmul_op, WKI_NO_ATTRIBUTES, a, b);
}
wk_tensor *wk_matmul_out(wk_tensor *out, wk_tensor *a, wk_tensor *b) {
    return WKI_CALL_OUT(matmul_op, out, WKI_NO_ATTRIBUTES, a, b);
}

typedef struct {
    double beta, alpha;
} addmm_attributes;

static wk_status plan_addmm(wki_call *call) {
    const addmm_attributes *scales = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    const wk_tensor *a = call->inputs.v[1];
    const wk_tensor *b = call->inputs.v[2];
    wk_ints shape;
    if (check_dtypes(call->inputs) || product_shape(wki_shape(a), wki_shape(b), &shape)) {
        return wk_error();
    }
    if (wki_rank(a) != 2 || wki_rank(b) != 2 || !wki_broadcasts_to(wki_shape(t), &shape)) {
        return wki_fail(WK_ERROR_SHAPE,
                        "it needs two matrices and an addend that fits their product, not %s, %s and %s",
                        wki_shape_text(a).text, wki_shape_text(b).text, wki_shape_text(t).text);
    }
    if (!wki_is_floating(t) && (scales->beta != trunc(scales->beta) || scales->alpha != trunc(scales->alpha) ||
                                fmax(fabs(scales->beta), fabs(scales->alpha)) >= 0x1p63)) {
        return wki_fail(WK_ERROR_DTYPE, "integer tensors need a whole beta and alpha, not %g and %g", scales->beta,
                        scales->alpha);
    }
    return wki_result_row_major(call, shape, t->dtype);
}

static wk_status run_addmm(const wki_call *call) {
    const addmm_attributes *scales = call->attributes;
    return multiply(call->outputs[0], OPERAND_OF(call->inputs.v[1]), OPERAND_OF(call->inputs.v[2]),
                    scales->beta == 0 ? NULL : call->inputs.v[0], scales->beta, scales->alpha);
}

static wk_tensor *addmm_gradient(const wki_backward *b, size_t input) {
    const addmm_attributes *scales = b->attributes;
    double scale = input == 0 ? scales->beta : scales->alpha;
    wk_tensor *grad = scale == 1 ? b->grad : wk_mul_scalar(b->grad, scale);
    return input == 0   ? grad
           : input == 1 ? wk_matmul(grad, transposed(b->in[2]))
                        : wk_matmul(transposed(b->in[1]), grad);
}
static const wki_op addmm_op = {"addmm",
                                .same_as_out = WKI_IN(0),
                                .plan = plan_addmm,
                                .run = run_addmm,
                                .gradient = addmm_gradient,
                                .saves = {0, WKI_IN(2), WKI_IN(1)},
                                .lowers = EVERY_OPERAND};

wk_tensor *wk_addmm(wk_tensor *t, wk_tensor *a, wk_tensor *b, double beta, double alpha) {
    return WKI_CALL(addmm_op, WKI_WITH(addmm_attributes, beta, alpha), t, a, b);
}
wk_tensor *wk_addmm_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double beta, double alpha) {
    return WKI_CALL_(addmm_op, WKI_WITH(addmm_attributes, beta, alpha), self, a, b);
}
wk_tensor *wk_addmm_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double beta, double alpha) {
    return WKI_CALL_OUT(addmm_op, out, WKI_WITH(addmm_attributes, beta, alpha), t, a, b);
}

static wk_status plan_linear(wki_call *call) {
    const wk_tensor *x = call->inputs.v[0];
    const wk_tensor *weight = call->inputs.v[1];
    const wk_tensor *bias = call->inputs.v[2];
    wk_ints shape = *wki_shape(x);
    if (check_dtypes(call->inputs)) {
        return wk_error();
    }
    if (shape.n == 0 || wki_rank(weight) != 2 || shape.v[shape.n - 1] != wki_shape(weight)->v[1]) {
        return wki_fail(WK_ERROR_SHAPE,
                        "an input of shape %s does not fit a weight of shape %s: they must be [..., in] and [out, in]",
                        wki_shape_text(x).text, wki_shape_text(weight).text);
    }
    shape.v[shape.n - 1] = wki_shape(weight)->v[0];
    if (bias && !wki_broadcasts_to(wki_shape(bias), &WK_INTS(wki_shape(weight)->v[0]))) {
        return wki_fail(WK_ERROR_SHAPE, "a bias of shape %s does not fit a weight of shape %s",
                        wki_shape_text(bias).text, wki_shape_text(weight).text);
    }
    return wki_result_row_major(call, shape, x->dtype);
}

static wk_status run_linear(const wki_call *call) {
    operand *weight = OPERAND_OF(call->inputs.v[1]);
    wki_swap_dims(&weight->geometry, 0, 1);
    return multiply(call->outputs[0], OPERAND_OF(call->inputs.v[0]), weight, call->inputs.v[2], 1, 1);
}

/* Where nothing is recorded, a product of two matrices needs no view and no call of its own. */
static wk_tensor *unrecorded_linear_gradient(const wki_backward *b, size_t input) {
    operand *grad = OPERAND_OF(b->grad);
    if (input == 1) {
        wki_swap_dims(&grad->geometry, 0, 1);
    }
    wk_tensor *result = wki_new_row_major(wki_input_shape(b, input), b->grad->dtype, b->grad->storage->device);
    return result && multiply(result, grad, OPERAND_OF(b->in[1 - input]), NULL, 0, 1) == WK_OK ? result : NULL;
}

static wk_tensor *linear_gradient(const wki_backward *b, size_t input) {
    if (input < 2 && !b->recording && wki_rank(b->grad) == 2) {
        return unrecorded_linear_gradient(b, input);
    }
    return input == 0   ? wk_matmul(b->grad, b->in[1])
           : input == 1 ? wk_matmul(transposed(folded(b->grad)), folded(b->in[0]))
                        : b->grad;
}
static const wki_op linear_op = {"linear",
                                 .optional = WKI_IN(2),
                                 .plan = plan_linear,
                                 .run = run_linear,
                                 .gradient = linear_gradient,
                                 .saves = {WKI_IN(1), WKI_IN(0)},
                                 .lowers = EVERY_OPERAND};

wk_tensor *wk_linear(wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
    return WKI_CALL(linear_op, WKI_NO_ATTRIBUTES, x, weight, bias);
}
wk_tensor *wk_linear_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
    return WKI_CALL_OUT(linear_op, out, WKI_NO_ATTRIBUTES, x, weight, bias);
}
