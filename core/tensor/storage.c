/* Making and freeing storage and version counters. */
#include "core/tensor/storage.h"

#include "core/backend/plugin.h"
#include "core/runtime/allocator.h"
#include "core/runtime/profile.h"
#include "core/runtime/site.h"
#include "core/tensor/tensor.h"

static _Atomic uint64_t era;

static wki_storage *fill_storage(wki_storage *storage, size_t bytes, wk_device device, const wki_backend *backend,
                                 void *data, bool is_external) {
    *storage = (wki_storage){.references = 1,
                             .data = data,
                             .bytes = bytes,
                             .device = device,
                             .backend = backend,
                             .era = atomic_load_explicit(&era, memory_order_relaxed),
                             .is_external = is_external};
    if (!is_external) {
        wki_profile_note_storage(device, bytes);
    }
    return storage;
}

wki_storage *wki_storage_init(void *block, size_t bytes, wk_device device, const wki_backend *backend, void *data) {
    return fill_storage(block, bytes, device, backend, data, false);
}

wki_storage *wki_storage_new(size_t bytes, wk_device device, void *external) {
    const wki_backend *backend = wki_backend_for(device);
    wki_storage *storage = backend ? wki_alloc(sizeof *storage) : NULL;
    void *data = !storage ? NULL : external ? external : backend->allocate(device.index, bytes);
    if (!data) {
        wki_free(storage);
        return NULL;
    }
    return fill_storage(storage, bytes, device, backend, data, external != NULL);
}

wki_storage *wki_storage_adopt(size_t bytes, wk_device device, void *data) {
    wki_storage *storage = wki_storage_new(bytes, device, data);
    if (!storage) {
        wki_backend_for(device)->release(device.index, data);
        return NULL;
    }
    storage->is_external = false;
    wki_profile_note_storage(device, bytes);
    return storage;
}

void wki_storage_unref(wki_storage *storage) {
    if (!storage || !wki_count_down(&storage->references)) {
        return;
    }
    if (!storage->is_external) {
        storage->backend->release(storage->device.index, storage->data);
    } else if (storage->release) {
        if (storage->device.type != WK_DEVICE_CPU) {
            wki_plugin_in_use()->wait(storage->device.index); /* queued kernels may still use the buffer */
        }
        wki_site site = wki_suspend();
        storage->release(storage->data, storage->user);
        wki_resume(site);
    }
    wki_free(storage);
}

wki_version *wki_version_init(void *block) {
    wki_version *version = block;
    if (version) {
        *version = (wki_version){.references = 1, .era = atomic_load_explicit(&era, memory_order_relaxed)};
    }
    return version;
}

wki_version *wki_version_new(void) {
    return wki_version_init(wki_alloc(sizeof(wki_version)));
}

void wki_version_unref(wki_version *version) {
    if (version && wki_count_down(&version->references)) {
        wki_free(version);
    }
}

void wki_bump_version(wk_tensor *t) {
    const wki_site *site = wki_current_site();
    wki_version *version = t->version;
    atomic_store_explicit(&version->writer_name, site->name, memory_order_relaxed);
    atomic_store_explicit(&version->writer_suffix, site->suffix, memory_order_relaxed);
    atomic_store_explicit(&version->writer_path, site->path, memory_order_relaxed);
    atomic_store_explicit(&version->writer_caller, site->name ? site->caller : NULL, memory_order_relaxed);
    /* With no view or saved copy of t there is no second writer, and no need of the locked instruction. */
    if (atomic_load_explicit(&version->references, memory_order_acquire) == 1) {
        uint64_t value = atomic_load_explicit(&version->value, memory_order_relaxed);
        atomic_store_explicit(&version->value, value + 1, memory_order_relaxed);
    } else {
        atomic_fetch_add_explicit(&version->value, 1, memory_order_relaxed);
    }
}

wki_site wki_last_writer(const wki_version *version) {
    const char *suffix = version->writer_suffix;
    return (wki_site){version->writer_name, suffix ? suffix : "", version->writer_path, version->writer_caller};
}

uint64_t wki_begin_era(void) {
    return atomic_fetch_add(&era, 1) + 1;
}
