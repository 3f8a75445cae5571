/* A tensor's likeness on another device, made by copying bytes, so that no kernel has a hand in it. */
#ifndef WICK_TESTS_SUPPORT_TWIN_H
#define WICK_TESTS_SUPPORT_TWIN_H

#include <wick/device.h>
#include <wick/wick.h>

/* A leaf on `device` with t's values, strides and storage offset, and so its alignment. It requires grad if t does.
 * NULL for NULL. */
static inline wk_tensor *test_twin(const wk_tensor *t, wk_device device) {
    if (!t) {
        return NULL;
    }
    wk_ints shape = wk_shape(t), strides = wk_strides(t);
    wk_dtype dtype = wk_dtype_of(t);
    int64_t offset = wk_storage_offset(t), extent = offset + 1;
    for (int d = 0; d < shape.n; d++) {
        extent += (shape.v[d] > 0 ? shape.v[d] - 1 : 0) * strides.v[d];
    }
    wk_tensor *storage = wk_empty(WK_INTS(extent), dtype, device);
    if (wk_numel(t) > 0) {
        char *start = (char *)wk_data_ptr(t) - offset * (int64_t)wk_dtype_size(dtype);
        wk_copy_(storage, wk_from_blob(start, WK_INTS(extent), WK_NO_DIMS, dtype, wk_device_of(t), NULL, NULL));
    }
    wk_tensor *twin = wk_detach(wk_as_strided(storage, shape, strides, offset));
    return wk_requires_grad(t) ? wk_requires_grad_(twin, true) : twin;
}

#endif
