/* Attention's backward pass, which computes each tile of weights again from the saved statistics.
 *
 * A query's gradient sums over the keys, and a key's over the queries. A thread that has a whole key head to itself
 * gets both from the same tiles. With too few heads for that, one pass shares out blocks of keys and another blocks of
 * queries, and each tile is computed twice. The sums have the same order either way, and so the same bits. */
#include <string.h>

#include "core/cpu/attention_tiles.h"

enum { OF_QUERY = 1, OF_KEY = 2, OF_VALUE = 4, OF_MASK = 8 };

/* The matrix products that a tile takes, if it is computed once and if twice. */
enum { PRODUCTS_ONCE = 5, PRODUCTS_TWICE = 7 };

static void prepare_queries(const wki_attention_worker *w, wki_rows block) {
    const wki_attention_args *args = w->args;
    wki_turn_rows(w, w->query_columns, wki_load_rows(w, &args->query, block, w->queries), block.count, w->key_width);
    wki_turn_rows(w, w->grad_columns, wki_load_rows(w, &args->grad, block, w->grads), block.count, w->value_width);
    for (int64_t row = 0; row < block.count; row += WKI_TILE_QUERIES) {
        wki_rows queries = wki_rows_within(block, row, WKI_TILE_QUERIES);
        wki_turn_rows(w, w->result_columns, wki_read_rows(w, &args->out, queries, w->results), queries.count,
                      w->value_width);
        w->loops->column_products(wki_row_at(w, w->dots, row, 1), w->result_columns,
                                  wki_row_at(w, w->grad_columns, row, w->value_width),
                                  (wki_tile){w->value_width, wki_round_up(queries.count, w->loops->lanes)});
        w->loops->transpose(wki_row_at(w, w->statistics, row, WKI_ATTENTION_STATISTICS),
                            wki_rows_in_place(&args->statistics, queries, 0).data,
                            (wki_grid){queries.count, WKI_ATTENTION_STATISTICS, WKI_ATTENTION_STATISTICS});
    }
}

/* For the tile whose queries start at `row` of the block that is prepared, and the keys that are loaded. */
static void add_tile(const wki_attention_worker *w, wki_rows queries, int64_t row, wki_rows keys, unsigned wanted) {
    const wki_attention_args *args = w->args;
    int64_t key_width = w->key_width;
    int64_t value_width = w->value_width;
    wki_matrix key_values = {w->keys, key_width, 1};
    wki_tile tile = wki_score_tile(w, queries, wki_row_at(w, w->query_columns, row, key_width), keys, key_values);
    wki_tile_product(w, wki_by_key(w->score_grads), (wki_matrix){w->values, value_width, 1},
                     wki_by_key(wki_row_at(w, w->grad_columns, row, value_width)), tile.keys, tile.queries, value_width,
                     1, false);
    w->loops->differentiate(w->scores, w->score_grads, args->dropout_p > 0 ? w->factors : NULL, tile,
                            wki_row_at(w, w->statistics, row, WKI_ATTENTION_STATISTICS),
                            wki_row_at(w, w->dots, row, 1));
    if (wanted & OF_VALUE) {
        wki_tile_product(w, wki_rows_in_place(&args->grad_value, keys, 0), wki_by_key(w->scores),
                         (wki_matrix){wki_row_at(w, w->grads, row, value_width), value_width, 1}, keys.count,
                         value_width, queries.count, 1, true);
    }
    if (wanted & OF_KEY) {
        wki_tile_product(w, wki_rows_in_place(&args->grad_key, keys, 0), wki_by_key(w->score_grads),
                         (wki_matrix){wki_row_at(w, w->queries, row, key_width), key_width, 1}, keys.count, key_width,
                         queries.count, args->scale, true);
    }
    if (wanted & OF_QUERY) {
        wki_tile_product(w, wki_rows_in_place(&args->grad_query, queries, 0), wki_by_query(w->score_grads), key_values,
                         queries.count, key_width, keys.count, args->scale, keys.first > 0);
    }
    if (wanted & OF_MASK) {
        w->loops->accumulate(wki_rows_in_place(&args->grad_mask, queries, keys.first), w->score_grads,
                             (wki_tile){keys.count, queries.count});
    }
}

