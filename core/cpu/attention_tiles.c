/* Attention's workers, and the tiles of scores that both passes compute. */
#include "core/cpu/attention_tiles.h"

#include <string.h>

#include "core/cpu/parallel.h"
#include "core/cpu/random_loops.h"
#include "core/runtime/allocator.h"

/* Roughly: multiply-adds a cycle, and the cycles that a score takes outside the products. */
enum { GEMM_RATE = 12, SCORE_CYCLES = 1 };

/* With this many blocks each, threads finish at about the same time. */
enum { BLOCKS_PER_PART = 4 };

/* Hands out the parts of a worker's scratch memory, or with no memory only measures them. */
typedef struct {
    char *memory;
    int64_t used, value_size;
} scratch;

static char *take(scratch *s, int64_t rows, int64_t width) {
    /* A width that this cuts short is beyond any memory still, and cannot overflow. */
    int64_t bytes = rows * wki_min(width, INT64_C(1) << 44) * s->value_size;
    char *part = s->memory ? s->memory + s->used : NULL;
    s->used += wki_round_up(bytes, WKI_ALIGNMENT);
    return part;
}

/* Returns the size of the memory. */
static size_t prepare(wki_attention_worker *w, const wki_attention_args *args, char *memory) {
    const int64_t *query = args->query.sizes;
    const int64_t *value = args->value.sizes;
    *w = (wki_attention_worker){.args = args,
                                .general = wki_loops_for[args->query.dtype],
                                .loops = wki_attention_loops_for(args->query.dtype),
                                .heads = query[WKI_ATTENTION_HEAD],
                                .group = query[WKI_ATTENTION_HEAD] / value[WKI_ATTENTION_HEAD],
                                .query_length = query[WKI_ATTENTION_ROW],
                                .key_length = value[WKI_ATTENTION_ROW],
                                .key_width = query[WKI_ATTENTION_COLUMN],
                                .value_width = value[WKI_ATTENTION_COLUMN]};
    scratch s = {memory, 0, w->general->size};
    int64_t queries = wki_round_up(wki_min(w->query_length, WKI_BLOCK_QUERIES), WKI_TILE_QUERIES);
    int64_t grads = wki_array_present(&args->grad) ? queries : 0;
    w->queries = take(&s, queries, w->key_width);
    w->query_columns = take(&s, queries, w->key_width);
    w->results = take(&s, queries, w->value_width);
    w->statistics = take(&s, queries, WKI_ATTENTION_STATISTICS);
    w->grads = take(&s, grads, w->value_width);
    w->grad_columns = take(&s, grads, w->value_width);
    w->result_columns = take(&s, wki_min(grads, WKI_TILE_QUERIES), w->value_width);
    w->dots = take(&s, grads, 1);
    w->keys = take(&s, WKI_BLOCK_KEYS, w->key_width);
    w->values = take(&s, WKI_BLOCK_KEYS, w->value_width);
    w->scores = take(&s, WKI_BLOCK_KEYS, WKI_TILE_QUERIES);
    w->score_grads = take(&s, WKI_BLOCK_KEYS, WKI_TILE_QUERIES);
    w->factors = take(&s, WKI_BLOCK_KEYS, WKI_TILE_QUERIES);
    w->staging = take(&s, WKI_BLOCK_KEYS, WKI_TILE_QUERIES);
    int64_t side = wki_max(WKI_BLOCK_KEYS, wki_max(w->key_width, w->value_width));
    wki_gemm largest = {.a = wki_by_query(NULL), .m = WKI_BLOCK_KEYS, .n = side, .k = side};
    w->gemm_scratch = take(&s, 1, wki_divide_up((int64_t)w->general->gemm_scratch(&largest), s.value_size));
    return (size_t)s.used;
}

/* A head's rows are short and far apart, and the processor's own prefetching does not follow them. So each product for
 * one head asks for a few rows of the next: a byte for so many multiply-adds, which gets through them in time at 128
 * positions, where waiting for them would take a quarter of the forward pass. */
enum { MULTIPLY_ADDS_PER_BYTE = 8, ARRAYS_AHEAD = 8 };

typedef struct {
    const char *next;
    int64_t left, row_bytes, pitch_bytes;
} pending_rows;

struct wki_rows_ahead {
    pending_rows stack[ARRAYS_AHEAD];
    int count;
};

/* `head` counts the heads of all batches of `counted`. */
static void look_ahead_to(const wki_attention_worker *w, const wki_array *counted, int64_t head) {
    const wki_attention_args *a = w->args;
    const wki_array *last_used_first[ARRAYS_AHEAD] = {&a->grad_query, &a->value, &a->key,        &a->out,
                                                      &a->grad,       &a->query, &a->grad_value, &a->grad_key};
    int64_t heads = counted->sizes[WKI_ATTENTION_HEAD];
    w->ahead->count = 0;
    for (int i = 0; i < ARRAYS_AHEAD; i++) {
        const wki_array *array = last_used_first[i];
        if (wki_array_present(array) && array->strides[WKI_ATTENTION_COLUMN] == 1) {
            int64_t size = (int64_t)wk_dtype_size(array->dtype);
            wki_rows first = {head / heads, head % heads * array->sizes[WKI_ATTENTION_HEAD] / heads, 0, 0};
            wki_matrix rows = wki_rows_in_place(array, first, 0);
            w->ahead->stack[w->ahead->count++] =
                (pending_rows){rows.data, wki_min(array->sizes[WKI_ATTENTION_ROW], WKI_BLOCK_QUERIES),
                               array->sizes[WKI_ATTENTION_COLUMN] * size, rows.row_stride * size};
        }
    }
}

