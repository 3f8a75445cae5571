/* What all datasets share: their lifetime, reading a batch, and the fingerprint. */
#include "train/data/dataset.h"

#include <inttypes.h>
#include <string.h>
#include <wick/autograd.h>
#include <wick/device.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/hash.h"
#include "core/runtime/scope.h"

enum {
    MAX_DEPTH = 256,           /* a read recurses through the sources, and must not overflow the stack */
    PIECE_BYTES = 256 << 10,   /* fits a core's cache, and is large enough to hide the cost of a call */
    FINGERPRINT_PIECES = 256,  /* 64 MiB, which takes some tens of milliseconds */
    FINGERPRINT_CALLBACKS = 8, /* enough to notice another generator of samples */
};

static const uint64_t SAMPLE_DOMAIN = 0x73616D706C650000U;

bool wki_data_ready(const void *pointer, const char *what) {
    if (!pointer) {
        wki_fail(WK_ERROR_ARGUMENT, "%s is NULL", what);
        return false;
    }
    return wk_error() == WK_OK;
}

wk_dataset *wki_dataset_ref(wk_dataset *dataset) {
    atomic_fetch_add(&dataset->references, 1);
    return dataset;
}

void wki_dataset_unref(wk_dataset *dataset) {
    while (dataset && atomic_fetch_sub(&dataset->references, 1) == 1) {
        wk_dataset *source = dataset->source;
        if (dataset->kind->destroy) {
            dataset->kind->destroy(dataset);
        }
        wki_free(dataset);
        dataset = source;
    }
}

static void drop(void *dataset) {
    wki_dataset_unref(dataset);
}

void *wki_dataset_new(const wki_dataset_kind *kind, size_t size, wk_dataset *source) {
    if (source && source->depth == MAX_DEPTH) {
        wki_fail(WK_ERROR_ARGUMENT, "a dataset can lie on at most %d others", MAX_DEPTH);
        return NULL;
    }
    wk_dataset *dataset = wki_alloc_zeroed(1, size);
    if (!dataset) {
        return NULL;
    }
    dataset->kind = kind;
    atomic_init(&dataset->references, 1);
    atomic_init(&dataset->retained, 0);
    if (source) {
        dataset->source = wki_dataset_ref(source);
        dataset->depth = source->depth + 1;
        dataset->length = source->length;
        dataset->input = source->input;
        dataset->target = source->target;
        dataset->has_targets = source->has_targets;
    }
    return wki_scope_own(dataset, drop);
}

wk_dataset *wk_dataset_retain(wk_dataset *dataset) {
    if (dataset) {
        atomic_fetch_add(&wki_dataset_ref(dataset)->retained, 1);
    }
    return dataset;
}

void wk_dataset_release(wk_dataset *dataset) {
    if (!dataset) {
        return;
    }
    size_t retained = atomic_load(&dataset->retained);
    do {
        if (retained == 0) {
            wk_error_set(WK_ERROR_OWNERSHIP, "dataset_release(): the dataset was not retained; its scope frees it");
            return;
        }
    } while (!atomic_compare_exchange_weak(&dataset->retained, &retained, retained - 1));
    wki_dataset_unref(dataset);
}

int64_t wk_dataset_len(const wk_dataset *dataset) {
    if (!dataset) {
        wk_error_set(WK_ERROR_ARGUMENT, "dataset_len(): the dataset is NULL");
        return 0;
    }
    return dataset->length;
}

wk_ints wk_dataset_input_shape(const wk_dataset *dataset) {
    if (!dataset) {
        wk_error_set(WK_ERROR_ARGUMENT, "dataset_input_shape(): the dataset is NULL");
        return WK_NO_DIMS;
    }
    return dataset->input.shape;
}

int64_t wki_shape_numel(wk_ints shape) {
    uint64_t count = 1; /* unsigned: sizes may wrap on the way to a later 0 */
    for (int d = 0; d < shape.n; d++) {
        count *= (uint64_t)shape.v[d];
    }
    return (int64_t)count;
}

wk_ints wki_batch_shape(wk_ints sample, int64_t count) {
    wk_ints shape = {sample.n + 1, {count}};
    memcpy(shape.v + 1, sample.v, (size_t)sample.n * sizeof sample.v[0]);
    return shape;
}

wk_tensor *wki_batch_new(wki_sample_type type, int64_t count) {
    return wk_empty(wki_batch_shape(type.shape, count), type.dtype, WK_CPU);
}

wk_batch wki_batch_to(wk_batch batch, wk_device device) {
    wk_tensor *inputs = wk_prefetch(batch.inputs, device);
    wk_tensor *targets = batch.targets ? wk_prefetch(batch.targets, device) : NULL;
    return wk_error() ? (wk_batch){NULL, NULL} : (wk_batch){inputs, targets};
}

