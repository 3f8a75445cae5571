/* The work behind the doubles of NCCL's collectives. */
#ifndef WICK_TESTS_CUDA_SIM_NCCL_COLLECTIVE_H
#define WICK_TESTS_CUDA_SIM_NCCL_COLLECTIVE_H

#include "tests/cuda/sim/nccl/room.h"

typedef struct {
    sim_request request;
    const void *send;
    void *receive;
    const sim_room *room; /* one that has been left stands for an abort */
    uint64_t serial;
    int device;
    bool mismatched;
} sim_collective;

/* 0 for a type that is not simulated. */
size_t sim_nccl_type_size(ncclDataType_t type);

/* Faults unless the buffers are the device's, and apart or in NCCL's in-place form. */
void sim_check_buffers(const sim_collective *c);

/* Takes a sim_collective as far as the other ranks allow, and returns whether it is done. */
bool sim_attempt_collective(void *collective);

#endif
