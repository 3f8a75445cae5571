/* The vector loops of attention.
 *
 * They work on a tile of scores that has a row for each key and a column for each query. A query then has a vector lane
 * to itself, so its maximum and its sum never cross lanes. */
#ifndef WICK_CORE_CPU_ATTENTION_LOOPS_H
#define WICK_CORE_CPU_ATTENTION_LOOPS_H

#include "core/cpu/loops.h"

/* The distance between a tile's rows. A causal mask wastes half of a square of this side for each tile of queries. */
enum { WKI_TILE_QUERIES = 32 };

/* The part of a tile that is in use. `queries` is a multiple of the table's `lanes`. */
typedef struct {
    int64_t keys, queries;
} wki_tile;

typedef struct {
    int64_t lanes;

    /* Copies a grid, and leaves no gaps between its rows. */
    void (*gather)(void *to, const void *rows, wki_grid grid);
    /* Turns a grid with a row for each query into columns of a tile, and pads them with zeros to whole lanes. */
    void (*transpose)(void *columns, const void *rows, wki_grid grid);

    /* Adds a tile of the mask to the scores, or for a boolean one, hides those where it is 0. */
    void (*apply_mask)(void *scores, const void *mask, wki_tile tile, bool is_boolean);
    /* Hides the keys that come after their query, where the tile's first key comes `lead` after its first query. */
    void (*hide_future)(void *scores, wki_tile tile, int64_t lead);

    /* The softmax over keys that come a tile at a time. `running` is a tile of two rows for its own use. `advance`
     * turns scores into weights that are yet to be divided by their sum. Unless the tile is the first, it brings the
     * weighted sums so far, a row of `sums` for each query, to the same scale. `finish` divides those into the grid
     * `results`, and fills in each query's row of statistics. */
    void (*advance)(void *running, void *scores, wki_tile tile, void *sums, wki_grid grid, bool is_first);
    void (*finish)(void *results, wki_grid grid, void *statistics, const void *sums, const void *running);

    /* dots[i] = the product of column i of one tile with that of another. */
    void (*column_products)(void *dots, const void *a, const void *b, wki_tile tile);
    /* Turns scores into weights, and the gradients of those into the scores'. `statistics` went through `transpose`,
     * and `dots` has each query's product of its result and that one's gradient. `kept` is dropout's factors, or NULL.
     */
    void (*differentiate)(void *scores, void *grads, const void *kept, wki_tile tile, const void *statistics,
                          const void *dots);
    /* to[query][key] += tile[key][query], at any strides and for any number of queries. */
    void (*accumulate)(wki_matrix to, const void *from, wki_tile tile);
} wki_attention_loops;
WKI_DECLARE_LOOPS(attention)

#endif
