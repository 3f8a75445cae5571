/* Checking each load and store of device code: that the memory is the kernel's to touch, and that no two threads race.
 * Whoever runs device code tells it of all that orders two accesses. */
#ifndef WICK_TESTS_CUDA_SIM_ACCESS_H
#define WICK_TESTS_CUDA_SIM_ACCESS_H

#include "tests/cuda/sim/state.h"

/* The thread's number in its block. */
extern unsigned sim_running_thread;

void sim_note_launch(int device, size_t dynamic_bytes);
void sim_note_block(void);
void sim_note_barrier(void);
void sim_note_warp_barrier(unsigned warp, unsigned lanes);

/* For the doubles of libraries, whose own code has no hooks. `who` names them in a fault. */
void sim_check_range(const char *who, const void *address, size_t bytes, bool write);

#endif
