/* Resizing, one spatial dimension after another. */
#include "core/ops/interpolate.h"

#include <math.h>

#include "core/ops/op.h"

enum { FIRST_SPATIAL = 2, MAX_SPATIAL = 3 };

typedef struct {
    wk_ints size;
    wk_interpolation mode;
    bool align_corners;
} resizing;

wk_status wki_check_interpolation(wk_ints sizes, wk_interpolation mode, bool align_corners) {
    if ((unsigned)mode > WK_INTERPOLATE_LINEAR) {
        return wki_fail(WK_ERROR_ARGUMENT, "%d is not a wk_interpolation", (int)mode);
    }
    if (align_corners && mode != WK_INTERPOLATE_LINEAR) {
        return wki_fail(WK_ERROR_ARGUMENT, "align_corners goes with WK_INTERPOLATE_LINEAR only");
    }
    if (sizes.n < 1 || sizes.n > MAX_SPATIAL) {
        return wki_fail(WK_ERROR_ARGUMENT, "it takes one to %d numbers, not %d", MAX_SPATIAL, sizes.n);
    }
    for (int i = 0; i < sizes.n; i++) {
        if (sizes.v[i] < 1) {
            return wki_fail(WK_ERROR_ARGUMENT, "%s must be positive", wki_ints_text(sizes).text);
        }
    }
    return WK_OK;
}

/* Where in the input each of `count` results lies. A product that is exact, and then one division, put a position that
 * should be whole on its number and not just below it. */
static wk_tensor *positions(const resizing *a, double size, double count, wk_device device) {
    wk_tensor *i = wk_arange(0, count, 1, WK_F64, device);
    if (a->mode == WK_INTERPOLATE_NEAREST) {
        return wk_div_scalar_(wk_mul_scalar_(i, size), count);
    }
    if (a->align_corners) {
        return wk_div_scalar_(wk_mul_scalar_(i, size - 1), fmax(count - 1, 1));
    }
    return wk_relu_(wk_sub_scalar_(wk_div_scalar_(wk_mul_scalar_(wk_add_scalar_(i, 0.5), size), count), 0.5));
}

static wk_tensor *resize_along(wk_tensor *x, int dim, int64_t count, const resizing *a) {
    int64_t size = wk_size(x, dim);
    wk_tensor *position = positions(a, (double)size, (double)count, wk_device_of(x));
    wk_tensor *below = wk_to_dtype(position, WK_I64);
    if (a->mode == WK_INTERPOLATE_NEAREST) {
        return wk_index_select(x, dim, below);
    }
    wk_tensor *above = wk_minimum(wk_add_scalar(below, 1), wk_scalar_int(size - 1));
    wk_tensor *weight = wk_to_dtype(wk_sub(position, below), wk_dtype_of(x));
    for (int d = dim + 1; d < wk_dim(x); d++) {
        weight = wk_unsqueeze(weight, -1);
    }
    return wk_lerp(wk_index_select(x, dim, below), wk_index_select(x, dim, above), weight);
}

static wk_status plan_interpolate(wki_call *call) {
    const resizing *a = call->attributes;
    wk_tensor *x = call->inputs.v[0];
    const wk_ints *shape = wki_shape(x);
    wk_dtype dtype = x->dtype;
    int spatial = shape->n - FIRST_SPATIAL;
    if (wki_check_interpolation(a->size, a->mode, a->align_corners)) {
        return wk_error();
    }
    bool fits = spatial >= 1 && spatial <= MAX_SPATIAL && (a->size.n == 1 || a->size.n == spatial);
    for (int d = 1; d < shape->n; d++) {
        fits = fits && shape->v[d] > 0;
    }
    if (!fits) {
        return wki_fail(WK_ERROR_SHAPE, "shape %s is not [N, C, ...] with values to resize to %s",
                        wki_shape_text(x).text, wki_ints_text(a->size).text);
    }
    if (a->mode == WK_INTERPOLATE_LINEAR && wki_require_floating(x, "the input")) {
        return wk_error();
    }
    x = wk_to_dtype(x, wki_is_floating(x) ? wki_compute_dtype(dtype) : dtype);
    for (int i = 0; i < spatial; i++) {
        x = resize_along(x, FIRST_SPATIAL + i, a->size.v[a->size.n == 1 ? 0 : i], a);
    }
    return wki_result_is(call, wk_to_dtype(x, dtype));
}
static const wki_op interpolate_op = {"interpolate", .plan = plan_interpolate, .is_composed = true};

wk_tensor *wk_interpolate(wk_tensor *x, wk_ints size, wk_interpolation mode, bool align_corners) {
    return WKI_CALL(interpolate_op, WKI_WITH(resizing, size, mode, align_corners), x);
}
