/* The matrix product on one thread.
 *
 * A micro-kernel keeps a tile of the result in registers while it runs along k. It reads a panel of b, TILE_COLUMNS
 * wide, which stays in the first-level cache while the tiles go down a block of a, which stays in the second. An
 * operand is packed into that order only where its own order would be slow to read.
 *
 * Each element is one chain of multiply-adds for each slice of k, and the slices are added in order. They depend on k
 * alone, so an element has the same bits in any tile, on any thread. */
#ifndef WICK_CORE_CPU_LOOPS_GEMM_H
#define WICK_CORE_CPU_LOOPS_GEMM_H

#include "core/cpu/loops/tiles.h"

enum {
    /* A block of a takes up to 240 KiB, half of a small second-level cache. */
    MAX_BLOCK_ROWS = (240 << 10) / (MAX_DEPTH * sizeof(wki_value)) / TILE_ROWS * TILE_ROWS,
    /* Packed panels that are kept for the next block of a take up to 1.25 MiB, a thread's share of the third level. */
    MAX_BLOCK_COLUMNS = 64 * TILE_COLUMNS,
    /* An operand that spans no more than this is in the first-level cache in any order. */
    SMALL_SPAN = (16 << 10) / sizeof(wki_value)
};

WKI_INLINE wki_value *element_at(wki_matrix matrix, int64_t row, int64_t column) {
    return (wki_value *)matrix.data + row * matrix.row_stride + column * matrix.column_stride;
}

/* The part from that row and column on. */
WKI_INLINE wki_matrix corner(wki_matrix matrix, int64_t row, int64_t column) {
    matrix.data = matrix.data ? element_at(matrix, row, column) : NULL;
    return matrix;
}

/* out = alpha * sums + beta * addend, for one row. */
WKI_INLINE void finish_row(wki_value *out, const wki_value *sums, const wki_value *addend, int64_t count,
                           wki_value alpha, wki_value beta) {
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_value product = wki_formula_mul(alpha, sums[i], 0, 0);
        out[i] = addend ? WKI_MULTIPLY_ADD(beta, addend[i], product) : product;
    }
}

/* One column of tiles: out [rows, columns] = alpha * a [rows, depth] b [depth, columns] + beta * addend. */
typedef struct {
    wki_matrix out, a, b, addend;
    int64_t rows, columns, depth;
    wki_value alpha, beta;
    bool a_is_packed;
} panel_product;

/* The micro-kernel, for the tile that starts at `row`. With constant `rows` and `vectors` its sums are registers. */
WKI_INLINE void multiply_tile(int rows, int vectors, const panel_product *panel, int64_t row) {
    const wki_value *a = (const wki_value *)panel->a.data + row * panel->a.row_stride;
    const int64_t a_row_stride = panel->a_is_packed ? 1 : panel->a.row_stride;
    const int64_t a_step = panel->a_is_packed ? rows : panel->a.column_stride;
    const wki_value *b = panel->b.data;
    const int64_t b_step = panel->b.row_stride;
    wki_value *out = (wki_value *)panel->out.data + row * panel->out.row_stride;
    const int64_t out_pitch = panel->out.row_stride;

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) {
        __builtin_prefetch(out + r * out_pitch, 1);
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[r][v] = vector_of(0);
        }
    }
    _Pragma("GCC unroll 4") for (int64_t k = 0, depth = panel->depth; k < depth; k++) {
        vector b_row[TILE_VECTORS];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            b_row[v] = vector_load(b + k * b_step + v * LANES);
        }
        UNROLLED for (int r = 0; r < rows; r++) {
            vector a_value = vector_of(a[k * a_step + r * a_row_stride]);
            UNROLLED for (int v = 0; v < vectors; v++) {
                sums[r][v] = vector_multiply_add(a_value, b_row[v], sums[r][v]);
            }
        }
    }

    const wki_matrix addend = corner(panel->addend, row, 0);
    const wki_value alpha = panel->alpha;
    const wki_value beta = panel->beta;
    const int64_t columns = panel->columns;
    if (columns == (int64_t)vectors * LANES) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int64_t v = 0; v < vectors; v++) {
                vector value = vector_of(alpha) * sums[r][v];
                if (addend.data) {
                    value =
                        vector_multiply_add(vector_of(beta), vector_load(element_at(addend, r, 0) + v * LANES), value);
                }
                vector_store(out + r * out_pitch + v * LANES, value);
            }
        }
        return;
    }
    wki_value spilled[TILE_ROWS][TILE_COLUMNS];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            vector_store(&spilled[r][v * LANES], sums[r][v]);
        }
    }
    NOT_UNROLLED for (int r = 0; r < rows; r++) {
        finish_row(out + r * out_pitch, spilled[r], corner(addend, r, 0).data, columns, alpha, beta);
    }
}

