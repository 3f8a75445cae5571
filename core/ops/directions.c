/* Vectors scaled to unit length, and the cosine of the angle between two. */
#include <wick/normalization.h>

#include "core/ops/op.h"

typedef struct {
    double p, eps;
    int dim;
} direction;

/* In at least float32. */
static wk_tensor *unit_vectors(wk_tensor *t, wk_dtype dtype, const direction *a) {
    if (!(a->eps >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "eps must be 0 or more, not %g", a->eps);
    }
    t = wk_to_dtype(t, wki_compute_dtype(dtype));
    return wk_div(t, wk_clamp(wk_norm_dims(t, a->p, WK_INTS(a->dim), true), wk_scalar(a->eps), NULL));
}

static wk_status plan_normalize(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    wki_require_floating(t, "the input");
    return wki_result_is(call, wk_to_dtype(unit_vectors(t, t->dtype, call->attributes), t->dtype));
}
static const wki_op normalize_op = {"normalize", .widens = WKI_IN(0), .plan = plan_normalize, .is_composed = true};

wk_tensor *wk_normalize(wk_tensor *t, double p, int dim, double eps) {
    return WKI_CALL(normalize_op, WKI_WITH(direction, p, eps, dim), t);
}

static wk_status plan_cosine_similarity(wki_call *call) {
    const direction *a = call->attributes;
    wk_tensor *x = call->inputs.v[0];
    wk_tensor *y = call->inputs.v[1];
    wk_ints shape = *wki_shape(x);
    if (wki_require_floating(x, "the first input") || wki_require_dtype(y, x->dtype, "the second input") ||
        wki_broadcast(&shape, wki_shape(y))) {
        return wk_error();
    }
    wk_dtype dtype = x->dtype;
    x = unit_vectors(wk_expand(x, shape), dtype, a);
    y = unit_vectors(wk_expand(y, shape), dtype, a);
    return wki_result_is(call, wk_to_dtype(wk_sum_dims(wk_mul(x, y), WK_INTS(a->dim), false), dtype));
}
static const wki_op cosine_similarity_op = {"cosine_similarity", .widens = WKI_IN(0) | WKI_IN(1),
                                            .plan = plan_cosine_similarity, .is_composed = true};

wk_tensor *wk_cosine_similarity(wk_tensor *a, wk_tensor *b, int dim, double eps) {
    return WKI_CALL(cosine_similarity_op, WKI_WITH(direction, 2, eps, dim), a, b);
}
