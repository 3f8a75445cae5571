/* The public questions about a tensor. They answer even with an error pending. */
#include "core/tensor/tensor.h"

/* Inside another public call, that call is the one to name. */
static bool present(const wk_tensor *t, const char *function) {
    if (!t) {
        bool entered = wki_enter(function, NULL);
        wki_fail(WK_ERROR_ARGUMENT, "the tensor is NULL");
        wki_leave(entered);
    }
    return t != NULL;
}

static bool has_dim(const wk_tensor *t, int *dim, const char *function) {
    if (!present(t, function)) {
        return false;
    }
    if (*dim < -wki_rank(t) || *dim >= wki_rank(t)) {
        bool entered = wki_enter(function, NULL);
        wki_fail(WK_ERROR_INDEX, "a tensor of shape %s has no dimension %d", wki_shape_text(t).text, *dim);
        wki_leave(entered);
        return false;
    }
    *dim += *dim < 0 ? wki_rank(t) : 0;
    return true;
}

int wk_dim(const wk_tensor *t) {
    return present(t, "dim") ? wki_rank(t) : 0;
}

int64_t wk_numel(const wk_tensor *t) {
    return present(t, "numel") ? wki_numel(wki_shape(t)) : 0;
}

wk_ints wk_shape(const wk_tensor *t) {
    return present(t, "shape") ? t->geometry.shape : WK_NO_DIMS;
}

wk_ints wk_strides(const wk_tensor *t) {
    wk_ints strides = {present(t, "strides") ? wki_rank(t) : 0, {0}};
    for (int d = 0; d < strides.n; d++) {
        strides.v[d] = t->geometry.strides[d];
    }
    return strides;
}

int64_t wk_size(const wk_tensor *t, int dim) {
    return has_dim(t, &dim, "size") ? t->geometry.shape.v[dim] : 0;
}

int64_t wk_stride(const wk_tensor *t, int dim) {
    return has_dim(t, &dim, "stride") ? t->geometry.strides[dim] : 0;
}

int64_t wk_storage_offset(const wk_tensor *t) {
    return present(t, "storage_offset") ? t->geometry.offset : 0;
}

wk_dtype wk_dtype_of(const wk_tensor *t) {
    return present(t, "dtype_of") ? t->dtype : WK_F32;
}

wk_device wk_device_of(const wk_tensor *t) {
    return present(t, "device_of") ? t->storage->device : WK_CPU;
}

bool wk_is_contiguous(const wk_tensor *t) {
    return present(t, "is_contiguous") && wki_is_row_major(&t->geometry);
}

bool wk_is_view(const wk_tensor *t) {
    return present(t, "is_view") && t->base;
}

bool wk_shares_storage(const wk_tensor *a, const wk_tensor *b) {
    return present(a, "shares_storage") && present(b, "shares_storage") && a->storage == b->storage;
}

void *wk_data_ptr(const wk_tensor *t) {
    return present(t, "data_ptr") ? wki_array_of(t).data : NULL;
}

uint64_t wk_version(const wk_tensor *t) {
    return present(t, "version") ? t->version->value : 0;
}

wk_status wk_increment_version(wk_tensor *t) {
    if (!present(t, "increment_version")) {
        return wk_error();
    }
    bool entered = wki_enter("increment_version", WKI_CALLER);
    wki_bump_version(t);
    wki_leave(entered);
    return WK_OK;
}