static void multiply_panel(const panel_product *panel) {
    for (int64_t row = 0, rows = 0; row < panel->rows; row += rows) {
        rows = next_tile_rows(panel->rows - row);
        /* Unrolled, this is a switch over a micro-kernel for each height. */
        UNROLLED for (int height = TILE_ROWS; height > 0; height--) {
            if (rows == height && panel->columns > LANES) {
                multiply_tile(height, TILE_VECTORS, panel, row);
            } else if (rows == height) {
                multiply_tile(height, 1, panel, row);
            }
        }
    }
}

/* Packs a [rows, depth] tile by tile, each in column-major order. */
static void pack_a(wki_value *restrict packed, wki_matrix a, int64_t rows, int64_t depth) {
    for (int64_t row = 0, height = 0; row < rows; row += height) {
        height = next_tile_rows(rows - row);
        wki_value *tile = packed + row * depth;
        if (height == TILE_ROWS && a.row_stride == 1) {
            for (int64_t k = 0; k < depth; k++) {
                memcpy(tile + k * TILE_ROWS, element_at(a, row, k), TILE_ROWS * sizeof(wki_value));
            }
            continue;
        }
        for (int64_t k = 0; k < depth; k++) {
            for (int64_t r = 0; r < height; r++) {
                tile[k * height + r] = *element_at(a, row + r, k);
            }
        }
    }
}

/* Packs LANES columns of b, of which `columns` exist. The rest are zero. */
WKI_INLINE void pack_b_lanes(wki_value *restrict packed, wki_matrix b, int64_t depth, int64_t columns) {
    int64_t k = 0;
    if (columns >= LANES && b.column_stride == 1) {
        for (; k < depth; k++) {
            vector_store(packed + k * TILE_COLUMNS, vector_load(element_at(b, k, 0)));
        }
    } else if (columns >= LANES && b.row_stride == 1) {
        for (; k + STRIP <= depth; k += STRIP) {
            vector rows[STRIP];
            vector_transpose(rows, element_at(b, k, 0), b.column_stride);
            UNROLLED for (int i = 0; i < STRIP; i++) {
                vector_store(packed + (k + i) * TILE_COLUMNS, rows[i]);
            }
        }
    }
    for (int64_t rest = k; rest < depth; rest++) {
        vector_store(packed + rest * TILE_COLUMNS, vector_of(0));
    }
    for (int64_t column = 0; column < wki_min(columns, LANES); column++) {
        for (int64_t rest = k; rest < depth; rest++) {
            packed[rest * TILE_COLUMNS + column] = *element_at(b, rest, column);
        }
    }
}

/* Packs b [depth, columns] into rows of TILE_COLUMNS. */
static void pack_b(wki_value *restrict packed, wki_matrix b, int64_t depth, int64_t columns) {
    if (columns == TILE_COLUMNS && b.column_stride == 1) {
        for (int64_t k = 0; k < depth; k++) {
            memcpy(packed + k * TILE_COLUMNS, element_at(b, k, 0), TILE_COLUMNS * sizeof(wki_value));
        }
        return;
    }
    for (int64_t column = 0; column < (columns > LANES ? TILE_COLUMNS : LANES); column += LANES) {
        pack_b_lanes(packed + column, corner(b, 0, wki_min(column, columns - 1)), depth, columns - column);
    }
}

