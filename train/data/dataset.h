/* What a dataset is inside: a description of its samples, and a function that reads any list of them. */
#ifndef WICK_TRAIN_DATA_DATASET_H
#define WICK_TRAIN_DATA_DATASET_H

#include <stdatomic.h>
#include <wick/data.h>

#include "core/backend/philox.h"

typedef struct {
    wk_ints shape; /* of one sample */
    wk_dtype dtype;
} wki_sample_type;

/* Indices are in range, and may repeat. */
typedef struct {
    const int64_t *indices;
    int64_t count;
    int64_t epoch;
    uint64_t seed;
} wki_request;

typedef struct {
    /* Returns fresh row-major tensors, or raises an error. Any thread may call it. */
    wk_batch (*read)(const wk_dataset *self, const wki_request *request);
    void (*destroy)(wk_dataset *self); /* what the kind adds to the struct; may be NULL */
    bool costly;                       /* a sample takes the user's code to make, so read few for a fingerprint */
} wki_dataset_kind;

/* Each kind's struct starts with this one. */
struct wk_dataset {
    const wki_dataset_kind *kind;
    atomic_size_t references;
    atomic_size_t retained; /* those of them that are the user's */
    int64_t length;
    wki_sample_type input, target;
    bool has_targets;
    wk_dataset *source; /* what it was made from, or NULL */
    int depth;          /* how many sources lie below it */
    uint64_t settings;  /* a hash of all that decides what it makes of its source */
};

/* A zeroed dataset of `size` bytes that the scope owns. With a source, it holds that and starts with its samples. */
void *wki_dataset_new(const wki_dataset_kind *kind, size_t size, wk_dataset *source);
wk_dataset *wki_dataset_ref(wk_dataset *dataset);
void wki_dataset_unref(wk_dataset *dataset);

/* Whether no error is pending and `pointer` is set. If not the latter, raises "`what` is NULL". */
bool wki_data_ready(const void *pointer, const char *what);
/* The same for a dataset, which must also have the samples from `start` up to but without `stop`. */
bool wki_dataset_check_range(const wk_dataset *dataset, int64_t start, int64_t stop);

/* The kind's read, in a scope of its own and with gradients off. Both tensors are NULL on failure. */
wk_batch wki_dataset_read(const wk_dataset *dataset, const wki_request *request);

/* The batch on `device`, by wk_prefetch. Both tensors are NULL on failure. */
wk_batch wki_batch_to(wk_batch batch, wk_device device);

/* The shape of `count` samples, and a tensor for them with its elements unset. */
wk_ints wki_batch_shape(wk_ints sample, int64_t count);
wk_tensor *wki_batch_new(wki_sample_type type, int64_t count);
int64_t wki_shape_numel(wk_ints shape);

/* How many samples to read at a time when going through a whole dataset. */
int64_t wki_dataset_piece_length(const wk_dataset *dataset);

/* The random bits of sample `i` of a request. Each dataset in a chain has a stream of its own. */
wki_philox_block wki_sample_random(const wk_dataset *dataset, const wki_request *request, int64_t i);

/* Folds bytes into a hash. It tells data apart, and is no defence against a forger. */
uint64_t wki_data_hash(uint64_t hash, const void *bytes, size_t size);
/* A hash of the dataset's settings and stored samples: all of a small one, and pieces spread over a large one. */
wk_status wki_dataset_fingerprint(wk_dataset *dataset, uint64_t *fingerprint);

#endif
