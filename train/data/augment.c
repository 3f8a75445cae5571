/* Random transforms of images: crop and horizontal flip. They move elements, of any dtype, and compute nothing. */
#include <inttypes.h>
#include <string.h>
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "train/data/dataset.h"

enum { MAX_PADDING = 1 << 20 }; /* far beyond any use, and keeps the sums below from overflowing */

typedef struct {
    wk_dataset base;
    int64_t padding;
} crop;

typedef struct {
    wk_dataset base;
    double p;
} flip;

/* Uniform in [0, 1), from two of a block's four words. */
static double uniform(const uint32_t *words) {
    return (double)(((uint64_t)words[0] << 32 | words[1]) >> 11) * 0x1p-53;
}

static int64_t from_end(wk_ints shape, int place) {
    return shape.v[shape.n - place];
}

static wk_batch read_cropped(const wk_dataset *dataset, const wki_request *request) {
    wk_batch batch = wki_dataset_read(dataset->source, request);
    wk_tensor *out = wk_zeros(wki_batch_shape(dataset->input.shape, request->count), dataset->input.dtype, WK_CPU);
    if (!out || wk_numel(batch.inputs) == 0) {
        return (wk_batch){out, batch.targets};
    }
    int64_t padding = ((const crop *)dataset)->padding;
    int64_t height = from_end(dataset->input.shape, 2);
    int64_t width = from_end(dataset->input.shape, 1);
    int64_t source_height = from_end(dataset->source->input.shape, 2);
    int64_t source_width = from_end(dataset->source->input.shape, 1);
    int64_t planes = wki_shape_numel(dataset->input.shape) / (height * width);
    int64_t size = (int64_t)wk_dtype_size(dataset->input.dtype);
    const char *from = wk_data_ptr(batch.inputs);
    char *to = wk_data_ptr(out);
    for (int64_t i = 0; i < request->count; i++) {
        /* The window's corner in the source's coordinates, and its columns [first, last) that are not padding. */
        wki_philox_block bits = wki_sample_random(dataset, request, i);
        int64_t top = (int64_t)(uniform(bits.word) * (double)(source_height + 2 * padding - height + 1)) - padding;
        int64_t left = (int64_t)(uniform(bits.word + 2) * (double)(source_width + 2 * padding - width + 1)) - padding;
        int64_t first = left < 0 ? -left : 0;
        int64_t last = source_width - left < width ? source_width - left : width;
        for (int64_t plane = i * planes; plane < (i + 1) * planes && first < last; plane++) {
            for (int64_t y = top < 0 ? -top : 0; y < height && top + y < source_height; y++) {
                memcpy(to + ((plane * height + y) * width + first) * size,
                       from + ((plane * source_height + top + y) * source_width + left + first) * size,
                       (size_t)((last - first) * size));
            }
        }
    }
    return (wk_batch){out, batch.targets};
}

static bool check_crop(wk_ints shape, int64_t height, int64_t width, int64_t padding) {
    if (shape.n < 2) {
        wki_fail(WK_ERROR_SHAPE, "an input needs a height and a width, but has shape %s", wki_ints_text(shape).text);
    } else if (padding < 0 || padding > MAX_PADDING) {
        wki_fail(WK_ERROR_ARGUMENT, "the padding must be from 0 to %d, not %" PRId64, MAX_PADDING, padding);
    } else if (height < 1 || width < 1 || height - 2 * padding > from_end(shape, 2) ||
               width - 2 * padding > from_end(shape, 1)) {
        wki_fail(WK_ERROR_SHAPE,
                 "a window of %" PRId64 " x %" PRId64 " does not fit an input of shape %s with padding %" PRId64,
                 height, width, wki_ints_text(shape).text, padding);
    }
    return wk_error() == WK_OK;
}

wk_dataset *wk_dataset_random_crop(wk_dataset *dataset, int64_t height, int64_t width, int64_t padding) {
    static const wki_dataset_kind kind = {.read = read_cropped};
    bool entered = wki_enter("dataset_random_crop", WKI_CALLER);
    crop *self = NULL;
    if (wki_data_ready(dataset, "the dataset") && check_crop(dataset->input.shape, height, width, padding) &&
        (self = wki_dataset_new(&kind, sizeof *self, dataset))) {
        wk_ints *shape = &self->base.input.shape;
        shape->v[shape->n - 2] = height;
        shape->v[shape->n - 1] = width;
        self->padding = padding;
        self->base.settings = wki_data_hash(0, (const int64_t[]){height, width, padding}, 3 * sizeof(int64_t));
    }
    wki_leave(entered);
    return (wk_dataset *)self;
}

static void reverse(char *row, int64_t width, int64_t size) {
    for (char *left = row, *right = row + (width - 1) * size; left < right; left += size, right -= size) {
        for (int64_t byte = 0; byte < size; byte++) {
            char kept = left[byte];
            left[byte] = right[byte];
            right[byte] = kept;
        }
    }
}

static wk_batch read_flipped(const wk_dataset *dataset, const wki_request *request) {
    wk_batch batch = wki_dataset_read(dataset->source, request);
    int64_t width = from_end(dataset->input.shape, 1);
    int64_t elements = wki_shape_numel(dataset->input.shape);
    int64_t size = (int64_t)wk_dtype_size(dataset->input.dtype);
    for (int64_t i = 0; batch.inputs && i < request->count; i++) {
        wki_philox_block bits = wki_sample_random(dataset, request, i);
        if (uniform(bits.word) >= ((const flip *)dataset)->p) {
            continue;
        }
        for (int64_t at = i * elements; at < (i + 1) * elements; at += width) {
            reverse((char *)wk_data_ptr(batch.inputs) + at * size, width, size);
        }
    }
    return batch;
}

wk_dataset *wk_dataset_random_horizontal_flip(wk_dataset *dataset, double p) {
    static const wki_dataset_kind kind = {.read = read_flipped};
    bool entered = wki_enter("dataset_random_horizontal_flip", WKI_CALLER);
    flip *self = NULL;
    if (!(p >= 0 && p <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "p must be from 0 to 1");
    } else if (dataset && dataset->input.shape.n == 0) {
        wki_fail(WK_ERROR_SHAPE, "an input is a single number, and has no width");
    } else if (wki_data_ready(dataset, "the dataset") && (self = wki_dataset_new(&kind, sizeof *self, dataset))) {
        self->p = p;
        self->base.settings = wki_data_hash(0, &p, sizeof p);
    }
    wki_leave(entered);
    return (wk_dataset *)self;
}
