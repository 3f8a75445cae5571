/* Broadcasting, promotion and the kernel call for every element-wise op. */
#include "core/ops/elementwise.h"

static const wki_elementwise *detail_of(const wki_call *call) {
    return call->op->detail;
}

static wk_dtype common_dtype(const wki_call *call) {
    wki_dtype_rule rule = detail_of(call)->rule;
    size_t first = rule == WKI_SELECT ? 1 : 0;
    wk_dtype dtype = wki_result_dtype(call->inputs.v + first, call->inputs.n - first);
    return rule == WKI_TO_FLOAT && !wk_dtype_is_floating_point(dtype) ? WK_F32 : dtype;
}

static wk_status plan_assignment(wki_call *call) {
    const wk_tensor *self = call->inputs.v[0];
    const wk_tensor *source = call->inputs.v[1];
    if (!wki_broadcasts_to(wki_shape(source), wki_shape(self))) {
        return wki_fail(WK_ERROR_SHAPE, "a source of shape %s does not broadcast to the destination's shape %s",
                        wki_shape_text(source).text, wki_shape_text(self).text);
    }
    return wki_result(call, &self->geometry, self->dtype);
}

wk_status wki_plan_elementwise(wki_call *call) {
    wki_dtype_rule rule = detail_of(call)->rule;
    if (rule == WKI_ASSIGN) {
        return plan_assignment(call);
    }
    wk_dtype dtype = common_dtype(call);
    if ((rule == WKI_NOT_BOOL && dtype == WK_BOOL) || (rule == WKI_FLOAT_ONLY && !wk_dtype_is_floating_point(dtype))) {
        return wki_fail(WK_ERROR_DTYPE, "it does not take %s tensors. Convert them with wk_to_dtype.",
                        wk_dtype_name(dtype));
    }
    if (rule == WKI_SELECT && wki_require_dtype(call->inputs.v[0], WK_BOOL, "the condition")) {
        return wk_error();
    }
    wk_ints shape = WK_NO_DIMS;
    const wki_geometry *models[WKI_MAP_MAX_INPUTS];
    size_t model_count = 0;
    for (size_t i = 0; i < call->inputs.n; i++) {
        const wk_tensor *t = call->inputs.v[i];
        if (t && wki_broadcast(&shape, wki_shape(t))) {
            return wk_error();
        }
        if (t) {
            models[model_count++] = &t->geometry;
        }
    }
    if (wki_check_shape(&shape)) {
        return wk_error();
    }
    wki_geometry geometry;
    wki_make_dense_like(&geometry, &shape, models, model_count);
    return wki_result(call, &geometry, rule == WKI_TO_BOOL ? WK_BOOL : dtype);
}

wki_map_job wki_elementwise_job(const wki_call *call) {
    wki_array out = wki_array_of(call->outputs[0]);
    if (detail_of(call)->rule == WKI_ASSIGN) {
        return wki_copy_job(out, wki_array_of(call->inputs.v[1]));
    }
    wki_map_job job = {.out = out, .compute = wki_compute_dtype(common_dtype(call))};
    for (size_t i = 0, count = 0; i < call->inputs.n; i++) {
        if (call->inputs.v[i]) {
            job.in[count++] = wki_array_of(call->inputs.v[i]);
        }
    }
    return job;
}

wk_status wki_run_elementwise(const wki_call *call) {
    wki_map_job job = wki_elementwise_job(call);
    const wki_parameter *parameter = call->attributes;
    return call->backend->map(detail_of(call)->formula, parameter ? parameter->value : 0, &job, 1);
}

wk_tensor *wki_operand(const wki_backward *backward, size_t input) {
    wk_tensor *t = backward->in[input];
    if (t->is_number) {
        return wki_copy_elements(wk_empty(WK_NO_DIMS, backward->grad->dtype, wk_device_of(backward->grad)), t);
    }
    return wk_to_dtype(t, backward->grad->dtype);
}

wk_tensor *wki_masked(wk_tensor *grad, wk_tensor *mask) {
    return wk_where(mask, grad, wk_scalar_int(0));
}

double wki_parameter_of(const wki_backward *backward) {
    return ((const wki_parameter *)backward->attributes)->value;
}

double wki_number_value(const wk_tensor *number) {
    const void *data = wki_array_of(number).data;
    return number->dtype == WK_F64 ? *(const double *)data : (double)*(const int64_t *)data;
}
