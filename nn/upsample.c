/* The Upsample layer. */
#include <wick/layers/upsample.h>
#include <wick/tensor.h>

#include "core/ops/interpolate.h"
#include "nn/module.h"

typedef struct {
    wk_ints factors;
    wk_interpolation mode;
    bool align_corners;
} upsampling;

static wk_tensor *upsample_forward(wk_module *self, wk_tensor *x) {
    const upsampling *u = wk_module_data(self);
    wk_ints shape = wk_shape(x);
    wk_ints size = {shape.n - 2, {0}};
    bool fits = size.n > 0 && (u->factors.n == 1 || u->factors.n == size.n);
    for (int i = 0; fits && i < size.n; i++) {
        fits = !__builtin_mul_overflow(shape.v[2 + i], u->factors.v[u->factors.n == 1 ? 0 : i], &size.v[i]);
    }
    if (!fits) {
        wk_error_set(WK_ERROR_SHAPE, "Upsample: shape %s is not [N, C, ...] that can be scaled by %s",
                     wki_ints_text(shape).text, wki_ints_text(u->factors).text);
    }
    return wk_interpolate(x, size, u->mode, u->align_corners);
}

wk_module *wk_upsample_new(wk_ints scale_factor, wk_interpolation mode, bool align_corners) {
    bool entered = wki_enter("upsample_new", WKI_CALLER);
    wki_check_interpolation(scale_factor, mode, align_corners);
    wk_module *self = wk_module_new("Upsample", upsample_forward, &(upsampling){scale_factor, mode, align_corners},
                                    sizeof(upsampling));
    if (self) {
        wk_module_set_extra_repr(self, "scale_factor=%s, mode='%s'",
                                 wki_repr_tuple(scale_factor.v, scale_factor.n).text,
                                 mode == WK_INTERPOLATE_NEAREST ? "nearest" : "linear");
    }
    wki_leave(entered);
    return wk_module_finish(self);
}
