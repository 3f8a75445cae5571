/* Where the ranks of one communicator meet: a temporary file, so they may be threads or processes, with or without MPI.
 * It starts with a seat for each rank, and far behind those each rank has a stretch for the data that it sends. */
#ifndef WICK_TESTS_CUDA_SIM_NCCL_ROOM_H
#define WICK_TESTS_CUDA_SIM_NCCL_ROOM_H

#include "tests/cuda/sim/state.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

enum { SIM_MAX_RANKS = SIM_MAX_DEVICES };

typedef enum { SIM_ALL_REDUCE, SIM_BROADCAST, SIM_ALL_GATHER, SIM_REDUCE_SCATTER } sim_collective_kind;

/* What all ranks must ask for alike. */
typedef struct {
    size_t count;
    sim_collective_kind kind;
    ncclDataType_t type;
    ncclRedOp_t op;
    int root;
} sim_request;

typedef struct {
    _Atomic int joined, closing;
    int card, ranks;
    /* Collectives count from 1. The rank has come to this one, has sent its data, and has read the others'. */
    _Atomic uint64_t wanted, sent, received;
    sim_request request;
} sim_seat;

typedef struct {
    int descriptor, rank, ranks;
    sim_seat *seats;
    ncclUniqueId id;
} sim_room;

void sim_name_room(ncclUniqueId *id);
/* Takes a seat, and does not wait for the others. */
ncclResult_t sim_join_room(sim_room *room, ncclUniqueId id, int ranks, int rank, int card);
/* ncclInProgress until all have joined, and then whether they fit together. */
ncclResult_t sim_room_state(const sim_room *room);
void sim_leave_room(sim_room *room);

void sim_send(const sim_room *room, const void *data, size_t bytes);
void sim_receive(const sim_room *room, int from, size_t offset, void *data, size_t bytes);

#endif
