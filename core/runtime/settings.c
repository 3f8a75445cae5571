/* The library's version, thread count and shutdown. */
#include "core/runtime/settings.h"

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

int wk_get_num_threads(void) {
#if WICK_WITH_OPENMP
    return thread_count ? thread_count : omp_get_max_threads();
#else
    return 1;
#endif
}

void wk_shutdown(void) {
    wk_memory_empty_cache(WK_CPU);
    for (int i = 0; wki_plugin_in_use() && i < wki_plugin_device_count(); i++) {
        wk_memory_empty_cache(WK_CUDA(i));
    }
}
