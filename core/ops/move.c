/* Copies from one device to another. */
#include <wick/device.h>

#include "core/autograd/node.h"
#include "core/backend/plugin.h"

typedef struct {
    wk_device device;
    bool overlaps;
} move_attributes;

static wk_tensor *prefetched(const wk_tensor *t, const wki_geometry *geometry, wk_device device, size_t bytes) {
    const wki_plugin *plugin = wki_plugin_for(device.index);
    void *data = plugin ? plugin->prefetch(device.index, wki_array_of(t).data, bytes) : NULL;
    wki_storage *storage = data ? wki_storage_adopt(bytes, device, data) : NULL;
    return storage ? wki_adopt(wki_handle(storage, wki_version_new(), geometry, t->dtype)) : NULL;
}

/* A dense tensor crosses as one run of bytes, and keeps its order of dimensions. */
static wk_tensor *moved(const wk_tensor *t, move_attributes to) {
    if (t->is_number) {
        return wki_copy_elements(wki_new(&t->geometry, t->dtype, to.device), t);
    }
    if (!wki_is_dense(&t->geometry) && !(t = wki_snapshot(t))) {
        return NULL;
    }
    if (wk_device_equal(to.device, WK_CPU)) {
        return wki_download(t);
    }
    wki_geometry geometry = t->geometry;
    geometry.offset = 0;
    size_t bytes = (size_t)wki_numel(wki_shape(t)) * wk_dtype_size(t->dtype);
    bool uploads = t->storage->device.type == WK_DEVICE_CPU;
    if (uploads && to.overlaps && to.device.type == WK_DEVICE_CUDA && bytes > 0) {
        return prefetched(t, &geometry, to.device, bytes);
    }
    wk_tensor *copy = wki_new(&geometry, t->dtype, to.device);
    if (!copy || bytes == 0) {
        return copy;
    }
    wk_status (*carry)(void *, const void *, size_t) =
        uploads ? copy->storage->backend->upload : wki_plugin_in_use()->transfer;
    return carry(copy->storage->data, wki_array_of(t).data, bytes) == WK_OK ? copy : NULL;
}

static wk_status plan_move(wki_call *call) {
    return wki_result_is(call, moved(call->inputs.v[0], *(const move_attributes *)call->attributes));
}

static wk_tensor *move_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    return wk_to_device(b->grad, b->node->input_types[0].device);
}

static const wki_op to_device_op = {"to_device", .plan = plan_move, .gradient = move_gradient};
static const wki_op prefetch_op = {"prefetch", .plan = plan_move, .gradient = move_gradient};

static bool is_there(const wk_tensor *t, wk_device device) {
    return t && !wk_error() && wk_device_equal(t->storage->device, device);
}

wk_tensor *wk_to_device(wk_tensor *t, wk_device device) {
    return is_there(t, device) ? wki_share(t) : WKI_CALL(to_device_op, WKI_WITH(move_attributes, device, false), t);
}

wk_tensor *wk_prefetch(wk_tensor *t, wk_device device) {
    return is_there(t, device) ? wki_share(t) : WKI_CALL(prefetch_op, WKI_WITH(move_attributes, device, true), t);
}
