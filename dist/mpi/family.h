/* What the files of the MPI transport share.
 *
 * A family owns one duplicate of an MPI communicator. Its channels are lists of ranks with a tag each, so making and
 * freeing one takes none of MPI's blocking calls. One more tag carries notices, by which a rank tells the others that
 * it has failed or left. Everything here runs under wki_mpi_lock. */
#ifndef WICK_DIST_MPI_FAMILY_H
#define WICK_DIST_MPI_FAMILY_H

#include <mpi.h>

#include "core/runtime/clock.h"
#include "dist/channel.h"

enum { WKI_NOTICE_TAG = 0 }; /* a channel's tag is its context, which is larger */

typedef enum {
    WKI_NOTICE_FAILURE,
    WKI_NOTICE_FAREWELL, /* the rank has left one channel */
    WKI_NOTICE_GOODBYE   /* and the last one: it sends nothing more */
} wki_notice_kind;

/* Small enough for MPI to send while the receiver is not looking. */
typedef struct {
    int32_t kind, status, rank, context;
    uint64_t jobs_finished;
    char text[200];
} wki_notice;

typedef struct wki_family {
    struct wki_family *next;
    MPI_Comm mpi;
    int rank, size, goodbyes;
    int next_context, last_proposal; /* next_context is above that of every channel made so far */
    wki_channel *channels;
    int *process_ids; /* 0 for a rank whose process cannot be seen from here */
    wki_notice *farewells;
    size_t farewell_count;
    bool is_kept; /* until the end, for its process ids */
    wk_status failure;
    char reason[2 * sizeof(wki_text)];
} wki_family;

typedef struct {
    MPI_Request request;
    int peer, expected_bytes; /* 0 for a send */
} wki_message;

/* Where the job at the head of a queue has got to. */
typedef enum { WKI_NOT_BEGUN, WKI_SCATTERING, WKI_GATHERING } wki_phase;

struct wki_channel {
    wki_channel *next;
    wki_family *family;
    int context, rank, size;
    int *members; /* each rank's number in the family */

    wki_job *head, *tail;
    uint64_t jobs_finished, moves;

    bool has_voted;
    wki_phase phase;
    size_t offset; /* elements of each rank's part that are done */
    wki_message *messages;
    int posted, completed;
    const void **pieces;
    char *scratch; /* a piece from each rank */
    size_t piece_bytes;
    bool is_stuck; /* MPI may yet write to the scratch */
};

/* runtime.c */

void wki_mpi_lock(void);
void wki_mpi_unlock(void);
/* NULL, or why this thread cannot call MPI now. */
const char *wki_mpi_obstacle(void);
/* For a loop that polls, and has been idle for that long: gives the core away once the wait is not a short one. */
void wki_mpi_rest(double idle_seconds);

/* family.c */

wki_family *wki_families(void);
/* Duplicates `parent`. NULL with an error raised on failure. */
wki_family *wki_family_new(MPI_Comm parent, double timeout);
/* Breaks the family here and tells the others, unless it is broken already. */
void wki_family_break(wki_family *family, wk_status status, const char *format, ...) WK_PRINTF(3, 4);
/* Whether that is MPI_SUCCESS. If not, it breaks the family. */
bool wki_family_check(wki_family *family, int mpi_code);
/* Takes in every family's notices, and frees those that all ranks have left. */
void wki_families_listen(void);
/* Breaks the family if a rank that the channel's first job needs has left. */
void wki_family_check_farewells(const wki_channel *channel);
bool wki_family_has_died(const wki_family *family, int rank);
/* Takes the channel out of its family, and tells the other ranks. */
void wki_family_leave(wki_channel *channel);

/* rounds.c */

/* Does all for the channel's jobs that takes no waiting. */
void wki_advance(wki_channel *channel);
/* Whether a message to or from that rank of the channel is outstanding. */
bool wki_is_awaited(int rank, const void *channel);
/* Fails the channel's jobs, and takes back what messages it can. */
void wki_abandon_jobs(wki_channel *channel);

/* channel.c */

/* `members` is NULL for all of the family. NULL with an error raised on failure. */
wki_channel *wki_channel_new(wki_family *family, const int *members, int size, int context);

#endif
