/* Sums, and the statistics and scans made of them. */
#include "core/ops/reduce.h"

#include <math.h>

const wki_reduction *wki_resolve_reduction(wki_call *call) {
    wki_reduction *r = call->attributes;
    const wk_ints *shape = wki_shape(call->inputs.v[0]);
    r->mask = (r->dims.n ? wki_mask_of_dims(&r->dims, shape->n) : ~0U) & ((1U << shape->n) - 1);
    r->count = 1;
    r->kept_shape = *shape;
    for (int d = 0; d < shape->n; d++) {
        bool goes = r->mask & (1U << d);
        if (goes) {
            r->count *= shape->v[d];
            r->kept_shape.v[d] = 1;
        }
        if (!goes || r->keepdim) {
            r->shape.v[r->shape.n++] = r->kept_shape.v[d];
        }
    }
    return wk_error() ? NULL : r;
}

wk_status wki_run_reduction(const wki_call *call, wki_reduce_kind kind, double divisor) {
    const wki_reduction *r = call->attributes;
    wki_geometry kept = call->outputs[0]->geometry;
    for (int d = 0; !r->keepdim && d < r->kept_shape.n; d++) {
        if (r->mask & (1U << d)) {
            wki_insert_dim(&kept, d, 1, 1);
        }
    }
    wki_array out = wki_array_as(call->outputs[0], &kept);
    wki_array in = wki_array_of(call->inputs.v[0]);
    return call->backend->reduce(kind, &out, &in, r->mask, divisor);
}

wk_tensor *wki_with_dims_kept(const wki_reduction *r, wk_tensor *t) {
    return r->keepdim || r->shape.n == 0 ? t : wk_reshape(t, r->kept_shape);
}

static wk_dtype sum_dtype(const wk_tensor *t) {
    return wki_is_floating(t) ? t->dtype : WK_I64;
}

static wk_status plan_sum(wki_call *call) {
    const wki_reduction *r = wki_resolve_reduction(call);
    return r ? wki_result_row_major(call, r->shape, sum_dtype(call->inputs.v[0])) : wk_error();
}

static wk_status run_sum(const wki_call *call) {
    return wki_run_reduction(call, WKI_REDUCE_SUM, 1);
}

static wk_tensor *sum_gradient(const wki_backward *b, size_t input) {
    return wk_expand(wki_with_dims_kept(b->attributes, b->grad), *wki_input_shape(b, input));
}
static const wki_op sum_op = {"sum", .widens = WKI_IN(0), .plan = plan_sum, .run = run_sum, .gradient = sum_gradient};

