/* A thread that makes a loader's batches ahead of their use. */
#ifndef WICK_TRAIN_DATA_PREFETCH_H
#define WICK_TRAIN_DATA_PREFETCH_H

#include <wick/data.h>

/* All that a batch depends on, beyond what never changes in a loader. */
typedef struct {
    int64_t epoch, position;
    int64_t seed; /* its bits, as a state's entry holds them */
} wki_batch_place;

typedef struct wki_prefetcher wki_prefetcher;
typedef wk_batch (*wki_batch_fn)(const wk_loader *loader, wki_batch_place place);

/* Starts a thread that keeps up to `depth` batches ready, from `first` on, through epochs of `batches` each. */
wki_prefetcher *wki_prefetcher_start(const wk_loader *loader, wki_batch_fn make, wki_batch_place first, int64_t batches,
                                     int64_t depth);
/* Waits for the batch in the making, and drops all that were not taken. Passes NULL through. */
void wki_prefetcher_stop(wki_prefetcher *prefetcher);

/* Whether the next batch to take is the one at `place`. */
bool wki_prefetcher_is_at(const wki_prefetcher *prefetcher, wki_batch_place place);
/* Hands the next batch to the scope, or raises the error that making it raised. After an error, stop the prefetcher. */
wk_batch wki_prefetcher_take(wki_prefetcher *prefetcher);

#endif
