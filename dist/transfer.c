/* Agreement checks, exchanges and bare collectives, each sent by the link that its communicator and device call for. */
#include <stdio.h>
#include <string.h>

#include <wick/device.h>

#include "core/backend/plugin.h"
#include "core/runtime/allocator.h"
#include "core/tensor/elements.h"
#include "dist/communicator.h"

struct wki_transfer {
    wk_comm *comm; /* NULL once it is finished */
    wki_transfer *next;
    wk_tensor *to, *from;
    bool is_on_gpu;
    uint64_t ticket;
    wki_job job;
    int size;
    wk_status failure;
    char reason[2 * sizeof(wki_text)];
    wki_ballot ballots[]; /* and after them, an exchange's bytes */
};

static wki_transfer *new_transfer(wk_comm *comm, const wki_ballot *ballot, size_t bytes_each) {
    size_t each = (ballot ? sizeof *ballot : 0) + bytes_each;
    wki_transfer *transfer = wki_alloc(sizeof *transfer + (size_t)comm->size * each);
    if (!transfer) {
        wk_comm_abort(comm, NULL);
        return NULL;
    }
    *transfer = (wki_transfer){.comm = comm, .next = comm->transfers, .size = comm->size};
    comm->transfers = transfer;
    transfer->job.flow = (wki_flow){.kind = WKI_ALLGATHER, .dtype = WK_U8};
    transfer->job.state = WKI_JOB_DONE;
    if (ballot) {
        comm->checks++;
        transfer->job.ballots = transfer->ballots;
        transfer->ballots[comm->rank] = *ballot;
    }
    return transfer;
}

/* Waits, and notes the outcome with no need of the communicator. */
static void finish(wki_transfer *transfer) {
    wk_comm *comm = transfer->comm;
    if (transfer->is_on_gpu) {
        comm->nccl_calls->finish(comm->nccl, transfer->ticket);
    } else if (comm->channel) {
        wki_channel_wait(comm->channel, &transfer->job, comm->timeout);
    }
    if (comm->channel && transfer->job.state >= WKI_JOB_FAILED) {
        const char *reason = "";
        transfer->failure = wki_channel_failure(comm->channel, &reason);
        snprintf(transfer->reason, sizeof transfer->reason, "%s", reason);
        wk_comm_abort(comm, reason); /* which ends what NCCL has queued */
    }
    wki_transfer **link = &comm->transfers;
    while (*link != transfer) {
        link = &(*link)->next;
    }
    *link = transfer->next;
    transfer->comm = NULL;
}

void wki_transfers_detach(wk_comm *comm) {
    while (comm->transfers) {
        finish(comm->transfers);
    }
}

/* Finishes it, and raises what went wrong. Returns whether nothing did. */
static bool conclude(wki_transfer *transfer) {
    wk_comm *comm = transfer->comm;
    if (comm) {
        finish(transfer);
    }
    if (transfer->failure) {
        wki_fail(transfer->failure, "%s", transfer->reason);
    } else if (transfer->job.state == WKI_JOB_REFUSED) {
        wki_fail_ballots(transfer->ballots, transfer->size);
        if (comm) {
            comm->told_error = wki_error_serial();
        }
    }
    return transfer->job.state == WKI_JOB_DONE;
}

static void free_transfer(wki_transfer *transfer) {
    if (transfer->job.state != WKI_JOB_STUCK) {
        wki_unref(transfer->to);
        wki_unref(transfer->from);
        wki_free(transfer);
    }
}

wk_status wki_transfer_end(wki_transfer *transfer, bool *has_begun) {
    *has_begun = false;
    if (transfer) {
        conclude(transfer);
        *has_begun = transfer->job.state != WKI_JOB_REFUSED;
        free_transfer(transfer);
    }
    return wk_error();
}

wk_status wki_transfer_wait(wki_transfer *transfer) {
    return wki_transfer_end(transfer, &(bool){false});
}

bool wki_transfer_poll(wki_transfer *transfer) {
    if (transfer && transfer->job.state == WKI_JOB_QUEUED) {
        wki_channel_poll();
    }
    return !transfer || transfer->job.state != WKI_JOB_QUEUED;
}

/* Exchanges between hosts */

