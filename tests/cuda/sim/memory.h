/* The memory of all devices, which is one arena that the host cannot touch, and pinned host memory. */
#ifndef WICK_TESTS_CUDA_SIM_MEMORY_H
#define WICK_TESTS_CUDA_SIM_MEMORY_H

#include "tests/cuda/sim/state.h"

#define SIM_ARENA_BYTES ((size_t)8 << 30)

enum {
    SIM_GRANULE = 256, /* cudaMalloc's alignment */
    SIM_POISON = 0xFF  /* bytes of this value are a NaN in each floating-point type, and -1 as an index */
};

/* How many of a granule's bytes, from its start, are allocated, and to whom. */
typedef struct {
    uint16_t bytes, device;
} sim_granule;

/* NULL before the first allocation. */
extern char *sim_arena;
extern sim_granule *sim_granules;

static inline bool sim_in_arena(const void *address) {
    return sim_arena && (uintptr_t)address - (uintptr_t)sim_arena < SIM_ARENA_BYTES;
}

/* The device whose allocation holds all these bytes, or -1. */
int sim_device_of(const void *address, size_t bytes);
/* Whether one pinned allocation holds all these bytes. */
bool sim_is_pinned(const void *address, size_t bytes);
/* Says where an address lies, for a fault's message. Valid until the next call. */
const char *sim_describe_address(const void *address);

/* Lets the calling thread touch the arena, or stops it. Returns what held before. */
bool sim_open_arena(bool open);

#endif
