/* Opening devices, and the calls that run on them. */
#include "cuda/device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const wki_plugin_host *wki_cuda_host;

static wki_cuda_device *devices;
static int device_count;
/* The driver's cuDevicePrimaryCtxGetState, for which the runtime has no call; or NULL. */
static int (*get_context_state)(int device, unsigned *flags, int *is_active);

const char *wki_cuda_start(const wki_plugin_host *host, int *count) {
    static char refusal[256];
    if (devices) {
        return "plug-in to spare: another copy of Wick in this process is using it";
    }
    int found = 0;
    cudaError_t result = cudaGetDeviceCount(&found);
    if (result != cudaSuccess || found == 0) {
        bool has_driver = result == cudaSuccess || result == cudaErrorNoDevice;
        snprintf(refusal, sizeof refusal, "%s (%s)",
                 has_driver ? "device was found" : "driver was found that can run this toolkit's code",
                 cudaGetErrorString(result));
        return refusal;
    }
    device_count = found < WKI_MAX_GPUS ? found : WKI_MAX_GPUS;
    devices = calloc((size_t)device_count, sizeof *devices);
    if (!devices) {
        return "plug-in could be started: out of memory";
    }
    for (int i = 0; i < device_count; i++) {
        devices[i].index = i;
        devices[i].pool.caches = !host->environment_flag("WICK_CUDA_NO_CACHING");
        devices[i].lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    }
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = driver ? dlsym(driver, "cuDevicePrimaryCtxGetState") : NULL;
    memcpy(&get_context_state, &symbol, sizeof symbol);
    wki_cuda_host = host;
    *count = device_count;
    return NULL;
}

wki_cuda_device *wki_cuda_device_at(int index) {
    return &devices[index];
}

size_t element_size(wk_dtype dtype) {
    return wki_cuda_host->dtype_size(dtype);
}

wk_status wki_cuda_fail(wki_cuda_call *call, wk_status status, const char *format, ...) {
    if (!call->status) {
        va_list arguments;
        va_start(arguments, format);
        call->status = wki_cuda_host->fail(status, format, arguments);
        va_end(arguments);
    }
    return call->status;
}

wk_status wki_cuda_check(wki_cuda_call *call, cudaError_t result, const char *doing) {
    if (result == cudaSuccess) {
        return call->status;
    }
    cudaGetLastError(); /* or the next caller to ask would take it for its own */
    const char *advice = result == cudaErrorNoKernelImageForDevice
                             ? ". Add this GPU's architecture to WICK_CUDA_ARCHITECTURES and build again."
                             : "";
    return wki_cuda_fail(call, result == cudaErrorMemoryAllocation ? WK_ERROR_MEMORY : WK_ERROR_DEVICE,
                         "CUDA failed to %s on cuda:%d: %s%s", doing, call->device->index, cudaGetErrorString(result),
                         advice);
}

/* What an earlier attempt made before it failed is kept. */
static void open_device(wki_cuda_call *call) {
    wki_cuda_device *device = call->device;
    struct cudaDeviceProp properties;
    if (wki_cuda_check(call, cudaGetDeviceProperties(&properties, device->index), "read the properties")) {
        return;
    }
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->multiprocessors = properties.multiProcessorCount;
    for (wki_cuda_lane *lane = device->lanes; lane < device->lanes + WKI_LANES && !call->status; lane++) {
        if (!lane->stream) {
            wki_cuda_check(call, cudaStreamCreateWithFlags(&lane->stream, cudaStreamNonBlocking), "make a stream");
        }
        if (!lane->handoff) {
            wki_cuda_check(call, cudaEventCreateWithFlags(&lane->handoff, cudaEventDisableTiming), "make an event");
        }
    }
    device->is_open = call->status == WK_OK;
}

/* Every thread starts on device 0, whether the program wants that one or not. Going back to a device that nobody uses
 * would give it a context, which takes hundreds of MiB. */
static bool is_in_use(int index) {
    unsigned flags;
    int is_active = 1;
    return !get_context_state || get_context_state(index, &flags, &is_active) != 0 || is_active;
}

static void select_device(wki_cuda_call *call) {
    /* cuBLAS needs the thread to have a context, which a new one gets only by setting its device. */
    static _Thread_local bool has_context;
    int index = call->device->index;
    int current = index;
    if (wki_cuda_check(call, cudaGetDevice(&current), "start") || (current == index && has_context) ||
        wki_cuda_check(call, cudaSetDevice(index), "start")) {
        return;
    }
    has_context = true;
    call->outer_device = current != index && is_in_use(current) ? current : -1;
}

wk_status wki_cuda_begin(wki_cuda_call *call, int index) {
    wki_cuda_device *device = &devices[index];
    *call = (wki_cuda_call){.device = device, .multiprocessors = 1, .outer_device = -1};
    select_device(call);
    if (!call->status && !device->is_open) {
        pthread_mutex_lock(&device->lock);
        if (!device->is_open) {
            open_device(call);
        }
        pthread_mutex_unlock(&device->lock);
    }
    if (!call->status) {
        call->stream = device->lanes[WKI_COMPUTE_LANE].stream;
        call->multiprocessors = device->multiprocessors;
    }
    return call->status;
}

wk_status wki_cuda_begin_at(wki_cuda_call *call, const void *data) {
    if (device_count == 1) {
        return wki_cuda_begin(call, 0);
    }
    struct cudaPointerAttributes attributes;
    cudaError_t result = cudaPointerGetAttributes(&attributes, data);
    if (result == cudaSuccess && attributes.type != cudaMemoryTypeUnregistered && attributes.device >= 0 &&
        attributes.device < device_count) {
        return wki_cuda_begin(call, attributes.device);
    }
    cudaGetLastError();
    *call = (wki_cuda_call){.device = devices, .multiprocessors = 1, .outer_device = -1};
    return wki_cuda_fail(call, WK_ERROR_DEVICE, "the data of a tensor on a GPU is in no GPU's memory (%s)",
                         cudaGetErrorString(result));
}

wk_status wki_cuda_end(wki_cuda_call *call) {
    wki_cuda_release_scratch(call);
    if (call->outer_device >= 0) {
        cudaSetDevice(call->outer_device);
    }
    return call->status;
}

const char *wki_cuda_device_name(int index) {
    wki_cuda_call call;
    wki_cuda_begin(&call, index);
    return wki_cuda_end(&call) ? NULL : call.device->name;
}

void *wki_cuda_stream(int index) {
    wki_cuda_call call;
    wki_cuda_begin(&call, index);
    return wki_cuda_end(&call) ? NULL : call.stream;
}

/* The compute stream waits for each copy that the other one makes, so it is the last to finish. */
wk_status wki_cuda_wait(int index) {
    wki_cuda_call call;
    if (!wki_cuda_begin(&call, index)) {
        wki_cuda_check(&call, cudaStreamSynchronize(call.stream), "finish its work");
    }
    return wki_cuda_end(&call);
}
