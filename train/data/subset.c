/* Datasets that pick among another's samples: subsets, slices and random splits. */
#include <inttypes.h>
#include <math.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/data/dataset.h"
#include "train/data/shuffle.h"

static const uint64_t SPLIT_STREAM = UINT64_MAX; /* no epoch has this order */

/* Sample i is the source's indices[i] or, with no list, its start + i. */
typedef struct {
    wk_dataset base;
    int64_t *indices;
    int64_t start;
} subset;

static wk_batch read_subset(const wk_dataset *dataset, const wki_request *request) {
    const subset *self = (const subset *)dataset;
    int64_t *indices = wki_scope_alloc((size_t)request->count, sizeof *indices);
    for (int64_t i = 0; indices && i < request->count; i++) {
        indices[i] = self->indices ? self->indices[request->indices[i]] : self->start + request->indices[i];
    }
    wki_request inner = *request;
    inner.indices = indices;
    return wki_dataset_read(dataset->source, &inner);
}

static void destroy_subset(wk_dataset *dataset) {
    wki_free(((subset *)dataset)->indices);
}

static const wki_dataset_kind subset_kind = {.read = read_subset, .destroy = destroy_subset};

/* The caller fills the list, and then calls finish_list. */
static subset *start_list(wk_dataset *source, int64_t length) {
    subset *self = wk_error() ? NULL : wki_dataset_new(&subset_kind, sizeof *self, source);
    if (!self) {
        return NULL;
    }
    self->base.length = length;
    self->indices = wki_alloc_array((size_t)length, sizeof *self->indices);
    return self->indices ? self : NULL;
}

static wk_dataset *finish_list(subset *self) {
    self->base.settings = wki_data_hash(0, self->indices, (size_t)self->base.length * sizeof *self->indices);
    return &self->base;
}

static wk_dataset *subset_of(wk_dataset *dataset, wk_tensor *indices) {
    if (wk_dtype_of(indices) != WK_I64 || wk_dim(indices) != 1) {
        wki_fail(wk_dim(indices) != 1 ? WK_ERROR_SHAPE : WK_ERROR_DTYPE,
                 "the indices must be an int64 vector, not %s %s", wk_dtype_name(wk_dtype_of(indices)),
                 wki_ints_text(wk_shape(indices)).text);
        return NULL;
    }
    subset *self = start_list(dataset, wk_numel(indices));
    if (!self || wk_to_array(indices, self->indices, (size_t)self->base.length, WK_I64)) {
        return NULL;
    }
    for (int64_t i = 0; i < self->base.length; i++) {
        if (self->indices[i] < 0 || self->indices[i] >= dataset->length) {
            wki_fail(WK_ERROR_INDEX,
                     "index %" PRId64 ", at position %" PRId64 ", is out of range for a dataset of %" PRId64,
                     self->indices[i], i, dataset->length);
            return NULL;
        }
    }
    return finish_list(self);
}

wk_dataset *wk_dataset_subset(wk_dataset *dataset, wk_tensor *indices) {
    bool entered = wki_enter("dataset_subset", WKI_CALLER);
    bool ready = wki_data_ready(dataset, "the dataset") && wki_data_ready(indices, "the tensor of indices");
    wk_dataset *result = ready ? subset_of(dataset, indices) : NULL;
    wki_leave(entered);
    return result;
}

wk_dataset *wk_dataset_slice(wk_dataset *dataset, int64_t start, int64_t stop) {
    bool entered = wki_enter("dataset_slice", WKI_CALLER);
    subset *self = NULL;
    if (wki_dataset_check_range(dataset, start, stop) &&
        (self = wki_dataset_new(&subset_kind, sizeof *self, dataset))) {
        self->start = start;
        self->base.length = stop - start;
        self->base.settings = wki_data_hash(1, (const int64_t[]){start, stop}, 2 * sizeof(int64_t));
    }
    wki_leave(entered);
    return (wk_dataset *)self;
}

static void split(wk_dataset *dataset, double fraction, uint64_t seed, wk_dataset **rest, wk_dataset **held_out) {
    int64_t length = dataset->length;
    if (!(fraction > 0 && fraction < 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "the fraction to hold out must lie between 0 and 1");
        return;
    }
    if (length < 2) {
        wki_fail(WK_ERROR_ARGUMENT, "a split takes at least 2 samples, and the dataset has %" PRId64, length);
        return;
    }
    int64_t held = llround(fraction * (double)length);
    held = held < 1 ? 1 : held >= length ? length - 1 : held;
    subset *parts[2] = {start_list(dataset, length - held), NULL};
    parts[1] = start_list(dataset, held);
    if (!parts[0] || !parts[1]) {
        return;
    }
    wki_shuffle shuffle = wki_shuffle_new(length, seed, SPLIT_STREAM);
    int64_t filled[2] = {0, 0};
    for (int64_t i = 0; i < length; i++) {
        int part = wki_shuffle_at(&shuffle, i) < held;
        parts[part]->indices[filled[part]++] = i;
    }
    *rest = finish_list(parts[0]);
    *held_out = finish_list(parts[1]);
}

wk_status wk_random_split(wk_dataset *dataset, double fraction, uint64_t seed, wk_dataset **rest,
                          wk_dataset **held_out) {
    bool entered = wki_enter("random_split", WKI_CALLER);
    if (!rest || !held_out) {
        wki_fail(WK_ERROR_ARGUMENT, "a place for a result is NULL");
    } else {
        *rest = *held_out = NULL;
        if (wki_data_ready(dataset, "the dataset")) {
            split(dataset, fraction, seed, rest, held_out);
        }
    }
    wki_leave(entered);
    return wk_error();
}
