/* What the plug-in keeps for each device, and the calls that only its C files share. */
#ifndef WICK_CUDA_DEVICE_H
#define WICK_CUDA_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/backend/size_classes.h"
#include "cuda/runtime.h"

/* The host fills one segment of pinned memory while the device drains the others. It waits only when it is the whole
 * ring ahead, which small uploads take a hundred steps or more to be. */
enum { WKI_SEGMENTS = 4, WKI_SEGMENT_BYTES = 4 << 20 };

/* A stream, and the ring of pinned memory through which uploads reach it. */
typedef struct {
    cudaStream_t stream;
    cudaEvent_t handoff; /* for another stream to wait on */
    char *ring;
    cudaEvent_t drained[WKI_SEGMENTS];
    int segment;
    size_t used;
} wki_cuda_lane;

typedef enum { WKI_COMPUTE_LANE, WKI_COPY_LANE, WKI_LANES } wki_cuda_lane_kind;

enum { WKI_BUCKETS = 4096 };

typedef struct {
    bool caches;
    size_t live, peak, cached, limit, system_allocations;
    /* A block belongs to the lane that writes it first. */
    struct {
        wki_cuda_block *free;
        size_t free_count, live_count;
    } classes[WKI_LANES][WKI_CLASS_COUNT];
    wki_cuda_block *in_use[WKI_BUCKETS]; /* by a hash of the address */
} wki_cuda_pool;

struct wki_cuda_device {
    int index, multiprocessors;
    atomic_bool is_open;
    char name[256];
    pthread_mutex_t lock; /* for what follows. Recursive, because an error handler may free a tensor */
    wki_cuda_lane lanes[WKI_LANES];
    wki_cuda_pool pool;
    struct cublasContext *blas;
    struct wki_cuda_fault_slot *spare_fault_slots;
    struct wki_nccl_comm *communicators;
};

extern const wki_plugin_host *wki_cuda_host;

/* device.c. A device's struct exists from the start, and its streams from the first call on it. */
const char *wki_cuda_start(const wki_plugin_host *host, int *device_count);
wki_cuda_device *wki_cuda_device_at(int index);
const char *wki_cuda_device_name(int index);
void *wki_cuda_stream(int index);
wk_status wki_cuda_wait(int index);

/* allocator.c */
void *wki_cuda_allocate(int index, size_t bytes);
void wki_cuda_release(int index, void *data);
/* Memory that the lane may write from now on, and that the compute lane may use once it has waited for that. */
void *wki_cuda_allocate_for(wki_cuda_call *call, wki_cuda_lane_kind lane, size_t bytes);
/* Memory for as long as the process lives, which no statistic counts. */
void *wki_cuda_allocate_lasting(wki_cuda_call *call, size_t bytes);
void wki_cuda_release_scratch(wki_cuda_call *call);
size_t wki_cuda_memory_stat(int index, wk_memory_counter counter);
void wki_cuda_reset_peak(int index);
void wki_cuda_empty_cache(int index);
void wki_cuda_set_limit(int index, size_t bytes);

/* transfers.c */
wk_status wki_cuda_upload(void *device_data, const void *host_data, size_t bytes);
wk_status wki_cuda_download(void *host_data, const void *device_data, size_t bytes);
wk_status wki_cuda_receive(wki_cuda_call *call, void *host_data, const void *device_data, size_t bytes);
wk_status wki_cuda_transfer(void *to, const void *from, size_t bytes);
void *wki_cuda_prefetch(int index, const void *host_data, size_t bytes);

/* faults.c */
wk_status wki_cuda_raise_fault(void);
uint64_t wki_cuda_faults_raised(void);

#endif
