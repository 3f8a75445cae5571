/* What attention's two passes share: a thread's scratch memory, and how a tile of scores comes about.
 *
 * A thread holds a block of queries while the keys and values go by in blocks, and takes its queries a tile at a time.
 * So its memory depends on the widths of a head alone. The tiles are the same however the blocks are shared out. */
#ifndef WICK_CORE_CPU_ATTENTION_TILES_H
#define WICK_CORE_CPU_ATTENTION_TILES_H

#include "core/backend/attention.h"
#include "core/cpu/attention_loops.h"
#include "core/cpu/kernels.h"

enum {
    /* A tile of scores, one of their gradients and a block of keys fit the first-level cache together. */
    WKI_BLOCK_KEYS = 64,
    /* Enough that fetching a block of keys costs little next to using it. */
    WKI_BLOCK_QUERIES = 8 * WKI_TILE_QUERIES
};

/* Some rows of one head. */
typedef struct {
    int64_t batch, head, first, count;
} wki_rows;

typedef struct wki_rows_ahead wki_rows_ahead;

typedef struct {
    const wki_attention_args *args;
    wki_rows_ahead *ahead;
    const wki_loops *general;
    const wki_attention_loops *loops;
    int64_t heads, group; /* the query's, and how many of those share a key's */
    int64_t query_length, key_length, key_width, value_width;

    /* For each query of a block, in the compute type. What is called columns has gone through `transpose`, each tile's
     * in the place of that tile's rows. */
    char *queries, *query_columns, *results, *statistics;
    char *grads, *grad_columns, *dots; /* only in backward */
    char *result_columns;              /* likewise, and of one tile */
    char *keys, *values;
    char *scores, *score_grads, *factors, *staging; /* a tile each */
    char *gemm_scratch;
} wki_attention_worker;

/* Calls `body` on each block of rows of each head of an array. */
typedef struct {
    const wki_array *array;
    int64_t block_length;
    void (*body)(const wki_attention_worker *w, wki_rows block);
} wki_attention_pass;

/* How many threads so many matrix products over all the scores are worth. */
int wki_attention_parts(const wki_attention_args *args, int products);
/* A multiple of `unit`, up to WKI_BLOCK_QUERIES, that gives each of so many threads several blocks. */
int64_t wki_attention_block_length(const wki_array *array, int64_t unit, int parts);
/* Runs the passes one after another, each on those threads. */
wk_status wki_attention_run(const wki_attention_args *args, int parts, const wki_attention_pass *passes, int count);

/* The rows of `block` from its row `offset` on, and at most `limit` of them. */
static inline wki_rows wki_rows_within(wki_rows block, int64_t offset, int64_t limit) {
    return (wki_rows){block.batch, block.head, block.first + offset, wki_min(limit, block.count - offset)};
}

/* How many of the keys, from their first on, any of the queries may see. It may be negative. */
static inline int64_t wki_keys_seen(const wki_attention_worker *w, wki_rows queries, wki_rows keys) {
    return w->args->is_causal ? wki_min(keys.count, queries.first + queries.count - keys.first) : keys.count;
}

/* Row `row` of scratch memory whose rows are `width` long. */
static inline char *wki_row_at(const wki_attention_worker *w, char *rows, int64_t row, int64_t width) {
    return rows + row * width * w->general->size;
}

/* The rows where they lie, from that column on. A dimension of size 1 serves every index. */
wki_matrix wki_rows_in_place(const wki_array *array, wki_rows rows, int64_t column);
/* Copies the rows into `buffer`, one after another and in the compute type. */
wki_matrix wki_load_rows(const wki_attention_worker *w, const wki_array *array, wki_rows rows, char *buffer);
/* The rows in the compute type and each contiguous: where they lie if they are so, and otherwise loaded. */
wki_matrix wki_read_rows(const wki_attention_worker *w, const wki_array *array, wki_rows rows, char *buffer);
/* Turns each tile of such rows into columns. */
void wki_turn_rows(const wki_attention_worker *w, char *columns, wki_matrix rows, int64_t count, int64_t width);

/* out [m, n] = alpha * a [m, k] b [k, n], on top of what it holds if `adds`. Any size may be 0. */
void wki_tile_product(const wki_attention_worker *w, wki_matrix out, wki_matrix a, wki_matrix b, int64_t m, int64_t n,
                      int64_t k, double alpha, bool adds);

/* A tile as a matrix with a row for each key, and with a row for each query. */
static inline wki_matrix wki_by_key(char *tile) {
    return (wki_matrix){tile, WKI_TILE_QUERIES, 1};
}

static inline wki_matrix wki_by_query(char *tile) {
    return (wki_matrix){tile, 1, WKI_TILE_QUERIES};
}

/* Fills w->scores, masked, and with dropout w->factors too. */
wki_tile wki_score_tile(const wki_attention_worker *w, wki_rows queries, char *query_columns, wki_rows keys,
                        wki_matrix key_values);

wk_status wki_cpu_attention_backward(const wki_attention_args *args);

#endif
