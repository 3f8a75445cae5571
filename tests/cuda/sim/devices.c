/* Doubles of the runtime's calls about devices and errors. Where real cards differ, a device has the least of them. */
#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/state.h"

static bool exists(int device) {
    return device >= 0 && device < sim_device_count();
}

cudaError_t cudaGetDeviceCount(int *count) {
    SIM_ENTER();
    *count = sim_device_count();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    SIM_ENTER();
    *device = sim_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    SIM_ENTER();
    if (!exists(device)) {
        return sim_error(cudaErrorInvalidDevice);
    }
    sim_device = device;
    return cudaSuccess;
}

static struct cudaDeviceProp properties(void) {
    return (struct cudaDeviceProp){.name = "simulated device",
                                   .totalGlobalMem = sim_setting.memory_bytes,
                                   .sharedMemPerBlock = SIM_SHARED_BYTES,
                                   .sharedMemPerBlockOptin = SIM_SHARED_BYTES,
                                   .warpSize = SIM_WARP,
                                   .maxThreadsPerBlock = SIM_MAX_THREADS,
                                   .maxThreadsDim = {SIM_MAX_THREADS, SIM_MAX_THREADS, SIM_MAX_THREADS_Z},
                                   .maxGridSize = {INT32_MAX, SIM_MAX_BLOCKS_Y, SIM_MAX_BLOCKS_Y},
                                   .maxThreadsPerMultiProcessor = 1536,
                                   .multiProcessorCount = sim_setting.multiprocessors,
                                   .major = 8,
                                   .unifiedAddressing = 1,
                                   .canMapHostMemory = 1};
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    SIM_ENTER();
    if (!exists(device)) {
        return sim_error(cudaErrorInvalidDevice);
    }
    *prop = properties();
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = sim_setting.error == cudaErrorInsufficientDriver ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    static const char *const meanings[] = {[cudaSuccess] = "no error",
                                           [cudaErrorInvalidValue] = "invalid argument",
                                           [cudaErrorMemoryAllocation] = "out of memory",
                                           [cudaErrorInitializationError] = "initialization error",
                                           [cudaErrorInvalidConfiguration] = "invalid launch configuration",
                                           [cudaErrorInvalidMemcpyDirection] = "invalid direction of a copy",
                                           [cudaErrorInsufficientDriver] = "the driver is missing or too old",
                                           [cudaErrorNoDevice] = "no device",
                                           [cudaErrorInvalidDevice] = "invalid device ordinal",
                                           [cudaErrorNoKernelImageForDevice] = "no kernel image for the device",
                                           [cudaErrorInvalidResourceHandle] = "invalid resource handle",
                                           [cudaErrorNotReady] = "device not ready",
                                           [cudaErrorIllegalAddress] = "illegal memory access",
                                           [cudaErrorLaunchOutOfResources] = "too many resources for the launch"};
    return error < sizeof meanings / sizeof meanings[0] && meanings[error] ? meanings[error]
                                                                           : "unrecognized error code";
}
