/* The caching allocator for device memory: free lists by lane and size class, in front of cudaMalloc.
 *
 * Every block's last use is on the compute stream. That stream may have a released block again at once. The copy stream
 * must first wait for an event that marks the release, so it takes the block that has been free the longest, and keeps
 * spares: otherwise each batch would get the block of the batch before, and wait for the step that it should overlap.
 */
#include <stdlib.h>

#include "cuda/device.h"

/* A spare for each block in use, up to two tensors of one size in each of two batches. */
enum { MOST_SPARES = 4, UNCACHED = -1 };

struct wki_cuda_block {
    void *data;
    size_t bytes;
    int size_class;
    wki_cuda_lane_kind lane;
    cudaEvent_t released; /* for the copy lane's */
    wki_cuda_block *next;
};

/* cudaFree need not wait for the kernels that still use the block. A failure here can only repeat an earlier one. */
static void destroy(wki_cuda_call *call, wki_cuda_block *block) {
    cudaStreamSynchronize(call->stream);
    cudaFree(block->data);
    if (block->released) {
        cudaEventDestroy(block->released);
    }
    free(block);
}

static void empty_cache(wki_cuda_call *call) {
    wki_cuda_pool *pool = &call->device->pool;
    for (int lane = 0; lane < WKI_LANES; lane++) {
        for (int c = 0; c < WKI_CLASS_COUNT; c++) {
            for (wki_cuda_block *block; (block = pool->classes[lane][c].free) != NULL;) {
                pool->classes[lane][c].free = block->next;
                destroy(call, block);
            }
            pool->classes[lane][c].free_count = 0;
        }
    }
    pool->cached = 0;
}

static cudaError_t ask_system(wki_cuda_call *call, void **data, size_t bytes, bool insists) {
    wki_cuda_pool *pool = &call->device->pool;
    pool->system_allocations++;
    cudaError_t result = cudaMalloc(data, bytes);
    if (result == cudaErrorMemoryAllocation && insists && pool->cached) {
        empty_cache(call);
        cudaGetLastError();
        result = cudaMalloc(data, bytes);
    }
    if (result != cudaSuccess) {
        cudaGetLastError();
    }
    return result;
}

static void refuse(wki_cuda_call *call, cudaError_t result, size_t bytes) {
    if (result != cudaErrorMemoryAllocation) {
        wki_cuda_check(call, result, "allocate memory");
        return;
    }
    wki_cuda_fail(call, WK_ERROR_MEMORY, "out of memory: cuda:%d refused %zu bytes, with %zu in use",
                  call->device->index, bytes, call->device->pool.live);
}

/* A block like `model`, or NULL. Only one that is insisted on empties the cache to make room, or raises an error. */
static wki_cuda_block *create(wki_cuda_call *call, wki_cuda_block model, bool insists) {
    wki_cuda_pool *pool = &call->device->pool;
    if (pool->limit && pool->live + pool->cached + model.bytes > pool->limit) {
        if (!insists) {
            return NULL;
        }
        empty_cache(call);
    }
    wki_cuda_block *block = malloc(sizeof *block);
    cudaError_t result = block ? ask_system(call, &model.data, model.bytes, insists) : cudaErrorMemoryAllocation;
    if (result == cudaSuccess && model.lane == WKI_COPY_LANE &&
        (result = cudaEventCreateWithFlags(&model.released, cudaEventDisableTiming)) != cudaSuccess) {
        cudaFree(model.data);
    }
    if (result != cudaSuccess) {
        free(block);
        if (insists) {
            refuse(call, result, model.bytes);
        }
        return NULL;
    }
    *block = model;
    return block;
}

static void put_in_cache(wki_cuda_pool *pool, wki_cuda_block *block, bool at_the_back) {
    wki_cuda_block **place = &pool->classes[block->lane][block->size_class].free;
    while (at_the_back && *place) {
        place = &(*place)->next;
    }
    block->next = *place;
    *place = block;
    pool->classes[block->lane][block->size_class].free_count++;
    pool->cached += block->bytes;
}

static wki_cuda_block *take_cached(wki_cuda_call *call, wki_cuda_block model) {
    wki_cuda_pool *pool = &call->device->pool;
    __typeof__(&pool->classes[0][0]) class = &pool->classes[model.lane][model.size_class];
    wki_cuda_block *block = class->free;
    if (block) {
        class->free = block->next;
        class->free_count--;
        pool->cached -= block->bytes;
    } else if (!(block = create(call, model, true))) {
        return NULL;
    }
    pool->live += block->bytes;
    class->live_count++;
    size_t spares = model.lane == WKI_COPY_LANE ? class->live_count : 0;
    for (wki_cuda_block *spare;
         class->free_count < spares && class->free_count < MOST_SPARES && (spare = create(call, model, false));) {
        put_in_cache(pool, spare, false);
    }
    return block;
}

static wki_cuda_block *take(wki_cuda_call *call, wki_cuda_lane_kind lane, size_t bytes) {
    if (call->status || bytes > WKI_LARGEST_BLOCK) {
        wki_cuda_fail(call, WK_ERROR_MEMORY, "out of memory: the size asked for is larger than any address space");
        return NULL;
    }
    wki_cuda_block model = {.bytes = bytes ? bytes : 1, .size_class = UNCACHED, .lane = lane};
    wki_cuda_pool *pool = &call->device->pool;
    if (pool->caches) {
        model.size_class = wki_size_class_of(&model.bytes);
    }
    wki_cuda_block *block = NULL;
    if (pool->limit && pool->live + model.bytes > pool->limit) {
        wki_cuda_fail(call, WK_ERROR_MEMORY,
                      "out of memory: %zu bytes more on cuda:%d, with %zu in use, would pass the limit of %zu", bytes,
                      call->device->index, pool->live, pool->limit);
    } else if (model.size_class != UNCACHED) {
        block = take_cached(call, model);
    } else if ((block = create(call, model, true)) != NULL) {
        pool->live += block->bytes;
    }
    pool->peak = pool->live > pool->peak ? pool->live : pool->peak;
    return block;
}

