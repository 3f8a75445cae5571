/* Sums, extremes and their positions over any set of dimensions.
 *
 * The input is seen as `length` terms for each of `results` results. If the terms of a result are neighbours in memory,
 * each result is the reduction of a run. Otherwise the results are columns, and a strip of them is reduced at once, row
 * by row. Long reductions are cut into chunks, whose partial results form the rows of one more reduction. */
#include <string.h>

#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

enum {
    /* A run or a row shorter than this costs more to start than to gather from elsewhere. */
    SHORT_LINE = 8,
    /* The fewest rows in a chunk: it keeps the partial results far smaller than the input. */
    MIN_CHUNK_ROWS = 64
};

typedef struct {
    wki_reduce_kind kind;
    double divisor;
    wki_stream in, out;
    int64_t results, length;
    bool by_column;
    int64_t chunk_length, chunks, strip_width, strips;
    /* [chunks, results], if there is more than one chunk. */
    wki_wide *partials;
    int64_t *partial_positions;
} reduction;

typedef struct {
    wki_wide values[WKI_BLOCK];
    int64_t positions[WKI_BLOCK];
} strip_results;

static bool gives_positions(wki_reduce_kind kind) {
    return kind == WKI_REDUCE_ARGMIN || kind == WKI_REDUCE_ARGMAX;
}

static void write_results(const reduction *r, strip_results *strip, int64_t first, int64_t width) {
    if (r->kind == WKI_REDUCE_SUM && r->out.loops->dtype == WK_F64 && r->divisor != 1) {
        for (int64_t i = 0; i < width; i++) {
            strip->values[i].real /= r->divisor;
        }
    }
    wki_stream_write(&r->out, first, width, gives_positions(r->kind) ? (void *)strip->positions : strip->values);
}

/* Both reduce `length` terms from term `start` on, for `width` results from `first` on. Positions count from `start`.
 */
static void reduce_runs(const reduction *r, strip_results *strip, int64_t first, int64_t width, int64_t start,
                        int64_t length) {
    wki_buffer buffer;
    int64_t step = r->in.is_dense ? length : WKI_BLOCK;
    for (int64_t i = 0; i < width; i++) {
        for (int64_t term = 0; term < length; term += step) {
            int64_t count = wki_min(step, length - term);
            const void *x = wki_stream_read(&r->in, (first + i) * r->length + start + term, count, &buffer);
            r->in.loops->reduce_run(r->kind, &strip->values[i], &strip->positions[i], x, count, term);
        }
    }
}

static void reduce_columns(const reduction *r, strip_results *strip, int64_t first, int64_t width, int64_t start,
                           int64_t length) {
    wki_buffer buffer;
    int64_t step = r->in.is_dense ? length : (width == r->results ? WKI_BLOCK / width : 1);
    for (int64_t row = 0; row < length; row += step) {
        wki_grid grid = {wki_min(step, length - row), width, r->results};
        int64_t span = (grid.rows - 1) * grid.pitch + width;
        const void *x = wki_stream_read(&r->in, (start + row) * r->results + first, span, &buffer);
        r->in.loops->reduce_columns(r->kind, strip->values, strip->positions, x, grid, row);
    }
}

/* An item is one chunk of one strip. They go in the order of memory, so a thread reads what it has just written. */
static void reduce_items(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const reduction *r = context;
    strip_results strip;
    for (int64_t item = begin; item < end; item++) {
        int64_t chunk = r->by_column ? item / r->strips : item % r->chunks;
        int64_t first = (r->by_column ? item % r->strips : item / r->chunks) * r->strip_width;
        int64_t width = wki_min(r->strip_width, r->results - first);
        int64_t start = chunk * r->chunk_length;
        int64_t length = wki_min(r->chunk_length, r->length - start);
        if (length <= 0) {
            memset(&strip, 0, sizeof strip);
        } else {
            (r->by_column ? reduce_columns : reduce_runs)(r, &strip, first, width, start, length);
        }
        if (r->chunks == 1) {
            write_results(r, &strip, first, width);
            continue;
        }
        memcpy(&r->partials[chunk * r->results + first], strip.values, (size_t)width * sizeof(wki_wide));
        for (int64_t i = 0; i < width && gives_positions(r->kind); i++) {
            r->partial_positions[chunk * r->results + first + i] = start + strip.positions[i];
        }
    }
}

static void combine_chunks(const reduction *r) {
    const wki_loops *wide = wki_wide_loops_for(r->in.dtype);
    strip_results strip;
    for (int64_t first = 0; first < r->results; first += WKI_BLOCK) {
        wki_grid grid = {r->chunks, wki_min(WKI_BLOCK, r->results - first), r->results};
        wide->reduce_columns(r->kind, strip.values, strip.positions, &r->partials[first], grid, 0);
        for (int64_t i = 0; i < grid.columns && gives_positions(r->kind); i++) {
            strip.positions[i] = r->partial_positions[strip.positions[i] * r->results + first + i];
        }
        write_results(r, &strip, first, grid.columns);
    }
}

static void plan(reduction *r, const wki_array *out, const wki_array *in, unsigned dims) {
    r->results = wki_array_numel(out);
    r->length = wki_array_numel(in) / r->results;
    wki_order memory = {0};
    wki_order_by_stride(&memory, in, WKI_ALL_DIMS);
    bool results_are_neighbours = memory.count > 0 && (dims >> memory.dims[0] & 1) == 0;
    r->by_column = results_are_neighbours || (r->length < SHORT_LINE && r->results >= SHORT_LINE);

    wki_order kept = {0};
    wki_order_by_stride(&kept, in, ~dims);
    wki_order order = r->by_column ? kept : (wki_order){0};
    (gives_positions(r->kind) ? wki_order_row_major : wki_order_by_stride)(&order, in, dims);
    if (!r->by_column) {
        wki_order_by_stride(&order, in, ~dims);
    }
    wki_stream_open(&r->in, in, in, &order, wki_loops_for[in->dtype]);
    wki_stream_open(&r->out, out, out, &kept, wki_wide_loops_for(gives_positions(r->kind) ? WK_I64 : in->dtype));

    if (r->by_column) {
        r->strip_width = wki_min(WKI_BLOCK, r->results);
        r->chunk_length = wki_max(MIN_CHUNK_ROWS, WKI_CHUNK / r->strip_width);
    } else {
        r->strip_width = wki_min(WKI_BLOCK, wki_divide_up(WKI_CHUNK, r->length + 1));
        r->chunk_length = WKI_CHUNK;
    }
    r->chunks = wki_max(1, wki_divide_up(r->length, r->chunk_length));
    r->strips = wki_divide_up(r->results, r->strip_width);
}

wk_status wki_cpu_reduce(wki_reduce_kind kind, const wki_array *out, const wki_array *in, unsigned dims,
                         double divisor) {
    if (wki_array_numel(out) == 0) {
        return WK_OK;
    }
    reduction r;
    r.kind = kind;
    r.divisor = divisor;
    plan(&r, out, in, dims);
    if (r.chunks > 1) {
        r.partials = wki_alloc_array((size_t)(r.chunks * r.results), sizeof(wki_wide) + sizeof(int64_t));
        if (!r.partials) {
            return WK_ERROR_MEMORY;
        }
        r.partial_positions = (int64_t *)(r.partials + r.chunks * r.results);
    }
    int64_t items = r.strips * r.chunks;
    wki_parallel(items, wki_parts_for(items, (double)r.results * (double)r.length / 2), reduce_items, &r);
    if (r.chunks > 1) {
        combine_chunks(&r);
        wki_free(r.partials);
    }
    return WK_OK;
}
