/* A collective: each rank sends all its data, and then works its own result out from everyone's. */
#include "tests/cuda/sim/nccl/collective.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/cuda/sim/memory.h"
#include "tests/cuda/sim/reals.h"

size_t sim_nccl_type_size(ncclDataType_t type) {
    static const size_t sizes[ncclNumTypes] = {
        [ncclInt8] = 1,   [ncclUint8] = 1,   [ncclInt32] = 4,   [ncclUint32] = 4,  [ncclInt64] = 8,
        [ncclUint64] = 8, [ncclFloat32] = 4, [ncclFloat64] = 8, [ncclBfloat16] = 2};
    return (unsigned)type < ncclNumTypes ? sizes[type] : 0;
}

static size_t part_bytes(const sim_collective *c) {
    return c->request.count * sim_nccl_type_size(c->request.type);
}

static size_t send_bytes(const sim_collective *c) {
    sim_collective_kind kind = c->request.kind;
    bool silent = kind == SIM_BROADCAST && c->room->rank != c->request.root;
    return silent ? 0 : part_bytes(c) * (size_t)(kind == SIM_REDUCE_SCATTER ? c->room->ranks : 1);
}

static size_t receive_bytes(const sim_collective *c) {
    return part_bytes(c) * (size_t)(c->request.kind == SIM_ALL_GATHER ? c->room->ranks : 1);
}

static void check_buffer(const sim_collective *c, const void *buffer, size_t bytes) {
    bool usable = sim_device_of(buffer, bytes) == c->device || sim_is_pinned(buffer, bytes);
    if (bytes > 0 && (!usable || (uintptr_t)buffer % sim_nccl_type_size(c->request.type) != 0)) {
        sim_fault("NCCL on device %d gets %zu bytes that are misaligned or not all its own: %s", c->device, bytes,
                  sim_describe_address(buffer));
    }
}

void sim_check_buffers(const sim_collective *c) {
    check_buffer(c, c->send, send_bytes(c));
    check_buffer(c, c->receive, receive_bytes(c));
    uintptr_t send = (uintptr_t)c->send, receive = (uintptr_t)c->receive;
    size_t own_part = (size_t)c->room->rank * part_bytes(c);
    bool overlap = send_bytes(c) > 0 && send < receive + receive_bytes(c) && receive < send + send_bytes(c);
    bool in_place = send + (c->request.kind == SIM_REDUCE_SCATTER ? own_part : 0) ==
                    receive + (c->request.kind == SIM_ALL_GATHER ? own_part : 0);
    if (overlap && !in_place) {
        sim_fault("NCCL gets buffers that overlap, and are not in place: %s", sim_describe_address(c->receive));
    }
}

/* The parts of all ranks lie one behind the other. As in a ring, the rank that a sum starts from differs along the
 * buffer, and each hop rounds. A NaN loses a minimum or a maximum. */
static void reduce_reals(const sim_collective *c, cudaDataType type, const void *parts) {
    int64_t count = (int64_t)c->request.count, ranks = c->room->ranks;
    ncclRedOp_t op = c->request.op;
    double factor = sim_round(op == ncclAvg ? 1.0 / (double)ranks : 1, type);
    for (int64_t i = 0; i < count; i++) {
        double result = 0;
        for (int64_t hop = 0; hop < ranks; hop++) {
            double x = sim_round(factor * sim_load(parts, type, (i * ranks / count + hop) % ranks * count + i), type);
            result = hop == 0        ? x
                     : op == ncclMin ? fmin(result, x)
                     : op == ncclMax ? fmax(result, x)
                                     : sim_round(op == ncclProd ? result * x : result + x, type);
        }
        sim_store(c->receive, type, i, result);
    }
}

static void reduce_integers(const sim_collective *c, const char *parts) {
    ncclDataType_t type = c->request.type;
    ncclRedOp_t op = c->request.op;
    size_t size = sim_nccl_type_size(type);
    /* In the top of a word, a value of any size wraps and compares as it does in its own type. */
    unsigned spare = 64 - 8 * (unsigned)size;
    bool is_signed = type == ncclInt8 || type == ncclInt32 || type == ncclInt64;
    for (size_t offset = 0; offset < part_bytes(c); offset += size) {
        uint64_t result = 0;
        for (int rank = 0; rank < c->room->ranks; rank++) {
            uint64_t x = 0;
            memcpy(&x, parts + (size_t)rank * part_bytes(c) + offset, size);
            uint64_t top = x << spare;
            bool less = is_signed ? (int64_t)top < (int64_t)result : top < result;
            if (rank == 0 || op == ncclMin || op == ncclMax) {
                result = rank == 0 || less == (op == ncclMin) ? top : result;
            } else {
                result = op == ncclProd ? result * x : result + top;
            }
        }
        int divisor = op == ncclAvg ? c->room->ranks : 1;
        result = is_signed ? (uint64_t)(((int64_t)result >> spare) / divisor) : (result >> spare) / (unsigned)divisor;
        memcpy((char *)c->receive + offset, &result, size);
    }
}

static void receive(const sim_collective *c) {
    const sim_room *room = c->room;
    sim_collective_kind kind = c->request.kind;
    size_t bytes = part_bytes(c);
    if (kind == SIM_BROADCAST) {
        sim_receive(room, c->request.root, 0, c->receive, bytes);
        return;
    }
    char *parts = kind == SIM_ALL_GATHER ? c->receive : sim_new(bytes * (size_t)room->ranks);
    for (int rank = 0; rank < room->ranks; rank++) {
        size_t offset = kind == SIM_REDUCE_SCATTER ? (size_t)room->rank * bytes : 0;
        sim_receive(room, rank, offset, parts + (size_t)rank * bytes, bytes);
    }
    if (kind == SIM_ALL_GATHER) {
        return;
    }
    ncclDataType_t type = c->request.type;
    if (type == ncclFloat32 || type == ncclFloat64 || type == ncclBfloat16) {
        reduce_reals(c, type == ncclFloat32 ? CUDA_R_32F : type == ncclFloat64 ? CUDA_R_64F : CUDA_R_16BF, parts);
    } else {
        reduce_integers(c, parts);
    }
    free(parts);
}

static bool is_same(const sim_request *a, const sim_request *b) {
    return a->kind == b->kind && a->count == b->count && a->type == b->type && a->op == b->op && a->root == b->root;
}

bool sim_attempt_collective(void *collective) {
    sim_collective *c = collective;
    const sim_room *room = c->room;
    if (!room->seats) {
        if (sim_device_of(c->receive, receive_bytes(c)) == c->device) {
            memset(c->receive, SIM_POISON, receive_bytes(c));
        }
        return true;
    }
    sim_seat *own = &room->seats[room->rank];
    own->wanted = c->serial;
    for (int rank = 0; rank < room->ranks; rank++) {
        if (room->seats[rank].received < c->serial - 1) {
            return false;
        }
    }
    sim_check_buffers(c);
    if (own->sent < c->serial) {
        sim_send(room, c->send, send_bytes(c));
        own->request = c->request;
        own->sent = c->serial;
    }
    for (int rank = 0; rank < room->ranks; rank++) {
        if (room->seats[rank].sent < c->serial || c->mismatched) {
            return false;
        }
        if (!is_same(&room->seats[rank].request, &c->request)) {
            fprintf(stderr, "CUDA simulator: ranks %d and %d disagree on NCCL collective %llu, so it hangs\n",
                    room->rank, rank, (unsigned long long)c->serial);
            c->mismatched = true;
            return false;
        }
    }
    receive(c);
    own->received = c->serial;
    return true;
}
