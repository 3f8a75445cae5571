/* Communicators on NCCL: their streams, their watchdogs and their collectives.
 *
 * NCCL has no timeout. A collective whose peer has died spins for ever, and soon the host blocks behind it, in a read
 * or in a launch for which the queue has no room. So another thread has to end it. The communicator is non-blocking, so
 * that no call of NCCL's holds the lock that this thread needs. */
#include "cuda/collectives.h"

#if __has_include(<nccl.h>)

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cuda/device.h"
#include "cuda/nccl_library.h"

_Static_assert(sizeof(ncclUniqueId) == WKI_NCCL_ID_BYTES, "an id is passed as bytes");

/* Tickets share events in turn. With more collectives unfinished than this, finishing one waits for a later one too. */
enum { EVENTS = 256 };
static const double watch_interval = 0.05, spin_time = 1e-3; /* seconds */

struct wki_nccl_comm {
    const wki_nccl_library *nccl;
    wki_cuda_device *device;
    int rank, size;
    double timeout;
    cudaStream_t stream;
    cudaEvent_t ready, done[EVENTS];
    uint64_t last_ticket;
    wki_cuda_beacon *beacon;
    int64_t *culprit; /* on the device */
    pthread_t watchdog;
    bool has_watchdog;
    wki_nccl_comm *next; /* on the device, under its lock */

