/* Launching a kernel, and what its threads call to meet. device.cuh spells these as CUDA does. */
#ifndef WICK_TESTS_CUDA_SIM_GRID_H
#define WICK_TESTS_CUDA_SIM_GRID_H

#include <driver_types.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SIM_WARP = 32,
    SIM_MAX_THREADS = 1024,
    SIM_MAX_THREADS_Z = 64,
    SIM_MAX_BLOCKS_Y = 65535,
    SIM_MAX_PARAMETER_BYTES = 32764,
    SIM_SHARED_BYTES = 48 << 10
};

/* Queues a kernel. Each thread calls `call` on a copy of the `bytes` at `closure`, which hold the arguments. */
cudaError_t sim_launch(const cudaLaunchConfig_t *config, const void *kernel, void (*call)(const void *closure),
                       const void *closure, size_t bytes, size_t parameter_bytes);

/* Runs all threads of a grid, a block at a time. */
void sim_run_grid(dim3 blocks, dim3 block, void (*call)(const void *closure), const void *closure);
/* Names the running thread, if there is one, on standard error. */
void sim_print_thread(void);

/* Waits for the block, all of which must come to this line. Returns how many threads voted. */
int sim_barrier(int vote, int line);

typedef enum {
    SIM_SYNC,
    SIM_SHUFFLE,
    SIM_SHUFFLE_UP,
    SIM_SHUFFLE_DOWN,
    SIM_SHUFFLE_XOR,
    SIM_BALLOT,
    SIM_MATCH,
    SIM_SUM,
    SIM_MIN,
    SIM_MAX
} sim_warp_op;

/* Waits for the lanes of `mask`, all of which must come with the same op and mask. Returns this lane's result.
 * `operand` and `width` are a shuffle's. */
int64_t sim_meet(sim_warp_op op, unsigned mask, int64_t value, unsigned operand, unsigned width);

/* Checks an access as the compiler's hooks do, for an atomic function. */
void sim_check_atomic(const void *address, size_t bytes);
void sim_fence(void);

#ifdef __cplusplus
}
#endif

#endif