/* The job's check and allgather, by NCCL. */
static void exchange_without_mpi(wk_comm *comm, wki_job *job) {
    const wki_nccl_calls *calls = comm->nccl_calls;
    if (job->ballots) {
        wki_ballot own = job->ballots[comm->rank];
        job->state = calls->exchange(comm->nccl, job->ballots, &own, sizeof own) ? WKI_JOB_FAILED
                     : wki_ballots_agree(job->ballots, comm->size)               ? WKI_JOB_DONE
                                                                                 : WKI_JOB_REFUSED;
    }
    if (job->state == WKI_JOB_DONE && job->flow.count &&
        calls->exchange(comm->nccl, job->flow.to, job->flow.from, job->flow.count)) {
        job->state = WKI_JOB_FAILED;
    }
}

/* The bytes pass through the transfer's own memory, which can be left to MPI after a failure. */
static bool exchange(wk_comm *comm, const wki_ballot *ballot, void *all, const void *mine, size_t bytes) {
    wki_transfer *transfer = new_transfer(comm, ballot, bytes);
    if (!transfer) {
        return false;
    }
    wki_flow *flow = &transfer->job.flow;
    flow->to = (char *)(transfer->ballots + (ballot ? comm->size : 0));
    flow->count = bytes;
    flow->from = bytes ? memcpy(flow->to + (size_t)comm->rank * bytes, mine, bytes) : NULL;
    if (comm->channel) {
        wki_channel_start(comm->channel, &transfer->job);
    } else if (comm->size > 1) {
        exchange_without_mpi(comm, &transfer->job);
    }
    bool has_worked = conclude(transfer);
    if (has_worked && bytes) {
        memcpy(all, flow->to, (size_t)comm->size * bytes);
    }
    free_transfer(transfer);
    return has_worked;
}

static wk_status check_and_exchange(wk_comm *comm, const char *what, uint64_t fingerprint, void *all, const void *mine,
                                    size_t bytes) {
    if (!comm) {
        return wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
    }
    if (wk_error() && (comm->size == 1 || comm->told_error == wki_error_serial())) {
        return wk_error();
    }
    wki_ballot ballot = wki_ballot_for(what, fingerprint);
    exchange(comm, &ballot, all, mine, wk_error() ? 0 : bytes);
    return wk_error();
}

wk_status wki_comm_agree(wk_comm *comm, const char *what, uint64_t fingerprint) {
    return check_and_exchange(comm, what, fingerprint, NULL, NULL, 0);
}

wk_status wki_comm_exchange(wk_comm *comm, const char *what, void *all, const void *mine, size_t bytes) {
    return check_and_exchange(comm, what, bytes, all, mine, bytes);
}

/* GPUs */

wk_status wki_comm_connect(wk_comm *comm, wk_device device) {
    if (comm->nccl || comm->size == 1 || device.type != WK_DEVICE_CUDA) {
        return wk_error();
    }
    const wki_plugin *plugin = wk_error() ? NULL : wki_plugin_for(device.index);
    wk_nccl_id own = {{0}}, *ids = wki_alloc_array((size_t)comm->size, sizeof *ids);
    if (plugin && comm->rank == 0) {
        plugin->nccl->new_id(own.bytes);
    }
    if (wki_comm_exchange(comm, "a start of NCCL", ids, &own, sizeof own) == WK_OK && plugin && ids) {
        comm->nccl_calls = plugin->nccl;
        comm->nccl = plugin->nccl->open(device.index, ids[0].bytes, comm->rank, comm->size, comm->timeout);
        comm->gpu = comm->nccl ? device.index : -1;
        if (!comm->nccl) {
            wk_comm_abort(comm, NULL);
        }
    }
    wki_free(ids);
    return wk_error();
}

static bool is_connected(wk_comm *comm, wk_device device) {
    const char *reason = NULL;
    wk_status failure = WK_OK;
    if (comm->channel) {
        wki_channel_poll();
        failure = wki_channel_failure(comm->channel, &reason);
    }
    if (failure) {
        wki_fail(failure, "%s", reason);
        return false;
    }
    wki_comm_connect(comm, device);
    return comm->nccl != NULL;
}

