/* Doubles of NCCL's calls.
 *
 * A communicator that does not block takes the worst that it may: every call returns ncclInProgress, and work enters
 * its stream only when the host has seen that state end. Nothing times out, and a rank that is gone raises no error. */
#include <pthread.h>
#include <signal.h>

#include "tests/cuda/sim/nccl/collective.h"
#include "tests/cuda/sim/streams.h"

enum { HELPER_PAUSE = 1000 }; /* microseconds: it is seldom needed, and ranks share cores */

typedef struct {
    sim_collective collective;
    cudaStream_t stream;
} held_call;

/* One that has ended stays, since work in streams refers to its room. */
struct ncclComm {
    sim_room room;
    int device;
    bool blocking, finalizing;
    ncclResult_t state;
    held_call held;    /* the call in progress, if it has a stream */
    sim_point *queued; /* for each collective so far, where it ends */
    size_t queued_count;
    ncclComm_t next;
};

static ncclComm_t communicators;
static bool helper_runs;

/* Runs a collective that any rank has come to, and what can follow it in its stream. */
static void keep_up(ncclComm_t comm) {
    uint64_t wanted = 0;
    for (int rank = 0; rank < comm->room.ranks; rank++) {
        wanted = comm->room.seats[rank].wanted > wanted ? comm->room.seats[rank].wanted : wanted;
    }
    wanted = wanted < comm->queued_count ? wanted : comm->queued_count;
    if (wanted > 0 && sim_try_to_reach(comm->queued[wanted - 1])) {
        sim_run_on(comm->queued[wanted - 1].stream);
    }
}

/* A real device works while its host is blocked elsewhere, in MPI for one, and the other ranks count on that. */
static void *help_other_ranks(void *unused) {
    cudaError_t entered = sim_enter();
    while (helper_runs) {
        sim_pause(HELPER_PAUSE);
        helper_runs = false;
        for (ncclComm_t comm = communicators; comm; comm = comm->next) {
            if (comm->room.seats) {
                keep_up(comm);
                helper_runs = true;
            }
        }
    }
    sim_leave(&entered);
    return unused;
}

static void start_helper(void) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, help_other_ranks, NULL) != 0) {
        sim_fault("cannot start a thread");
    }
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    helper_runs = true;
}

static void require_live(ncclComm_t comm) {
    ncclComm_t known = communicators;
    while (known && known != comm) {
        known = known->next;
    }
    if (!known || !known->room.seats) {
        sim_fault("an NCCL communicator is used after its end");
    }
}

#define ENTER_WITH(comm) \
    SIM_ENTER_OR(ncclUnhandledCudaError); \
    if (!(comm)) { \
        return ncclInvalidArgument; \
    } \
    require_live(comm)

static sim_point last_of(ncclComm_t comm) {
    return comm->queued_count ? comm->queued[comm->queued_count - 1] : (sim_point){0};
}

/* A communicator's collectives run in order, whatever their streams. */
static void enqueue_held(ncclComm_t comm) {
    cudaStream_t stream = comm->held.stream;
    sim_collective *c = sim_enqueue_attempts(stream, last_of(comm), sim_attempt_collective, sizeof *c);
    *c = comm->held.collective;
    c->serial = comm->queued_count + 1;
    comm->queued = sim_grow(comm->queued, comm->queued_count, sizeof(sim_point));
    comm->queued[comm->queued_count++] = sim_end_of(stream);
    comm->held.stream = NULL;
}

/* The end of a communicator waits for its work, and for the other ranks to end theirs. */
static bool is_finalized(ncclComm_t comm) {
    bool done = sim_try_to_reach(last_of(comm));
    comm->room.seats[comm->room.rank].closing = done;
    for (int rank = 0; rank < comm->room.ranks; rank++) {
        done &= comm->room.seats[rank].closing;
    }
    return done;
}

static ncclResult_t advance(ncclComm_t comm) {
    if (comm->state == ncclInProgress) {
        comm->state = comm->finalizing && !is_finalized(comm) ? ncclInProgress : sim_room_state(&comm->room);
    }
    if (comm->held.stream) {
        enqueue_held(comm);
    }
    return comm->state;
}

static ncclResult_t wait_for(ncclComm_t comm) {
    while (comm->room.seats && advance(comm) == ncclInProgress) {
        sim_pause(SIM_SHORT_PAUSE);
    }
    return comm->room.seats ? comm->state : ncclInternalError;
}

