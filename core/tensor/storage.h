/* The two things that tensors share: storage, and version counters. Both are counted references. */
#ifndef WICK_CORE_TENSOR_STORAGE_H
#define WICK_CORE_TENSOR_STORAGE_H

#include <stdatomic.h>

#include <wick/memory.h>

#include "core/backend/backend.h"
#include "core/runtime/error.h"

typedef atomic_size_t wki_refcount;

static inline void wki_count_up(wki_refcount *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* Whether that was the last reference. A sole holder has nobody to race with, and skips the locked instruction. */
static inline bool wki_count_down(wki_refcount *count) {
    return atomic_load_explicit(count, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

typedef struct {
    wki_refcount references;
    void *data;
    size_t bytes;
    wk_device device;
    const wki_backend *backend;
    uint64_t era;     /* wki_begin_era's count when it was made */
    bool is_external; /* the caller's buffer, which `release` gives back */
    bool is_read_only;
    wk_release_fn release;
    void *user;
} wki_storage;

/* Makes a block from wki_alloc the storage that owns `data`. */
wki_storage *wki_storage_init(void *block, size_t bytes, wk_device device, const wki_backend *backend, void *data);
/* `external` is the caller's buffer, or NULL to allocate one. */
wki_storage *wki_storage_new(size_t bytes, wk_device device, void *external);
/* Takes over `data`, even on failure. The device's back end can release it. */
wki_storage *wki_storage_adopt(size_t bytes, wk_device device, void *data);
void wki_storage_unref(wki_storage *storage);

/* Its fields are atomic because threads may write separate views of one base at once. */
typedef struct {
    wki_refcount references;
    _Atomic uint64_t value;
    _Atomic uint64_t rebinds; /* calls of wk_set_data on the tensors that share it */
    uint64_t era;             /* wki_begin_era's count when it was made */
    const char *_Atomic writer_name, *_Atomic writer_suffix, *_Atomic writer_path;
    const void *_Atomic writer_caller;
} wki_version;

/* Makes a block from wki_alloc a new counter. NULL passes through. */
wki_version *wki_version_init(void *block);
wki_version *wki_version_new(void);
void wki_version_unref(wki_version *version);
wki_site wki_last_writer(const wki_version *version);

static inline wki_version *wki_version_ref(wki_version *version) {
    wki_count_up(&version->references);
    return version;
}

/* Returns a number above the era of every counter made so far, and not above that of any made later. */
uint64_t wki_begin_era(void);

#endif