static void prefetch(wki_rows_ahead *ahead, int64_t bytes) {
    enum { FOR_READING = 0, TO_SECOND_LEVEL = 2 };
    while (bytes > 0 && ahead->count > 0) {
        pending_rows *rows = &ahead->stack[ahead->count - 1];
        for (int64_t at = 0; at < rows->row_bytes; at += WKI_ALIGNMENT) {
            __builtin_prefetch(rows->next + at, FOR_READING, TO_SECOND_LEVEL);
        }
        bytes -= rows->row_bytes;
        if (--rows->left > 0) {
            rows->next += rows->pitch_bytes;
        } else {
            ahead->count--;
        }
    }
}

typedef struct {
    const wki_attention_args *args;
    const wki_attention_pass *pass;
    int64_t blocks; /* of a head */
    char *memory;
    size_t memory_per_part;
} team;

static int64_t heads_of(const wki_array *array) {
    return array->sizes[WKI_ATTENTION_BATCH] * array->sizes[WKI_ATTENTION_HEAD];
}

static void work(void *context, int64_t begin, int64_t end, int part) {
    const team *t = context;
    const int64_t *sizes = t->pass->array->sizes;
    wki_attention_worker w;
    prepare(&w, t->args, t->memory + (size_t)part * t->memory_per_part);
    wki_rows_ahead ahead = {.count = 0};
    w.ahead = &ahead;
    /* Whole rows of a tile go through some loops, whatever part of them is in use. */
    memset(w.scores, 0, (size_t)(w.staging - w.scores));
    for (int64_t item = begin; item < end; item++) {
        int64_t head = item / t->blocks;
        int64_t turn = item % t->blocks;
        /* Early blocks take turns with late ones, since a causal mask makes one kind cheap and the other dear. */
        int64_t block = turn % 2 == 0 ? turn / 2 : t->blocks - 1 - turn / 2;
        wki_rows rows = {head / sizes[WKI_ATTENTION_HEAD], head % sizes[WKI_ATTENTION_HEAD], 0,
                         sizes[WKI_ATTENTION_ROW]};
        if (turn == t->blocks - 1 && item + 1 < end) {
            look_ahead_to(&w, t->pass->array, head + 1);
        }
        t->pass->body(&w, wki_rows_within(rows, block * t->pass->block_length, t->pass->block_length));
    }
}

wk_status wki_attention_run(const wki_attention_args *args, int parts, const wki_attention_pass *passes, int count) {
    wki_attention_worker model;
    team t = {.args = args, .memory_per_part = prepare(&model, args, NULL)};
    t.memory = wki_alloc_array((size_t)parts, t.memory_per_part);
    if (!t.memory) {
        return WK_ERROR_MEMORY;
    }
    for (t.pass = passes; t.pass < passes + count; t.pass++) {
        t.blocks = wki_divide_up(t.pass->array->sizes[WKI_ATTENTION_ROW], t.pass->block_length);
        int64_t items = heads_of(t.pass->array) * t.blocks;
        wki_parallel(items, (int)wki_min(parts, items), work, &t);
    }
    wki_free(t.memory);
    return WK_OK;
}

int wki_attention_parts(const wki_attention_args *args, int products) {
    const int64_t *out = args->out.sizes;
    double scores =
        (double)(heads_of(&args->out) * out[WKI_ATTENTION_ROW]) * (double)args->key.sizes[WKI_ATTENTION_ROW];
    double width = (double)(args->key.sizes[WKI_ATTENTION_COLUMN] + out[WKI_ATTENTION_COLUMN]) / 2;
    return wki_parts_for(INT64_MAX, scores * (products * width / GEMM_RATE + SCORE_CYCLES));
}

int64_t wki_attention_block_length(const wki_array *array, int64_t unit, int parts) {
    int64_t blocks = parts == 1 ? 1 : wki_divide_up((int64_t)parts * BLOCKS_PER_PART, heads_of(array));
    return wki_min(WKI_BLOCK_QUERIES, wki_round_up(wki_divide_up(array->sizes[WKI_ATTENTION_ROW], blocks), unit));
}

static int64_t stride_of(const wki_array *array, int dim) {
    return array->sizes[dim] == 1 ? 0 : array->strides[dim];
}

wki_matrix wki_rows_in_place(const wki_array *array, wki_rows rows, int64_t column) {
    wki_matrix matrix = {NULL, stride_of(array, WKI_ATTENTION_ROW), stride_of(array, WKI_ATTENTION_COLUMN)};
    int64_t offset = rows.batch * stride_of(array, WKI_ATTENTION_BATCH) +
                     rows.head * stride_of(array, WKI_ATTENTION_HEAD) + rows.first * matrix.row_stride +
                     column * matrix.column_stride;
    matrix.data = (char *)array->data + offset * (int64_t)wk_dtype_size(array->dtype);
    return matrix;
}