    pthread_mutex_t lock; /* for what follows, and each call of NCCL's */
    pthread_cond_t ending;
    bool is_closing;
    ncclComm_t handle;
    atomic_bool is_broken; /* once it is set, what follows stays as it is */
    wk_status failure;
    char reason[512];
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Failing. These six need the lock. */

static void mark_broken(wki_nccl_comm *comm, wk_status failure, const char *reason, const char *detail) {
    if (comm->is_broken) {
        return;
    }
    comm->failure = failure;
    snprintf(comm->reason, sizeof comm->reason, "%s%s%s", reason, detail && detail[0] ? ": " : "",
             detail ? detail : "");
    /* Both are set before the abort lets the stream go on. */
    comm->is_broken = true;
    __atomic_store_n(&comm->beacon->is_aborted, 1, __ATOMIC_SEQ_CST);
}

static void abort_if_broken(wki_nccl_comm *comm) {
    if (comm->is_broken && comm->handle) {
        comm->nccl->CommAbort(comm->handle);
        comm->handle = NULL;
    }
}

static void break_off(wki_nccl_comm *comm, wk_status failure, const char *reason, const char *detail) {
    mark_broken(comm, failure, reason, detail);
    abort_if_broken(comm);
}

static void time_out(wki_nccl_comm *comm, const char *detail) {
    char reason[64];
    snprintf(reason, sizeof reason, "it passed the timeout of %g s", comm->timeout);
    break_off(comm, WK_ERROR_TIMEOUT, reason, detail);
}

/* Returns whether NCCL is still at work on the call. */
static bool is_in_progress(wki_nccl_comm *comm, ncclResult_t result) {
    if (result != ncclSuccess && result != ncclInProgress) {
        break_off(comm, result == ncclRemoteError || result == ncclSystemError ? WK_ERROR_RANK : WK_ERROR_DEVICE,
                  comm->nccl->GetErrorString(result), comm->nccl->GetLastError(comm->handle));
    }
    return result == ncclInProgress;
}

static bool poll_state(wki_nccl_comm *comm) {
    ncclResult_t state = ncclSuccess;
    ncclResult_t result = comm->handle ? comm->nccl->CommGetAsyncError(comm->handle, &state) : ncclSuccess;
    return is_in_progress(comm, result == ncclSuccess ? state : result);
}

static wk_status check_whole(wki_cuda_call *call, const wki_nccl_comm *comm) {
    if (!comm->is_broken) {
        return call->status;
    }
    return wki_cuda_fail(call, comm->failure, "NCCL failed on rank %d of %d (cuda:%d): %s", comm->rank, comm->size,
                         comm->device->index, comm->reason);
}

wk_status wki_cuda_check_communicators(wki_cuda_call *call) {
    pthread_mutex_lock(&call->device->lock);
    for (const wki_nccl_comm *comm = call->device->communicators; comm && !check_whole(call, comm);) {
        comm = comm->next;
    }
    pthread_mutex_unlock(&call->device->lock);
    return call->status;
}

/* With the lock, waits until NCCL has done its part of a call, which for a collective is to queue it. That takes
 * microseconds, unless it must first connect to the other ranks. */
static void settle(wki_nccl_comm *comm, ncclResult_t result, const char *if_late) {
    double start = now();
    for (bool waits = is_in_progress(comm, result); waits; waits = poll_state(comm)) {
        double waited = now() - start;
        if (waited > comm->timeout) {
            time_out(comm, if_late);
        }
        pthread_mutex_unlock(&comm->lock);
        if (waited < spin_time) {
            sched_yield();
        } else {
            nanosleep(&(struct timespec){0, (long)(spin_time * 1e9)}, NULL);
        }
        pthread_mutex_lock(&comm->lock);
    }
}

static void *watch(void *argument) {
    wki_nccl_comm *comm = argument;
    uint64_t seen = 0;
    double since = now();
    pthread_mutex_lock(&comm->lock);
    while (!comm->is_closing && !comm->is_broken) {
        poll_state(comm);
        uint64_t progress = __atomic_load_n(&comm->beacon->progress, __ATOMIC_RELAXED);
        if (progress != seen) {
            seen = progress;
            since = now();
        } else if (progress % 2 == 1 && now() - since > comm->timeout) {
            time_out(comm, "a rank has died, is late, or asked for another collective");
        }
        double wake = now() + watch_interval;
        time_t seconds = (time_t)wake;
        pthread_cond_timedwait(&comm->ending, &comm->lock,
                               &(struct timespec){seconds, (long)((wake - (double)seconds) * 1e9)});
    }
    abort_if_broken(comm);
    pthread_mutex_unlock(&comm->lock);
    return NULL;
}

/* Opening and closing */

static wk_status new_id(char id[WKI_NCCL_ID_BYTES]) {
    wki_cuda_call call = {0};
    const wki_nccl_library *nccl = wki_cuda_load_nccl(&call);
    ncclUniqueId made;
    ncclResult_t result = nccl ? nccl->GetUniqueId(&made) : ncclSuccess;
    if (result != ncclSuccess) {
        wki_cuda_fail(&call, WK_ERROR_DEVICE, "NCCL failed to make an id: %s", nccl->GetErrorString(result));
    } else if (nccl) {
        memcpy(id, &made, sizeof made);
    }
    return call.status;
}

/* NCCL's abort can wait for the whole device, and so for another communicator's collective that hangs too. It is left
 * to the watchdog, so that the caller can go on to that one. A watchdog that is in it holds the lock. */
static void abort_comm(wki_nccl_comm *comm, const char *reason) {
    if (!comm->is_broken) {
        pthread_mutex_lock(&comm->lock);
        mark_broken(comm, WK_ERROR_RANK, reason, NULL);
        pthread_cond_signal(&comm->ending);
        pthread_mutex_unlock(&comm->lock);
    }
}

/* It also takes a communicator that is half made. The watchdog ends last, since it bounds the wait for the stream. */
static void close_comm(wki_nccl_comm *comm) {
    wki_cuda_call call;
    wki_cuda_begin(&call, comm->device->index);
    if (comm->stream) {
        cudaStreamSynchronize(comm->stream);
    }
    pthread_mutex_lock(&comm->lock);
    abort_if_broken(comm);
    if (comm->handle) {
        settle(comm, comm->nccl->CommFinalize(comm->handle), "a rank did not close");
    }
    if (comm->handle) {
        comm->nccl->CommDestroy(comm->handle);
    }
    comm->is_closing = true;
    pthread_cond_signal(&comm->ending);
    pthread_mutex_unlock(&comm->lock);
    if (comm->has_watchdog) {
        pthread_join(comm->watchdog, NULL);
    }

    pthread_mutex_lock(&comm->device->lock);
    wki_nccl_comm **place = &comm->device->communicators;
    while (*place && *place != comm) {
        place = &(*place)->next;
    }
    *place = *place ? comm->next : NULL;
    pthread_mutex_unlock(&comm->device->lock);

    for (int i = -1; i < EVENTS; i++) {
        cudaEvent_t event = i < 0 ? comm->ready : comm->done[i];
        if (event) {
            cudaEventDestroy(event);
        }
    }
    if (comm->stream) {
        cudaStreamDestroy(comm->stream);
    }
    if (comm->beacon) {
        cudaFreeHost(comm->beacon);
    }
    wki_cuda_release(comm->device->index, comm->culprit);
    wki_cuda_end(&call);
    pthread_cond_destroy(&comm->ending);
    pthread_mutex_destroy(&comm->lock);
    free(comm);
}

static void make_event(wki_cuda_call *call, cudaEvent_t *event) {
    if (!call->status && !*event) {
        wki_cuda_check(call, cudaEventCreateWithFlags(event, cudaEventDisableTiming), "make an event");
    }
}

static void take_resources(wki_cuda_call *call, wki_nccl_comm *comm) {
    void *beacon = NULL;
    if (!wki_cuda_check(call, cudaStreamCreateWithFlags(&comm->stream, cudaStreamNonBlocking), "make a stream") &&
        !wki_cuda_check(call, cudaHostAlloc(&beacon, sizeof *comm->beacon, cudaHostAllocDefault), "pin host memory")) {
        comm->beacon = memset(beacon, 0, sizeof *comm->beacon);
    }
    make_event(call, &comm->ready);
    comm->culprit = wki_cuda_allocate_for(call, WKI_COMPUTE_LANE, sizeof *comm->culprit);
}

/* The program's signals are not for this thread. */
static void start_watchdog(wki_cuda_call *call, wki_nccl_comm *comm) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    comm->has_watchdog = pthread_create(&comm->watchdog, NULL, watch, comm) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!comm->has_watchdog) {
        wki_cuda_fail(call, WK_ERROR_MEMORY, "the system refused a thread to watch a communicator");
    }
}

