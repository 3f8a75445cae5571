/* Text and token files, as windows for next-token prediction. */
#include <inttypes.h>
#include <wick/wick.h>

#include "core/runtime/error.h"
#include "train/data/array.h"
#include "train/data/dataset.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_token_options, stride);

wk_status wk_token_options_init(wk_token_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_token_options)WK_TOKEN_DEFAULTS, "wk_token_options");
}

/* The source's samples are windows of one token more than this dataset's. */
static wk_batch read_shifted(const wk_dataset *dataset, const wki_request *request) {
    wk_tensor *windows = wki_dataset_read(dataset->source, request).inputs;
    wk_tensor *inputs = wk_copy_(wki_batch_new(dataset->input, request->count), wk_slice(windows, 1, 0, -1, 1));
    wk_tensor *next = wk_copy_(wki_batch_new(dataset->target, request->count), wk_slice(windows, 1, 1, INT64_MAX, 1));
    return (wk_batch){inputs, next};
}

static void find_layout(const wki_source *source, wk_token_format format, wki_layout *layout) {
    if (format == WK_TOKENS_AUTO && wki_is_npy(source)) {
        if (wki_npy_header(source, layout) == WK_OK &&
            (layout->shape.n != 1 || layout->type->kind == WKI_NUMBER_FLOAT)) {
            wki_fail(WK_ERROR_FORMAT, "tokens are a vector of integers, but '%s' is %s %s", source->path,
                     layout->type->name, wki_ints_text(layout->shape).text);
        }
        return;
    }
    size_t size = format == WK_TOKENS_UINT32 ? 4 : format == WK_TOKENS_UINT16 ? 2 : 1;
    *layout = (wki_layout){.type = wki_number_type_find(WKI_NUMBER_UNSIGNED, size, 0),
                           .shape = {1, {(int64_t)(source->size / size)}}};
    if (source->size % size) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is cut off or of another kind: its %zu bytes are not tokens of %zu bytes each",
                 source->path, source->size, size);
    }
}

static wk_dataset *open_windows(const char *path, int64_t length, const wk_token_options *options) {
    wki_source source = {0};
    wki_layout layout = {0};
    if (length < 1 || options->stride < 0) {
        wki_fail(WK_ERROR_ARGUMENT,
                 "the length must be at least 1 and the stride at least 0, not %" PRId64 " and %" PRId64, length,
                 options->stride);
    } else if ((unsigned)options->format > WK_TOKENS_UINT32) {
        wki_fail(WK_ERROR_ARGUMENT, "%d is not a token format", (int)options->format);
    } else if (wki_source_open(&source, path, true) == WK_OK) {
        find_layout(&source, options->format, &layout);
        if (layout.shape.v[0] <= length) {
            wki_fail(WK_ERROR_FORMAT, "'%s' has %" PRId64 " tokens, and one sample takes more than %" PRId64, path,
                     layout.shape.v[0], length);
        }
    }
    wki_rows *rows = wki_array_in(&source, &layout);
    if (rows) {
        wki_array_unfold(rows, length + 1, options->stride ? options->stride : length);
    }
    return wki_rows_to_dataset(rows, NULL);
}

wk_dataset *wk_token_dataset(const char *path, int64_t length, const wk_token_options *options) {
    static const wki_dataset_kind kind = {.read = read_shifted};
    bool entered = wki_enter("token_dataset", WKI_CALLER);
    wk_token_options chosen = WK_TOKEN_DEFAULTS;
    bool ready = wki_data_ready(path, "the path") && !wki_options_read(&chosen, options, "wk_token_options");
    wk_dataset *windows = ready ? open_windows(path, length, &chosen) : NULL;
    wk_dataset *dataset = windows ? wki_dataset_new(&kind, sizeof *dataset, windows) : NULL;
    if (dataset) {
        dataset->input = dataset->target = (wki_sample_type){WK_INTS(length), WK_I64};
        dataset->has_targets = true;
    }
    wki_leave(entered);
    return dataset;
}
