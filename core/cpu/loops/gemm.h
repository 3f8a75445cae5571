/* The matrix product on one thread.
 *
 * The result is cut into bands of rows and b into panels of columns, and a micro-kernel computes the tile where a band
 * meets a panel. The tiles go along a band, so a and the result pass by in their own order, while each band reads the
 * same block of panels, which stays in the second-level cache. An operand is packed only where its own order would be
 * slow to read.
 *
 * Each element is one chain of multiply-adds for each slice of k, and the slices are added in order. They depend on k
 * alone, so an element has the same bits in any tile, on any thread. */
#ifndef WICK_CORE_CPU_LOOPS_GEMM_H
#define WICK_CORE_CPU_LOOPS_GEMM_H

#include "core/cpu/loops/gemm_tile.h"
#include "core/cpu/loops/tiles.h"

enum {
    /* A block of b takes half of the second-level cache: 1 MiB or more with 64-byte vectors, else often 512 KiB. */
    BLOCK_VALUES = (sizeof(vector) == 64 ? 512 << 10 : 240 << 10) / sizeof(wki_value),
    /* Each slice is another pass over the result, but a deeper one leaves room for fewer panels in a block. */
    SLICE_DEPTH = sizeof(vector) == 64 ? 512 : 320,
    /* The rows of a that are packed at a time: whole bands, and whole cache lines of a's columns. */
    GROUP_ROWS = BAND_ROWS * LINE_VALUES,
    /* So few rows cost little to read again, so a block is one panel, which is used as soon as it is packed. */
    FEW_ROWS = 32,
    /* An operand that spans no more than this is in the first-level cache in any order. */
    SMALL_SPAN = (16 << 10) / sizeof(wki_value)
};

/* The rows of a, or the columns of b: `count` lines along k. */
typedef struct {
    wki_matrix values;
    int64_t count;
} line_set;

/* As much of the lines as a band has, so that successive shares cover them all. Where k is not the contiguous
 * dimension, a share is every LINE_VALUES-th column of a group. */
WKI_INLINE lookahead share_of(line_set lines, int64_t share) {
    const wki_matrix values = lines.values;
    const int64_t group = share / LINE_VALUES * GROUP_ROWS;
    if (values.column_stride == 1 && share * BAND_ROWS < lines.count) {
        return (lookahead){element_at(values, share * BAND_ROWS, 0), values.row_stride, LINE_VALUES};
    }
    if (values.row_stride == 1 && group < lines.count) {
        return (lookahead){element_at(values, group, share % LINE_VALUES), LINE_VALUES,
                           LINE_VALUES * values.column_stride};
    }
    return (lookahead){NULL, 0, 0};
}

/* The last two bands of a group share their rows evenly, since few sums cannot keep the processor busy. */
WKI_INLINE int64_t next_band_rows(int64_t left) {
    return left <= BAND_ROWS ? left : wki_min(BAND_ROWS, (left + 1) / 2);
}

/* A product whose k is one slice and whose b is one block. The first tile of each band fetches the rows of a that come
 * next, and the others fetch the next block of b. */
