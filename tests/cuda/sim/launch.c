/* The double of a launch: its limits, and its place in a stream. */
#include <string.h>

#include "tests/cuda/sim/access.h"
#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/streams.h"

typedef struct {
    dim3 grid, block;
    int device;
    size_t dynamic_bytes;
    void (*call)(const void *closure);
    max_align_t closure[];
} launch;

static void run_launch(void *payload) {
    const launch *l = payload;
    sim_note_launch(l->device, l->dynamic_bytes);
    sim_run_grid(l->grid, l->block, l->call, l->closure);
}

static bool fits(dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x > 0 && size.x <= x && size.y > 0 && size.y <= y && size.z > 0 && size.z <= z;
}

/* The bound that device.cuh leaves before a kernel, rounded down to whole warps, which drops any padding. A kernel with
 * none may use 255 registers a thread, and a block has 65,536. */
static unsigned most_threads_of(const char *kernel) {
#ifdef __x86_64__
    const uint8_t no_op = 0x90;
#else
    const uint32_t no_op = 0xD503201F; /* AArch64, which is the only other host that CUDA has */
#endif
    unsigned count = 0;
    while (memcmp(kernel - (count + 1) * sizeof no_op, &no_op, sizeof no_op) == 0) {
        count++;
    }
    return count < SIM_WARP ? 256 : count / SIM_WARP * SIM_WARP;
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
    if (config->dynamicSmemBytes > SIM_SHARED_BYTES || parameter_bytes > SIM_MAX_PARAMETER_BYTES) {
        return sim_error(cudaErrorInvalidValue);
    }
    if (block.x * block.y * block.z > most_threads_of(kernel)) {
        return sim_error(cudaErrorLaunchOutOfResources);
    }
    sim_counted.launches++;
    launch *l = sim_enqueue(stream, run_launch, sizeof *l + bytes);
    *l = (launch){config->gridDim, block, sim_device, config->dynamicSmemBytes, call};
    memcpy(l->closure, closure, bytes);
    return cudaSuccess;
}

/* device.cuh sends a failed assert here. */
_Noreturn void sim_assert_failed(const char *condition, const char *file, unsigned line, const char *function);

void sim_assert_failed(const char *condition, const char *file, unsigned line, const char *function) {
    (void)function;
    sim_fault("%s:%u: assertion failed: %s", file, line, condition);
}
