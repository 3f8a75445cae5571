/* Contracts of the CUDA runtime. */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "tools/selftest/contracts/bench.h"

CONTRACT(with_no_driver_the_count_is_left_unwritten, 0) {
    int count = -7;
    void *data = NULL;
    EXPECT(cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver);
    EXPECT(count == -7);
    EXPECT(cudaMalloc(&data, 1) == cudaErrorInsufficientDriver);
    EXPECT(cudaGetErrorString(cudaErrorInsufficientDriver)[0] != '\0');
}

CONTRACT(a_device_has_at_least_the_limits_that_kernels_assume, 1) {
    struct cudaDeviceProp p = {0};
    SUCCEEDS(cudaGetDeviceProperties(&p, b->device));
    EXPECT(p.warpSize == 32 && p.maxThreadsPerBlock >= 1024 && p.sharedMemPerBlock >= 48 << 10);
    EXPECT(p.maxGridSize[0] == INT32_MAX && p.maxGridSize[1] >= 65535 && p.maxGridSize[2] >= 65535);
    EXPECT(p.unifiedAddressing && p.multiProcessorCount > 0);
}

CONTRACT(a_device_that_does_not_exist_is_refused, 1) {
    int current = -1;
    EXPECT(cudaSetDevice(b->device_count) == cudaErrorInvalidDevice);
    SUCCEEDS(cudaGetDevice(&current));
    EXPECT(current == b->device);
}

static int another_device(const bench *b) {
    return (b->device + 1) % b->device_count;
}

static void *choose_another_device(void *user) {
    bench *b = user;
    SUCCEEDS(cudaSetDevice(another_device(b)));
    return NULL;
}

CONTRACT(each_thread_has_its_own_current_device, 2) {
    pthread_t thread;
    int current = -1;
    if (SUCCEEDS(pthread_create(&thread, NULL, choose_another_device, b))) {
        pthread_join(thread, NULL);
    }
    SUCCEEDS(cudaGetDevice(&current));
    EXPECT(current == b->device);
}

CONTRACT(even_a_small_allocation_starts_on_256_bytes, 1) {
    void *blocks[3] = {NULL};
    for (int i = 0; i < 3; i++) {
        SUCCEEDS(cudaMalloc(&blocks[i], 1));
        EXPECT((uintptr_t)blocks[i] % 256 == 0);
    }
    for (int i = 0; i < 3; i++) {
        SUCCEEDS(cudaFree(blocks[i]));
    }
}

CONTRACT(any_address_tells_whose_memory_it_is, 1) {
    struct cudaPointerAttributes found = {0};
    SUCCEEDS(cudaPointerGetAttributes(&found, (char *)b->memory + BENCH_BYTES - 1));
    EXPECT(found.type == cudaMemoryTypeDevice && found.device == b->device);
    SUCCEEDS(cudaPointerGetAttributes(&found, b->pinned));
    EXPECT(found.type == cudaMemoryTypeHost);
    SUCCEEDS(cudaPointerGetAttributes(&found, b));
    EXPECT(found.type == cudaMemoryTypeUnregistered);
}

CONTRACT(running_out_of_memory_does_not_stick, 1) {
    size_t free_bytes = 0, total = 0;
    void *data = NULL;
    SUCCEEDS(cudaMemGetInfo(&free_bytes, &total));
    EXPECT(cudaMalloc(&data, 16 * total) == cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation);
    SUCCEEDS(cudaGetLastError());
    SUCCEEDS(cudaMalloc(&data, 1024));
    SUCCEEDS(cudaFree(data));
}

/* Holds a real stream up for long enough that whatever does not wait for it overtakes it. */
static void write_late(void *word) {
    usleep(5000);
    *(int *)word = 42;
}

CONTRACT(an_upload_reads_pinned_memory_when_its_turn_comes, 1) {
    int seen = 0;
    SUCCEEDS(cudaLaunchHostFunc(b->stream, write_late, b->pinned));
    bench_upload(b, sizeof(int));
    SUCCEEDS(cudaMemcpyAsync(&seen, b->memory, sizeof seen, cudaMemcpyDeviceToHost, b->stream));
    SUCCEEDS(cudaStreamSynchronize(b->stream));
    EXPECT(seen == 42);
}

CONTRACT(a_wait_is_for_the_record_that_came_before_it, 1) {
    int *words = b->pinned;
    SUCCEEDS(cudaLaunchHostFunc(b->stream, write_late, words));
    bench_upload(b, sizeof(int));
    SUCCEEDS(cudaEventRecord(b->event, b->stream));
    SUCCEEDS(cudaStreamWaitEvent(b->other_stream, b->event, 0));
    SUCCEEDS(cudaMemcpyAsync(&words[1], b->memory, sizeof(int), cudaMemcpyDeviceToHost, b->other_stream));
    SUCCEEDS(cudaEventRecord(b->event, b->other_stream));
    SUCCEEDS(cudaEventSynchronize(b->event));
    EXPECT(words[1] == 42);
}

CONTRACT(an_event_that_was_never_recorded_is_done, 1) {
    SUCCEEDS(cudaEventQuery(b->event));
    SUCCEEDS(cudaEventSynchronize(b->event));
    SUCCEEDS(cudaStreamWaitEvent(b->stream, b->event, 0));
}

CONTRACT(a_query_succeeds_only_after_the_work, 1) {
    SUCCEEDS(cudaLaunchHostFunc(b->stream, write_late, b->pinned));
    SUCCEEDS(cudaEventRecord(b->event, b->stream));
    cudaError_t result = cudaErrorNotReady;
    while (result == cudaErrorNotReady) {
        result = cudaEventQuery(b->event);
    }
    EXPECT(result == cudaSuccess && *(int *)b->pinned == 42);
}

CONTRACT(devices_copy_to_and_wait_for_each_other_without_peer_access, 2) {
    int peer = another_device(b), *words = b->pinned;
    void *far = NULL;
    cudaStream_t far_stream = NULL;
    if (SUCCEEDS(cudaSetDevice(peer)) && SUCCEEDS(cudaMalloc(&far, sizeof(int))) &&
        SUCCEEDS(cudaStreamCreateWithFlags(&far_stream, cudaStreamNonBlocking))) {
        EXPECT(cudaEventRecord(b->event, far_stream) != cudaSuccess);
        SUCCEEDS(cudaSetDevice(b->device));
        SUCCEEDS(cudaLaunchHostFunc(b->stream, write_late, words));
        bench_upload(b, sizeof(int));
        SUCCEEDS(cudaMemcpyPeerAsync(far, peer, b->memory, b->device, sizeof(int), b->stream));
        SUCCEEDS(cudaEventRecord(b->event, b->stream));
        SUCCEEDS(cudaStreamWaitEvent(far_stream, b->event, 0));
        SUCCEEDS(cudaMemcpyAsync(&words[1], far, sizeof(int), cudaMemcpyDeviceToHost, far_stream));
        SUCCEEDS(cudaStreamSynchronize(far_stream));
        EXPECT(words[1] == 42);
        SUCCEEDS(cudaStreamDestroy(far_stream));
    }
    SUCCEEDS(cudaFree(far));
    SUCCEEDS(cudaSetDevice(b->device));
}
