/* Datasets, and loaders that serve them in batches. readers.h and table.h read files.
 *
 * A dataset is a fixed number of samples, each an input and, optionally, a target. It never changes once made. Like a
 * tensor it belongs to the innermost scope, so calls nest without leaking; a loader, or a dataset made from it, keeps
 * it alive. A sample is a pure function of its index, the epoch and the loader's seed, which makes resuming exact. */
#ifndef WICK_DATA_H
#define WICK_DATA_H

#include <wick/random.h>

typedef struct wk_dataset wk_dataset;
typedef struct wk_loader wk_loader;

/* Samples stacked along dimension 0. `targets` is NULL if the dataset has none. */
typedef struct {
    wk_tensor *inputs;
    wk_tensor *targets;
} wk_batch;

/* Sample i is row i of each tensor, at any strides. `targets` may be NULL. The dataset keeps the tensors alive and
 * does not copy them, so leave them unwritten while a loader reads them. */
WK_API wk_dataset *wk_tensor_dataset(wk_tensor *inputs, wk_tensor *targets);

/* One sample. `target` is NULL if the dataset has none. */
typedef struct {
    wk_tensor *input;
    wk_tensor *target;
} wk_sample;

/* Makes sample `index`, with the same shapes and dtypes each time, or fails through wk_error_set. It must take all its
 * randomness from `generator`, whose stream depends on the loader's seed, the epoch and the index alone. It runs in a
 * scope of its own with gradients off, and on the loader's thread if that prefetches. */
typedef wk_sample (*wk_sample_fn)(int64_t index, int64_t epoch, wk_generator *generator, void *user);

/* `length` samples, at least one, from `sample`, which is called once now to learn their shapes. `user` must outlive
 * the dataset and its loaders. */
WK_API wk_dataset *wk_callback_dataset(int64_t length, wk_sample_fn sample, void *user);

/* Keeps the dataset alive beyond its scope, until a matching release on any thread. Both pass NULL through. */
WK_API wk_dataset *wk_dataset_retain(wk_dataset *dataset);
WK_API void wk_dataset_release(wk_dataset *dataset);

/* The number of samples, and the shape of one sample's input. Given NULL, these raise an error and return zero. */
WK_API int64_t wk_dataset_len(const wk_dataset *dataset);
WK_API wk_ints wk_dataset_input_shape(const wk_dataset *dataset);

/* Samples `start` up to but without `stop`, as an unshuffled loader with seed 0 gives them in its first epoch. Both
 * tensors are NULL on failure. */
WK_API wk_batch wk_dataset_batch(wk_dataset *dataset, int64_t start, int64_t stop);

/* The samples that `indices`, an int64 vector, names. It is copied. */
WK_API wk_dataset *wk_dataset_subset(wk_dataset *dataset, wk_tensor *indices);
/* Samples `start` up to but without `stop`. */
WK_API wk_dataset *wk_dataset_slice(wk_dataset *dataset, int64_t start, int64_t stop);

/* Holds out `fraction` of the samples, rounded to the nearest but leaving neither part empty. Which ones depends on
 * `seed` and the length alone. Each part keeps the dataset's order. */
WK_API wk_status wk_random_split(wk_dataset *dataset, double fraction, uint64_t seed, wk_dataset **rest,
                                 wk_dataset **held_out);

/* Transforms of the inputs. They run a batch at a time, so the source stays as it is stored. */

/* Gives each input a new shape, of which one size may be -1. */
WK_API wk_dataset *wk_dataset_reshape(wk_dataset *dataset, wk_ints shape);
/* Converts the inputs to `dtype`. */
WK_API wk_dataset *wk_dataset_cast(wk_dataset *dataset, wk_dtype dtype);
/* (input - mean) / std, as float64 if the inputs are and otherwise as float32. `mean` and `std` broadcast to one
 * input, may be wk_scalar, and are copied. They must be finite, and `std` above zero. */