static void load_grid(const wki_attention_worker *w, char *buffer, wki_matrix from, wk_dtype dtype, wki_grid grid) {
    int64_t row_bytes = from.row_stride * (int64_t)wk_dtype_size(dtype);
    for (int64_t row = 0; row < grid.rows && grid.columns > 0; row++) {
        w->general->load(wki_row_at(w, buffer, row, grid.pitch), (char *)from.data + row * row_bytes, dtype,
                         from.column_stride, grid.columns);
    }
}

static bool is_readable(const wki_attention_worker *w, const wki_array *array) {
    return array->dtype == w->general->dtype && array->strides[WKI_ATTENTION_COLUMN] == 1;
}

wki_matrix wki_load_rows(const wki_attention_worker *w, const wki_array *array, wki_rows rows, char *buffer) {
    int64_t width = array->sizes[WKI_ATTENTION_COLUMN];
    wki_matrix from = wki_rows_in_place(array, rows, 0);
    if (is_readable(w, array)) {
        w->loops->gather(buffer, from.data, (wki_grid){rows.count, width, from.row_stride});
    } else {
        load_grid(w, buffer, from, array->dtype, (wki_grid){rows.count, width, width});
    }
    return (wki_matrix){buffer, width, 1};
}

wki_matrix wki_read_rows(const wki_attention_worker *w, const wki_array *array, wki_rows rows, char *buffer) {
    return is_readable(w, array) ? wki_rows_in_place(array, rows, 0) : wki_load_rows(w, array, rows, buffer);
}

void wki_turn_rows(const wki_attention_worker *w, char *columns, wki_matrix rows, int64_t count, int64_t width) {
    for (int64_t row = 0; row < count; row += WKI_TILE_QUERIES) {
        w->loops->transpose(wki_row_at(w, columns, row, width), wki_row_at(w, rows.data, row, rows.row_stride),
                            (wki_grid){wki_min(WKI_TILE_QUERIES, count - row), width, rows.row_stride});
    }
}

void wki_tile_product(const wki_attention_worker *w, wki_matrix out, wki_matrix a, wki_matrix b, int64_t m, int64_t n,
                      int64_t k, double alpha, bool adds) {
    if (m > 0 && n > 0 && k > 0) {
        prefetch(w->ahead, m * n * k / MULTIPLY_ADDS_PER_BYTE);
        wki_gemm product = {.out = out, .a = a, .b = b, .m = m, .n = n, .k = k, .alpha = alpha, .beta = adds};
        product.addend = adds ? out : product.addend;
        w->general->gemm(&product, w->gemm_scratch);
    }
    for (int64_t row = 0; row < m && k == 0 && !adds; row++) {
        memset(wki_row_at(w, out.data, row, out.row_stride), 0, (size_t)(n * w->general->size));
    }
}

/* Leaves dropout's factors in w->staging, a row for each query. */
static void stage_dropout(const wki_attention_worker *w, wki_rows queries, wki_rows keys) {
    const wki_attention_args *args = w->args;
    const double one = 1;
    int64_t first_row = (queries.batch * w->heads + queries.head) * w->query_length + queries.first;
    w->general->load(w->staging, &one, WK_F64, 0, queries.count * WKI_BLOCK_KEYS);
    for (int64_t row = 0; row < queries.count; row++) {
        char *factors = wki_row_at(w, w->staging, row, WKI_BLOCK_KEYS);
        int64_t first = (first_row + row) * w->key_length + keys.first;
        wki_random_loops_for(args->query.dtype)
            ->dropout(factors, factors, args->draw, first, keys.count, wki_dropout_threshold(args->dropout_p),
                      wki_dropout_scale(args->dropout_p));
    }
}

wki_tile wki_score_tile(const wki_attention_worker *w, wki_rows queries, char *query_columns, wki_rows keys,
                        wki_matrix key_values) {
    const wki_attention_args *args = w->args;
    wki_tile tile = {keys.count, wki_round_up(queries.count, w->loops->lanes)};
    wki_grid staged = {queries.count, keys.count, WKI_BLOCK_KEYS};
    wki_tile_product(w, wki_by_key(w->scores), key_values, wki_by_key(query_columns), tile.keys, tile.queries,
                     w->key_width, args->scale, false);
    if (wki_array_present(&args->mask)) {
        load_grid(w, w->staging, wki_rows_in_place(&args->mask, queries, keys.first), args->mask.dtype, staged);
        w->loops->transpose(w->factors, w->staging, staged);
        w->loops->apply_mask(w->scores, w->factors, tile, args->mask.dtype == WK_BOOL);
    }
    if (args->is_causal) {
        w->loops->hide_future(w->scores, tile, keys.first - queries.first);
    }
    if (args->dropout_p > 0) {
        stage_dropout(w, queries, keys);
        w->loops->transpose(w->factors, w->staging, staged);
    }
    return tile;
}
