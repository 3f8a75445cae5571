/* The loader: which samples make up each batch, and where in the data a run is. */
#include "train/data/loader.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/backend/backend.h"
#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/dataset.h"
#include "train/data/prefetch.h"
#include "train/data/shuffle.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_loader_options, device);

static const int64_t MAX_EPOCH = (int64_t)1 << 53; /* a double holds it, and counting on cannot overflow */

struct wk_loader {
    wk_dataset *dataset;
    wk_loader_options options;
    int64_t batches, samples; /* in each epoch */
    wki_loader_view view;
    wki_batch_place place;
    wki_prefetcher *prefetcher; /* started by the first batch that needs it */
    char fingerprint[17];       /* in hexadecimal, once a state has asked for it */
};

wk_status wk_loader_options_init(wk_loader_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_loader_options)WK_LOADER_DEFAULTS, "wk_loader_options");
}

static wk_loader *create(wk_dataset *dataset, const wk_loader_options *options) {
    if (options->batch_size < 1 || options->min_last_batch < 1 || options->prefetch < 0) {
        wki_fail(WK_ERROR_ARGUMENT,
                 "batch_size and min_last_batch must be at least 1 and prefetch at least 0, not %" PRId64 ", %" PRId64
                 " and %" PRId64,
                 options->batch_size, options->min_last_batch, options->prefetch);
        return NULL;
    }
    int64_t full = dataset->length / options->batch_size;
    int64_t rest = options->drop_last ? 0 : dataset->length % options->batch_size;
    int64_t batches = full + (rest >= options->min_last_batch || (rest > 0 && full == 0));
    if (batches == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "a dataset of %" PRId64 " samples gives no %sbatch of %" PRId64, dataset->length,
                 options->drop_last ? "full " : "", options->batch_size);
        return NULL;
    }
    wk_loader *loader = wki_backend_for(options->device) ? wki_alloc(sizeof *loader) : NULL;
    if (loader) {
        *loader = (wk_loader){.dataset = wki_dataset_ref(dataset),
                              .options = *options,
                              .batches = batches,
                              .samples = full * options->batch_size + rest,
                              .view = {0, 1, batches, options->device},
                              .place.seed = (int64_t)options->seed};
    }
    return loader;
}

wk_loader *wk_loader_new(wk_dataset *dataset, const wk_loader_options *options) {
    bool entered = wki_enter("loader_new", WKI_CALLER);
    wk_loader_options chosen = WK_LOADER_DEFAULTS;
    bool ready = wki_data_ready(dataset, "the dataset") && !wki_options_read(&chosen, options, "wk_loader_options");
    wk_loader *loader = ready ? create(dataset, &chosen) : NULL;
    wki_leave(entered);
    return loader;
}

static void stop_prefetching(wk_loader *loader) {
    wki_prefetcher_stop(loader->prefetcher);
    loader->prefetcher = NULL;
}

void wk_loader_free(wk_loader *loader) {
    if (loader) {
        stop_prefetching(loader);
        wki_dataset_unref(loader->dataset);
        wki_free(loader);
    }
}

static int64_t samples_in_batch(const wk_loader *loader, int64_t position) {
    if (position >= loader->batches - 1) {
        return position < loader->batches ? loader->samples - position * loader->options.batch_size : 0;
    }
    return loader->options.batch_size;
}

/* A batch is a range of places in the epoch's order. A sample does not depend on its neighbours, so a rank can read its
 * part of that range alone. */
static wk_batch make_batch(const wk_loader *loader, wki_batch_place place) {
    int64_t all = samples_in_batch(loader, place.position);
    int64_t parts = loader->view.world_size;
    if (all < loader->options.batch_size && all / loader->options.min_last_batch < parts) {
        parts = all < loader->options.min_last_batch ? 1 : all / loader->options.min_last_batch;
    }
    int64_t rank = loader->view.rank;
    int64_t count = parts > 0 && rank < parts ? all / parts + (rank < all % parts) : 0;
    int64_t start = count == 0 ? 0
                               : place.position * loader->options.batch_size + rank * (all / parts) +
                                     (rank < all % parts ? rank : all % parts);
    int64_t *indices = wki_alloc_array((size_t)count, sizeof *indices);
    wki_shuffle order = wki_shuffle_new(loader->dataset->length, (uint64_t)place.seed, (uint64_t)place.epoch);
    for (int64_t i = 0; indices && i < count; i++) {
        indices[i] = loader->options.shuffle ? wki_shuffle_at(&order, start + i) : start + i;
    }
    wk_batch batch =
        wki_dataset_read(loader->dataset, &(wki_request){indices, count, place.epoch, (uint64_t)place.seed});
    wki_free(indices);
    return batch;
}

/* A seek or a load leaves the prefetcher at another place, and it starts again. */
static wk_batch take_prefetched(wk_loader *loader) {
    if (!loader->prefetcher || !wki_prefetcher_is_at(loader->prefetcher, loader->place)) {
        stop_prefetching(loader);
        loader->prefetcher =
            wki_prefetcher_start(loader, make_batch, loader->place, loader->view.batches, loader->options.prefetch);
    }
    wk_batch batch = loader->prefetcher ? wki_prefetcher_take(loader->prefetcher) : (wk_batch){NULL, NULL};
    if (wk_error()) {
        stop_prefetching(loader);
        return (wk_batch){NULL, NULL};
    }
    return batch;
}