/* Adds to the wanted gradients what passes between these queries, of one head, and these keys. */
static void add_gradients(const wki_attention_worker *w, wki_rows all_queries, wki_rows all_keys, unsigned wanted) {
    for (int64_t first = 0; first < all_queries.count; first += WKI_BLOCK_QUERIES) {
        wki_rows block = wki_rows_within(all_queries, first, WKI_BLOCK_QUERIES);
        wki_rows visible = wki_rows_within(all_keys, 0, wki_keys_seen(w, block, all_keys));
        if (visible.count > 0) {
            prepare_queries(w, block);
        }
        for (int64_t key = 0; key < visible.count; key += WKI_BLOCK_KEYS) {
            wki_rows keys = wki_rows_within(visible, key, WKI_BLOCK_KEYS);
            wki_load_rows(w, &w->args->key, keys, w->keys);
            wki_load_rows(w, &w->args->value, keys, w->values);
            for (int64_t row = 0; row < block.count; row += WKI_TILE_QUERIES) {
                wki_rows queries = wki_rows_within(block, row, WKI_TILE_QUERIES);
                int64_t seen = wki_keys_seen(w, queries, keys);
                if (seen > 0) {
                    add_tile(w, queries, row, wki_rows_within(keys, 0, seen), wanted);
                }
            }
        }
    }
}

static void clear_rows(const wki_attention_worker *w, const wki_array *array, wki_rows rows) {
    wki_matrix matrix = wki_rows_in_place(array, rows, 0);
    for (int64_t row = 0; row < rows.count; row++) {
        memset(wki_row_at(w, matrix.data, row, matrix.row_stride), 0,
               (size_t)(array->sizes[WKI_ATTENTION_COLUMN] * w->general->size));
    }
}

static wki_rows keys_for(const wki_attention_worker *w, wki_rows queries) {
    return (wki_rows){queries.batch, queries.head / w->group, 0, w->key_length};
}

static unsigned wanted_of(const wki_attention_args *args) {
    return (wki_array_present(&args->grad_query) ? OF_QUERY : 0) | (wki_array_present(&args->grad_key) ? OF_KEY : 0) |
           (wki_array_present(&args->grad_value) ? OF_VALUE : 0);
}

static void add_for_keys(const wki_attention_worker *w, wki_rows keys) {
    unsigned wanted = wanted_of(w->args) & (keys.count == w->key_length ? ~0U : OF_KEY | OF_VALUE);
    if (wanted & OF_KEY) {
        clear_rows(w, &w->args->grad_key, keys);
    }
    if (wanted & OF_VALUE) {
        clear_rows(w, &w->args->grad_value, keys);
    }
    for (int64_t member = 0; member < w->group; member++) {
        add_gradients(w, (wki_rows){keys.batch, keys.head * w->group + member, 0, w->query_length}, keys, wanted);
    }
}

static void add_for_queries(const wki_attention_worker *w, wki_rows queries) {
    add_gradients(w, queries, keys_for(w, queries), OF_QUERY);
}

/* Goes through all the queries that share these rows of the mask. */
static void add_for_mask(const wki_attention_worker *w, wki_rows rows) {
    const int64_t *own = w->args->grad_mask.sizes;
    int64_t batches = w->args->query.sizes[WKI_ATTENTION_BATCH] / own[WKI_ATTENTION_BATCH];
    int64_t heads = w->heads / own[WKI_ATTENTION_HEAD];
    for (int64_t i = 0; i < batches * heads; i++) {
        wki_rows queries = {rows.batch + i / heads, rows.head + i % heads, rows.first,
                            own[WKI_ATTENTION_ROW] == 1 ? w->query_length : rows.count};
        add_gradients(w, queries, keys_for(w, queries), OF_MASK);
    }
}

wk_status wki_cpu_attention_backward(const wki_attention_args *args) {
    const int64_t *key = args->key.sizes;
    int64_t heads = key[WKI_ATTENTION_BATCH] * key[WKI_ATTENTION_HEAD];
    int parts = wki_attention_parts(args, PRODUCTS_ONCE);
    bool splits = PRODUCTS_TWICE * heads < PRODUCTS_ONCE * wki_round_up(heads, parts);
    wki_attention_pass passes[3];
    int count = 0;
    int64_t key_block = splits ? wki_attention_block_length(&args->key, WKI_BLOCK_KEYS, parts) : key[WKI_ATTENTION_ROW];
    if (wanted_of(args) & (OF_KEY | OF_VALUE)) {
        passes[count++] = (wki_attention_pass){&args->key, key_block, add_for_keys};
    }
    if ((wanted_of(args) & OF_QUERY) && (count == 0 || key_block < key[WKI_ATTENTION_ROW])) {
        passes[count++] = (wki_attention_pass){
            &args->query, wki_attention_block_length(&args->query, WKI_TILE_QUERIES, parts), add_for_queries};
    }
    if (wki_array_present(&args->grad_mask)) {
        passes[count++] = (wki_attention_pass){
            &args->grad_mask, wki_attention_block_length(&args->grad_mask, WKI_TILE_QUERIES, parts), add_for_mask};
    }
    return wki_attention_run(args, parts, passes, count);
}
