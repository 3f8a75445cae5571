/* Tensors made from nothing. They have no inputs to record, so they need no driver. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/op.h"

/* `value` is NULL to leave the elements unset. */
static wk_tensor *make(const char *name, wk_ints shape, const double *value, wk_dtype dtype, wk_device device) {
    bool entered = wki_enter(name, NULL);
    wk_tensor *t = NULL;
    if (!wk_error() && !wki_check_shape(&shape) && !wki_check_dtype(dtype) &&
        !(value && wki_check_fits(*value, dtype))) {
        t = wki_new_row_major(&shape, dtype, device);
        t = value ? wki_fill_elements(t, *value) : t;
    }
    wki_leave(entered);
    return t;
}

static wk_tensor *make_like(const char *name, const wk_tensor *model, const double *value) {
    bool entered = wki_enter(name, NULL);
    wk_tensor *t = NULL;
    if (!wki_check_argument(model, "the tensor") && !(value && wki_check_fits(*value, model->dtype))) {
        t = wki_new_like(model, model->dtype);
        t = value ? wki_fill_elements(t, *value) : t;
    }
    wki_leave(entered);
    return t;
}

static const double zero = 0, one = 1;

wk_tensor *wk_empty(wk_ints shape, wk_dtype dtype, wk_device device) {
    return make("empty", shape, NULL, dtype, device);
}
wk_tensor *wk_zeros(wk_ints shape, wk_dtype dtype, wk_device device) {
    return make("zeros", shape, &zero, dtype, device);
}
wk_tensor *wk_ones(wk_ints shape, wk_dtype dtype, wk_device device) {
    return make("ones", shape, &one, dtype, device);
}
wk_tensor *wk_full(wk_ints shape, double value, wk_dtype dtype, wk_device device) {
    return make("full", shape, &value, dtype, device);
}

wk_tensor *wk_empty_like(const wk_tensor *t) {
    return make_like("empty_like", t, NULL);
}
wk_tensor *wk_zeros_like(const wk_tensor *t) {
    return make_like("zeros_like", t, &zero);
}
wk_tensor *wk_ones_like(const wk_tensor *t) {
    return make_like("ones_like", t, &one);
}
wk_tensor *wk_full_like(const wk_tensor *t, double value) {
    return make_like("full_like", t, &value);
}

wk_tensor *wk_scalar(double value) {
    wk_tensor *t = make("scalar", WK_NO_DIMS, NULL, WK_F64, WK_CPU);
    if (t) {
        *(double *)t->storage->data = value;
        t->is_number = true;
    }
    return t;
}

wk_tensor *wk_scalar_int(int64_t value) {
    wk_tensor *t = make("scalar_int", WK_NO_DIMS, NULL, WK_I64, WK_CPU);
    if (t) {
        *(int64_t *)t->storage->data = value;
        t->is_number = true;
    }
    return t;
}

static wk_tensor *evenly_spaced(double start, double step, double last, int64_t count, wk_dtype dtype,
                                wk_device device) {
    wk_tensor *t = wk_empty(WK_INTS(count), dtype, device);
    if (!t || count == 0) {
        return t;
    }
    /* The kernel counts in float64, which holds every integer only up to 2^53. */
    if (dtype == WK_I64 && fmax(fabs(start), fabs(last)) > 0x1p53) {
        wki_fail(WK_ERROR_ARGUMENT, "int64 values beyond 2^53 would not be exact");
    }
    wki_array out = wki_array_of(t);
    if (wk_error() || wki_check_fits(start, dtype) || wki_check_fits(last, dtype) ||
        t->storage->backend->arange(&out, start, step)) {
        return NULL;
    }
    wki_geometry end = {WK_NO_DIMS, {0}, count - 1};
    return wki_fill_array(t->storage->backend, wki_array_as(t, &end), last) ? NULL : t;
}

wk_tensor *wk_arange(double start, double stop, double step, wk_dtype dtype, wk_device device) {
    bool entered = wki_enter("arange", WKI_CALLER);
    double count = ceil((stop - start) / step);
    wk_tensor *t = NULL;
    if (isfinite(step) && (stop - start) / step >= 0 && count < 0x1p62) {
        t = evenly_spaced(start, step, start + (count - 1) * step, (int64_t)count, dtype, device);
    } else {
        wki_fail(WK_ERROR_ARGUMENT, "steps of %g do not lead from %g to %g", step, start, stop);
    }
    wki_leave(entered);
    return t;
}

wk_tensor *wk_linspace(double start, double stop, int64_t count, wk_dtype dtype, wk_device device) {
    bool entered = wki_enter("linspace", WKI_CALLER);
    double step = count > 1 ? (stop - start) / (double)(count - 1) : 0;
    wk_tensor *t = evenly_spaced(start, step, count > 1 ? stop : start, count, dtype, device);
    wki_leave(entered);
    return t;
}

wk_tensor *wk_eye(int64_t rows, int64_t columns, wk_dtype dtype, wk_device device) {
    wk_tensor *t = make("eye", WK_INTS(rows, columns), &zero, dtype, device);
    if (!t) {
        return NULL;
    }
    wki_geometry diagonal = {WK_INTS(rows < columns ? rows : columns), {columns + 1}, 0};
    return wki_fill_array(t->storage->backend, wki_array_as(t, &diagonal), 1) ? NULL : t;
}