bool wk_loader_next(wk_loader *loader, wk_batch *batch) {
    bool entered = wki_enter("loader_next", WKI_CALLER);
    wk_batch next = {NULL, NULL};
    if (wki_data_ready(loader, "the loader") && wki_data_ready(batch, "the place for the batch")) {
        if (loader->place.position == loader->view.batches) {
            loader->place.position = 0;
            loader->place.epoch++;
        } else {
            next = loader->options.prefetch ? take_prefetched(loader) : make_batch(loader, loader->place);
            next = loader->view.device.type == WK_DEVICE_CPU ? next : wki_batch_to(next, loader->view.device);
            loader->place.position += next.inputs != NULL;
        }
    }
    if (batch) {
        *batch = next;
    }
    wki_leave(entered);
    return next.inputs != NULL;
}

static int64_t refuse_null(const char *call) {
    wk_error_set(WK_ERROR_ARGUMENT, "%s(): the loader is NULL", call);
    return 0;
}

int64_t wk_loader_len(const wk_loader *loader) {
    return loader ? loader->view.batches : refuse_null("loader_len");
}

int64_t wk_loader_samples(const wk_loader *loader) {
    return loader ? loader->samples : refuse_null("loader_samples");
}

int64_t wk_loader_epoch(const wk_loader *loader) {
    return loader ? loader->place.epoch : refuse_null("loader_epoch");
}

int64_t wk_loader_position(const wk_loader *loader) {
    return loader ? loader->place.position : refuse_null("loader_position");
}

wk_status wk_loader_seek(wk_loader *loader, int64_t epoch, int64_t position) {
    bool entered = wki_enter("loader_seek", WKI_CALLER);
    if (wki_data_ready(loader, "the loader")) {
        if (epoch < 0 || epoch > MAX_EPOCH || position < 0 || position > loader->view.batches) {
            wki_fail(WK_ERROR_INDEX,
                     "there is no position %" PRId64 " in epoch %" PRId64 ": an epoch has %" PRId64 " batches",
                     position, epoch, loader->view.batches);
        } else {
            loader->place.epoch = epoch;
            loader->place.position = position;
        }
    }
    wki_leave(entered);
    return wk_error();
}

wki_loader_view wki_loader_view_of(const wk_loader *loader) {
    return loader->view;
}

void wki_loader_set_view(wk_loader *loader, wki_loader_view view) {
    wki_loader_view old = loader->view;
    if (view.rank != old.rank || view.world_size != old.world_size || view.batches != old.batches) {
        stop_prefetching(loader);
    }
    loader->view.device = view.device;
    if (!loader->prefetcher) { /* one that runs is reading the rest */
        loader->view = view;
    }
    loader->place.position = loader->place.position < view.batches ? loader->place.position : view.batches;
}

wk_status wk_loader_shard(wk_loader *loader, int rank, int world_size) {
    if (!loader) {
        refuse_null("loader_shard");
    } else if (rank < 0 || rank >= world_size) {
        wk_error_set(WK_ERROR_ARGUMENT, "loader_shard(): there is no rank %d among %d", rank, world_size);
    } else if (!wk_error()) {
        wki_loader_set_view(loader, (wki_loader_view){rank, world_size, loader->view.batches, loader->view.device});
    }
    return wk_error();
}

int64_t wk_loader_batch_samples(const wk_loader *loader) {
    if (!loader) {
        return refuse_null("loader_batch_samples");
    }
    return loader->place.position > 0 ? samples_in_batch(loader, loader->place.position - 1) : 0;
}

void wki_loader_place_state(wk_loader *loader, wk_state *state, const char *prefix) {
    wk_state_add_int(state, prefix, "epoch", &loader->place.epoch);
    wk_state_set_range(state, prefix, "epoch", 0, (double)MAX_EPOCH);
    wk_state_add_int(state, prefix, "position", &loader->place.position);
    wk_state_set_range(state, prefix, "position", 0, (double)loader->view.batches);
}

static void add_state(wk_loader *loader, wk_state *state, const char *prefix) {
    const char *const same_data = "this is other data than the run began with, or it is split or transformed otherwise";
    const char *const same_options = "resume with the loader's options as the run began with them";
    if (!loader->fingerprint[0]) {
        stop_prefetching(loader); /* or two threads would be in a callback at once */
        uint64_t fingerprint = 0;
        if (wki_dataset_fingerprint(loader->dataset, &fingerprint) == WK_OK) {
            snprintf(loader->fingerprint, sizeof loader->fingerprint, "%016" PRIx64, fingerprint);
        }
    }
    wki_loader_place_state(loader, state, prefix);
    wk_state_add_int(state, prefix, "seed", &loader->place.seed);
    wk_state_require_int(state, prefix, "batch_size", loader->options.batch_size,
                         "resume with the batch size that the run began with");
    wk_state_require_int(state, prefix, "shuffle", loader->options.shuffle, same_options);
    wk_state_require_int(state, prefix, "drop_last", loader->options.drop_last, same_options);
    wk_state_require_int(state, prefix, "min_last_batch", loader->options.min_last_batch, same_options);
    wk_state_require_int(state, prefix, "samples", loader->dataset->length, same_data);
    wk_state_require_text(state, prefix, "fingerprint", loader->fingerprint, same_data);
}

wk_status wk_loader_state(wk_loader *loader, wk_state *state, const char *prefix) {
    bool entered = wki_enter("loader_state", WKI_CALLER);
    if (wki_data_ready(loader, "the loader") && wki_data_ready(state, "the state")) {
        add_state(loader, state, prefix);
    }
    wki_leave(entered);
    return wk_error();
}
