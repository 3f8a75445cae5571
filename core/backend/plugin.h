/* The interface between libwick and the CUDA plug-in. The plug-in exports one function and links nothing of libwick, so
 * it serves the static library as well as the shared one. */
#ifndef WICK_CORE_BACKEND_PLUGIN_H
#define WICK_CORE_BACKEND_PLUGIN_H

#include <stdarg.h>
#include <wick/memory.h>

#include "core/backend/backend.h"
#include "core/runtime/error.h"

enum { WKI_MAX_GPUS = 64 };

/* What libwick lends to the plug-in. */
typedef struct {
    wk_status (*fail)(wk_status status, const char *format, va_list arguments);
    const wki_site *(*current_site)(void);
    size_t (*dtype_size)(wk_dtype dtype);
    bool (*allows_tf32)(void);
    bool (*environment_flag)(const char *variable);
} wki_plugin_host;

/* Work is queued, and runs in order on each device. A fault is an error that a kernel found after its call had
 * returned. It belongs to the thread that made the call, and the back end's `download` raises it, as `check` does. */
typedef struct {
    uint64_t version; /* first in every version */

    /* Call it before the rest. Returns NULL, or why there is no device, in words that follow "no CUDA". */
    const char *(*start)(const wki_plugin_host *host, int *device_count);
    const wki_backend *backend;

    /* These two return NULL with an error raised. */
    const char *(*device_name)(int index);
    void *(*stream)(int index);

    /* Waits for the device's work. */
    wk_status (*wait)(int index);
    /* Raises and clears this thread's fault, if it has one. It waits for each device that could hold one. */
    wk_status (*check)(void);
    /* How many faults this thread has had raised. */
    uint64_t (*faults_raised)(void);

    /* Leaves a fault unless a tensor that activation checkpointing has computed again has the digest that it had. */
    wk_status (*check_digest)(const uint64_t *expected, const wki_array *in);

    const struct wki_nccl_calls *nccl;

    /* Copies from one device to another, in order with the work of both. */
    wk_status (*transfer)(void *to, const void *from, size_t bytes);
    /* The back end's `allocate` and `upload` in one, beside the work that is queued and not behind it. */
    void *(*prefetch)(int index, const void *host_data, size_t bytes);

    size_t (*memory_stat)(int index, wk_memory_counter counter);
    void (*reset_peak)(int index);
    void (*empty_cache)(int index);
    void (*set_limit)(int index, size_t bytes);
} wki_plugin;

#define WKI_PLUGIN_ENTRY "wki_plugin_open"
__attribute__((visibility("default"))) const wki_plugin *wki_plugin_open(void);

/* The plug-in, once it has a device of that index; or NULL with an error raised. The first call loads it. */
const wki_plugin *wki_plugin_for(int index);
/* How many devices the plug-in has, or 0 if it cannot be loaded or started. It raises nothing. */
int wki_plugin_device_count(void);
/* The plug-in if it has been started, or NULL. It loads nothing. */
const wki_plugin *wki_plugin_in_use(void);

#endif