WK_API wk_dataset *wk_dataset_normalize(wk_dataset *dataset, wk_tensor *mean, wk_tensor *std);
/* Pads the last two dimensions with `padding` zeros on each side, then cuts out a random height x width window. */
WK_API wk_dataset *wk_dataset_random_crop(wk_dataset *dataset, int64_t height, int64_t width, int64_t padding);
/* Reverses the last dimension of each input with probability p. */
WK_API wk_dataset *wk_dataset_random_horizontal_flip(wk_dataset *dataset, double p);

/* What wk_dataset_normalize needs to standardise the inputs: their float64 mean and (biased) standard deviation, over
 * all samples and over the input's dimensions `dims`, which are kept with size 1. WK_NO_DIMS gives one pair for each
 * feature, and WK_INTS(1, 2) one for each channel of [C, H, W]. Where all values are equal, the deviation is given as
 * 1. It reads the dataset once, in pieces. */
WK_API wk_status wk_dataset_mean_std(wk_dataset *dataset, wk_ints dims, wk_tensor **mean, wk_tensor **std);

typedef struct wk_loader_options {
    size_t size;
    int64_t batch_size;
    bool shuffle;   /* each epoch in a new order, a pure function of the seed, the epoch and the dataset's length */
    bool drop_last; /* leave out a last batch that is not full */
    uint64_t seed;  /* of the order, and of the samples' own randomness */
    /* A last batch that is not full and has fewer rows than this joins the batch before it. BatchNorm cannot train on
     * one row, and the default of 2 spares it that with no sample lost. 1 never joins. */
    int64_t min_last_batch;
    int64_t prefetch; /* how many batches a thread prepares ahead; 0 for no thread. The batches are the same. */
    wk_device device; /* where batches go, by wk_prefetch: the copy runs beside the work that is queued there */
} wk_loader_options;
/* clang-format off */
#define WK_LOADER_DEFAULTS \
    { sizeof(wk_loader_options), 1, false, false, 0, 2, 0, {WK_DEVICE_CPU, 0} }
/* clang-format on */
WK_API wk_status wk_loader_options_init(wk_loader_options *options, size_t size);

/* A loader serves one thread at a time. One that would have no batch at all is refused. */
WK_API wk_loader *wk_loader_new(wk_dataset *dataset, const wk_loader_options *options);
WK_API void wk_loader_free(wk_loader *loader);

/* Puts the next batch in `batch` and returns true. Its tensors are fresh, and belong to the innermost scope. Once the
 * epoch is used up, it returns false one time and moves to the start of the next epoch. It also returns false on an
 * error, and then stays where it was. */
WK_API bool wk_loader_next(wk_loader *loader, wk_batch *batch);

/* Given NULL, these raise an error and return zero. */
WK_API int64_t wk_loader_len(const wk_loader *loader);      /* batches in each epoch */
WK_API int64_t wk_loader_samples(const wk_loader *loader);  /* samples in each epoch */
WK_API int64_t wk_loader_epoch(const wk_loader *loader);    /* counted from 0 */
WK_API int64_t wk_loader_position(const wk_loader *loader); /* batches given so far in this epoch: 0 to len */

/* For a rank in a loop of your own (wk_fit does it by itself): from here on the loader gives, and reads, only that
 * rank's part of each batch. The parts lie in the order of the ranks, and may be empty. They differ by one row at most,
 * except that a short last batch goes to only as many ranks as can have `min_last_batch` rows. The state does not
 * depend on it. */
WK_API wk_status wk_loader_shard(wk_loader *loader, int rank, int world_size);
/* The samples in all parts of the batch that was given last, or 0 at the start of an epoch. */
WK_API int64_t wk_loader_batch_samples(const wk_loader *loader);

/* Goes to any place at no cost. wk_loader_seek(loader, 0, 0) starts an evaluation afresh. */
WK_API wk_status wk_loader_seek(wk_loader *loader, int64_t epoch, int64_t position);

/* Adds the loader's place ("epoch", "position" and "seed") to `state`, behind `prefix`, with what that place depends
 * on: the batching options, the number of samples and a fingerprint of the data. A load in which any of those differs
 * is refused, and names it. Batches that were prefetched and not yet given are not part of the state. */
WK_API wk_status wk_loader_state(wk_loader *loader, wk_state *state, const char *prefix);

#endif
