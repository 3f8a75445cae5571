/* Fibers: stacks that take turns on one host thread. */
#ifndef WICK_TESTS_CUDA_SIM_FIBER_H
#define WICK_TESTS_CUDA_SIM_FIBER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct sim_fiber sim_fiber;

/* Stands for the host thread's own stack. */
sim_fiber *sim_host_fiber(void);
/* A fiber that starts in `entry`, which never returns. There is room for one for each thread of a block. */
sim_fiber *sim_new_fiber(void (*entry)(void));
void sim_switch_fiber(sim_fiber *from, sim_fiber *to);

/* Where all fibers' stacks lie. Any host thread may read these. */
extern _Atomic uintptr_t sim_stacks, sim_stacks_bytes;

static inline bool sim_is_on_a_fiber(const void *address) {
    return (uintptr_t)address - sim_stacks < sim_stacks_bytes;
}

#endif
