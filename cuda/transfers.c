/* Copies between the host and a device, and between devices. Only a copy to the host waits. */
#include <string.h>

#include "cuda/collectives.h"
#include "cuda/device.h"

enum { STAGING_ALIGNMENT = 256 }; /* the copy engines are fastest from aligned addresses */

static void open_ring(wki_cuda_call *call, wki_cuda_lane *lane) {
    for (int s = 0; s < WKI_SEGMENTS && !call->status; s++) {
        if (!lane->drained[s]) {
            wki_cuda_check(call, cudaEventCreateWithFlags(&lane->drained[s], cudaEventDisableTiming), "make an event");
        }
    }
    void *ring = NULL;
    if (!call->status &&
        !wki_cuda_check(call, cudaHostAlloc(&ring, (size_t)WKI_SEGMENTS * WKI_SEGMENT_BYTES, cudaHostAllocDefault),
                        "pin host memory")) {
        lane->ring = ring;
    }
}

static void enter_next_segment(wki_cuda_call *call, wki_cuda_lane *lane) {
    int next = (lane->segment + 1) % WKI_SEGMENTS;
    cudaError_t result = cudaEventRecord(lane->drained[lane->segment], lane->stream);
    if (result == cudaSuccess && (result = cudaEventQuery(lane->drained[next])) == cudaErrorNotReady) {
        cudaGetLastError();
        result = cudaEventSynchronize(lane->drained[next]);
    }
    if (!wki_cuda_check(call, result, "finish an upload")) {
        lane->segment = next;
        lane->used = 0;
    }
}

static wk_status send_on(wki_cuda_call *call, wki_cuda_lane_kind kind, char *to, const char *from, size_t bytes) {
    wki_cuda_lane *lane = &call->device->lanes[kind];
    pthread_mutex_lock(&call->device->lock);
    if (!lane->ring) {
        open_ring(call, lane);
    }
    for (size_t done = 0; done < bytes && !call->status;) {
        size_t room = WKI_SEGMENT_BYTES - lane->used;
        if (room == 0) {
            enter_next_segment(call, lane);
            continue;
        }
        size_t piece = bytes - done < room ? bytes - done : room;
        char *staged = memcpy(lane->ring + (size_t)lane->segment * WKI_SEGMENT_BYTES + lane->used, from + done, piece);
        lane->used += (piece + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
        wki_cuda_check(call, cudaMemcpyAsync(to + done, staged, piece, cudaMemcpyHostToDevice, lane->stream), "upload");
        done += piece;
    }
    pthread_mutex_unlock(&call->device->lock);
    return call->status;
}

wk_status wki_cuda_send(wki_cuda_call *call, void *device_data, const void *host_data, size_t bytes) {
    return send_on(call, WKI_COMPUTE_LANE, device_data, host_data, bytes);
}

wk_status wki_cuda_upload(void *device_data, const void *host_data, size_t bytes) {
    if (bytes == 0) {
        return WK_OK;
    }
    wki_cuda_call call;
    wki_cuda_begin_at(&call, device_data);
    wki_cuda_send(&call, device_data, host_data, bytes);
    return wki_cuda_end(&call);
}

wk_status wki_cuda_receive(wki_cuda_call *call, void *host_data, const void *device_data, size_t bytes) {
    if (call->status) {
        return call->status;
    }
    cudaError_t result = cudaMemcpyAsync(host_data, device_data, bytes, cudaMemcpyDeviceToHost, call->stream);
    wki_cuda_check(call, result == cudaSuccess ? cudaStreamSynchronize(call->stream) : result, "download");
    return wki_cuda_check_communicators(call);
}

/* The fault comes first, so that no value that it spoiled reaches the caller. */
wk_status wki_cuda_download(void *host_data, const void *device_data, size_t bytes) {
    wk_status status = wki_cuda_raise_fault();
    if (status || bytes == 0) {
        return status;
    }
    wki_cuda_call call;
    wki_cuda_begin_at(&call, device_data);
    wki_cuda_receive(&call, host_data, device_data, bytes);
    return wki_cuda_end(&call);
}

/* Holds `waiter` back until `lane` has done what it has now. If another thread records the event again in between, the
 * wait only covers more. */
static wk_status hand_off(wki_cuda_call *call, const wki_cuda_lane *lane, cudaStream_t waiter) {
    cudaError_t result = cudaEventRecord(lane->handoff, lane->stream);
    return wki_cuda_check(call, result == cudaSuccess ? cudaStreamWaitEvent(waiter, lane->handoff, 0) : result,
                          "order streams");
}

/* The destination's earlier work ends before the copy starts, and its later work starts after the copy ends. */
wk_status wki_cuda_transfer(void *to, const void *from, size_t bytes) {
    wki_cuda_call source;
    if (wki_cuda_begin_at(&source, from)) {
        return wki_cuda_end(&source);
    }
    wki_cuda_call target;
    if (!wki_cuda_begin_at(&target, to)) {
        hand_off(&target, &target.device->lanes[WKI_COMPUTE_LANE], source.stream);
    }
    source.status = wki_cuda_end(&target);
    if (!source.status &&
        !wki_cuda_check(&source,
                        cudaMemcpyPeerAsync(to, target.device->index, from, source.device->index, bytes, source.stream),
                        "copy to another GPU")) {
        hand_off(&source, &source.device->lanes[WKI_COMPUTE_LANE], target.stream);
    }
    return wki_cuda_end(&source);
}

void *wki_cuda_prefetch(int index, const void *host_data, size_t bytes) {
    wki_cuda_call call;
    wki_cuda_begin(&call, index);
    void *data = wki_cuda_allocate_for(&call, WKI_COPY_LANE, bytes);
    if (data) {
        send_on(&call, WKI_COPY_LANE, data, host_data, bytes);
        if (hand_off(&call, &call.device->lanes[WKI_COPY_LANE], call.stream)) {
            wki_cuda_release(index, data);
        }
    }
    return wki_cuda_end(&call) ? NULL : data;
}
