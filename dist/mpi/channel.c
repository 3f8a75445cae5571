/* Channels: their queues, and the wait that polls them against a deadline. */
#include <limits.h>

#include "core/runtime/allocator.h"
#include "dist/mpi/family.h"

enum {
    /* What a rank receives in one phase should still be in its cache when it combines it, */
    ROUND_BYTES = 512 << 10,
    /* but among many ranks, smaller messages than these would be mostly latency. */
    LEAST_PIECE_BYTES = 32 << 10,
    LARGEST_TAG = 32767 /* that every MPI has */
};

/* A wait that is over sooner spends nothing on notices and the like. */
static const double watching_seconds = 1e-3;
/* A rank with an error pending waits no longer for a check. The others may be waiting for it somewhere else. */
static const double erring_seconds = 5;

static void free_channel(wki_channel *channel) {
    wki_free(channel->members);
    wki_free(channel->messages);
    wki_free(channel->pieces);
    wki_free(channel->is_stuck ? NULL : channel->scratch);
    wki_free(channel);
}

wki_channel *wki_channel_new(wki_family *family, const int *members, int size, int context) {
    wki_channel *channel = wki_alloc_zeroed(1, sizeof *channel);
    if (!channel) {
        return NULL;
    }
    size_t others = (size_t)size - 1, share = ROUND_BYTES / (others ? others : 1) / WKI_ALIGNMENT * WKI_ALIGNMENT;
    *channel = (wki_channel){.family = family, .context = context, .size = size};
    channel->piece_bytes = share > LEAST_PIECE_BYTES ? share : LEAST_PIECE_BYTES;
    if (!(channel->members = wki_alloc_array((size_t)size, sizeof(int))) ||
        !(channel->messages = wki_alloc_array(2 * others, sizeof(wki_message))) ||
        !(channel->pieces = wki_alloc_array((size_t)size, sizeof(void *))) ||
        !(channel->scratch = wki_alloc_array(others, channel->piece_bytes))) {
        free_channel(channel);
        return NULL;
    }
    for (int rank = 0; rank < size; rank++) {
        channel->members[rank] = members ? members[rank] : rank;
        channel->rank = channel->members[rank] == family->rank ? rank : channel->rank;
    }
    channel->next = family->channels;
    family->channels = channel;
    family->next_context = context < family->next_context ? family->next_context : context + 1;
    return channel;
}

static int largest_tag(void) {
    int *bound = NULL, is_set = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &is_set);
    return is_set ? *bound : LARGEST_TAG;
}

wki_channel *wki_channel_derive(wki_channel *parent, const int *members, int size, int context) {
    wki_channel *channel = NULL;
    int *in_family = wki_alloc_array((size_t)size, sizeof(int));
    wki_mpi_lock();
    if (context >= largest_tag()) {
        wki_fail(WK_ERROR_UNSUPPORTED, "MPI has no tags left for another subgroup of this communicator");
    } else if (in_family) {
        for (int rank = 0; rank < size; rank++) {
            in_family[rank] = parent->members[members[rank]];
        }
        channel = wki_channel_new(parent->family, in_family, size, context);
    }
    wki_mpi_unlock();
    wki_free(in_family);
    return channel;
}

/* Each rank has the numbers that leave its own as the remainder. */
int wki_channel_propose_context(wki_channel *channel) {
    wki_family *family = channel->family;
    wki_mpi_lock();
    int64_t context = family->last_proposal < family->next_context ? family->next_context : family->last_proposal + 1LL;
    context += (family->rank - context % family->size + family->size) % family->size;
    int proposal = family->last_proposal = context < INT_MAX ? (int)context : INT_MAX;
    wki_mpi_unlock();
    return proposal;
}

int wki_channel_rank(const wki_channel *channel) {
    return channel->rank;
}

int wki_channel_size(const wki_channel *channel) {
    return channel->size;
}

void wki_channel_watch(wki_channel *channel, int rank, int process_id) {
    wki_mpi_lock();
    channel->family->process_ids[channel->members[rank]] = process_id;
    wki_mpi_unlock();
}

