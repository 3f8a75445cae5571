/* Attention's forward pass. The softmax runs along with the keys, so no more than a tile of scores exists at a time. */
#include "core/cpu/attention_tiles.h"

/* A copy is quicker to read again and again, but not worth making for one use. */
static wki_matrix fetch(const wki_attention_worker *w, const wki_array *array, wki_rows rows, char *buffer) {
    return (w->query_length <= WKI_TILE_QUERIES ? wki_read_rows : wki_load_rows)(w, array, rows, buffer);
}

static void take_in_keys(const wki_attention_worker *w, wki_rows block, wki_rows keys) {
    wki_matrix key_values = fetch(w, &w->args->key, keys, w->keys);
    wki_matrix values = fetch(w, &w->args->value, keys, w->values);
    for (int64_t row = 0; row < block.count; row += WKI_TILE_QUERIES) {
        wki_rows queries = wki_rows_within(block, row, WKI_TILE_QUERIES);
        wki_rows seen = wki_rows_within(keys, 0, wki_keys_seen(w, queries, keys));
        if (seen.count <= 0) {
            continue;
        }
        wki_matrix results = {wki_row_at(w, w->results, row, w->value_width), w->value_width, 1};
        wki_tile tile =
            wki_score_tile(w, queries, wki_row_at(w, w->query_columns, row, w->key_width), seen, key_values);
        w->loops->advance(wki_row_at(w, w->statistics, row, WKI_ATTENTION_STATISTICS), w->scores, tile, results.data,
                          (wki_grid){queries.count, w->value_width, w->value_width}, keys.first == 0);
        if (w->args->dropout_p > 0) {
            w->general->map[WKI_FORMULA_MUL](w->scores, (const void *[]){w->scores, w->factors, NULL}, 0,
                                             tile.keys * WKI_TILE_QUERIES);
        }
        wki_tile_product(w, results, wki_by_query(w->scores), values, queries.count, w->value_width, seen.count, 1,
                         keys.first > 0);
    }
}

static void store_results(const wki_attention_worker *w, wki_rows block) {
    const wki_array *out = &w->args->out;
    bool converts = out->dtype != w->general->dtype;
    wki_matrix place = wki_rows_in_place(out, block, 0);
    wki_matrix to = converts ? (wki_matrix){w->results, w->value_width, 1} : place;
    for (int64_t row = 0; row < block.count; row += WKI_TILE_QUERIES) {
        wki_rows queries = wki_rows_within(block, row, WKI_TILE_QUERIES);
        w->loops->finish(
            wki_row_at(w, to.data, row, to.row_stride), (wki_grid){queries.count, w->value_width, to.row_stride},
            wki_rows_in_place(&w->args->statistics, queries, 0).data, wki_row_at(w, w->results, row, w->value_width),
            wki_row_at(w, w->statistics, row, WKI_ATTENTION_STATISTICS));
    }
    int64_t row_bytes = place.row_stride * (int64_t)wk_dtype_size(out->dtype);
    for (int64_t row = 0; row < block.count && converts; row++) {
        w->general->store((char *)place.data + row * row_bytes, out->dtype, 1,
                          wki_row_at(w, w->results, row, w->value_width), w->value_width);
    }
}

static void attend(const wki_attention_worker *w, wki_rows block) {
    wki_rows keys = {block.batch, block.head / w->group, 0, w->key_length};
    keys.count = wki_keys_seen(w, block, keys);
    wki_turn_rows(w, w->query_columns, wki_read_rows(w, &w->args->query, block, w->queries), block.count, w->key_width);
    for (int64_t key = 0; key < keys.count; key += WKI_BLOCK_KEYS) {
        take_in_keys(w, block, wki_rows_within(keys, key, WKI_BLOCK_KEYS));
    }
    store_results(w, block);
}

static wk_status forward(const wki_attention_args *args) {
    int parts = wki_attention_parts(args, 2);
    wki_attention_pass pass = {&args->query, wki_attention_block_length(&args->query, WKI_TILE_QUERIES, parts), attend};
    return wki_attention_run(args, parts, &pass, 1);
}

const wki_attention_kernels wki_cpu_attention = {forward, wki_cpu_attention_backward};
