/* Vector norms: of one tensor, along dimensions, and of lists. */
#include "core/ops/norms.h"

#include <math.h>
#include <wick/device.h>

#include "core/autograd/node.h"
#include "core/ops/elementwise.h"
#include "core/ops/reduce.h"

static wk_status check_norm(const wk_tensor *t, double p) {
    return isnan(p) ? wki_fail(WK_ERROR_ARGUMENT, "p is NaN") : wki_require_floating(t, "a tensor with a norm");
}

static wk_device device_of_list(wk_tensors tensors) {
    return tensors.n ? tensors.v[0]->storage->device : WK_CPU;
}

wki_array *wki_arrays_to_measure(wk_tensors tensors) {
    wki_array *arrays = wki_check_list(tensors, "the tensors") ? NULL : wki_scope_alloc(tensors.n, sizeof *arrays);
    for (size_t i = 0; arrays && i < tensors.n; i++) {
        if (!wk_device_equal(tensors.v[i]->storage->device, device_of_list(tensors))) {
            wki_fail(WK_ERROR_DEVICE, "tensors 0 and %zu are on different devices", i);
        }
        if (check_norm(tensors.v[i], 0)) {
            return NULL;
        }
        arrays[i] = wki_array_of(tensors.v[i]);
    }
    return wk_error() ? NULL : arrays;
}

wk_tensor *wki_norms(wk_tensors tensors, double p) {
    wki_array *arrays = check_norm(NULL, p) ? NULL : wki_arrays_to_measure(tensors);
    wk_tensor *norms = arrays ? wk_empty(WK_INTS((int64_t)tensors.n), WK_F64, device_of_list(tensors)) : NULL;
    if (!norms) {
        return NULL;
    }
    wki_array out = wki_array_of(norms);
    return norms->storage->backend->norms(&out, arrays, tensors.n, p) == WK_OK ? norms : NULL;
}

/* In float64, and relative to the element that dominates, so that no power overflows. */
static wk_tensor *norm_along(wk_tensor *t, const wki_reduction *r) {
    double p = r->parameter;
    if (r->count == 0) {
        return wk_full(r->shape, p < 0 ? INFINITY : 0, WK_F64, t->storage->device);
    }
    wk_tensor *zero = wk_scalar_int(0);
    if (p == 0) {
        return wk_sum_dims(wk_ne(t, zero), r->dims, true);
    }
    wk_tensor *sizes = wk_abs(wk_to_dtype(t, WK_F64));
    wk_tensor *scale = (p > 0 ? wk_amax : wk_amin)(sizes, r->dims, true);
    if (isinf(p)) {
        return scale;
    }
    scale = wk_where(wk_logical_and(wk_isfinite(scale), wk_gt(scale, zero)), scale, wk_scalar_int(1));
    wk_tensor *sum = wk_sum_dims(wk_pow_scalar_(wk_div_(sizes, scale), p), r->dims, true);
    return wk_mul(wk_pow_scalar(sum, 1 / p), scale);
}

static wk_status plan_norm(wki_call *call) {
    wk_tensor *t = call->inputs.v[0];
    const wki_reduction *r = wki_resolve_reduction(call);
    if (!r || check_norm(t, r->parameter)) {
        return wk_error();
    }
    wk_tensor *norm = wki_numel(&r->shape) == 1 ? wki_norms(call->inputs, r->parameter) : norm_along(t, r);
    return wki_result_is(call, wki_unsafe_view(wk_to_dtype(norm, t->dtype), r->shape));
}

/* sign(x) * (|x| / norm)^(p - 1), and 0 where that is singular. Those points are moved before the formula sees them, so
 * that its own gradient holds no NaN either. */
static wk_tensor *norm_derivative(wk_tensor *grad, wk_tensor *x, wk_tensor *norm, double p, wk_ints dims) {
    if (p == 0 || wk_numel(x) == 0) {
        return wk_zeros_like(x);
    }
    if (p == 1) {
        return wk_mul(grad, wk_sign(x));
    }
    if (isinf(p)) {
        return wk_mul(wki_share_among_ties(grad, wk_abs(x), norm, dims), wk_sign(x));
    }
    wk_tensor *zero = wk_scalar_int(0);
    wk_tensor *one = wk_scalar_int(1);
    wk_tensor *regular = wk_ne(norm, zero);
    wk_tensor *ratio = wk_div(x, wk_where(regular, norm, one));
    if (p != 2) {
        regular = wk_logical_and(regular, wk_ne(x, zero));
        ratio = wk_mul(wk_sign(x), wk_pow_scalar(wk_where(regular, wk_abs(ratio), one), p - 1));
    }
    return wki_masked(wk_mul(grad, ratio), regular);
}