static void join_ranks(wki_cuda_call *call, wki_nccl_comm *comm, const char id[WKI_NCCL_ID_BYTES]) {
    ncclUniqueId unique;
    memcpy(&unique, id, sizeof unique);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    pthread_mutex_lock(&comm->lock);
    settle(comm, comm->nccl->CommInitRankConfig(&comm->handle, comm->size, unique, comm->rank, &config),
           "a rank did not join");
    pthread_mutex_unlock(&comm->lock);
    if (!check_whole(call, comm)) {
        start_watchdog(call, comm);
    }
}

static wki_nccl_comm *open_comm(int device_index, const char id[WKI_NCCL_ID_BYTES], int rank, int size,
                                double timeout) {
    wki_cuda_call call;
    wki_cuda_begin(&call, device_index);
    const wki_nccl_library *nccl = wki_cuda_load_nccl(&call);
    wki_nccl_comm *comm = nccl ? malloc(sizeof *comm) : NULL;
    if (!comm) {
        wki_cuda_fail(&call, WK_ERROR_MEMORY, "out of memory for a communicator");
        wki_cuda_end(&call);
        return NULL;
    }
    *comm = (wki_nccl_comm){.nccl = nccl,
                            .device = call.device,
                            .rank = rank,
                            .size = size,
                            .timeout = timeout,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&comm->ending, &monotonic);
    pthread_condattr_destroy(&monotonic);
    take_resources(&call, comm);
    if (!call.status) {
        join_ranks(&call, comm, id);
    }
    if (wki_cuda_end(&call)) {
        close_comm(comm);
        return NULL;
    }
    pthread_mutex_lock(&comm->device->lock);
    comm->next = comm->device->communicators;
    comm->device->communicators = comm;
    pthread_mutex_unlock(&comm->device->lock);
    return comm;
}

/* Collectives */

static ncclResult_t call_nccl(const wki_nccl_comm *comm, const wki_nccl_request *r) {
    static const ncclDataType_t types[] = {[WK_F32] = ncclFloat32, [WK_F64] = ncclFloat64, [WK_BF16] = ncclBfloat16,
                                           [WK_I64] = ncclInt64,   [WK_U8] = ncclUint8,    [WK_BOOL] = ncclUint8};
    static const ncclRedOp_t operations[] = {[WKI_NCCL_SUM] = ncclSum,
                                             [WKI_NCCL_MEAN] = ncclAvg,
                                             [WKI_NCCL_MIN] = ncclMin,
                                             [WKI_NCCL_MAX] = ncclMax,
                                             [WKI_NCCL_PRODUCT] = ncclProd};
    ncclDataType_t type = types[r->dtype];
    ncclRedOp_t operation = operations[r->reduction];
    if (r->dtype == WK_BOOL) {
        operation = operation == ncclSum || operation == ncclMax ? ncclMax : ncclMin;
    }
    switch (r->kind) {
    case WKI_NCCL_ALLREDUCE:
        return comm->nccl->AllReduce(r->from, r->to, r->count, type, operation, comm->handle, comm->stream);
    case WKI_NCCL_BROADCAST:
        return comm->nccl->Broadcast(r->from, r->to, r->count, type, r->root, comm->handle, comm->stream);
    case WKI_NCCL_ALLGATHER:
        return comm->nccl->AllGather(r->from, r->to, r->count, type, comm->handle, comm->stream);
    case WKI_NCCL_REDUCE_SCATTER:
        return comm->nccl->ReduceScatter(r->from, r->to, r->count, type, operation, comm->handle, comm->stream);
    default:
        return comm->nccl->AllReduce(comm->culprit, comm->culprit, 1, ncclInt64, ncclMin, comm->handle, comm->stream);
    }
}

