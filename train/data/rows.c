/* Tensors and datasets from arrays of rows. */
#include "train/data/rows.h"

#include <string.h>
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "train/data/dataset.h"

typedef struct {
    wk_dataset base;
    wki_rows *inputs, *targets;
} rows_dataset;

static void rows_free(wki_rows *rows) {
    if (rows) {
        rows->free(rows);
    }
}

wk_ints wki_row_shape(const wki_rows *rows) {
    wk_ints shape = {rows->shape.n ? rows->shape.n - 1 : 0, {0}};
    memcpy(shape.v, rows->shape.v + 1, (size_t)shape.n * sizeof shape.v[0]);
    return shape;
}

wk_tensor *wki_rows_to_tensor(wki_rows *rows) {
    wk_tensor *t = rows ? wk_empty(rows->shape, rows->dtype, WK_CPU) : NULL;
    if (t && wk_numel(t) > 0) {
        rows->read(rows, 0, rows->shape.n ? rows->shape.v[0] : 1, wk_data_ptr(t));
    }
    rows_free(rows);
    return wk_error() ? NULL : t;
}

/* Indices that follow each other are one read. */
static wk_tensor *gather(const wki_rows *rows, wki_sample_type type, const wki_request *request) {
    wk_tensor *t = wki_batch_new(type, request->count);
    if (!t || wk_numel(t) == 0 || (rows->check && rows->check(rows))) {
        return t;
    }
    char *out = wk_data_ptr(t);
    size_t row_bytes = (size_t)wki_shape_numel(type.shape) * wk_dtype_size(type.dtype);
    for (int64_t i = 0, run = 0; i < request->count; i += run) {
        run = 1;
        while (i + run < request->count && request->indices[i + run] == request->indices[i] + run) {
            run++;
        }
        if (rows->read(rows, request->indices[i], run, out + (size_t)i * row_bytes)) {
            break;
        }
    }
    return t;
}

static wk_batch read_rows(const wk_dataset *dataset, const wki_request *request) {
    const rows_dataset *self = (const rows_dataset *)dataset;
    wk_tensor *inputs = gather(self->inputs, dataset->input, request);
    return (wk_batch){inputs, self->targets ? gather(self->targets, dataset->target, request) : NULL};
}

static void destroy_rows(wk_dataset *dataset) {
    rows_free(((rows_dataset *)dataset)->inputs);
    rows_free(((rows_dataset *)dataset)->targets);
}

static void check_lengths(const wki_rows *inputs, const wki_rows *targets) {
    if (inputs->shape.n && (!targets || (targets->shape.n && targets->shape.v[0] == inputs->shape.v[0]))) {
        return;
    }
    const char *inputs_name = inputs->name ? inputs->name : "inputs";
    if (!targets) {
        wki_fail(WK_ERROR_SHAPE, "'%s' is a single number, and has no rows to be samples", inputs_name);
    } else {
        wki_fail(WK_ERROR_SHAPE, "each sample needs a row in both, but '%s' has shape %s and '%s' has shape %s",
                 inputs_name, wki_ints_text(inputs->shape).text, targets->name ? targets->name : "targets",
                 wki_ints_text(targets->shape).text);
    }
}

wk_dataset *wki_rows_to_dataset(wki_rows *inputs, wki_rows *targets) {
    static const wki_dataset_kind kind = {.read = read_rows, .destroy = destroy_rows};
    if (inputs) {
        check_lengths(inputs, targets);
    }
    rows_dataset *self = inputs && !wk_error() ? wki_dataset_new(&kind, sizeof *self, NULL) : NULL;
    if (!self) {
        rows_free(inputs);
        rows_free(targets);
        return NULL;
    }
    self->inputs = inputs;
    self->targets = targets;
    self->base.length = inputs->shape.v[0];
    self->base.input = (wki_sample_type){wki_row_shape(inputs), inputs->dtype};
    if (targets) {
        self->base.has_targets = true;
        self->base.target = (wki_sample_type){wki_row_shape(targets), targets->dtype};
    }
    return &self->base;
}
