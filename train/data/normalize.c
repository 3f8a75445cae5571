/* Transforms that treat every sample alike (reshape, cast, normalize), and the statistics to standardise by. */
#include <inttypes.h>
#include <math.h>
#include <wick/wick.h>

#include "core/runtime/error.h"
#include "core/tensor/access.h"
#include "core/tensor/geometry.h"
#include "train/data/dataset.h"

/* Gives the source's inputs this dataset's shape and dtype, and normalises them if there is a mean. */
typedef struct {
    wk_dataset base;
    wk_tensor *mean, *std;
} conversion;

static wk_batch read_converted(const wk_dataset *dataset, const wki_request *request) {
    const conversion *self = (const conversion *)dataset;
    wk_batch batch = wki_dataset_read(dataset->source, request);
    batch.inputs = wk_to_dtype(batch.inputs, dataset->input.dtype);
    if (self->mean) {
        wk_div_(wk_sub_(batch.inputs, self->mean), self->std);
    } else {
        batch.inputs = wk_detach(wk_view(batch.inputs, wki_batch_shape(dataset->input.shape, request->count)));
    }
    return batch;
}

static void destroy_conversion(wk_dataset *dataset) {
    wki_unref(((conversion *)dataset)->mean);
    wki_unref(((conversion *)dataset)->std);
}

static conversion *conversion_new(wk_dataset *source, wk_ints shape, wk_dtype dtype) {
    static const wki_dataset_kind kind = {.read = read_converted, .destroy = destroy_conversion};
    conversion *self = wk_error() ? NULL : wki_dataset_new(&kind, sizeof *self, source);
    if (self) {
        self->base.input = (wki_sample_type){shape, dtype};
        self->base.settings = wki_data_hash(dtype, shape.v, (size_t)shape.n * sizeof shape.v[0]);
    }
    return self;
}

wk_dataset *wk_dataset_reshape(wk_dataset *dataset, wk_ints shape) {
    bool entered = wki_enter("dataset_reshape", WKI_CALLER);
    conversion *self = NULL;
    if (wki_data_ready(dataset, "the dataset")) {
        /* A view of one sample fills in the -1, and words the refusals. */
        wk_scope scope = wk_scope_begin();
        shape = wk_shape(wk_view(wk_empty(dataset->input.shape, WK_U8, WK_CPU), shape));
        wk_scope_end(scope, NULL);
        if (shape.n == WK_MAX_RANK) {
            wki_fail(WK_ERROR_SHAPE, "a sample of rank %d leaves no dimension for the batch", WK_MAX_RANK);
        }
        self = conversion_new(dataset, shape, dataset->input.dtype);
    }
    wki_leave(entered);
    return (wk_dataset *)self;
}

wk_dataset *wk_dataset_cast(wk_dataset *dataset, wk_dtype dtype) {
    bool entered = wki_enter("dataset_cast", WKI_CALLER);
    conversion *self = NULL;
    if (wk_dtype_size(dtype) == 0) {
        wki_fail(WK_ERROR_DTYPE, "%d is not a dtype", (int)dtype);
    } else if (wki_data_ready(dataset, "the dataset")) {
        self = conversion_new(dataset, dataset->input.shape, dtype);
    }
    wki_leave(entered);
    return (wk_dataset *)self;
}

/* A copy of `given` in the dataset's dtype, with a reference for the dataset. Its values are checked after rounding. */
static wk_tensor *keep_statistic(wk_dataset *dataset, wk_tensor *given, const char *name, bool positive) {
    wk_ints shape = wk_shape(given);
    if (!wki_broadcasts_to(&shape, &dataset->input.shape)) {
        wki_fail(WK_ERROR_SHAPE, "%s, of shape %s, does not broadcast to one input, of shape %s", name,
                 wki_ints_text(shape).text, wki_ints_text(dataset->input.shape).text);
    }
    wk_tensor *copy = wk_copy_(wk_empty(shape, dataset->input.dtype, WK_CPU), given);
    wk_tensor *wide = wk_to_dtype(copy, WK_F64);
    if (!wide) {
        return NULL;
    }
    const double *values = wk_data_ptr(wide);
    for (int64_t i = 0; i < wk_numel(wide); i++) {
        if (!isfinite(values[i]) || (positive && values[i] <= 0)) {
            wki_fail(WK_ERROR_ARGUMENT, "%s must be finite%s in %s, and its element %" PRId64 " is not", name,
                     positive ? " and above zero" : "", wk_dtype_name(dataset->input.dtype), i);
            return NULL;
        }
    }
    dataset->settings = wki_data_hash(dataset->settings, values, (size_t)wk_numel(wide) * sizeof *values);
    return wki_ref(copy);
}

