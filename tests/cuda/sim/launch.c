/* The double of a launch: its limits, and its place in a stream. */
#include <string.h>

#include "tests/cuda/sim/access.h"
#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/streams.h"

typedef struct {
    dim3 grid, block;
    int device;
    size_t dynamic_bytes, shared_limit;
    void (*call)(const void *closure);
    max_align_t closure[];
} launch;

/* What cudaFuncSetAttribute has granted. It holds for one device. */
static struct {
    const void *kernel;
    int device;
    size_t bytes;
} * grants;
static size_t grant_count;

static size_t *find_grant(const void *kernel) {
    for (size_t i = 0; i < grant_count; i++) {
        if (grants[i].kernel == kernel && grants[i].device == sim_device) {
            return &grants[i].bytes;
        }
    }
    return NULL;
}

static size_t dynamic_limit(const void *kernel) {
    const size_t *granted = find_grant(kernel);
    return granted ? *granted : SIM_SHARED_BYTES;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
    SIM_ENTER();
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize) {
        sim_fault("function attribute %d is not simulated", (int)attr);
    }
    if (value < 0 || value > SIM_MAX_SHARED_BYTES) {
        return sim_error(cudaErrorInvalidValue);
    }
    size_t *granted = find_grant(func);
    if (!granted) {
        grants = sim_grow(grants, grant_count, sizeof *grants);
        grants[grant_count].kernel = func;
        grants[grant_count].device = sim_device;
        granted = &grants[grant_count++].bytes;
    }
    *granted = (size_t)value;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    SIM_ENTER();
    *attr = (struct cudaFuncAttributes){.maxThreadsPerBlock = SIM_MAX_THREADS,
                                        .maxDynamicSharedSizeBytes = (int)dynamic_limit(func)};
    return cudaSuccess;
}

static void run_launch(void *payload) {
    const launch *l = payload;
    sim_note_launch(l->device, l->dynamic_bytes, l->shared_limit);
    sim_run_grid(l->grid, l->block, l->call, l->closure);
}

static bool fits(dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x > 0 && size.x <= x && size.y > 0 && size.y <= y && size.z > 0 && size.z <= z;
}

cudaError_t sim_launch(const cudaLaunchConfig_t *config, const void *kernel, void (*call)(const void *closure),
                       const void *closure, size_t bytes, size_t parameter_bytes) {
    SIM_ENTER();
    if (config->numAttrs > 0) {
        sim_fault("launch attributes are not simulated");
    }
    cudaStream_t stream = sim_find_stream(config->stream);
    if (!stream || sim_stream_device(stream) != sim_device) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    dim3 block = config->blockDim;
    if (!fits(config->gridDim, INT32_MAX, SIM_MAX_BLOCKS_Y, SIM_MAX_BLOCKS_Y) ||
        !fits(block, SIM_MAX_THREADS, SIM_MAX_THREADS, SIM_MAX_THREADS_Z) ||
        block.x * block.y * block.z > SIM_MAX_THREADS) {
        return sim_error(cudaErrorInvalidConfiguration);
    }
    if (config->dynamicSmemBytes > dynamic_limit(kernel) || parameter_bytes > SIM_MAX_PARAMETER_BYTES) {
        return sim_error(cudaErrorInvalidValue);
    }
    sim_counted.launches++;
    launch *l = sim_enqueue(stream, run_launch, sizeof *l + bytes);
    size_t shared_limit = find_grant(kernel) ? SIM_MAX_SHARED_BYTES : SIM_SHARED_BYTES;
    *l = (launch){config->gridDim, block, sim_device, config->dynamicSmemBytes, shared_limit, call};
    memcpy(l->closure, closure, bytes);
    return cudaSuccess;
}

/* device.cuh sends a failed assert here. */
_Noreturn void sim_assert_failed(const char *condition, const char *file, unsigned line, const char *function);

void sim_assert_failed(const char *condition, const char *file, unsigned line, const char *function) {
    (void)function;
    sim_fault("%s:%u: assertion failed: %s", file, line, condition);
}
