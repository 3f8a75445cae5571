/* The plug-in's one entry point, and its tables. */
#include <string.h>

#include "core/backend/version.h"
#include "cuda/collectives.h"
#include "cuda/device.h"

/* Every kernel returns a wk_status, and on the machines that CUDA serves a callee may ignore its arguments. */
static wk_status missing_kernel(void) {
    wki_cuda_call call = {0};
    return wki_cuda_fail(&call, WK_ERROR_UNSUPPORTED, "the CUDA back end has no kernel for this. Move it to the CPU.");
}

/* Copies a run of kernels, all of which are absent if `given` is NULL, with no gap left in it. */
static void complete(void *kernels, const void *given, size_t bytes) {
    wk_status (*kernel)(void);
    for (size_t at = 0; at + sizeof kernel <= bytes; at += sizeof kernel) {
        kernel = NULL;
        if (given) {
            memcpy(&kernel, (const char *)given + at, sizeof kernel);
        }
        kernel = kernel ? kernel : missing_kernel;
        memcpy((char *)kernels + at, &kernel, sizeof kernel);
    }
}

#define KERNEL_ENTRY(name) .name = wki_cuda_##name,
static wki_backend backend = {.allocate = wki_cuda_allocate,
                              .release = wki_cuda_release,
                              .upload = wki_cuda_upload,
                              .download = wki_cuda_download,
                              WKI_CUDA_EACH_KERNEL(KERNEL_ENTRY)};

static wki_plugin plugin = {.start = wki_cuda_start,
                            .backend = &backend,
                            .device_name = wki_cuda_device_name,
                            .stream = wki_cuda_stream,
                            .wait = wki_cuda_wait,
                            .check = wki_cuda_raise_fault,
                            .faults_raised = wki_cuda_faults_raised,
                            .check_digest = wki_cuda_check_digest,
                            .nccl = &wki_cuda_nccl,
                            .transfer = wki_cuda_transfer,
                            .prefetch = wki_cuda_prefetch,
                            .memory_stat = wki_cuda_memory_stat,
                            .reset_peak = wki_cuda_reset_peak,
                            .empty_cache = wki_cuda_empty_cache,
                            .set_limit = wki_cuda_set_limit};

#define COMPLETE_KERNEL(name) complete(&backend.name, &backend.name, sizeof backend.name);
#define COMPLETE_FAMILY(name) \
    static struct wki_##name##_kernels name; \
    complete(&(name), &wki_cuda_##name, sizeof(name)); \
    backend.name = &(name);

static void fill_tables(void) {
    WKI_CUDA_EACH_KERNEL(COMPLETE_KERNEL)
    WKI_EACH_FAMILY(COMPLETE_FAMILY)
    plugin.version = wki_plugin_version();
}

const wki_plugin *wki_plugin_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return &plugin;
}
