/* softmax and log_softmax. */
#include "core/ops/op.h"

typedef struct {
    int dim;
    bool logarithm;
} softmax_attributes;

static wk_status plan_softmax(wki_call *call) {
    softmax_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    if (wki_require_floating(t, "the input") || wki_wrap_dim(a->dim, wki_rank(t), &a->dim)) {
        return wk_error();
    }
    return wki_result_row_major(call, *wki_shape(t), t->dtype);
}

static wk_status run_softmax(const wki_call *call) {
    const softmax_attributes *a = call->attributes;
    wki_array out = wki_vector_array_of(call->outputs[0]);
    wki_array in = wki_vector_array_of(call->inputs.v[0]);
    return call->backend->softmax(&out, &in, a->dim, a->logarithm);
}

static wk_tensor *softmax_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const softmax_attributes *a = b->attributes;
    wk_tensor *y = b->out[0];
    if (b->recording && a->logarithm) {
        return wk_sub(b->grad, wk_mul(wk_exp(y), wk_sum_dims(b->grad, WK_INTS(a->dim), true)));
    }
    if (b->recording) {
        return wk_mul(y, wk_sub(b->grad, wk_sum_dims(wk_mul(b->grad, y), WK_INTS(a->dim), true)));
    }
    wk_tensor *result = wki_new_like(y, y->dtype);
    if (result) {
        wki_array out = wki_vector_array_of(result);
        wki_array grad = wki_vector_array_of(b->grad);
        wki_array forward = wki_vector_array_of(y);
        y->storage->backend->softmax_backward(&out, &grad, &forward, a->dim, a->logarithm);
    }
    return wk_error() ? NULL : result;
}

#define SOFTMAX \
    .widens = WKI_IN(0), .plan = plan_softmax, .run = run_softmax, .gradient = softmax_gradient, .saves = {WKI_OUT(0)}
static const wki_op softmax_op = {"softmax", SOFTMAX};
static const wki_op log_softmax_op = {"log_softmax", SOFTMAX};

wk_tensor *wk_softmax(wk_tensor *t, int dim) {
    return WKI_CALL(softmax_op, WKI_WITH(softmax_attributes, dim, false), t);
}
wk_tensor *wk_softmax_out(wk_tensor *out, wk_tensor *t, int dim) {
    return WKI_CALL_OUT(softmax_op, out, WKI_WITH(softmax_attributes, dim, false), t);
}
wk_tensor *wk_log_softmax(wk_tensor *t, int dim) {
    return WKI_CALL(log_softmax_op, WKI_WITH(softmax_attributes, dim, true), t);
}
wk_tensor *wk_log_softmax_out(wk_tensor *out, wk_tensor *t, int dim) {
    return WKI_CALL_OUT(log_softmax_op, out, WKI_WITH(softmax_attributes, dim, true), t);
}
