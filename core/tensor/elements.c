/* Raw copies and fills, and the public calls that move elements between tensors and the caller's memory. */
#include "core/tensor/elements.h"

#include <inttypes.h>
#include <math.h>

#include "core/runtime/scope.h"
#include "core/tensor/dtype.h"
#include "core/tensor/overlap.h"

wki_map_job wki_copy_job(wki_array to, wki_array from) {
    return (wki_map_job){.out = to, .in = {from}, .compute = wki_compute_dtype(from.dtype)};
}

wk_status wki_copy_array(const wki_backend *backend, wki_array to, wki_array from) {
    wki_map_job job = wki_copy_job(to, from);
    return wk_error() ? wk_error() : backend->map(WKI_FORMULA_COPY, 0, &job, 1);
}

wk_status wki_fill_array(const wki_backend *backend, wki_array to, double value) {
    static const int64_t no_dims[1];
    wki_array number = {.data = &value, .sizes = no_dims, .strides = no_dims, .dtype = WK_F64, .is_number = true};
    wki_map_job job = wki_copy_job(to, number);
    if (to.dtype == WK_F32) {
        job.compute = WK_F32; /* the value is then rounded once, not once an element */
    }
    return wk_error() ? wk_error() : backend->map(WKI_FORMULA_COPY, 0, &job, 1);
}

wk_tensor *wki_copy_elements(wk_tensor *to, const wk_tensor *from) {
    return to && wki_copy_array(to->storage->backend, wki_array_of(to), wki_array_of(from)) == WK_OK ? to : NULL;
}

wk_tensor *wki_fill_elements(wk_tensor *to, double value) {
    return to && wki_fill_array(to->storage->backend, wki_array_of(to), value) == WK_OK ? to : NULL;
}

wk_tensor *wki_snapshot(const wk_tensor *t) {
    wk_tensor *copy = wki_copy_elements(wki_new_like(t, t->dtype), t);
    if (copy) {
        copy->is_number = t->is_number;
    }
    return copy;
}

static wk_tensor *from_array(const void *data, wk_ints shape, wk_dtype dtype, wk_device device) {
    wk_tensor *t = wk_empty(shape, dtype, device);
    if (!t || t->storage->bytes == 0) {
        return t;
    }
    if (!data) {
        wki_fail(WK_ERROR_ARGUMENT, "the data is NULL");
        return NULL;
    }
    return t->storage->backend->upload(t->storage->data, data, t->storage->bytes) == WK_OK ? t : NULL;
}

wk_tensor *wk_from_array(const void *data, wk_ints shape, wk_dtype dtype, wk_device device) {
    bool entered = wki_enter("from_array", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_tensor *t = wk_scope_end(scope, from_array(data, shape, dtype, device));
    wki_leave(entered);
    return t;
}

static wk_tensor *from_blob(void *data, wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device) {
    wki_geometry geometry;
    if (wk_error() || wki_check_dtype(dtype) || wki_check_shape(&shape)) {
        return NULL;
    }
    if (strides.n == 0) {
        geometry = wki_row_major(&shape);
    } else if (wki_make_geometry(&geometry, &shape, &strides, 0)) {
        return NULL;
    }
    if (!data || (uintptr_t)data % wk_dtype_size(dtype) != 0) {
        wki_fail(WK_ERROR_ARGUMENT, data ? "the data is not aligned for %s" : "the %s data is NULL",
                 wk_dtype_name(dtype));
        return NULL;
    }
    wki_storage *storage = wki_storage_new((size_t)wki_span(&geometry) * wk_dtype_size(dtype), device, data);
    return wki_adopt(wki_handle(storage, wki_version_new(), &geometry, dtype));
}

wk_tensor *wk_from_blob(void *data, wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device,
                        wk_release_fn release, void *user) {
    bool entered = wki_enter("from_blob", WKI_CALLER);
    wk_tensor *t = from_blob(data, shape, strides, dtype, device);
    if (t) {
        t->storage->release = release;
        t->storage->user = user;
    }
    wki_leave(entered);
    return t;
}

wk_tensor *wki_download(const wk_tensor *t) {
    wki_geometry geometry = t->geometry;
    geometry.offset = 0;
    wk_tensor *copy = wki_new(&geometry, t->dtype, WK_CPU);
    return copy && !t->storage->backend->download(copy->storage->data, wki_array_of(t).data, copy->storage->bytes)
               ? copy
               : NULL;
}

static wk_status to_array(const wk_tensor *t, void *out, size_t count, wk_dtype dtype) {
    if (wki_check_argument(t, "the tensor") || wki_check_dtype(dtype)) {
        return wk_error();
    }
    if (count != (size_t)wki_numel(wki_shape(t))) {
        return wki_fail(WK_ERROR_SHAPE, "a tensor of shape %s has %" PRId64 " elements, not %zu",
                        wki_shape_text(t).text, wki_numel(wki_shape(t)), count);
    }
    if (count == 0) {
        return WK_OK;
    }
    if (!out) {
        return wki_fail(WK_ERROR_ARGUMENT, "the array is NULL");
    }
    size_t bytes = count * wk_dtype_size(dtype);
    wki_extent extent = wki_extent_of(t);
    bool overlaps = (uintptr_t)out < extent.end && extent.begin < (uintptr_t)out + bytes;
    if (dtype != t->dtype || !wki_is_row_major(&t->geometry) || overlaps) {
        /* The host converts, so that a GPU that is out of memory can still be read. */
        if (t->storage->device.type != WK_DEVICE_CPU && wki_is_dense(&t->geometry) && !(t = wki_download(t))) {
            return wk_error();
        }
        wki_geometry geometry = wki_row_major(wki_shape(t));
        t = wki_copy_elements(wki_new(&geometry, dtype, t->storage->device), t);
    }
    return t ? t->storage->backend->download(out, wki_array_of(t).data, bytes) : wk_error();
}

wk_status wk_to_array(const wk_tensor *t, void *out, size_t count, wk_dtype dtype) {
    bool entered = wki_enter("to_array", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_status status = to_array(t, out, count, dtype);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return status;
}

double wk_item(const wk_tensor *t) {
    bool entered = wki_enter("item", WKI_CALLER);
    double value = NAN;
    wk_status status = wk_to_array(t, &value, 1, WK_F64);
    wki_leave(entered);
    return status == WK_OK ? value : NAN;
}
