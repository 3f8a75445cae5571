/* Listing the contracts, and running one. */
#include "tools/selftest/contracts/bench.h"

#include <stdio.h>
#include <string.h>

#include "tools/selftest/contracts.h"

static contract *first;

void contract_register(contract *c) {
    static contract **end = &first;
    *end = c;
    end = &c->next;
}

bool bench_expect(bench *b, bool holds, const char *text, int line) {
    if (!holds && !b->broken) {
        b->broken = text;
        b->broken_line = line;
    }
    return holds;
}

void bench_upload(bench *b, size_t bytes) {
    SUCCEEDS(cudaMemcpyAsync(b->memory, b->pinned, bytes, cudaMemcpyHostToDevice, b->stream));
}

void bench_download(bench *b, size_t bytes) {
    SUCCEEDS(cudaMemcpyAsync(b->pinned, b->memory, bytes, cudaMemcpyDeviceToHost, b->stream));
    SUCCEEDS(cudaStreamSynchronize(b->stream));
}

static void run_on_a_fresh_bench(bench *b, const contract *c) {
    if (SUCCEEDS(cudaSetDevice(b->device)) && SUCCEEDS(cudaStreamCreateWithFlags(&b->stream, cudaStreamNonBlocking)) &&
        SUCCEEDS(cudaStreamCreateWithFlags(&b->other_stream, cudaStreamNonBlocking)) &&
        SUCCEEDS(cudaEventCreateWithFlags(&b->event, cudaEventDisableTiming)) &&
        SUCCEEDS(cudaMalloc(&b->memory, BENCH_BYTES)) &&
        SUCCEEDS(cudaHostAlloc(&b->pinned, BENCH_BYTES, cudaHostAllocDefault)) &&
        SUCCEEDS(cudaMemsetAsync(b->memory, 0, BENCH_BYTES, b->stream)) && SUCCEEDS(cudaStreamSynchronize(b->stream))) {
        memset(b->pinned, 0, BENCH_BYTES);
        c->check(b);
        SUCCEEDS(cudaDeviceSynchronize());
    }
    cudaFreeHost(b->pinned);
    cudaFree(b->memory);
    if (b->event) {
        cudaEventDestroy(b->event);
    }
    if (b->other_stream) {
        cudaStreamDestroy(b->other_stream);
    }
    if (b->stream) {
        cudaStreamDestroy(b->stream);
    }
    cudaGetLastError();
}

__attribute__((visibility("default"))) contract_runner wick_run_contract;

contract_outcome wick_run_contract(int index, int device) {
    const contract *c = first;
    for (; c && index > 0; index--) {
        c = c->next;
    }
    contract_outcome outcome = {.name = c ? c->name : NULL, .verdict = CONTRACT_DOES_NOT_APPLY};
    bench b = {.device = device};
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (c && c->devices == 0 && driver == 0) {
        c->check(&b);
    } else if (c && c->devices > 0 && cudaGetDeviceCount(&b.device_count) == cudaSuccess &&
               b.device_count >= c->devices) {
        run_on_a_fresh_bench(&b, c);
    } else {
        return outcome;
    }
    outcome.verdict = b.broken ? CONTRACT_BROKEN : b.skipped ? CONTRACT_DOES_NOT_APPLY : CONTRACT_HOLDS;
    if (b.broken) {
        snprintf(outcome.detail, sizeof outcome.detail, "line %d expects %s", b.broken_line, b.broken);
    }
    return outcome;
}
