/* A ring of ready batches between one making thread and one taking thread. The loader's place moves only when a batch
 * is taken, so what lies in the ring is a cache, never state. */
#include "train/data/prefetch.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/access.h"

enum { MESSAGE_SIZE = 2048 };

struct wki_prefetcher {
    const wk_loader *loader;
    wki_batch_fn make;
    int64_t batches, depth;
    wki_batch_place to_make; /* the maker's own */
    wki_batch_place to_take; /* the taker's own */
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool stopping;
    wk_status failure; /* of the batch after the last one made; the thread has then ended */
    char message[MESSAGE_SIZE];
    int64_t made, taken;
    wk_batch *ring;
};

static wki_batch_place place_after(wki_batch_place place, int64_t batches) {
    if (++place.position == batches) {
        place.position = 0;
        place.epoch++;
    }
    return place;
}

/* Returns false if told to stop. */
static bool wait_for_room(wki_prefetcher *self) {
    pthread_mutex_lock(&self->lock);
    while (!self->stopping && self->made - self->taken == self->depth) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    bool room = !self->stopping;
    pthread_mutex_unlock(&self->lock);
    return room;
}

static void *run(void *argument) {
    wki_prefetcher *self = argument;
    wk_set_num_threads(1); /* or OpenMP would start a second pool, to compete with the one that trains */
    bool entered = wki_enter("loader_next", NULL);
    while (!wk_error() && wait_for_room(self)) {
        wk_scope scope = wk_scope_begin();
        wk_batch batch = self->make(self->loader, self->to_make);
        self->to_make = place_after(self->to_make, self->batches);
        batch = (wk_batch){wki_ref(batch.inputs), wki_ref(batch.targets)};
        wk_scope_end(scope, NULL);

        pthread_mutex_lock(&self->lock);
        if (batch.inputs) {
            self->ring[self->made++ % self->depth] = batch;
        }
        self->failure = wk_error();
        snprintf(self->message, sizeof self->message, "%s", wk_error_message());
        pthread_cond_signal(&self->changed);
        pthread_mutex_unlock(&self->lock);
    }
    wki_leave(entered);
    wk_error_clear();
    return NULL;
}

/* The host's signals stay with the host's threads. */
static int start_thread(wki_prefetcher *self) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* a fault in the user's callback must still reach a debugger or a handler */
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = pthread_create(&self->thread, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static void destroy(wki_prefetcher *self) {
    for (; self->taken < self->made; self->taken++) {
        wki_unref(self->ring[self->taken % self->depth].inputs);
        wki_unref(self->ring[self->taken % self->depth].targets);
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    wki_free(self->ring);
    wki_free(self);
}

wki_prefetcher *wki_prefetcher_start(const wk_loader *loader, wki_batch_fn make, wki_batch_place first, int64_t batches,
                                     int64_t depth) {
    wki_prefetcher *self = wki_alloc(sizeof *self);
    if (!self) {
        return NULL;
    }
    *self = (wki_prefetcher){.loader = loader,
                             .make = make,
                             .batches = batches,
                             .depth = depth,
                             .to_make = first,
                             .to_take = first,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER,
                             .ring = wki_alloc_array((size_t)depth, sizeof(wk_batch))};
    int failure = self->ring ? start_thread(self) : 0;
    if (failure) {
        wki_fail(WK_ERROR_MEMORY, "cannot start a thread to prefetch: %s. Set the option prefetch to 0",
                 strerror(failure));
    }
    if (!self->ring || failure) {
        destroy(self);
        return NULL;
    }
    return self;
}

void wki_prefetcher_stop(wki_prefetcher *prefetcher) {
    if (!prefetcher) {
        return;
    }
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->stopping = true;
    pthread_cond_signal(&prefetcher->changed);
    pthread_mutex_unlock(&prefetcher->lock);
    pthread_join(prefetcher->thread, NULL);
    destroy(prefetcher);
}

bool wki_prefetcher_is_at(const wki_prefetcher *prefetcher, wki_batch_place place) {
    wki_batch_place next = prefetcher->to_take;
    return next.epoch == place.epoch && next.position == place.position && next.seed == place.seed;
}

wk_batch wki_prefetcher_take(wki_prefetcher *prefetcher) {
    wk_batch batch = {NULL, NULL};
    pthread_mutex_lock(&prefetcher->lock);
    while (prefetcher->taken == prefetcher->made && !prefetcher->failure) {
        pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);
    }
    if (prefetcher->taken < prefetcher->made) {
        batch = prefetcher->ring[prefetcher->taken++ % prefetcher->depth];
        pthread_cond_signal(&prefetcher->changed);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    if (!batch.inputs) {
        wk_error_set(prefetcher->failure, "%s", prefetcher->message);
        return batch;
    }
    prefetcher->to_take = place_after(prefetcher->to_take, prefetcher->batches);
    batch.inputs = wki_adopt(batch.inputs);
    batch.targets = wki_adopt(batch.targets);
    return batch;
}