/* The scratch memory holds the panels of b, and then a block of a. With one block of a, each panel is used once, and
 * all take turns in the same place. */
WKI_INLINE int64_t packed_b_size(const wki_gemm *gemm) {
    int64_t columns = gemm->m > MAX_BLOCK_ROWS ? wki_min(gemm->n, MAX_BLOCK_COLUMNS) : 1;
    return wki_min(gemm->k, MAX_DEPTH) * wki_round_up(columns, TILE_COLUMNS);
}

static size_t gemm_scratch(const wki_gemm *gemm) {
    int64_t a_size = gemm->a.column_stride == 1 ? 0 : wki_min(gemm->m, MAX_BLOCK_ROWS) * wki_min(gemm->k, MAX_DEPTH);
    return (size_t)(packed_b_size(gemm) + a_size) * sizeof(wki_value);
}

/* A product whose k is one slice, and whose panels all fit in `packed_b`. */
static void multiply_slice(const wki_gemm *slice, wki_value *packed_b, wki_value *packed_a) {
    const int64_t depth = slice->k;
    const int64_t block_rows = even_part(slice->m, MAX_BLOCK_ROWS, TILE_ROWS);
    const bool b_is_ready =
        slice->b.column_stride == 1 && (depth * slice->b.row_stride <= SMALL_SPAN || slice->m <= TILE_ROWS);
    panel_product panel = {.depth = depth, .alpha = wki_value_of(slice->alpha), .beta = wki_value_of(slice->beta)};
    panel.a_is_packed = slice->a.column_stride > 1 && depth * slice->a.column_stride > SMALL_SPAN;

    for (int64_t row = 0; row < slice->m; row += block_rows) {
        panel.rows = wki_min(block_rows, slice->m - row);
        panel.a = corner(slice->a, row, 0);
        if (panel.a_is_packed) {
            pack_a(packed_a, panel.a, panel.rows, depth);
            panel.a = (wki_matrix){packed_a, depth, 0};
        }
        for (int64_t column = 0; column < slice->n; column += TILE_COLUMNS) {
            panel.columns = wki_min(TILE_COLUMNS, slice->n - column);
            panel.b = corner(slice->b, 0, column);
            if (!b_is_ready || panel.columns < TILE_COLUMNS) {
                wki_value *packed = packed_b + (block_rows < slice->m ? column * depth : 0);
                if (row == 0) {
                    pack_b(packed, panel.b, depth, panel.columns);
                }
                panel.b = (wki_matrix){packed, TILE_COLUMNS, 1};
            }
            panel.out = corner(slice->out, row, column);
            panel.addend = corner(slice->addend, row, column);
            multiply_panel(&panel);
        }
    }
}

static void gemm(const wki_gemm *whole, void *scratch) {
    const int64_t depth = even_part(whole->k, MAX_DEPTH, LANES);
    const int64_t width = even_part(whole->n, MAX_BLOCK_COLUMNS, TILE_COLUMNS);
    for (int64_t column = 0; column < whole->n; column += width) {
        wki_gemm slice = *whole;
        slice.n = wki_min(width, whole->n - column);
        slice.out = corner(whole->out, 0, column);
        slice.addend = corner(whole->addend, 0, column);
        for (int64_t k = 0; k < whole->k; k += depth) {
            slice.k = wki_min(depth, whole->k - k);
            slice.a = corner(whole->a, 0, k);
            slice.b = corner(whole->b, k, column);
            multiply_slice(&slice, scratch, (wki_value *)scratch + packed_b_size(whole));
            slice.addend = slice.out;
            slice.beta = 1;
        }
    }
}

#endif
