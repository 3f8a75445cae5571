/* The dataset whose samples come from the user's own function. */
#include <inttypes.h>
#include <wick/wick.h>

#include "core/runtime/error.h"
#include "core/tensor/geometry.h"
#include "train/data/dataset.h"

typedef struct {
    wk_dataset base;
    wk_sample_fn sample;
    void *user;
} callback_dataset;

/* The thread's own generator is set for the call too. A callback that draws from it by mistake then still repeats, and
 * does not disturb the model's draws. */
static wk_sample make_sample(const callback_dataset *self, const wki_request *request, int64_t i,
                             wk_generator *generator) {
    uint64_t seed = wk_generator_get_seed(NULL);
    uint64_t offset = wk_generator_get_offset(NULL);
    wki_philox_block bits = wki_sample_random(&self->base, request, i);
    wk_generator_set(generator, (uint64_t)bits.word[0] << 32 | bits.word[1], 0);
    wk_generator_set(NULL, (uint64_t)bits.word[2] << 32 | bits.word[3], 0);
    wki_site site = wki_suspend();
    wk_sample sample = self->sample(request->indices[i], request->epoch, generator, self->user);
    wki_resume(site);
    wk_generator_set(NULL, seed, offset);
    if (!sample.input) {
        wki_fail(WK_ERROR_ARGUMENT, "the callback gave no input for sample %" PRId64, request->indices[i]);
    }
    return sample;
}

static void store(wk_tensor *batch, int64_t row, wk_tensor *value, wki_sample_type type, const char *what,
                  int64_t index) {
    if (wk_error() || (!batch && !value)) {
        return;
    }
    if (!batch || !value) {
        wki_fail(WK_ERROR_ARGUMENT, "sample %" PRId64 " has %s %s, unlike sample 0", index, value ? "a" : "no", what);
        return;
    }
    wk_ints shape = wk_shape(value);
    bool same_shape = wki_same_shape(&shape, &type.shape);
    if (!same_shape || wk_dtype_of(value) != type.dtype) {
        wki_fail(same_shape ? WK_ERROR_DTYPE : WK_ERROR_SHAPE,
                 "the %s of sample %" PRId64 " is %s %s, but that of sample 0 was %s %s", what, index,
                 wk_dtype_name(wk_dtype_of(value)), wki_ints_text(shape).text, wk_dtype_name(type.dtype),
                 wki_ints_text(type.shape).text);
        return;
    }
    wk_copy_(wk_select(batch, 0, row), value);
}

static wk_batch read_samples(const wk_dataset *dataset, const wki_request *request) {
    wk_batch batch = {wki_batch_new(dataset->input, request->count), NULL};
    if (dataset->has_targets) {
        batch.targets = wki_batch_new(dataset->target, request->count);
    }
    wk_generator *generator = wk_generator_new(0);
    for (int64_t i = 0; i < request->count && !wk_error(); i++) {
        wk_scope scope = wk_scope_begin();
        wk_sample sample = make_sample((const callback_dataset *)dataset, request, i, generator);
        store(batch.inputs, i, sample.input, dataset->input, "input", request->indices[i]);
        store(batch.targets, i, sample.target, dataset->target, "target", request->indices[i]);
        wk_scope_end(scope, NULL);
    }
    wk_generator_free(generator);
    return batch;
}

static wki_sample_type type_of(const wk_tensor *t) {
    if (wk_dim(t) == WK_MAX_RANK) {
        wki_fail(WK_ERROR_SHAPE, "a sample of rank %d leaves no dimension for the batch", WK_MAX_RANK);
    }
    return (wki_sample_type){wk_shape(t), wk_dtype_of(t)};
}

static void learn_types(callback_dataset *self) {
    bool recording = wk_set_grad_enabled(false);
    wk_scope scope = wk_scope_begin();
    wk_generator *generator = wk_generator_new(0);
    wk_sample first = {NULL, NULL};
    if (generator) {
        first = make_sample(self, &(wki_request){(const int64_t[]){0}, 1, 0, 0}, 0, generator);
    }
    if (!wk_error()) {
        self->base.input = type_of(first.input);
        self->base.has_targets = first.target != NULL;
        if (first.target) {
            self->base.target = type_of(first.target);
        }
    }
    wk_generator_free(generator);
    wk_scope_end(scope, NULL);
    wk_set_grad_enabled(recording);
}

wk_dataset *wk_callback_dataset(int64_t length, wk_sample_fn sample, void *user) {
    static const wki_dataset_kind kind = {.read = read_samples, .costly = true};
    bool entered = wki_enter("callback_dataset", WKI_CALLER);
    callback_dataset *self = NULL;
    if (!sample) {
        wki_fail(WK_ERROR_ARGUMENT, "the callback is NULL");
    } else if (length < 1) {
        wki_fail(WK_ERROR_ARGUMENT, "the length must be at least 1, not %" PRId64, length);
    } else if (!wk_error() && (self = wki_dataset_new(&kind, sizeof *self, NULL))) {
        self->base.length = length;
        self->sample = sample;
        self->user = user;
        learn_types(self);
    }
    wki_leave(entered);
    return wk_error() ? NULL : (wk_dataset *)self;
}