static wk_tensor *norm_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const wki_reduction *r = b->attributes;
    return norm_derivative(wki_with_dims_kept(r, b->grad), b->in[0], wki_with_dims_kept(r, b->out[0]), r->parameter,
                           r->dims);
}
static const wki_op norm_op = {"norm", .widens = WKI_IN(0), .plan = plan_norm, .gradient = norm_gradient,
                               .saves = {WKI_IN(0) | WKI_OUT(0)}};

wk_tensor *wk_norm(wk_tensor *t, double p) {
    return WKI_CALL(norm_op, WKI_OVER(.parameter = p), t);
}
wk_tensor *wk_norm_dims(wk_tensor *t, double p, wk_ints dims, bool keepdim) {
    return WKI_CALL(norm_op, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = p), t);
}
wk_tensor *wk_norm_dims_out(wk_tensor *out, wk_tensor *t, double p, wk_ints dims, bool keepdim) {
    return WKI_CALL_OUT(norm_op, out, WKI_OVER(.dims = dims, .keepdim = keepdim, .parameter = p), t);
}

/* Each result takes the start of an 8-byte slot, so that any mix of dtypes fits one buffer. */
static wk_status plan_foreach_norm(wki_call *call) {
    static const wki_geometry single = {{0, {0}}, {0}, 0};
    size_t count = call->inputs.n;
    wk_tensor *wide = wki_norms(call->inputs, ((const wki_parameter *)call->attributes)->value);
    wk_tensor *buffer = wk_empty_like(wide);
    wki_map_job *jobs = buffer && !wki_expect_outputs(call, count) ? wki_scope_alloc(count, sizeof *jobs) : NULL;
    if (!jobs) {
        return wk_error();
    }
    for (size_t i = 0; i < count; i++) {
        wk_dtype dtype = call->inputs.v[i]->dtype;
        wki_geometry slot = {.offset = (int64_t)(i * (sizeof(double) / wk_dtype_size(dtype)))};
        if (wki_result_is(call, wki_carve(buffer, &slot, dtype))) {
            return wk_error();
        }
        wki_array source = wki_array_as(wide, &single);
        source.data = (double *)source.data + i;
        jobs[i] = wki_copy_job(wki_array_of(call->outputs[i]), source);
    }
    return call->backend->map(WKI_FORMULA_COPY, 0, jobs, count);
}

static wk_tensor *foreach_norm_gradient(const wki_backward *b, size_t input) {
    wk_tensor *x = b->saved[input];
    double p = wki_parameter_of(b);
    return b->grads[input] ? norm_derivative(b->grads[input], x, wk_norm(x, p), p, WK_NO_DIMS) : NULL;
}
static const wki_op foreach_norm_op = {"foreach_norm", WK_ALIAS_SHARED, .plan = plan_foreach_norm,
                                       .gradient = foreach_norm_gradient, .saves_every_input = true};

wk_status wk_foreach_norm(wk_tensor **norms, wk_tensors tensors, double p) {
    if (tensors.n && !norms) {
        return wk_error_set(WK_ERROR_ARGUMENT, "foreach_norm(): the array for the norms is NULL");
    }
    wk_tensors results = wki_run_many(WKI_CALL_OF(foreach_norm_op, WKI_WITH(wki_parameter, p), .inputs = tensors));
    for (size_t i = 0; i < tensors.n; i++) {
        norms[i] = i < results.n ? results.v[i] : NULL;
    }
    return wk_error();
}

wk_tensor *wki_total_norm(wk_device device, const wki_array *arrays, size_t count, const wki_measure_args *args) {
    wk_dtype dtype = WK_F32;
    for (size_t i = 0; i < count; i++) {
        dtype = arrays[i].dtype == WK_F64 ? WK_F64 : dtype;
    }
    wk_tensor *norm = check_norm(NULL, args->p) ? NULL : wk_empty(WK_NO_DIMS, dtype, device);
    if (!norm) {
        return NULL;
    }
    wki_array out = wki_array_of(norm);
    return norm->storage->backend->optimizer->measure(&out, arrays, count, args) == WK_OK ? norm : NULL;
}

wk_tensor *wk_get_total_norm(wk_tensors tensors, double p) {
    bool entered = wki_enter("get_total_norm", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    const wki_array *arrays = wki_arrays_to_measure(tensors);
    wk_tensor *total =
        arrays ? wki_total_norm(device_of_list(tensors), arrays, tensors.n, &(wki_measure_args){.p = p}) : NULL;
    total = wk_scope_end(scope, total);
    wki_leave(entered);
    return total;
}