wk_tensor *wk_sum(wk_tensor *t) {
    return WKI_CALL(sum_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_sum_dims(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(sum_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}
wk_tensor *wk_sum_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(sum_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

static wk_status plan_mean(wki_call *call) {
    return wki_require_floating(call->inputs.v[0], "the input") ? wk_error() : plan_sum(call);
}

static wk_status run_mean(const wki_call *call) {
    return wki_run_reduction(call, WKI_REDUCE_SUM, (double)((const wki_reduction *)call->attributes)->count);
}

static wk_tensor *mean_gradient(const wki_backward *b, size_t input) {
    const wki_reduction *r = b->attributes;
    return wk_expand(wki_with_dims_kept(r, wk_div_scalar(b->grad, (double)r->count)), *wki_input_shape(b, input));
}
static const wki_op mean_op = {"mean", .plan = plan_mean, .run = run_mean, .gradient = mean_gradient};

wk_tensor *wk_mean(wk_tensor *t) {
    return WKI_CALL(mean_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_mean_dims(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(mean_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}
wk_tensor *wk_mean_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(mean_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

/* In at least float32. Centring twice removes what rounding the first mean left behind. */
static wk_tensor *variance(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    const wki_reduction *r = wki_require_floating(t, "the input") ? NULL : wki_resolve_reduction(call);
    if (!r) {
        return NULL;
    }
    t = wk_to_dtype(t, wki_compute_dtype(t->dtype));
    t = wk_sub(t, wk_mean_dims(wk_detach(t), r->dims, true));
    t = wk_sub(t, wk_mean_dims(t, r->dims, true));
    double count = (double)r->count;
    return wk_mul_scalar(wk_mean_dims(wk_mul(t, t), r->dims, r->keepdim), count / fmax(count - r->parameter, 0));
}

static wk_status plan_var(wki_call *call) {
    return wki_result_is(call, wk_to_dtype(variance(call), call->inputs.v[0]->dtype));
}
static const wki_op var_op = {"var", .plan = plan_var, .is_composed = true};

wk_tensor *wk_var(wk_tensor *t, double correction) {
    return WKI_CALL(var_op, WKI_OVER(.parameter = correction), t);
}
wk_tensor *wk_var_dims(wk_tensor *t, double correction, wk_ints dims, bool keepdim) {
    return WKI_CALL(var_op, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = correction), t);
}
wk_tensor *wk_var_dims_out(wk_tensor *out, wk_tensor *t, double correction, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(var_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = correction), t);
}

/* Where all values are equal the gradient is 0, so the square root must not see that point. */
static wk_status plan_std(wki_call *call) {
    wk_tensor *var = variance(call);
    wk_tensor *flat = wk_eq(var, wk_scalar_int(0));
    wk_tensor *std = wk_where(flat, wk_scalar_int(0), wk_sqrt(wk_where(flat, wk_scalar_int(1), var)));
    return wki_result_is(call, wk_to_dtype(std, call->inputs.v[0]->dtype));
}
static const wki_op std_op = {"std", .plan = plan_std, .is_composed = true};

wk_tensor *wk_std(wk_tensor *t, double correction) {
    return WKI_CALL(std_op, WKI_OVER(.parameter = correction), t);
}
wk_tensor *wk_std_dims(wk_tensor *t, double correction, wk_ints dims, bool keepdim) {
    return WKI_CALL(std_op, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = correction), t);
}
wk_tensor *wk_std_dims_out(wk_tensor *out, wk_tensor *t, double correction, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(std_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = correction), t);
}

/* Shifting by the largest value keeps exp from overflowing. The shift is a constant to the gradient, which is then
 * exp(x - shift) over its sum, and accurate however large x is. */
static wk_status plan_logsumexp(wki_call *call) {
    const wki_reduction *r = wki_resolve_reduction(call);
    if (!r) {
        return wk_error();
    }
    wk_tensor *t = call->inputs.v[0];
    wk_dtype dtype = wki_is_floating(t) ? t->dtype : WK_F32;
    t = wk_to_dtype(t, wki_compute_dtype(dtype));
    wk_tensor *shift = r->count ? wk_amax(wk_detach(t), r->dims, true) : wk_zeros(r->kept_shape, WK_F32, call->device);
    shift = wk_where(wk_isfinite(shift), shift, wk_scalar_int(0));
    wk_tensor *sum = wk_sum_dims(wk_exp(wk_sub(t, shift)), r->dims, r->keepdim);
    return wki_result_is(call, wk_to_dtype(wk_add(wk_log(sum), wk_reshape(shift, r->shape)), dtype));
}
static const wki_op logsumexp_op = {"logsumexp", .widens = WKI_IN(0), .plan = plan_logsumexp, .is_composed = true};

wk_tensor *wk_logsumexp(wk_tensor *t) {
    return WKI_CALL(logsumexp_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_logsumexp_dims(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(logsumexp_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}
wk_tensor *wk_logsumexp_dims_out(wk_tensor *out, wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(logsumexp_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

static wk_tensor *count_is_zero(wk_tensor *marks, const wki_reduction *r) {
    return wk_logical_not(wk_sum_dims(marks, r->dims, r->keepdim));
}

static wk_status plan_all(wki_call *call) {
    return wki_result_is(call, count_is_zero(wk_logical_not(call->inputs.v[0]), call->attributes));
}
static const wki_op all_op = {"all", .plan = plan_all, .is_composed = true};

wk_tensor *wk_all(wk_tensor *t) {
    return WKI_CALL(all_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_all_dims(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(all_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

static wk_status plan_any(wki_call *call) {
    return wki_result_is(call,
                         wk_logical_not_(count_is_zero(wk_to_dtype(call->inputs.v[0], WK_BOOL), call->attributes)));
}
static const wki_op any_op = {"any", .plan = plan_any, .is_composed = true};

wk_tensor *wk_any(wk_tensor *t) {
    return WKI_CALL(any_op, WKI_OVER_ALL, t);
}
wk_tensor *wk_any_dims(wk_tensor *t, wk_ints dims, bool keepdim) {
    return WKI_CALL(any_op, WKI_OVER(.dims = dims, .keepdim = keepdim), t);
}

typedef struct {
    int dim;
    bool reverse;
} scan_attributes;

static wk_status plan_cumsum(wki_call *call) {
    scan_attributes *a = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    wk_dtype dtype = call->variant == WKI_IN_PLACE ? t->dtype : sum_dtype(t);
    return wki_wrap_dim(a->dim, wki_rank(t), &a->dim) ? wk_error() : wki_result_row_major(call, *wki_shape(t), dtype);
}

static wk_status run_cumsum(const wki_call *call) {
    const scan_attributes *a = call->attributes;
    wki_array out = wki_vector_array_of(call->outputs[0]);
    wki_array in = wki_vector_array_of(call->inputs.v[0]);
    return call->backend->cumsum(&out, &in, a->dim, a->reverse);
}

static wk_tensor *cumsum_gradient(const wki_backward *b, size_t input);
static const wki_op cumsum_op = {"cumsum", .widens = WKI_IN(0), .plan = plan_cumsum, .run = run_cumsum,
                                 .gradient = cumsum_gradient};

static wk_tensor *cumsum_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const scan_attributes *a = b->attributes;
    return WKI_CALL(cumsum_op, WKI_WITH(scan_attributes, a->dim, !a->reverse), b->grad);
}

wk_tensor *wk_cumsum(wk_tensor *t, int dim) {
    return WKI_CALL(cumsum_op, WKI_WITH(scan_attributes, dim, false), t);
}
wk_tensor *wk_cumsum_(wk_tensor *self, int dim) {
    return WKI_CALL_(cumsum_op, WKI_WITH(scan_attributes, dim, false), self);
}
wk_tensor *wk_cumsum_out(wk_tensor *out, wk_tensor *t, int dim) {
    return WKI_CALL_OUT(cumsum_op, out, WKI_WITH(scan_attributes, dim, false), t);
}
