/* Loading NCCL; or, in a build that lacked its header, saying so. */
#include "cuda/collectives.h"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/nccl_library.h"

static void look_up(wki_cuda_call *call, void *library, const char *name, void *pointer) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    if (!symbol) {
        wki_cuda_fail(call, WK_ERROR_UNSUPPORTED, "the NCCL library has no %s. Wick needs NCCL 2.14 or later.", name);
    }
}

/* A program that has NCCL already, and perhaps makes ids with it, shares it. */
static void load(wki_cuda_call *call, wki_nccl_library *functions) {
    const char *path = secure_getenv("WICK_NCCL_LIBRARY");
    bool is_named = path && path[0];
    void *library = RTLD_DEFAULT;
    if (is_named && path[0] != '/') {
        wki_cuda_fail(call, WK_ERROR_ARGUMENT, "WICK_NCCL_LIBRARY must be an absolute path, not '%s'", path);
        return;
    }
    if ((is_named || !dlsym(RTLD_DEFAULT, "ncclGetUniqueId")) &&
        !(library = dlopen(is_named ? path : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL))) {
        wki_cuda_fail(call, WK_ERROR_UNSUPPORTED, "NCCL could not be loaded: %s. Set WICK_NCCL_LIBRARY to its path.",
                      dlerror());
        return;
    }
#define LOOK_UP(name) look_up(call, library, "nccl" #name, &functions->name);
    WKI_EACH_NCCL_FUNCTION(LOOK_UP)
}

const wki_nccl_library *wki_cuda_load_nccl(wki_cuda_call *call) {
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    static wki_nccl_library functions;
    static bool is_loaded;
    pthread_mutex_lock(&lock);
    if (!is_loaded && !call->status) {
        load(call, &functions);
        is_loaded = !call->status;
    }
    pthread_mutex_unlock(&lock);
    return call->status ? NULL : &functions;
}

#else

static wk_status new_id(char id[WKI_NCCL_ID_BYTES]) {
    (void)id;
    wki_cuda_call call = {0};
    return wki_cuda_fail(&call, WK_ERROR_UNSUPPORTED,
                         "the CUDA plug-in was built without NCCL. Set NCCL_INCLUDE_DIR to the folder of nccl.h.");
}

static wki_nccl_comm *open_comm(int device_index, const char id[WKI_NCCL_ID_BYTES], int rank, int size,
                                double timeout) {
    (void)device_index, (void)id, (void)rank, (void)size, (void)timeout;
    new_id(NULL);
    return NULL;
}

/* With no communicator, the other calls cannot be reached. */
const wki_nccl_calls wki_cuda_nccl = {.new_id = new_id, .open = open_comm};

wk_status wki_cuda_check_communicators(wki_cuda_call *call) {
    return call->status;
}

#endif