void wki_channel_start(wki_channel *channel, wki_job *job) {
    wki_mpi_lock();
    job->next = NULL;
    job->state = channel->family->failure || wki_mpi_obstacle() ? WKI_JOB_FAILED : WKI_JOB_QUEUED;
    if (job->state == WKI_JOB_QUEUED) {
        *(channel->head ? &channel->tail->next : &channel->head) = job;
        channel->tail = job;
        wki_advance(channel);
    }
    wki_mpi_unlock();
}

/* A job of one channel may be what holds up another rank's job on another. */
static void advance_all(bool watches) {
    if (watches) {
        wki_families_listen();
    }
    for (wki_family *family = wki_families(); family; family = family->next) {
        for (wki_channel *channel = family->channels; channel; channel = channel->next) {
            wki_advance(channel);
            if (watches) {
                wki_family_check_farewells(channel);
            }
            for (int i = channel->completed; watches && i < channel->posted; i++) {
                int peer = channel->messages[i].peer;
                if (wki_family_has_died(family, channel->members[peer]) && wki_is_awaited(peer, channel)) {
                    wki_family_break(family, WK_ERROR_RANK, "rank %d has died", channel->members[peer]);
                }
            }
        }
    }
}

void wki_channel_poll(void) {
    static double watched;
    wki_mpi_lock();
    if (!wki_mpi_obstacle()) {
        double now = wki_seconds();
        bool watches = now - watched > watching_seconds;
        watched = watches ? now : watched;
        advance_all(watches);
    }
    wki_mpi_unlock();
}

static bool is_awaited_in_family(int rank, const void *user) {
    const wki_channel *channel = user;
    for (int i = 0; i < channel->size; i++) {
        if (channel->members[i] == rank) {
            return wki_is_awaited(i, channel);
        }
    }
    return false;
}

static void check_deadline(wki_channel *channel, const wki_job *job, double idle, double timeout) {
    wki_family *family = channel->family;
    const wki_ballot *own = job->ballots ? &job->ballots[channel->rank] : NULL;
    if (own && own->has_error && (idle > erring_seconds || idle > timeout)) {
        wki_family_break(family, WK_ERROR_RANK, "rank %d failed: %s", family->rank, own->text);
    } else if (idle > timeout) {
        wki_family_break(family, WK_ERROR_TIMEOUT, "rank %d waited %g s for %s%s%s", family->rank, timeout,
                         wki_ranks_text(family->size, is_awaited_in_family, channel).text, own ? " to join " : "",
                         own ? own->text : " in a collective");
    }
}

void wki_channel_wait(wki_channel *channel, const wki_job *job, double timeout) {
    uint64_t moves = UINT64_MAX;
    double moved = 0, watched = 0;
    while (job->state == WKI_JOB_QUEUED) {
        double now = wki_seconds();
        wki_mpi_lock();
        if (channel->moves != moves) {
            moves = channel->moves;
            moved = watched = now;
        }
        bool watches = now - watched > watching_seconds;
        watched = watches ? now : watched;
        advance_all(watches);
        bool is_idle = channel->moves == moves && job->state == WKI_JOB_QUEUED;
        if (is_idle && watches) {
            check_deadline(channel, job, now - moved, timeout);
        }
        wki_mpi_unlock();
        wki_mpi_rest(is_idle ? now - moved : 0);
    }
}

void wki_channel_abort(wki_channel *channel, const char *reason) {
    wki_mpi_lock();
    if (!wki_mpi_obstacle()) {
        wki_family_break(channel->family, WK_ERROR_RANK, "rank %d failed: %s", channel->family->rank, reason);
    }
    wki_mpi_unlock();
}

wk_status wki_channel_failure(wki_channel *channel, const char **reason) {
    wki_mpi_lock();
    wk_status status = channel->family->failure;
    *reason = status ? channel->family->reason : wki_mpi_obstacle();
    wki_mpi_unlock();
    return status || !*reason ? status : WK_ERROR_UNSUPPORTED;
}

void wki_channel_close(wki_channel *channel) {
    wki_mpi_lock();
    wki_family_leave(channel);
    free_channel(channel);
    if (!wki_mpi_obstacle()) {
        wki_families_listen();
    }
    wki_mpi_unlock();
}
