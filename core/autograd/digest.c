/* Taking and comparing hashes on either kind of device. */
#include "core/autograd/digest.h"

#include <wick/device.h>

#include "core/backend/plugin.h"

wk_status wki_digest_take(wki_digest *digest, const wk_tensor *t) {
    *digest = (wki_digest){0};
    wki_array array = wki_array_of(t);
    if (t->storage->device.type == WK_DEVICE_CPU) {
        return t->storage->backend->digest(&digest->value, &array);
    }
    digest->on_gpu = wki_storage_new(sizeof digest->value, t->storage->device, NULL);
    if (!digest->on_gpu || t->storage->backend->digest(digest->on_gpu->data, &array)) {
        wki_digest_drop(digest);
        return wk_error();
    }
    return WK_OK;
}

bool wki_digest_matches(const wki_digest *digest, const wk_tensor *t) {
    if (!wk_device_equal(t->storage->device, digest->on_gpu ? digest->on_gpu->device : WK_CPU)) {
        return false;
    }
    if (digest->on_gpu) {
        wki_array array = wki_array_of(t);
        return wki_plugin_in_use()->check_digest(digest->on_gpu->data, &array) == WK_OK;
    }
    wki_digest again;
    wki_digest_take(&again, t);
    return again.value == digest->value;
}

void wki_digest_drop(wki_digest *digest) {
    wki_storage_unref(digest->on_gpu);
    digest->on_gpu = NULL;
}