static bool start_on_gpu(wki_transfer *transfer, const wki_collective *collective, const wki_flow *flow) {
    static const wki_nccl_kind kinds[] = {[WKI_ALLREDUCE] = WKI_NCCL_ALLREDUCE,
                                          [WKI_BROADCAST] = WKI_NCCL_BROADCAST,
                                          [WKI_ALLGATHER] = WKI_NCCL_ALLGATHER,
                                          [WKI_REDUCE_SCATTER] = WKI_NCCL_REDUCE_SCATTER,
                                          [WKI_SHARE_FAULTS] = WKI_NCCL_SHARE_FAULTS};
    wk_comm *comm = transfer->comm;
    if (!is_connected(comm, collective->to->storage->device)) {
        return false;
    }
    if (!flow->count && flow->kind != WKI_SHARE_FAULTS) {
        return true;
    }
    wki_nccl_request request = {
        kinds[flow->kind], flow->from, flow->to, flow->count, flow->dtype, (wki_nccl_reduction)flow->op, flow->root};
    transfer->is_on_gpu = comm->nccl_calls->start(comm->nccl, &request, &transfer->ticket) == WK_OK;
    return transfer->is_on_gpu;
}

/* Collectives */

bool wki_comm_takes(const wk_comm *comm, wk_device device) {
    bool is_gpu = device.type == WK_DEVICE_CUDA;
    if (comm->size == 1 || (is_gpu ? comm->gpu < 0 || comm->gpu == device.index : comm->channel != NULL)) {
        return true;
    }
    wki_fail(WK_ERROR_DEVICE, "the tensor is on %s, but this communicator %s cuda:%d", wk_device_name(device),
             is_gpu ? "joins one GPU a rank, here" : "has no MPI, and takes only tensors on", comm->gpu);
    return false;
}

static wki_flow flow_of(const wki_collective *collective) {
    const wk_tensor *smaller = collective->kind == WKI_ALLGATHER ? collective->from : collective->to;
    return (wki_flow){collective->kind,
                      wki_array_of(collective->to).data,
                      wki_array_of(collective->from).data,
                      collective->kind == WKI_SHARE_FAULTS ? 0 : (size_t)wki_numel(wki_shape(smaller)),
                      smaller->dtype,
                      collective->op,
                      collective->root};
}

static void start_alone(const wki_collective *collective, const wki_flow *flow) {
    int64_t count = (int64_t)flow->count, step = 1;
    wki_array to = wki_array_of(collective->to), from = wki_array_of(collective->from);
    to.rank = from.rank = 1;
    to.sizes = from.sizes = &count;
    to.strides = from.strides = &step;
    if (flow->to != flow->from && count) {
        wki_copy_array(collective->to->storage->backend, to, from);
    }
}

static bool is_for_channel(const wk_comm *comm, const wki_collective *collective) {
    return comm->channel && (!collective->to || collective->to->storage->device.type == WK_DEVICE_CPU);
}

static wki_transfer *start(wk_comm *comm, const wki_collective *collective, const wki_ballot *ballot) {
    wki_transfer *transfer = new_transfer(comm, ballot, 0);
    if (!transfer) {
        return NULL;
    }
    transfer->to = wki_ref(collective->to);
    transfer->from = wki_ref(collective->from);
    transfer->job.flow = collective->to ? flow_of(collective) : transfer->job.flow;
    if (is_for_channel(comm, collective)) {
        wki_channel_start(comm->channel, &transfer->job);
    } else if (collective->to && comm->size == 1) {
        start_alone(collective, &transfer->job.flow);
    } else if (collective->to && !(wki_comm_takes(comm, collective->to->storage->device) &&
                                   start_on_gpu(transfer, collective, &transfer->job.flow))) {
        wk_comm_abort(comm, NULL);
        wki_transfer_wait(transfer);
        return NULL;
    }
    return transfer;
}

wki_transfer *wki_transfer_start(wk_comm *comm, const wki_collective *collective) {
    return collective->kind == WKI_BARRIER ? wki_transfer_start_checked(comm, collective, "barrier", 0)
                                           : start(comm, collective, NULL);
}

wki_transfer *wki_transfer_start_checked(wk_comm *comm, const wki_collective *collective, const char *what,
                                         uint64_t fingerprint) {
    if (!wk_error() && is_for_channel(comm, collective)) {
        wki_ballot ballot = wki_ballot_for(what, fingerprint);
        return start(comm, collective, &ballot);
    }
    if (wki_comm_agree(comm, what, fingerprint) ||
        (collective->to && wki_comm_connect(comm, collective->to->storage->device))) {
        return NULL;
    }
    return start(comm, collective, NULL);
}