static void multiply_block(const wki_gemm *block, line_set next_b, wki_value *packed_b, wki_value *packed_a) {
    const int64_t depth = block->k;
    const bool packs_a = block->a.column_stride > 1 && depth * block->a.column_stride > SMALL_SPAN;
    const bool packs_b = block->b.column_stride != 1 || block->n % LANES != 0 ||
                         (depth * block->b.row_stride > SMALL_SPAN && block->m > BAND_ROWS);
    const bool fetches_a = block->m > FEW_ROWS && block->m * depth > SMALL_SPAN;
    tile_product tile = {.out = block->out,
                         .a = packs_a ? (wki_matrix){NULL, 1, GROUP_ROWS} : block->a,
                         .b = packs_b ? (wki_matrix){NULL, PANEL_COLUMNS, 1} : block->b,
                         .addend = block->addend,
                         .depth = depth,
                         .alpha = wki_value_of(block->alpha),
                         .beta = wki_value_of(block->beta)};
    if (packs_b) {
        pack(PANEL_COLUMNS, packed_b, block->b, depth, block->n);
    }
    int64_t a_share = packs_a ? GROUP_ROWS / BAND_ROWS : 1;
    int64_t b_share = 0;
    for (int64_t row = 0, rows = 0; row < block->m; row += rows) {
        const int64_t left_in_group = wki_min(block->m - row, GROUP_ROWS - row % GROUP_ROWS);
        if (packs_a && row % GROUP_ROWS == 0) {
            pack(GROUP_ROWS, packed_a, wki_transposed(corner(block->a, row, 0)), depth, left_in_group);
        }
        rows = next_band_rows(left_in_group);
        tile.a.data = packs_a ? packed_a + row % GROUP_ROWS : element_at(block->a, row, 0);
        for (int64_t column = 0; column < block->n; column += PANEL_COLUMNS) {
            const int64_t columns = wki_min(PANEL_COLUMNS, block->n - column);
            const int64_t vectors = wki_divide_up(columns, LANES);
            tile.last_lanes = columns - (vectors - 1) * LANES;
            tile.b.data = packs_b ? packed_b + column * depth : element_at(block->b, 0, column);
            tile.out.data = element_at(block->out, row, 0) + column;
            tile.addend.data = block->addend.data ? element_at(block->addend, row, 0) + column : NULL;
            tile.ahead = column == 0 && fetches_a ? share_of((line_set){block->a, block->m}, a_share++)
                                                  : share_of(next_b, b_share++);
            run_micro_kernel(rows, vectors, &tile);
        }
    }
}

/* The scratch memory holds a block of b, and then a group of a's rows. */
WKI_INLINE int64_t packed_b_size(const wki_gemm *gemm) {
    return wki_min(BLOCK_VALUES, wki_min(gemm->k, SLICE_DEPTH) * wki_round_up(gemm->n, PANEL_COLUMNS));
}

static size_t gemm_scratch(const wki_gemm *gemm) {
    int64_t a_size = gemm->a.column_stride == 1 ? 0 : GROUP_ROWS * wki_min(gemm->k, SLICE_DEPTH);
    return (size_t)(packed_b_size(gemm) + a_size) * sizeof(wki_value);
}

/* The columns of the block of b that starts there, or none. */
WKI_INLINE line_set columns_of_block(const wki_gemm *whole, int64_t k, int64_t column, int64_t width) {
    if (column >= whole->n) {
        return (line_set){whole->b, 0};
    }
    return (line_set){wki_transposed(corner(whole->b, k, column)), wki_min(width, whole->n - column)};
}

static void gemm(const wki_gemm *whole, void *scratch) {
    const int64_t depth = even_part(whole->k, SLICE_DEPTH, LANES);
    const int64_t panels = whole->m <= FEW_ROWS ? 1 : BLOCK_VALUES / PANEL_COLUMNS / depth;
    const int64_t width = even_part(whole->n, panels * PANEL_COLUMNS, PANEL_COLUMNS);
    for (int64_t column = 0; column < whole->n; column += width) {
        wki_gemm block = *whole;
        block.n = wki_min(width, whole->n - column);
        block.out = corner(whole->out, 0, column);
        block.addend = corner(whole->addend, 0, column);
        for (int64_t k = 0; k < whole->k; k += depth) {
            block.k = wki_min(depth, whole->k - k);
            block.a = corner(whole->a, 0, k);
            block.b = corner(whole->b, k, column);
            line_set next_b = k + depth < whole->k ? columns_of_block(whole, k + depth, column, width)
                                                   : columns_of_block(whole, 0, column + width, width);
            multiply_block(&block, next_b, scratch, (wki_value *)scratch + packed_b_size(whole));
            block.addend = block.out;
            block.beta = 1;
        }
    }
}

#endif