static void queue(wki_cuda_call *call, wki_nccl_comm *comm, const wki_nccl_request *request, uint64_t ticket) {
    bool shares_faults = request->kind == WKI_NCCL_SHARE_FAULTS;
    if (shares_faults) {
        wki_cuda_confess(call, comm->culprit, comm->rank);
    }
    wki_cuda_mark_progress(call, comm->beacon, 2 * ticket - 1);
    pthread_mutex_lock(&comm->lock);
    if (comm->handle && !call->status) {
        settle(comm, call_nccl(comm, request), "a rank did not connect");
    }
    pthread_mutex_unlock(&comm->lock);
    check_whole(call, comm);
    wki_cuda_mark_progress(call, comm->beacon, 2 * ticket);
    if (shares_faults) {
        wki_cuda_blame(call, comm->culprit);
    }
}

static void start_in(wki_cuda_call *call, wki_nccl_comm *comm, const wki_nccl_request *request, uint64_t *ticket) {
    *ticket = ++comm->last_ticket;
    cudaEvent_t *done = &comm->done[*ticket % EVENTS];
    cudaStream_t compute = call->stream;
    check_whole(call, comm);
    make_event(call, done);
    wki_cuda_allow_fault(call, WK_OK, NULL); /* a new record is cleared on the compute stream */
    if (!call->status && !wki_cuda_check(call, cudaEventRecord(comm->ready, compute), "order streams") &&
        !wki_cuda_check(call, cudaStreamWaitEvent(comm->stream, comm->ready, 0), "order streams")) {
        call->stream = comm->stream;
        queue(call, comm, request, *ticket);
        call->stream = compute;
    }
    if (call->status || wki_cuda_check(call, cudaEventRecord(*done, comm->stream), "order streams")) {
        /* The ranks are out of step now, and the caller is about to free the buffers. */
        pthread_mutex_lock(&comm->lock);
        break_off(comm, WK_ERROR_RANK, "an earlier collective could not be queued", NULL);
        pthread_mutex_unlock(&comm->lock);
    }
}

static void finish_in(wki_cuda_call *call, wki_nccl_comm *comm, uint64_t ticket) {
    if (!call->status) {
        wki_cuda_check(call, cudaStreamWaitEvent(call->stream, comm->done[ticket % EVENTS], 0), "order streams");
    }
    check_whole(call, comm);
}

static wk_status start(wki_nccl_comm *comm, const wki_nccl_request *request, uint64_t *ticket) {
    wki_cuda_call call;
    wki_cuda_begin(&call, comm->device->index);
    start_in(&call, comm, request, ticket);
    return wki_cuda_end(&call);
}

static wk_status finish(wki_nccl_comm *comm, uint64_t ticket) {
    wki_cuda_call call;
    wki_cuda_begin(&call, comm->device->index);
    finish_in(&call, comm, ticket);
    return wki_cuda_end(&call);
}

static wk_status exchange(wki_nccl_comm *comm, void *all, const void *mine, size_t bytes) {
    wki_cuda_call call;
    wki_cuda_begin(&call, comm->device->index);
    char *buffer = wki_cuda_scratch(&call, (size_t)comm->size, bytes);
    if (buffer) {
        char *own = buffer + (size_t)comm->rank * bytes;
        uint64_t ticket;
        wki_cuda_send(&call, own, mine, bytes);
        start_in(&call, comm, &(wki_nccl_request){WKI_NCCL_ALLGATHER, own, buffer, bytes, .dtype = WK_U8}, &ticket);
        finish_in(&call, comm, ticket);
        wki_cuda_receive(&call, all, buffer, (size_t)comm->size * bytes);
    }
    return wki_cuda_end(&call);
}

const wki_nccl_calls wki_cuda_nccl = {new_id, open_comm, close_comm, abort_comm, start, finish, exchange};

#endif
