/* Finding, loading and starting the CUDA plug-in, when a program first asks for a GPU. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wick/device.h>

#include "core/backend/version.h"
#include "core/runtime/settings.h"
#include "core/runtime/site.h"

enum { MESSAGE_SIZE = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const wki_plugin *_Atomic started;
static int device_count;

static wk_status fail_for_plugin(wk_status status, const char *format, va_list arguments) {
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    return wki_fail(status, "%s", message);
}

static const wki_plugin_host host = {fail_for_plugin, wki_current_site, wk_dtype_size, wk_get_tf32,
                                     wki_environment_flag};

/* The folder of the file that holds this code. The kernel's name for that file is absolute, where dladdr's may depend
 * on the working directory. */
static bool find_own_folder(char folder[PATH_MAX]) {
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t here = (uintptr_t)&host;
    bool found = false;
    for (char line[PATH_MAX + 128]; maps && !found && fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t begin = strtoull(line, &rest, 16);
        const char *path = strchr(line, '/');
        found = path && begin <= here && here < strtoull(rest + 1, NULL, 16);
        if (found) {
            snprintf(folder, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);
        }
    }
    if (maps) {
        fclose(maps);
    }
    return found;
}

/* A program that holds the static library often sits in a bin folder, beside the one that its system keeps libraries
 * in. */
static bool find_plugin_near(const char *folder, char path[PATH_MAX]) {
    static const char *const places[] = {"", "/../lib", "/../lib64", ("/../lib/" WICK_MULTIARCH)};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        if (snprintf(path, PATH_MAX, "%s%s/libwick_cuda.so", folder, places[i]) < PATH_MAX && access(path, F_OK) == 0) {
            return true;
        }
    }
    return false;
}

/* These return NULL, and give the reason in words that follow "no CUDA". */

static void *open_library(char why[MESSAGE_SIZE]) {
    const char *path = secure_getenv("WICK_CUDA_PLUGIN");
    char folder[PATH_MAX];
    char beside[PATH_MAX];
    if (!path || !path[0]) {
        if (!find_own_folder(folder)) {
            snprintf(why, MESSAGE_SIZE, "plug-in: libwick cannot find its own folder. Set WICK_CUDA_PLUGIN.");
            return NULL;
        }
        if (!find_plugin_near(folder, beside)) {
            snprintf(why, MESSAGE_SIZE, "plug-in: put libwick_cuda.so in '%.800s', or set WICK_CUDA_PLUGIN", folder);
            return NULL;
        }
        path = beside;
    }
    if (path[0] != '/') {
        snprintf(why, MESSAGE_SIZE, "plug-in: WICK_CUDA_PLUGIN must be an absolute path, not '%.800s'", path);
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(why, MESSAGE_SIZE, "plug-in could be loaded: %s", dlerror());
    }
    return library;
}

/* A library stays loaded even if it is refused: CUDA's own cannot be unloaded safely. */
static const wki_plugin *start_plugin(char why[MESSAGE_SIZE]) {
    if (!WICK_WITH_CUDA) {
        snprintf(why, MESSAGE_SIZE, "back end: Wick was built with WICK_WITH_CUDA=OFF");
        return NULL;
    }
    void *library = open_library(why);
    if (!library) {
        return NULL;
    }
    const wki_plugin *(*entry)(void);
    void *symbol = dlsym(library, WKI_PLUGIN_ENTRY);
    memcpy(&entry, &symbol, sizeof entry);
    const wki_plugin *plugin = symbol ? entry() : NULL;
    const char *refusal = !plugin ? "plug-in: the library that WICK_CUDA_PLUGIN names is not one"
                          : plugin->version != wki_plugin_version()
                              ? "plug-in for this version of Wick: the one found was built with another"
                              : plugin->start(&host, &device_count);
    if (refusal) {
        snprintf(why, MESSAGE_SIZE, "%s", refusal);
        return NULL;
    }
    return plugin;
}

static const wki_plugin *get_plugin(char why[MESSAGE_SIZE]) {
    if (!started) {
        pthread_mutex_lock(&lock);
        if (!started) {
            started = start_plugin(why);
        }
        const wki_plugin *plugin = started;
        pthread_mutex_unlock(&lock);
        return plugin;
    }
    return started;
}

const wki_plugin *wki_plugin_for(int index) {
    char why[MESSAGE_SIZE];
    const wki_plugin *plugin = get_plugin(why);
    if (!plugin) {
        wki_fail(WK_ERROR_DEVICE, "there is no device cuda:%d: no CUDA %s", index, why);
    } else if (index < 0 || index >= device_count) {
        wki_fail(WK_ERROR_DEVICE, "there is no device cuda:%d: the last one is cuda:%d", index, device_count - 1);
        return NULL;
    }
    return plugin;
}

int wki_plugin_device_count(void) {
    char why[MESSAGE_SIZE];
    return get_plugin(why) ? device_count : 0;
}

const wki_plugin *wki_plugin_in_use(void) {
    return started;
}
