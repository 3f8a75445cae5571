/* ncclAllReduce, on a communicator of its own and Wick's stream. NCCL is loaded as the plug-in loads it, so that the
 * program also starts where there is none. */
#include "allreduce/raw.h"

#if WICK_WITH_NCCL
#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>

static struct {
    __typeof__(ncclGetUniqueId) *get_id;
    __typeof__(ncclCommInitRankConfig) *init;
    __typeof__(ncclAllReduce) *allreduce;
    __typeof__(ncclCommDestroy) *destroy;
    __typeof__(cudaSetDevice) *set_device;
    ncclComm_t comm;
    void *stream;
} nccl;

static bool look_up(void *library, const char *name, void *function) {
    return library && (*(void **)function = dlsym(library, name)) != NULL;
}

static bool load(void) {
    const char *path = getenv("WICK_NCCL_LIBRARY");
    char runtime[32];
    snprintf(runtime, sizeof runtime, "libcudart.so.%d", CUDART_VERSION / 1000);
    void *library = dlopen(path && path[0] ? path : "libnccl.so.2", RTLD_NOW);
    return look_up(library, "ncclGetUniqueId", &nccl.get_id) &&
           look_up(library, "ncclCommInitRankConfig", &nccl.init) &&
           look_up(library, "ncclAllReduce", &nccl.allreduce) && look_up(library, "ncclCommDestroy", &nccl.destroy) &&
           (look_up(library, "cudaSetDevice", &nccl.set_device) ||
            look_up(dlopen(runtime, RTLD_NOW), "cudaSetDevice", &nccl.set_device));
}

static void check(int result, const char *call) {
    if (result != 0) {
        wk_error_set(WK_ERROR_USER, "%s failed with error %d", call, result);
    }
}

static void allreduce(wk_tensor *t) {
    static const ncclDataType_t types[] = {[WK_F32] = ncclFloat32, [WK_F64] = ncclFloat64, [WK_BF16] = ncclBfloat16};
    void *data = wk_data_ptr(t);
    check((int)nccl.allreduce(data, data, (size_t)wk_numel(t), types[wk_dtype_of(t)], ncclSum, nccl.comm, nccl.stream),
          "ncclAllReduce");
}

static void close_nccl(void) {
    nccl.destroy(nccl.comm);
}

raw_call raw_nccl(wk_comm *comm, wk_device device) {
    raw_call absent = {"ncclAllReduce", NULL, NULL};
    bool is_able = wk_comm_size(comm) > 1 && load();
    if (wk_item(wk_allreduce_(comm, wk_full(WK_NO_DIMS, is_able, WK_BOOL, WK_CPU), WK_REDUCE_MIN)) != 1 || !is_able) {
        return absent;
    }
    ncclUniqueId id = {{0}};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    check((int)nccl.set_device(device.index), "cudaSetDevice");
    if (wk_comm_rank(comm) == 0) {
        check((int)nccl.get_id(&id), "ncclGetUniqueId");
    }
    wk_tensor *shared = wk_broadcast_(comm, wk_from_array(&id, WK_INTS(sizeof id), WK_U8, WK_CPU), 0);
    nccl.stream = wk_cuda_stream(device.index);
    if (wk_to_array(shared, &id, sizeof id, WK_U8) == WK_OK) {
        check((int)nccl.init(&nccl.comm, wk_comm_size(comm), id, wk_comm_rank(comm), &config),
              "ncclCommInitRankConfig");
    }
    return wk_error() ? absent : (raw_call){absent.name, allreduce, close_nccl};
}
#else
raw_call raw_nccl(wk_comm *comm, wk_device device) {
    (void)comm;
    (void)device;
    return (raw_call){"ncclAllReduce", NULL, NULL};
}
#endif
