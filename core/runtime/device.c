/* Naming, counting and waiting for devices. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <wick/device.h>

#include "core/backend/plugin.h"

static char gpu_names[WKI_MAX_GPUS][sizeof "cuda:4294967295"];
static atomic_bool tf32;

static void write_gpu_names(void) {
    for (unsigned i = 0; i < WKI_MAX_GPUS; i++) {
        snprintf(gpu_names[i], sizeof gpu_names[i], "cuda:%u", i);
    }
}

const char *wk_device_name(wk_device device) {
    if (device.type != WK_DEVICE_CUDA || device.index < 0 || device.index >= WKI_MAX_GPUS) {
        return wk_device_equal(device, WK_CPU) ? "cpu" : "invalid";
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, write_gpu_names);
    return gpu_names[device.index];
}

bool wk_device_equal(wk_device a, wk_device b) {
    return a.type == b.type && a.index == b.index;
}

wk_status wk_device_parse(const char *text, wk_device *device) {
    if (wk_error() || !text || !device) {
        return wk_error_set(WK_ERROR_ARGUMENT, "device_parse(): the %s is NULL", text ? "device" : "text");
    }
    for (int i = -1; i < WKI_MAX_GPUS; i++) {
        wk_device candidate = i < 0 ? WK_CPU : WK_CUDA(i);
        if (strcmp(text, wk_device_name(candidate)) == 0 || (i == 0 && strcmp(text, "cuda") == 0)) {
            *device = candidate;
            return WK_OK;
        }
    }
    return wk_error_set(WK_ERROR_ARGUMENT, "device_parse(): '%s' is not cpu, cuda, or one of cuda:0 to cuda:%d", text,
                        WKI_MAX_GPUS - 1);
}

int wk_cuda_device_count(void) {
    return wki_plugin_device_count();
}

bool wk_cuda_is_available(void) {
    return wki_plugin_device_count() > 0;
}

const char *wk_cuda_get_device_name(int index) {
    bool entered = wki_enter("cuda_get_device_name", WKI_CALLER);
    const wki_plugin *plugin = wk_error() ? NULL : wki_plugin_for(index);
    const char *name = plugin ? plugin->device_name(index) : NULL;
    wki_leave(entered);
    return name;
}

void *wk_cuda_stream(int index) {
    bool entered = wki_enter("cuda_stream", WKI_CALLER);
    const wki_plugin *plugin = wk_error() ? NULL : wki_plugin_for(index);
    void *stream = plugin ? plugin->stream(index) : NULL;
    wki_leave(entered);
    return stream;
}

wk_status wk_device_synchronize(wk_device device) {
    bool entered = wki_enter("device_synchronize", WKI_CALLER);
    if (!wk_error() && wki_backend_for(device) && device.type == WK_DEVICE_CUDA &&
        wki_plugin_in_use()->wait(device.index) == WK_OK) {
        wki_plugin_in_use()->check();
    }
    wki_leave(entered);
    return wk_error();
}

bool wk_set_tf32(bool on) {
    return atomic_exchange(&tf32, on);
}

bool wk_get_tf32(void) {
    return tf32;
}
