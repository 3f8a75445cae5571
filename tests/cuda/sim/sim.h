/* What a test can set and read of the CUDA simulator. docs/simulator.md says what it checks.
 *
 * The simulator also exports its doubles of the runtime, cuBLAS and NCCL, so a test may call those. */
#ifndef WICK_TESTS_CUDA_SIM_SIM_H
#define WICK_TESTS_CUDA_SIM_SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SIM_API extern "C" __attribute__((visibility("default")))
#else
#define SIM_API __attribute__((visibility("default")))
#endif

enum { SIM_MAX_DEVICES = 16 };

/* Most start from the environment variable beside them. Change them only while no other thread calls CUDA. */
typedef struct {
    bool reversed;       /* WICK_SIM_REVERSED=1: the other order of streams, blocks and lanes */
    bool check_races;    /* WICK_SIM_RACES=0 turns it off */
    bool portable;       /* WICK_SIM_PORTABLE=1, before first use: no assembly and no protection keys */
    int devices;         /* WICK_SIM_DEVICES, 2 */
    int multiprocessors; /* WICK_SIM_MULTIPROCESSORS, 4: so few that small tensors reach grid-stride loops */
    size_t memory_bytes; /* WICK_SIM_MEMORY, 1 GiB a device */
    int error;           /* WICK_SIM_ERROR: unless 0, what every call returns. 35 is a machine with no driver. */
    int nccl_error;      /* unless 0, the asynchronous error of every communicator */
} sim_settings;

SIM_API sim_settings *sim_get_settings(void);

/* Calls since the process began, counted when they are made, whether or not their work has run. */
typedef struct {
    uint64_t launches;    /* of kernels */
    uint64_t products;    /* cuBLAS calls */
    uint64_t collectives; /* NCCL calls */
    /* Calls that may block the host: the three Synchronize calls, cudaFree, cudaFreeHost, the end of a cuBLAS handle or
     * a communicator, cudaMemcpy, and any copy to or from pageable memory. */
    uint64_t synchronizations;
    uint64_t allocations, frees; /* cudaMalloc and cudaFree */
    uint64_t pinned_allocations;
    uint64_t uploads, downloads, device_copies, memsets;
    uint64_t live_bytes; /* on all devices, now */
} sim_counters;

SIM_API sim_counters sim_get_counters(void);
/* What has been counted since `start`. live_bytes is as it is now. */
SIM_API sim_counters sim_counters_since(sim_counters start);

#endif
