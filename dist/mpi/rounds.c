/* The collectives, in MPI's non-blocking sends and receives.
 *
 * Each rank owns one part of the elements. A round handles a piece of every part in two phases: the ranks scatter their
 * pieces to the owners, who combine them, and then gather the owners' results. A reduce-scatter is the first phase, an
 * allgather the second, and a broadcast has only the root scatter. That moves as few bytes as a ring does.
 *
 * MPI's own collectives would not do. The blocking ones have no deadline, the others can be neither cancelled nor
 * traced to a rank, and both add in an order that depends on an element's place. Here one rank computes each element,
 * in the order of the ranks, so all get the same bits however the elements are grouped into tensors. */
#include <string.h>

#include "dist/combine.h"
#include "dist/mpi/family.h"

static const double draining_seconds = 0.2; /* for a message that was on its way when the family broke */

/* The piece of a rank's part that this round handles, in bytes. */
typedef struct {
    size_t start, bytes;
} piece;

static size_t part_count(const wki_channel *channel, const wki_flow *flow) {
    bool is_cut_up = flow->kind == WKI_ALLREDUCE || flow->kind == WKI_BROADCAST;
    return is_cut_up ? (flow->count + (size_t)channel->size - 1) / (size_t)channel->size : flow->count;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static piece piece_of(const wki_channel *channel, const wki_flow *flow, int rank) {
    size_t size = wk_dtype_size(flow->dtype), part = part_count(channel, flow);
    size_t start = (size_t)rank * part + channel->offset;
    size_t end = least(start + channel->piece_bytes / size, ((size_t)rank + 1) * part);
    if (flow->kind == WKI_ALLREDUCE || flow->kind == WKI_BROADCAST) {
        start = least(start, flow->count);
        end = least(end, flow->count);
    }
    return (piece){start * size, (end - start) * size};
}

static void post_send(wki_channel *channel, int peer, const char *from, size_t bytes) {
    wki_message *message = &channel->messages[channel->posted];
    if (bytes && !channel->family->failure) {
        *message = (wki_message){MPI_REQUEST_NULL, peer, 0};
        channel->posted++;
        wki_family_check(channel->family, MPI_Isend(from, (int)bytes, MPI_BYTE, channel->members[peer],
                                                    channel->context, channel->family->mpi, &message->request));
    }
}

static void post_receive(wki_channel *channel, int peer, char *to, size_t bytes) {
    wki_message *message = &channel->messages[channel->posted];
    if (bytes && !channel->family->failure) {
        *message = (wki_message){MPI_REQUEST_NULL, peer, (int)bytes};
        channel->posted++;
        wki_family_check(channel->family, MPI_Irecv(to, (int)bytes, MPI_BYTE, channel->members[peer], channel->context,
                                                    channel->family->mpi, &message->request));
    }
}

/* Each rank starts with its neighbour, so that they do not all turn to one at once. */
static int peer_at(const wki_channel *channel, int distance) {
    return (channel->rank + channel->size + distance) % channel->size;
}

static void scatter(wki_channel *channel, const wki_flow *flow) {
    piece own = piece_of(channel, flow, channel->rank);
    bool is_broadcast = flow->kind == WKI_BROADCAST;
    for (int distance = 1; distance < channel->size; distance++) {
        int source = peer_at(channel, -distance), target = peer_at(channel, distance);
        if (!is_broadcast || channel->rank == flow->root) {
            piece theirs = piece_of(channel, flow, target);
            post_send(channel, target, flow->from + theirs.start, theirs.bytes);
        }
        if (!is_broadcast) {
            char *slot = channel->scratch + (size_t)(distance - 1) * channel->piece_bytes;
            channel->pieces[source] = slot;
            post_receive(channel, source, slot, own.bytes);
        } else if (source == flow->root) {
            post_receive(channel, source, flow->to + own.start, own.bytes);
        }
    }
}

static void copy(char *to, const char *from, size_t bytes) {
    if (to != from && bytes) {
        memcpy(to, from, bytes);
    }
}

/* What a rank does alone between the phases. */
static void settle_own_piece(wki_channel *channel, const wki_flow *flow) {
    piece own = piece_of(channel, flow, channel->rank);
    size_t size = wk_dtype_size(flow->dtype), in_part = channel->offset * size;
    if (flow->kind == WKI_ALLGATHER) {
        copy(flow->to + own.start, flow->from + in_part, own.bytes);
    } else if (flow->kind != WKI_BROADCAST) {
        channel->pieces[channel->rank] = flow->from + own.start;
        wki_combine(flow->to + (flow->kind == WKI_ALLREDUCE ? own.start : in_part), channel->pieces, channel->size,
                    own.bytes / size, flow->dtype, flow->op);
    }
    for (int rank = 0; flow->kind == WKI_BROADCAST && channel->rank == flow->root && rank < channel->size; rank++) {
        piece each = piece_of(channel, flow, rank);
        copy(flow->to + each.start, flow->from + each.start, each.bytes);
    }
}

static void gather(wki_channel *channel, const wki_flow *flow) {
    piece own = piece_of(channel, flow, channel->rank);
    int has_all = flow->kind == WKI_BROADCAST ? flow->root : -1;
    for (int distance = 1; distance < channel->size; distance++) {
        int source = peer_at(channel, -distance), target = peer_at(channel, distance);
        if (target != has_all) {
            post_send(channel, target, flow->to + own.start, own.bytes);
        }
        if (channel->rank != has_all) {
            piece theirs = piece_of(channel, flow, source);
            post_receive(channel, source, flow->to + theirs.start, theirs.bytes);
        }
    }
}

/* Begins the flow's next phase, once the last one's messages are through. Returns false at its end. */
static bool begin_phase(wki_channel *channel, const wki_flow *flow) {
    channel->posted = channel->completed = 0;
    if (channel->phase == WKI_SCATTERING) {
        channel->phase = WKI_GATHERING;
        settle_own_piece(channel, flow);
        if (flow->kind != WKI_REDUCE_SCATTER) {
            gather(channel, flow);
        }
        return true;
    }
    channel->offset =
        channel->phase == WKI_GATHERING ? channel->offset + channel->piece_bytes / wk_dtype_size(flow->dtype) : 0;
    if (channel->offset >= part_count(channel, flow)) {
        channel->phase = WKI_NOT_BEGUN;
        return false;
    }
    channel->phase = WKI_SCATTERING;
    if (flow->kind != WKI_ALLGATHER) {
        scatter(channel, flow);
    }
    return true;
}

static bool is_through(wki_channel *channel, wki_message *message) {
    if (message->request == MPI_REQUEST_NULL) {
        return true;
    }
    int is_done = 0, bytes = 0, error_class = MPI_SUCCESS;
    MPI_Status status;
    int code = MPI_Test(&message->request, &is_done, &status);
    if (code != MPI_SUCCESS) {
        MPI_Error_class(code, &error_class);
    } else if (is_done && message->expected_bytes) {
        MPI_Get_count(&status, MPI_BYTE, &bytes);
    }
    if (error_class == MPI_ERR_TRUNCATE || (code == MPI_SUCCESS && is_done && bytes != message->expected_bytes)) {
        wki_family_break(channel->family, WK_ERROR_MISMATCH,
                         "ranks %d and %d disagree on a collective that was not checked",
                         channel->members[message->peer], channel->family->rank);
    }
    return wki_family_check(channel->family, code) && is_done;
}

static void finish_job(wki_channel *channel, wki_job_state state) {
    wki_job *job = channel->head;
    channel->head = job->next;
    channel->has_voted = false;
    job->state = state;
}

void wki_advance(wki_channel *channel) {
    while (channel->head && !channel->family->failure) {
        if (channel->completed < channel->posted) {
            if (!is_through(channel, &channel->messages[channel->completed])) {
                return;
            }
            channel->completed++;
            channel->moves++;
            continue;
        }
        wki_job *job = channel->head;
        if (job->ballots && !channel->has_voted) {
            wki_flow vote = {.kind = WKI_ALLGATHER,
                             .to = (char *)job->ballots,
                             .from = (const char *)&job->ballots[channel->rank],
                             .count = sizeof(wki_ballot),
                             .dtype = WK_U8};
            channel->has_voted = !begin_phase(channel, &vote);
            if (channel->has_voted && !wki_ballots_agree(job->ballots, channel->size)) {
                channel->jobs_finished++;
                finish_job(channel, WKI_JOB_REFUSED);
            }
        } else if (!begin_phase(channel, &job->flow)) {
            channel->jobs_finished++;
            finish_job(channel, WKI_JOB_DONE);
        }
    }
}

bool wki_is_awaited(int rank, const void *channel) {
    const wki_channel *c = channel;
    for (int i = c->completed; i < c->posted; i++) {
        int is_done = 1;
        if (c->messages[i].peer == rank) {
            MPI_Request_get_status(c->messages[i].request, &is_done, MPI_STATUS_IGNORE);
        }
        if (!is_done) {
            return true;
        }
    }
    return false;
}

/* MPI cannot take back a send, nor a receive that has begun. Returns whether none of those is left. */
static bool drain(wki_channel *channel) {
    for (int i = channel->completed; i < channel->posted; i++) {
        if (channel->messages[i].expected_bytes && channel->messages[i].request != MPI_REQUEST_NULL) {
            MPI_Cancel(&channel->messages[i].request);
        }
    }
    bool is_drained = true;
    double start = wki_seconds();
    for (int i = channel->completed; i < channel->posted; i++) {
        MPI_Request *request = &channel->messages[i].request;
        for (int is_done = 0; MPI_Test(request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done &&
                              wki_seconds() - start < draining_seconds;) {
            wki_mpi_rest(wki_seconds() - start);
        }
        if (*request != MPI_REQUEST_NULL) {
            MPI_Request_free(request);
            is_drained = false;
        }
    }
    return is_drained;
}

void wki_abandon_jobs(wki_channel *channel) {
    if (channel->head && !drain(channel)) {
        channel->is_stuck = true;
        finish_job(channel, WKI_JOB_STUCK);
    }
    channel->posted = channel->completed = 0;
    while (channel->head) {
        finish_job(channel, WKI_JOB_FAILED);
    }
}