static void give_back(wki_cuda_device *device, wki_cuda_block *block) {
    wki_cuda_pool *pool = &device->pool;
    pool->live -= block->bytes;
    bool keeps = block->size_class != UNCACHED;
    if (keeps) {
        pool->classes[block->lane][block->size_class].live_count--;
    }
    if (keeps && block->lane == WKI_COMPUTE_LANE) {
        put_in_cache(pool, block, false);
        return;
    }
    wki_cuda_call call;
    wki_cuda_begin(&call, device->index);
    if (keeps && cudaEventRecord(block->released, call.stream) == cudaSuccess) {
        put_in_cache(pool, block, true);
    } else {
        destroy(&call, block);
    }
    wki_cuda_end(&call);
}

static wki_cuda_block **bucket_of(wki_cuda_device *device, const void *data) {
    return &device->pool.in_use[((uint64_t)(uintptr_t)data * 0x9E3779B97F4A7C15U >> 32) % WKI_BUCKETS];
}

void *wki_cuda_allocate_for(wki_cuda_call *call, wki_cuda_lane_kind lane, size_t bytes) {
    wki_cuda_device *device = call->device;
    pthread_mutex_lock(&device->lock);
    wki_cuda_block *block = take(call, lane, bytes);
    if (block && block->released &&
        wki_cuda_check(call, cudaStreamWaitEvent(device->lanes[lane].stream, block->released, 0), "order streams")) {
        give_back(device, block);
        block = NULL;
    }
    if (block) {
        wki_cuda_block **bucket = bucket_of(device, block->data);
        block->next = *bucket;
        *bucket = block;
    }
    pthread_mutex_unlock(&device->lock);
    return block ? block->data : NULL;
}

void *wki_cuda_allocate(int index, size_t bytes) {
    wki_cuda_call call;
    wki_cuda_begin(&call, index);
    void *data = wki_cuda_allocate_for(&call, WKI_COMPUTE_LANE, bytes);
    wki_cuda_end(&call);
    return data;
}

void wki_cuda_release(int index, void *data) {
    wki_cuda_device *device = wki_cuda_device_at(index);
    pthread_mutex_lock(&device->lock);
    wki_cuda_block **place = bucket_of(device, data);
    while (*place && (*place)->data != data) {
        place = &(*place)->next;
    }
    wki_cuda_block *block = *place;
    if (block) {
        *place = block->next;
        give_back(device, block);
    }
    pthread_mutex_unlock(&device->lock);
}

void *wki_cuda_allocate_lasting(wki_cuda_call *call, size_t bytes) {
    void *data = NULL;
    pthread_mutex_lock(&call->device->lock);
    cudaError_t result = call->status ? cudaSuccess : ask_system(call, &data, bytes, true);
    if (result != cudaSuccess) {
        refuse(call, result, bytes);
    }
    pthread_mutex_unlock(&call->device->lock);
    return call->status ? NULL : data;
}

void *wki_cuda_scratch(wki_cuda_call *call, size_t count, size_t size) {
    size_t bytes;
    pthread_mutex_lock(&call->device->lock);
    wki_cuda_block *block =
        take(call, WKI_COMPUTE_LANE, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    pthread_mutex_unlock(&call->device->lock);
    if (!block) {
        return NULL;
    }
    block->next = call->scratch;
    call->scratch = block;
    return block->data;
}

void wki_cuda_release_scratch(wki_cuda_call *call) {
    for (wki_cuda_block *block; (block = call->scratch) != NULL;) {
        call->scratch = block->next;
        pthread_mutex_lock(&call->device->lock);
        give_back(call->device, block);
        pthread_mutex_unlock(&call->device->lock);
    }
}

static wki_cuda_device *lock_device(int index) {
    wki_cuda_device *device = wki_cuda_device_at(index);
    pthread_mutex_lock(&device->lock);
    return device;
}

size_t wki_cuda_memory_stat(int index, wk_memory_counter counter) {
    wki_cuda_device *device = lock_device(index);
    const wki_cuda_pool *pool = &device->pool;
    size_t value = counter == WK_MEMORY_LIVE_BYTES     ? pool->live
                   : counter == WK_MEMORY_PEAK_BYTES   ? pool->peak
                   : counter == WK_MEMORY_CACHED_BYTES ? pool->cached
                                                       : pool->system_allocations;
    pthread_mutex_unlock(&device->lock);
    return value;
}

void wki_cuda_reset_peak(int index) {
    wki_cuda_device *device = lock_device(index);
    device->pool.peak = device->pool.live;
    pthread_mutex_unlock(&device->lock);
}

void wki_cuda_empty_cache(int index) {
    wki_cuda_device *device = lock_device(index);
    if (device->pool.cached) {
        wki_cuda_call call;
        if (!wki_cuda_begin(&call, index)) {
            empty_cache(&call);
        }
        wki_cuda_end(&call);
    }
    pthread_mutex_unlock(&device->lock);
}

void wki_cuda_set_limit(int index, size_t bytes) {
    wki_cuda_device *device = lock_device(index);
    device->pool.limit = bytes;
    pthread_mutex_unlock(&device->lock);
}
