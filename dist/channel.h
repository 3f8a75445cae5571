/* A communicator's link to the other ranks' hosts, over MPI: a queue of jobs, of which one at a time is under way.
 *
 * A channel and those derived from it are a family, which breaks as one. No call here minds a pending error. */
#ifndef WICK_DIST_CHANNEL_H
#define WICK_DIST_CHANNEL_H

#include "dist/ballot.h"
#include "dist/transfer.h"

typedef struct wki_channel wki_channel;

/* A collective on the host's memory. `count` is of the smaller buffer. */
typedef struct {
    wki_collective_kind kind;
    char *to;
    const char *from;
    size_t count;
    wk_dtype dtype;
    wk_reduce_op op;
    int root;
} wki_flow;

typedef enum {
    WKI_JOB_QUEUED,
    WKI_JOB_DONE,
    WKI_JOB_REFUSED, /* the ballots did not agree, and the flow did not begin */
    WKI_JOB_FAILED,
    WKI_JOB_STUCK /* failed, and MPI may yet touch its memory, which therefore must never be freed */
} wki_job_state;

typedef struct wki_job {
    wki_ballot *ballots; /* one for each rank, with this rank's filled in; or NULL for no check */
    wki_flow flow;
    _Atomic wki_job_state state;
    struct wki_job *next;
} wki_job;

/* These three return NULL with an error raised on failure. */

/* All ranks of the job. It starts MPI if nobody has. */
wki_channel *wki_channel_of_world(double timeout);
/* The ranks of the MPI communicator with that Fortran handle. */
wki_channel *wki_channel_of_host(int handle, double timeout);
/* Some of the parent's ranks, with no message sent. `context` is the largest that they have proposed. */
wki_channel *wki_channel_derive(wki_channel *parent, const int *members, int size, int context);
/* A context that no rank of the family ever proposes again, so that threads which split at once get different ones. */
int wki_channel_propose_context(wki_channel *channel);

/* Whether the host program has started MPI, or Wick has. */
bool wki_mpi_is_running(void);

int wki_channel_rank(const wki_channel *channel);
int wki_channel_size(const wki_channel *channel);
/* Says that a rank is that process of this machine, so that its death is noticed before the timeout. */
void wki_channel_watch(wki_channel *channel, int rank, int process_id);

/* Queues the job. On a broken channel it fails at once. */
void wki_channel_start(wki_channel *channel, wki_job *job);
/* Moves every channel's jobs on without waiting. */
void wki_channel_poll(void);
/* Returns when the job is no longer queued. The channel breaks if nothing moves for `timeout` seconds. */
void wki_channel_wait(wki_channel *channel, const wki_job *job, double timeout);

/* Breaks the family on every rank, unless it is broken already. */
void wki_channel_abort(wki_channel *channel, const char *reason);
/* WK_OK, or what broke the family and why. It also fails on a thread that may not call MPI. It raises nothing. */
wk_status wki_channel_failure(wki_channel *channel, const char **reason);

/* Tells the other ranks that this one has left, and frees the channel. No job may be queued. */
void wki_channel_close(wki_channel *channel);

#endif
