/* The library's version, thread count and shutdown. */
#include "core/runtime/settings.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#if WICK_WITH_OPENMP
#include <omp.h>
#endif

#include <wick/memory.h>

#include "core/backend/plugin.h"

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

/* OpenMP ends the process if it cannot start a thread, so a count that no machine has is refused here. */
enum { MAX_THREADS = 1024 };

static _Thread_local int thread_count;
static _Atomic int thread_limit = INT_MAX;
static void (*_Atomic shutdown_hook)(void);

const char *wk_library_version(void) {
    return VERSION_TEXT(WK_VERSION_MAJOR, WK_VERSION_MINOR, WK_VERSION_PATCH);
}

bool wki_environment_flag(const char *variable) {
    const char *value = getenv(variable);
    return value && value[0] && strcmp(value, "0") != 0;
}

void wk_set_num_threads(int count) {
    if (count < 0 || count > MAX_THREADS) {
        wk_error_set(WK_ERROR_ARGUMENT, "set_num_threads(): the count must be from 0 to %d, not %d", MAX_THREADS,
                     count);
        return;
    }
    thread_count = count;
}

void wki_limit_threads(int count) {
    if (count < thread_limit) {
        thread_limit = count;
    }
}

int wk_get_num_threads(void) {
#if WICK_WITH_OPENMP
    if (thread_count) {
        return thread_count;
    }
    int count = omp_get_max_threads(), limit = thread_limit;
    return count < limit ? count : limit;
#else
    return 1;
#endif
}

void wki_at_shutdown(void (*hook)(void)) {
    shutdown_hook = hook;
}

void wk_shutdown(void) {
    void (*hook)(void) = shutdown_hook;
    if (hook) {
        hook();
    }
    wk_memory_empty_cache(WK_CPU);
    for (int i = 0; wki_plugin_in_use() && i < wki_plugin_device_count(); i++) {
        wk_memory_empty_cache(WK_CUDA(i));
    }
}
