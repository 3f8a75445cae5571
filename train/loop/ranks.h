/* What the ranks of a run or an evaluation tell each other. All of it passes between the hosts, so no GPU is waited
 * for.
 *
 * `comm` is NULL for one rank, where these cost nothing. A rank with an error pending takes no part: its wk_fit or
 * wk_evaluate ends, and aborts the communicator. */
#ifndef WICK_TRAIN_LOOP_RANKS_H
#define WICK_TRAIN_LOOP_RANKS_H

#include <wick/comm.h>

#include "train/data/loader.h"
#include "train/loop/words.h"

/* Over all ranks, with the same bits on each. `what` names the exchange, for ranks that have fallen out of step. */
double wki_ranks_sum(wk_comm *comm, const char *what, double value);
int64_t wki_ranks_max(wk_comm *comm, const char *what, int64_t value);

/* Each rank's text, in an array that the scope owns; NULL on failure. `comm` is not NULL. */
const char **wki_ranks_gather(wk_comm *comm, const char *what, const char *text);

/* Fails on all ranks, quoting the first line that differs and then the advice, unless all pass the same text. */
wk_status wki_ranks_require_alike(wk_comm *comm, const char *what, const char *text, const char *advice);

/* Adds a line for each of the state's texts, numbers and counts of steps. */
void wki_ranks_describe(wki_string *text, const wk_state *state);

/* Has the loader give this rank's part of each batch or, if the data is the rank's own, as many batches as the longest
 * loader has. In that case it returns a hash of all ranks' data and batching. */
uint64_t wki_ranks_share_loader(wk_comm *comm, wk_loader *loader, bool own_data);

#endif
