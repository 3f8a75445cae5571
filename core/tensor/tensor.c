/* The life of a tensor handle. */
#include "core/tensor/tensor.h"

#include <string.h>

#include "core/autograd/accumulator.h"
#include "core/runtime/allocator.h"
#include "core/runtime/scope.h"

static wk_tensor *fill_handle(wk_tensor *t, wki_storage *storage, wki_version *version, const wki_geometry *geometry,
                              wk_dtype dtype) {
    /* Around the geometry, which is half of the handle. */
    const size_t after_geometry = offsetof(wk_tensor, geometry) + sizeof t->geometry;
    memset(t, 0, offsetof(wk_tensor, geometry));
    memset((char *)t + after_geometry, 0, sizeof *t - after_geometry);
    atomic_init(&t->references, 1);
    t->storage = storage;
    t->version = version;
    t->dtype = dtype;
    t->geometry = *geometry;
    return t;
}

wk_tensor *wki_handle(wki_storage *storage, wki_version *version, const wki_geometry *geometry, wk_dtype dtype) {
    wk_tensor *t = storage && version ? wki_alloc(sizeof *t) : NULL;
    if (!t) {
        wki_storage_unref(storage);
        wki_version_unref(version);
        return NULL;
    }
    return fill_handle(t, storage, version, geometry, dtype);
}

/* All four parts in one visit to the allocator. */
static wk_tensor *new_on_host(size_t bytes, const wki_geometry *geometry, wk_dtype dtype, wk_device device) {
    enum { DATA, STORAGE, VERSION, HANDLE, PARTS };
    const size_t sizes[PARTS] = {bytes, sizeof(wki_storage), sizeof(wki_version), sizeof(wk_tensor)};
    void *parts[PARTS];
    const wki_backend *backend = wki_backend_for(device);
    if (!backend || wki_alloc_several(parts, sizes, PARTS)) {
        return NULL;
    }
    wki_storage *storage = wki_storage_init(parts[STORAGE], bytes, device, backend, parts[DATA]);
    return fill_handle(parts[HANDLE], storage, wki_version_init(parts[VERSION]), geometry, dtype);
}

wk_tensor *wki_new(const wki_geometry *geometry, wk_dtype dtype, wk_device device) {
    size_t bytes = (size_t)(geometry->offset + wki_span(geometry)) * wki_dtypes[dtype].size;
    if (device.type == WK_DEVICE_CPU) {
        return wki_adopt(new_on_host(bytes, geometry, dtype, device));
    }
    wki_storage *storage = wki_storage_new(bytes, device, NULL);
    return wki_adopt(wki_handle(storage, storage ? wki_version_new() : NULL, geometry, dtype));
}

wk_tensor *wki_new_row_major(const wk_ints *shape, wk_dtype dtype, wk_device device) {
    wki_geometry geometry;
    wki_make_row_major(&geometry, shape);
    return wki_new(&geometry, dtype, device);
}

wk_tensor *wki_new_like(const wk_tensor *t, wk_dtype dtype) {
    const wki_geometry *model = &t->geometry;
    wki_geometry geometry;
    wki_make_dense_like(&geometry, wki_shape(t), &model, 1);
    return wki_new(&geometry, dtype, t->storage->device);
}

static wk_tensor *alias(const wk_tensor *t, const wki_geometry *geometry) {
    wki_count_up(&t->storage->references);
    return wki_handle(t->storage, wki_version_ref(t->version), geometry, t->dtype);
}

wk_tensor *wki_alias(const wk_tensor *t, const wki_geometry *geometry) {
    return wki_adopt(alias(t, geometry));
}

wk_tensor *wki_private_alias(const wk_tensor *t) {
    return alias(t, &t->geometry);
}

wk_tensor *wki_carve(const wk_tensor *t, const wki_geometry *geometry, wk_dtype dtype) {
    wki_count_up(&t->storage->references);
    return wki_adopt(wki_handle(t->storage, wki_version_new(), geometry, dtype));
}

wk_tensor *wki_new_view(wk_tensor *t, const wki_geometry *geometry, wki_restriction restriction) {
    wk_tensor *view = wki_alias(t, geometry);
    if (view) {
        view->base = wki_ref(wki_root(t));
        view->restriction = restriction ? restriction : t->restriction;
        view->version_at_creation = t->version->value;
        atomic_init(&view->rewrites, view->base->rewrites);
        view->rebinds = t->rebinds;
    }
    return view;
}

wk_tensor *wki_ref(wk_tensor *t) {
    if (t) {
        wki_count_up(&t->references);
    }
    return t;
}

void wki_unref(wk_tensor *t) {
    while (t && wki_count_down(&t->references)) {
        bool deferred = wki_defer_frees(true);
        if (t->former_base) {
            t->former_base->leaf_views--;
        }
        wk_tensor *next = t->base ? t->base : t->former_base;
        if (t->accumulator) {
            wki_accumulator_abandon(t->accumulator);
        }
        wki_node_unref(t->history.node);
        wki_version_unref(t->version);
        wki_storage_unref(t->storage);
        wki_free(t);
        wki_defer_frees(deferred);
        t = next;
    }
}

wk_tensor *wk_retain(wk_tensor *t) {
    if (t) {
        t->retains++;
    }
    return wki_ref(t);
}

void wk_release(wk_tensor *t) {
    if (!t) {
        return;
    }
    size_t retains = t->retains;
    while (retains && !atomic_compare_exchange_weak(&t->retains, &retains, retains - 1)) {
    }
    if (!retains) {
        wk_error_set(WK_ERROR_OWNERSHIP, "release(): this tensor of shape %s was not retained; its scope frees it",
                     wki_shape_text(t).text);
        return;
    }
    wki_unref(t);
}

bool wki_is_sole_owner(const wk_tensor *t) {
    bool base_is_ours = !t->base || (t->base->references == 1 && t->base->storage == t->storage);
    return t->references == 1 && base_is_ours && t->storage->references == (t->base ? 2U : 1U) &&
           !t->storage->is_external;
}

wk_status wki_check_argument(const wk_tensor *t, const char *name) {
    return t ? wk_error() : wki_fail(WK_ERROR_ARGUMENT, "%s is NULL", name);
}

wk_status wki_check_list(wk_tensors list, const char *name) {
    for (size_t i = 0; i < list.n; i++) {
        if (!list.v || !list.v[i]) {
            return wki_fail(WK_ERROR_ARGUMENT, "entry %zu of %s is NULL", i, name);
        }
    }
    return wk_error();
}

wki_array wki_array_of(const wk_tensor *t) {
    return t ? wki_array_as(t, &t->geometry) : (wki_array){0};
}
