/* Dense stand-ins for a kernel's arguments. */
#include "core/ops/staging.h"

bool wki_has_channels_last(const wk_tensor *t, int channel_dim) {
    const wki_geometry *g = &t->geometry;
    bool has_points = false;
    for (int d = channel_dim + 1; d < g->shape.n; d++) {
        if (g->shape.v[d] > 1 && g->strides[d] <= g->strides[channel_dim]) {
            return false;
        }
        has_points = has_points || g->shape.v[d] > 1;
    }
    return has_points && g->shape.v[channel_dim] > 1 && g->strides[channel_dim] > 0;
}

wki_geometry wki_channel_layout(const wk_ints *shape, int channel_dim, bool channels_last) {
    wki_geometry layout = wki_row_major(shape);
    if (channels_last && shape->v[channel_dim] > 0) {
        for (int d = channel_dim + 1; d < shape->n; d++) {
            layout.strides[d] *= shape->v[channel_dim];
        }
        layout.strides[channel_dim] = 1;
    }
    return layout;
}

wk_tensor *wki_stage_output(wk_tensor *t, const wki_geometry *layout, wk_dtype dtype) {
    if (!t || (t->dtype == dtype && wki_same_layout(&t->geometry, layout))) {
        return t;
    }
    return wk_error() ? NULL : wki_new(layout, dtype, t->storage->device);
}

wk_tensor *wki_stage_input(wk_tensor *t, const wki_geometry *layout, wk_dtype dtype) {
    wk_tensor *staged = wki_stage_output(t, layout, dtype);
    return staged && staged != t ? wki_copy_elements(staged, t) : staged;
}

wk_status wki_unstage(wk_tensor *t, const wk_tensor *staged) {
    if (staged != t && !wk_error()) {
        wki_copy_elements(t, staged);
    }
    return wk_error();
}