wk_dataset *wk_dataset_normalize(wk_dataset *dataset, wk_tensor *mean, wk_tensor *std) {
    bool entered = wki_enter("dataset_normalize", WKI_CALLER);
    conversion *self = NULL;
    if (wki_data_ready(dataset, "the dataset") && wki_data_ready(mean, "mean") && wki_data_ready(std, "std")) {
        self = conversion_new(dataset, dataset->input.shape, dataset->input.dtype == WK_F64 ? WK_F64 : WK_F32);
    }
    if (self) {
        bool recording = wk_set_grad_enabled(false);
        wk_scope scope = wk_scope_begin();
        self->mean = keep_statistic(&self->base, mean, "mean", false);
        self->std = keep_statistic(&self->base, std, "std", true);
        wk_scope_end(scope, NULL);
        wk_set_grad_enabled(recording);
    }
    wki_leave(entered);
    return wk_error() ? NULL : (wk_dataset *)self;
}

static wk_tensor *read_float64(wk_dataset *dataset, int64_t start, int64_t stop) {
    return wk_to_dtype(wk_dataset_batch(dataset, start, stop).inputs, WK_F64);
}

/* Pieces are merged by Chan's formula. Values are taken relative to one of their own, so that equal values have a
 * variance of exactly zero, and a large mean costs no accuracy. */
static wk_tensors measure(wk_dataset *dataset, wk_ints batch_dims) {
    wk_scope whole = wk_scope_begin();
    wk_tensor *shift = wk_amax(read_float64(dataset, 0, 1), batch_dims, true);
    wk_tensor *mean = wk_zeros_like(shift);
    wk_tensor *squares = wk_zeros_like(shift); /* the variance times the samples so far */
    int64_t piece_length = wki_dataset_piece_length(dataset);
    for (int64_t start = 0, count = 0; start < dataset->length && !wk_error(); start += count) {
        count = dataset->length - start < piece_length ? dataset->length - start : piece_length;
        double share = (double)count / (double)(start + count);
        wk_scope scope = wk_scope_begin();
        wk_tensor *x = wk_sub_(read_float64(dataset, start, start + count), shift);
        wk_tensor *delta = wk_sub(wk_mean_dims(x, batch_dims, true), mean);
        wk_add_(squares, wk_mul_scalar(wk_var_dims(x, 0, batch_dims, true), (double)count));
        wk_add_(squares, wk_mul_scalar(wk_mul(delta, delta), (double)start * share));
        wk_add_(mean, wk_mul_scalar(delta, share));
        wk_scope_end(scope, NULL);
    }
    wk_tensor *std = wk_sqrt(wk_div_scalar(squares, (double)dataset->length));
    wk_add_(std, wk_eq(std, wk_scalar(0)));
    return wk_scope_end_many(whole, WK_TENSORS(wk_squeeze_(wk_add_(mean, shift), 0), wk_squeeze_(std, 0)));
}

/* A sample's `dims` as those of a batch, with the batch's own. */
static wk_ints batch_dims_of(const wk_dataset *dataset, wk_ints dims) {
    int rank = dataset->input.shape.n;
    wk_ints batch_dims = {1, {0}};
    for (int i = 0; i < dims.n; i++) {
        if (i == rank || dims.v[i] < -rank || dims.v[i] >= rank) {
            wki_fail(WK_ERROR_INDEX, "an input of shape %s does not have the dimensions %s",
                     wki_ints_text(dataset->input.shape).text, wki_ints_text(dims).text);
            break;
        }
        batch_dims.v[batch_dims.n++] = 1 + (dims.v[i] + rank) % rank;
    }
    return batch_dims;
}

wk_status wk_dataset_mean_std(wk_dataset *dataset, wk_ints dims, wk_tensor **mean, wk_tensor **std) {
    bool entered = wki_enter("dataset_mean_std", WKI_CALLER);
    if (!mean || !std) {
        wki_fail(WK_ERROR_ARGUMENT, "a place for a result is NULL");
    } else {
        *mean = *std = NULL;
        if (!dataset || dataset->length == 0) {
            wki_fail(WK_ERROR_ARGUMENT, "the dataset is %s", dataset ? "empty" : "NULL");
        } else if (!wk_error()) {
            wk_tensors results = measure(dataset, batch_dims_of(dataset, dims));
            *mean = wk_error() ? NULL : results.v[0];
            *std = wk_error() ? NULL : results.v[1];
        }
    }
    wki_leave(entered);
    return wk_error();
}
