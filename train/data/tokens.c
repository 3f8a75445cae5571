/* Text and token files, as windows for next-token prediction. */
#include <inttypes.h>
#include <math.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/array.h"
#include "train/data/dataset.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_token_options, stride);

enum { SMALL_FILE_BYTES = 1 << 20 }; /* a tree of sources has more such files than a process may have open */

wk_status wk_token_options_init(wk_token_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_token_options)WK_TOKEN_DEFAULTS, "wk_token_options");
}

typedef struct {
    wki_rows *tokens;
    int64_t end; /* of its tokens, among those of all files */
} token_file;

/* The files end to end, as one int64 vector. */
typedef struct {
    wki_rows base;
    size_t count;
    token_file files[];
} corpus;

static size_t file_that_holds(const corpus *self, int64_t token) {
    size_t low = 0;
    for (size_t high = self->count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (self->files[middle].end <= token) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static wk_status read_corpus(const wki_rows *rows, int64_t first, int64_t count, void *out) {
    const corpus *self = (const corpus *)rows;
    for (int64_t done = 0, part = 0; done < count; done += part) {
        const token_file *file = &self->files[file_that_holds(self, first + done)];
        int64_t left = file->end - (first + done);
        int64_t *ids = (int64_t *)out + done;
        part = left < count - done ? left : count - done;
        if (file->tokens->read(file->tokens, file->tokens->shape.v[0] - left, part, ids)) {
            return wk_error();
        }
        /* Bytes widen from the end, so that no id covers one that is still to be read. */
        for (int64_t i = part; file->tokens->dtype != WK_I64 && i-- > 0;) {
            ids[i] = ((const uint8_t *)ids)[i];
        }
    }
    return WK_OK;
}

static wk_status check_corpus(const wki_rows *rows) {
    const corpus *self = (const corpus *)rows;
    for (size_t i = 0; i < self->count; i++) {
        if (self->files[i].tokens->check(self->files[i].tokens)) {
            return wk_error();
        }
    }
    return WK_OK;
}

static void free_corpus(wki_rows *rows) {
    corpus *self = (corpus *)rows;
    for (size_t i = 0; i < self->count; i++) {
        self->files[i].tokens->free(self->files[i].tokens);
    }
    wki_free(self);
}

static void find_npy_layout(const wki_data_file *source, wki_layout *layout) {
    if (wki_npy_header(source, layout) == WK_OK && (layout->shape.n != 1 || layout->type->kind == WKI_NUMBER_FLOAT)) {
        wki_fail(WK_ERROR_FORMAT, "tokens are a vector of integers, but '%s' is %s %s", source->path,
                 layout->type->name, wki_ints_text(layout->shape).text);
    }
}

static void find_raw_layout(const wki_data_file *source, wk_token_format format, wki_layout *layout) {
    size_t size = format == WK_TOKENS_UINT32 ? 4 : format == WK_TOKENS_UINT16 ? 2 : 1;
    *layout = (wki_layout){.type = wki_number_type_find(WKI_NUMBER_UNSIGNED, size, 0),
                           .shape = {1, {(int64_t)(source->size / size)}}};
    if (source->size % size) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is cut off or of another kind: its %zu bytes are not tokens of %zu bytes each",
                 source->path, source->size, size);
    }
}

static wki_rows *open_file(const char *path, wk_token_format format, bool *is_npy) {
    wki_data_file source = {0};
    wki_layout layout = {0};
    if (wki_data_ready(path, "a path") && !wki_data_file_open(&source, path, true) &&
        (source.size >= SMALL_FILE_BYTES || !wki_data_file_load(&source))) {
        *is_npy = format == WK_TOKENS_AUTO && wki_is_npy(&source);
        if (*is_npy) {
            find_npy_layout(&source, &layout);
        } else {
            find_raw_layout(&source, format, &layout);
        }
    }
    return wki_array_in(&source, &layout);
}

/* Free it after a failure too, unless it is NULL. */
static corpus *open_corpus(const char *const *paths, size_t count, wk_token_format format) {
    corpus *self = wki_alloc(sizeof *self + count * sizeof self->files[0]);
    if (!self) {
        return NULL;
    }
    self->base = (wki_rows){WK_INTS(0), WK_I64, NULL, check_corpus, read_corpus, free_corpus};
    self->count = 0;
    bool is_npy[2] = {false, false}; /* the first file, and the latest */
    for (size_t i = 0; i < count && !wk_error(); i++) {
        wki_rows *tokens = open_file(paths[i], format, &is_npy[i > 0]);
        if (tokens) {
            self->base.shape.v[0] += tokens->shape.v[0];
            self->files[self->count++] = (token_file){tokens, self->base.shape.v[0]};
        }
        if (tokens && i > 0 && is_npy[0] != is_npy[1]) {
            wki_fail(WK_ERROR_FORMAT, "'%s' is a .npy of ids, but '%s' would be read as bytes. Give files of one kind.",
                     paths[is_npy[0] ? 0 : i], paths[is_npy[0] ? i : 0]);
        }
    }
    return self;
}

/* Which tokens a dataset's windows cover, and how. */
typedef struct {
    int64_t first, count;
    int64_t length, stride;
} tiling;

/* Its source has a sample for each token, and owns the corpus. */
typedef struct {
    wk_dataset base;
    const corpus *tokens;
    tiling tiles;
} windows;

