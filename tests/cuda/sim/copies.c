/* Doubles of the runtime's copies and fills. Each happens as late as the real one may. */
#include <string.h>

#include "tests/cuda/sim/memory.h"
#include "tests/cuda/sim/streams.h"

typedef enum { PAGEABLE, PINNED, DEVICE, INVALID } place;

typedef struct {
    void *to;
    const void *from; /* NULL for a fill */
    place to_place, from_place;
    size_t bytes;
    int value;
    char staged[];
} transfer;

static place place_of(const void *address, size_t bytes) {
    if (sim_in_arena(address)) {
        return sim_device_of(address, bytes) >= 0 ? DEVICE : INVALID;
    }
    if (sim_is_pinned(address, 1)) {
        return sim_is_pinned(address, bytes) ? PINNED : INVALID;
    }
    return address ? PAGEABLE : INVALID;
}

static void require_in_place(const void *address, size_t bytes, place expected) {
    if (expected != PAGEABLE && place_of(address, bytes) != expected) {
        sim_fault("a queued copy or fill uses memory that has been freed: %s", sim_describe_address(address));
    }
}

static void run_transfer(void *payload) {
    const transfer *t = payload;
    require_in_place(t->to, t->bytes, t->to_place);
    require_in_place(t->from, t->bytes, t->from_place);
    if (t->from) {
        memcpy(t->to, t->from, t->bytes);
    } else {
        memset(t->to, t->value, t->bytes);
    }
}

static bool is_direction(enum cudaMemcpyKind kind, place to, place from) {
    bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    return kind == cudaMemcpyDefault || (to_device == (to == DEVICE) && from_device == (from == DEVICE));
}

/* `blocking` is cudaMemcpy, which returns early if its data goes to the device from anywhere but pinned memory. */
static cudaError_t copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t handle,
                        bool blocking) {
    cudaStream_t stream = sim_find_stream(handle);
    if (!stream || (unsigned)kind > cudaMemcpyDefault) {
        return sim_error(stream ? cudaErrorInvalidMemcpyDirection : cudaErrorInvalidResourceHandle);
    }
    if (bytes == 0) {
        return cudaSuccess;
    }
    place to_place = place_of(to, bytes), from_place = place_of(from, bytes);
    if (to_place == INVALID || from_place == INVALID) {
        return sim_error(cudaErrorInvalidValue);
    }
    if (!is_direction(kind, to_place, from_place)) {
        sim_fault("a copy's pointers do not match its direction");
    }
    if ((uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes) {
        sim_fault("a copy's source and destination overlap: %s", sim_describe_address(to));
    }
    sim_counted.uploads += to_place == DEVICE && from_place != DEVICE;
    sim_counted.downloads += to_place != DEVICE && from_place == DEVICE;
    sim_counted.device_copies += to_place == DEVICE && from_place == DEVICE;
    sim_counted.synchronizations += blocking || to_place == PAGEABLE || from_place == PAGEABLE;

    size_t staged = from_place == PAGEABLE ? bytes : 0;
    transfer *t = sim_enqueue(stream, run_transfer, sizeof *t + staged);
    *t = (transfer){to, from, to_place, from_place, bytes, 0};
    t->from = staged ? memcpy(t->staged, from, staged) : from;
    if (blocking && (to_place != DEVICE || from_place == PINNED)) {
        sim_finish(stream);
    }
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    SIM_ENTER();
    return copy(dst, src, count, kind, NULL, true);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind, cudaStream_t stream) {
    SIM_ENTER();
    return copy(dst, src, count, kind, stream, false);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice, size_t count,
                                cudaStream_t stream) {
    SIM_ENTER();
    if (count > 0 && (sim_device_of(dst, count) != dstDevice || sim_device_of(src, count) != srcDevice)) {
        return sim_error(cudaErrorInvalidValue);
    }
    return copy(dst, src, count, cudaMemcpyDeviceToDevice, stream, false);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    if (!stream) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    if (count == 0) {
        return cudaSuccess;
    }
    if (sim_device_of(devPtr, count) != sim_stream_device(stream)) {
        return sim_error(cudaErrorInvalidValue);
    }
    sim_counted.memsets++;
    transfer *t = sim_enqueue(stream, run_transfer, sizeof *t);
    *t = (transfer){devPtr, NULL, DEVICE, PAGEABLE, count, value};
    return cudaSuccess;
}
