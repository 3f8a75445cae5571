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
                                   .sharedMemPerBlockOptin = SIM_MAX_SHARED_BYTES,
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

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    SIM_ENTER();
    if (!exists(device)) {
        return sim_error(cudaErrorInvalidDevice);
    }
    const struct cudaDeviceProp p = properties();
    const int known[][2] = {{cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
                            {cudaDevAttrComputeCapabilityMajor, p.major},
                            {cudaDevAttrComputeCapabilityMinor, p.minor},
                            {cudaDevAttrWarpSize, p.warpSize},
                            {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
                            {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
                            {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
                            {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
                            {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
                            {cudaDevAttrMaxSharedMemoryPerBlock, (int)p.sharedMemPerBlock},
                            {cudaDevAttrMaxSharedMemoryPerBlockOptin, (int)p.sharedMemPerBlockOptin},
                            {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
                            {cudaDevAttrCanMapHostMemory, p.canMapHostMemory}};
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (known[i][0] == (int)attr) {
            *value = known[i][1];
            return cudaSuccess;
        }
    }
    sim_fault("device attribute %d is not simulated", (int)attr);
}

/* Many machines have no peer access, so nothing may depend on it. */
cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    SIM_ENTER();
    if (!exists(device) || !exists(peerDevice)) {
        return sim_error(cudaErrorInvalidDevice);
    }
    *canAccessPeer = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned int flags) {
    SIM_ENTER();
    (void)flags;
    return sim_error(exists(peerDevice) ? cudaErrorPeerAccessUnsupported : cudaErrorInvalidDevice);
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = sim_setting.error == cudaErrorInsufficientDriver ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

typedef struct {
    cudaError_t error;
    const char *name, *meaning;
} error_words;

static error_words words_for(cudaError_t error) {
#define WORDS(error, meaning) \
    { error, #error, meaning }
    static const error_words known[] = {
        WORDS(cudaSuccess, "no error"),
        WORDS(cudaErrorInvalidValue, "invalid argument"),
        WORDS(cudaErrorMemoryAllocation, "out of memory"),
        WORDS(cudaErrorInitializationError, "initialization error"),
        WORDS(cudaErrorInvalidConfiguration, "invalid launch configuration"),
        WORDS(cudaErrorInvalidMemcpyDirection, "invalid direction of a copy"),
        WORDS(cudaErrorInsufficientDriver, "the driver is missing or too old"),
        WORDS(cudaErrorNoDevice, "no device"),
        WORDS(cudaErrorInvalidDevice, "invalid device ordinal"),
        WORDS(cudaErrorNoKernelImageForDevice, "no kernel image for the device"),
        WORDS(cudaErrorPeerAccessUnsupported, "no peer access between these devices"),
        WORDS(cudaErrorInvalidResourceHandle, "invalid resource handle"),
        WORDS(cudaErrorNotReady, "device not ready"),
        WORDS(cudaErrorIllegalAddress, "illegal memory access"),
    };
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (known[i].error == error) {
            return known[i];
        }
    }
    return (error_words){error, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) {
    return words_for(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return words_for(error).meaning;
}