static wk_batch read_windows(const wk_dataset *dataset, const wki_request *request) {
    const windows *self = (const windows *)dataset;
    int64_t width = self->tiles.length + 1;
    wk_tensor *both = wk_empty(WK_INTS(request->count, width), WK_I64, WK_CPU);
    check_corpus(&self->tokens->base);
    for (int64_t i = 0; i < request->count && !wk_error(); i++) {
        read_corpus(&self->tokens->base, self->tiles.first + request->indices[i] * self->tiles.stride, width,
                    (int64_t *)wk_data_ptr(both) + i * width);
    }
    wk_tensor *inputs = wk_copy_(wki_batch_new(dataset->input, request->count), wk_slice(both, 1, 0, -1, 1));
    wk_tensor *next = wk_copy_(wki_batch_new(dataset->target, request->count), wk_slice(both, 1, 1, width, 1));
    return (wk_batch){inputs, next};
}

static const wki_dataset_kind windows_kind = {.read = read_windows};

static wk_dataset *windows_new(wk_dataset *source, const corpus *tokens, tiling tiles) {
    windows *self = wk_error() ? NULL : wki_dataset_new(&windows_kind, sizeof *self, source);
    if (self) {
        self->tokens = tokens;
        self->tiles = tiles;
        self->base.length = (tiles.count - tiles.length - 1) / tiles.stride + 1;
        self->base.input = self->base.target = (wki_sample_type){WK_INTS(tiles.length), WK_I64};
        self->base.has_targets = true;
        self->base.settings = wki_data_hash(0, &tiles, sizeof tiles);
    }
    return (wk_dataset *)self;
}

static wk_dataset *open_windows(const char *const *paths, size_t count, int64_t length, const wk_token_options *given) {
    wk_token_options options = WK_TOKEN_DEFAULTS;
    if (wk_error() || wki_options_read(&options, given, "wk_token_options")) {
        return NULL;
    }
    corpus *tokens = NULL;
    if (!paths || count == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "it needs at least one path");
    } else if (length < 1 || options.stride < 0) {
        wki_fail(WK_ERROR_ARGUMENT,
                 "the length must be at least 1 and the stride at least 0, not %" PRId64 " and %" PRId64, length,
                 options.stride);
    } else if ((unsigned)options.format > WK_TOKENS_UINT32) {
        wki_fail(WK_ERROR_ARGUMENT, "%d is not a token format", (int)options.format);
    } else {
        tokens = open_corpus(paths, count, options.format);
    }
    if (!tokens) {
        return NULL;
    }
    tiling tiles = {0, tokens->base.shape.v[0], length, options.stride ? options.stride : length};
    if (!wk_error() && tiles.count <= length) {
        wki_fail(WK_ERROR_FORMAT, "'%s' %s %" PRId64 " tokens, and one sample takes more than %" PRId64, paths[0],
                 count > 1 ? "and the other files have" : "has", tiles.count, length);
    }
    return windows_new(wki_rows_to_dataset(&tokens->base, NULL), tokens, tiles);
}

wk_dataset *wk_token_dataset(const char *path, int64_t length, const wk_token_options *options) {
    bool entered = wki_enter("token_dataset", WKI_CALLER);
    wk_dataset *dataset = wki_data_ready(path, "the path") ? open_windows(&path, 1, length, options) : NULL;
    wki_leave(entered);
    return dataset;
}

wk_dataset *wk_token_files_dataset(wk_strings paths, int64_t length, const wk_token_options *options) {
    bool entered = wki_enter("token_files_dataset", WKI_CALLER);
    wk_dataset *dataset = open_windows(paths.v, paths.n, length, options);
    wki_leave(entered);
    return dataset;
}

static void split(const windows *self, double fraction, wk_dataset **rest, wk_dataset **held_out) {
    tiling all = self->tiles;
    int64_t least = all.length + 1;
    if (!(fraction > 0 && fraction < 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "the fraction to hold out must lie between 0 and 1");
        return;
    }
    int64_t held = llround(fraction * (double)all.count);
    held = held > least ? held : least;
    int64_t kept = all.count - held;
    if (kept < least) {
        wki_fail(WK_ERROR_SHAPE,
                 "holding out %" PRId64 " of %" PRId64 " tokens leaves too few: a sample takes %" PRId64
                 ". Give more tokens, or shorter windows.",
                 held, all.count, least);
        return;
    }
    wk_dataset *front = windows_new(self->base.source, self->tokens, (tiling){all.first, kept, all.length, all.stride});
    *held_out = windows_new(self->base.source, self->tokens, (tiling){all.first + kept, held, all.length, all.length});
    *rest = *held_out ? front : NULL;
}

wk_status wk_token_split(wk_dataset *dataset, double fraction, wk_dataset **rest, wk_dataset **held_out) {
    bool entered = wki_enter("token_split", WKI_CALLER);
    if (!rest || !held_out) {
        wki_fail(WK_ERROR_ARGUMENT, "a place for a result is NULL");
    } else {
        *rest = *held_out = NULL;
        if (!dataset || dataset->kind != &windows_kind) {
            wki_fail(WK_ERROR_ARGUMENT, "it takes a token dataset as it was made. Split first, and then transform.");
        } else if (!wk_error()) {
            split((const windows *)dataset, fraction, rest, held_out);
        }
    }
    wki_leave(entered);
    return wk_error();
}