wk_batch wki_dataset_read(const wk_dataset *dataset, const wki_request *request) {
    if (wk_error()) {
        return (wk_batch){NULL, NULL};
    }
    bool recording = wk_set_grad_enabled(false);
    wk_scope scope = wk_scope_begin();
    wk_batch batch = dataset->kind->read(dataset, request);
    wk_scope_end_many(scope, wk_error() ? WK_NO_TENSORS : WK_TENSORS(batch.inputs, batch.targets));
    wk_set_grad_enabled(recording);
    return wk_error() ? (wk_batch){NULL, NULL} : batch;
}

bool wki_dataset_check_range(const wk_dataset *dataset, int64_t start, int64_t stop) {
    if (!wki_data_ready(dataset, "the dataset")) {
        return false;
    }
    if (start < 0 || stop < start || stop > dataset->length) {
        wki_fail(WK_ERROR_INDEX, "samples %" PRId64 " to %" PRId64 " are out of range for a dataset of %" PRId64, start,
                 stop, dataset->length);
        return false;
    }
    return true;
}

wk_batch wk_dataset_batch(wk_dataset *dataset, int64_t start, int64_t stop) {
    bool entered = wki_enter("dataset_batch", WKI_CALLER);
    wk_batch batch = {NULL, NULL};
    bool valid = wki_dataset_check_range(dataset, start, stop);
    int64_t *indices = valid ? wki_alloc_array((size_t)(stop - start), sizeof *indices) : NULL;
    if (indices) {
        for (int64_t i = start; i < stop; i++) {
            indices[i - start] = i;
        }
        batch = wki_dataset_read(dataset, &(wki_request){indices, stop - start, 0, 0});
    }
    wki_free(indices);
    wki_leave(entered);
    return batch;
}

wki_philox_block wki_sample_random(const wk_dataset *dataset, const wki_request *request, int64_t i) {
    uint64_t key = wki_mix_bits(request->seed) ^ (SAMPLE_DOMAIN + (uint64_t)dataset->depth);
    return wki_philox(key, (uint64_t)request->epoch, (uint64_t)request->indices[i]);
}

static size_t sample_bytes(wki_sample_type type) {
    return (size_t)wki_shape_numel(type.shape) * wk_dtype_size(type.dtype);
}

int64_t wki_dataset_piece_length(const wk_dataset *dataset) {
    size_t bytes = sample_bytes(dataset->input) + (dataset->has_targets ? sample_bytes(dataset->target) : 0);
    return 1 + (int64_t)(PIECE_BYTES / (bytes + sizeof(int64_t)));
}

uint64_t wki_data_hash(uint64_t hash, const void *bytes, size_t size) {
    hash = wki_mix_bits(hash + size + 1);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - at >= sizeof word) {
            memcpy(&word, (const char *)bytes + at, sizeof word);
        } else {
            memcpy(&word, (const char *)bytes + at, size - at);
        }
        hash = wki_mix_bits(hash ^ word);
    }
    return hash;
}

static uint64_t hash_tensor(uint64_t hash, const wk_tensor *t) {
    if (!t) {
        return hash;
    }
    wk_ints shape = wk_shape(t);
    hash = wki_data_hash(hash + wk_dtype_of(t), shape.v, (size_t)shape.n * sizeof shape.v[0]);
    return wki_data_hash(hash, wk_data_ptr(t), (size_t)wk_numel(t) * wk_dtype_size(wk_dtype_of(t)));
}

wk_status wki_dataset_fingerprint(wk_dataset *dataset, uint64_t *fingerprint) {
    uint64_t hash = 0;
    for (; dataset->source; dataset = dataset->source) {
        hash = wki_data_hash(hash, &dataset->settings, sizeof dataset->settings);
    }
    hash = wki_data_hash(hash, &dataset->length, sizeof dataset->length);
    int64_t piece_length = dataset->kind->costly ? 1 : wki_dataset_piece_length(dataset);
    int64_t pieces = dataset->length / piece_length + (dataset->length % piece_length != 0);
    int64_t most = dataset->kind->costly ? FINGERPRINT_CALLBACKS : FINGERPRINT_PIECES;
    for (int64_t i = 0; i < pieces && i < most && !wk_error(); i++) {
        /* Evenly spread, from the first piece to the last, in a form that cannot overflow. */
        int64_t spread = (pieces - 1) / (most - 1) * i + (pieces - 1) % (most - 1) * i / (most - 1);
        int64_t start = (pieces <= most ? i : spread) * piece_length;
        int64_t stop = dataset->length - start < piece_length ? dataset->length : start + piece_length;
        wk_scope scope = wk_scope_begin();
        wk_batch batch = wk_dataset_batch(dataset, start, stop);
        hash = hash_tensor(hash_tensor(hash, batch.inputs), batch.targets);
        wk_scope_end(scope, NULL);
    }
    *fingerprint = hash;
    return wk_error();
}