/* What a call returns that has left work to do. */
static ncclResult_t submit(ncclComm_t comm) {
    comm->state = ncclInProgress;
    return comm->blocking ? wait_for(comm) : ncclInProgress;
}

/* Why the communicator takes no call now, if it does not. */
static ncclResult_t refusal(ncclComm_t comm) {
    if (comm->state == ncclInProgress) {
        sim_fault("an NCCL communicator is used before ncclCommGetAsyncError has said that its last call is done");
    }
    return comm->finalizing ? ncclInvalidArgument : comm->state;
}

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    SIM_ENTER_OR(ncclUnhandledCudaError);
    sim_name_room(uniqueId);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config) {
    SIM_ENTER_OR(ncclUnhandledCudaError);
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (!comm || rank < 0 || rank >= nranks || nranks > SIM_MAX_RANKS || (config && config->magic != initial.magic)) {
        return ncclInvalidArgument;
    }
    sim_room room;
    ncclResult_t joined = sim_join_room(&room, commId, nranks, rank, sim_card_of(sim_device));
    if (joined != ncclSuccess) {
        return joined;
    }
    *comm = sim_new(sizeof **comm);
    **comm = (struct ncclComm){room, sim_device, .blocking = !config || config->blocking, .next = communicators};
    communicators = *comm;
    if (!helper_runs) {
        start_helper();
    }
    return submit(*comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    ENTER_WITH(comm);
    *asyncError = sim_setting.nccl_error ? (ncclResult_t)sim_setting.nccl_error : advance(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    ENTER_WITH(comm);
    ncclResult_t refused = refusal(comm);
    if (refused != ncclSuccess) {
        return refused;
    }
    comm->finalizing = true;
    return submit(comm);
}

/* After Finalize it does not wait. Without, it waits whether or not the communicator blocks. */
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    ENTER_WITH(comm);
    if (!comm->finalizing && refusal(comm) == ncclSuccess) {
        comm->finalizing = true;
        comm->state = ncclInProgress;
    }
    sim_counted.synchronizations++;
    ncclResult_t result = wait_for(comm);
    if (comm->room.seats) {
        sim_leave_room(&comm->room);
    }
    return result;
}

/* It frees device memory, which waits for the collectives of the device's other communicators. */
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    SIM_ENTER_OR(ncclUnhandledCudaError);
    if (comm) {
        require_live(comm);
        sim_counted.synchronizations++;
        sim_leave_room(&comm->room);
        for (ncclComm_t other = communicators; other; other = other->next) {
            while (other->device == comm->device && other->room.seats && !sim_try_to_reach(last_of(other))) {
                sim_pause(SIM_SHORT_PAUSE);
            }
        }
    }
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const meanings[] = {"no error",
                                           "unhandled CUDA error",
                                           "unhandled system error",
                                           "internal error",
                                           "invalid argument",
                                           "invalid usage",
                                           "a remote process exited, or the network failed",
                                           "in progress"};
    return (unsigned)result < sizeof meanings / sizeof meanings[0] ? meanings[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return "";
}

static ncclResult_t collect(sim_request request, const void *send, void *receive, ncclComm_t comm,
                            cudaStream_t handle) {
    ENTER_WITH(comm);
    ncclResult_t refused = refusal(comm);
    if (refused != ncclSuccess) {
        return refused;
    }
    if (!sim_nccl_type_size(request.type) || (unsigned)request.op > ncclAvg || request.root < 0 ||
        request.root >= comm->room.ranks) {
        return ncclInvalidArgument;
    }
    cudaStream_t stream = sim_find_stream(handle);
    if (!stream || sim_stream_device(stream) != comm->device) {
        return ncclUnhandledCudaError;
    }
    sim_counted.collectives++;
    if (request.count > 0) {
        comm->held = (held_call){{request, send, receive, &comm->room, .device = comm->device}, stream};
        sim_check_buffers(&comm->held.collective);
    }
    return submit(comm);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    return collect((sim_request){count, SIM_ALL_REDUCE, datatype, op, 0}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    return collect((sim_request){count, SIM_BROADCAST, datatype, ncclSum, root}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
    return collect((sim_request){sendcount, SIM_ALL_GATHER, datatype, ncclSum, 0}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return collect((sim_request){recvcount, SIM_REDUCE_SCATTER, datatype, op, 0}, sendbuff, recvbuff, comm, stream);
}
