/* The agreement check's message. Each rank sends one to all, so all reach the same verdict. */
#ifndef WICK_DIST_BALLOT_H
#define WICK_DIST_BALLOT_H

#include "core/runtime/error.h"

/* 256 bytes, which MPI sends at once, with no handshake. */
typedef struct {
    uint64_t fingerprint;
    int32_t has_error;
    char text[244]; /* what the rank asks for, or its error */
} wki_ballot;

/* It carries this thread's pending error instead, if there is one. */
wki_ballot wki_ballot_for(const char *what, uint64_t fingerprint);

bool wki_ballots_agree(const wki_ballot *ballots, int count);
/* For ballots that do not agree: raises an error that names the ranks and what each sent. */
wk_status wki_fail_ballots(const wki_ballot *ballots, int count);

/* "rank 2" or "ranks 0, 4-7", for those that `chosen` picks. */
wki_text wki_ranks_text(int count, bool (*chosen)(int rank, const void *user), const void *user);

#endif
