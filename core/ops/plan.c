/* What an op's plan calls to check its inputs and declare its results. */
#include "core/ops/op.h"

wk_status wki_require_floating(const wk_tensor *t, const char *name) {
    if (t && !wki_is_floating(t)) {
        return wki_fail(WK_ERROR_DTYPE, "%s must be floating point, not %s", name, wk_dtype_name(t->dtype));
    }
    return WK_OK;
}

wk_status wki_require_dtype(const wk_tensor *t, wk_dtype dtype, const char *name) {
    if (t && t->dtype != dtype) {
        return wki_fail(WK_ERROR_DTYPE, "%s must be %s, not %s. Convert it with wk_to_dtype.", name,
                        wk_dtype_name(dtype), wk_dtype_name(t->dtype));
    }
    return WK_OK;
}

static wk_status add_output(wki_call *call, wk_tensor *t) {
    if (!t) {
        return wk_error();
    }
    call->outputs[call->output_count++] = t;
    return WK_OK;
}

static wk_tensor *next_destination(const wki_call *call) {
    return call->output_count < call->destination_count ? call->destinations[call->output_count] : NULL;
}

static wk_status check_destination(const wki_call *call, const wk_ints *shape, wk_dtype dtype) {
    const wk_tensor *destination = next_destination(call);
    if (!wki_same_shape(wki_shape(destination), shape)) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the result has shape %s, but the destination has shape %s and is never resized",
                        wki_ints_text(*shape).text, wki_shape_text(destination).text);
    }
    if (call->variant == WKI_IN_PLACE ? !wki_can_cast(dtype, destination->dtype) : dtype != destination->dtype) {
        return wki_fail(WK_ERROR_DTYPE, "the result is %s, but the destination is %s", wk_dtype_name(dtype),
                        wk_dtype_name(destination->dtype));
    }
    return WK_OK;
}

wk_status wki_result(wki_call *call, const wki_geometry *geometry, wk_dtype dtype) {
    if (!next_destination(call)) {
        return add_output(call, wki_new(geometry, dtype, call->device));
    }
    return check_destination(call, &geometry->shape, dtype) ? wk_error() : add_output(call, next_destination(call));
}

wk_status wki_result_row_major(wki_call *call, wk_ints shape, wk_dtype dtype) {
    if (wki_check_shape(&shape)) {
        return wk_error();
    }
    wki_geometry geometry;
    wki_make_row_major(&geometry, &shape);
    return wki_result(call, &geometry, dtype);
}

wk_status wki_result_like(wki_call *call, const wk_tensor *model, wk_dtype dtype) {
    const wki_geometry *models[] = {&model->geometry};
    wki_geometry geometry;
    wki_make_dense_like(&geometry, wki_shape(model), models, 1);
    return wki_result(call, &geometry, dtype);
}

wk_status wki_result_is(wki_call *call, wk_tensor *result) {
    if (result && next_destination(call) && check_destination(call, wki_shape(result), result->dtype)) {
        return wk_error();
    }
    return add_output(call, result);
}

wk_status wki_result_view(wki_call *call, const wki_geometry *geometry) {
    /* No storage bounds the offset of an empty view, or the stride of a dimension that is never stepped along. */
    const int64_t limit = INT64_MAX / 8;
    bool in_range = geometry->offset <= limit;
    for (int d = 0; d < geometry->shape.n; d++) {
        in_range = in_range && geometry->strides[d] <= limit / (geometry->shape.v[d] ? geometry->shape.v[d] : 1);
    }
    if (!in_range) {
        return wki_fail(WK_ERROR_SHAPE, "the view's strides or offset would overflow");
    }
    bool one_of_several = call->outputs != call->named_outputs && !call->inputs.v[0]->restriction;
    wki_restriction restriction = !call->grad_enabled ? WKI_MADE_WITHOUT_GRAD
                                  : one_of_several    ? WKI_ONE_OF_SEVERAL
                                                      : WKI_UNRESTRICTED;
    return add_output(call, wki_new_view(call->inputs.v[0], geometry, restriction));
}

wk_status wki_expect_outputs(wki_call *call, size_t count) {
    call->outputs = wki_scope_alloc(count, sizeof *call->outputs);
    return wk_error();
}

wk_tensor *wki_unsafe_view(wk_tensor *t, wk_ints shape) {
    wki_geometry geometry = wki_row_major(&shape);
    return t && (t = wk_contiguous(t)) != NULL ? wki_carve(t, &geometry, t->dtype) : NULL;
}

wki_array wki_vector_array_of(const wk_tensor *t) {
    static const int64_t one[] = {1};
    wki_array array = wki_array_of(t);
    if (array.rank == 0) {
        array.rank = 1;
        array.sizes = array.strides = one;
    }
    return array;
}

wk_tensor *wki_same_gradient(const wki_backward *backward, WKI_ONLY_INPUT) {
    return backward->grad;
}

wk_tensor *wki_zero_gradient(const wki_backward *backward, size_t input) {
    return wk_zeros(*wki_input_shape(backward, input), backward->grad->dtype, wk_device_of(backward->grad));
}
