/* The matrix product's micro-kernels: each keeps a tile of the result in registers while it runs along k. */
#ifndef WICK_CORE_CPU_LOOPS_GEMM_TILE_H
#define WICK_CORE_CPU_LOOPS_GEMM_TILE_H

#include "core/cpu/loops/matrix.h"

enum {
    /* The sums take three quarters of the registers, which leaves room for a row of b and a value of a. */
    BAND_ROWS = 6,
    PANEL_VECTORS = REGISTERS / 8,
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
    /* A tile of no more depth is over before the lines of its result could arrive. */
    SHALLOW = 64
};

/* Memory that later tiles will need, which a kernel fetches a little at a time so that nothing waits for it. For every
 * LINE_VALUES of depth it takes BAND_ROWS cache lines that are `pitch` apart, and moves on by `step`. `start` may be
 * NULL. */
typedef struct {
    const wki_value *start;
    int64_t pitch, step;
} lookahead;

/* out = alpha * a b + beta * addend. The rows of b are whole vectors. Those of `out` and `addend` end in a vector of
 * `last_lanes` values. */
typedef struct {
    wki_matrix out, a, b, addend;
    int64_t depth, last_lanes;
    wki_value alpha, beta;
    lookahead ahead;
} tile_product;

typedef vector tile_sums[BAND_ROWS][PANEL_VECTORS];

WKI_INLINE void finish_tile(int rows, int vectors, const tile_product *tile, tile_sums sums) {
    const int64_t last_lanes = tile->last_lanes;
    if (tile->alpha != 1) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                sums[r][v] *= vector_of(tile->alpha);
            }
        }
    }
    if (tile->addend.data) {
        const wki_value *addend = tile->addend.data;
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int64_t v = 0; v < vectors; v++) {
                const wki_value *at = addend + r * tile->addend.row_stride + v * LANES;
                vector terms =
                    v + 1 < vectors || last_lanes == LANES ? vector_load(at) : vector_load_first(at, last_lanes);
                sums[r][v] = vector_multiply_add(vector_of(tile->beta), terms, sums[r][v]);
            }
        }
    }
    const wki_matrix out = tile->out;
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            wki_value *at = (wki_value *)out.data + r * out.row_stride + v * LANES;
            if (v + 1 < vectors || last_lanes == LANES) {
                vector_store(at, sums[r][v]);
            } else {
                vector_store_first(at, sums[r][v], last_lanes);
            }
        }
    }
}

/* Takes one step along k. */
WKI_INLINE void add_products(int rows, int vectors, tile_sums sums, wki_matrix *a, wki_matrix *b) {
    vector b_row[PANEL_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        b_row[v] = vector_load(element_at(*b, 0, 0) + v * LANES);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        vector a_value = vector_of(*element_at(*a, r, 0));
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[r][v] = vector_multiply_add(a_value, b_row[v], sums[r][v]);
        }
    }
    a->data = element_at(*a, 0, 1);
    b->data = element_at(*b, 1, 0);
}

/* With constant `rows` and `vectors` the sums are registers. */
WKI_INLINE void multiply_tile(int rows, int vectors, const tile_product *tile) {
    tile_sums sums;
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[r][v] = vector_of(0);
        }
    }
    if (tile->depth > SHALLOW) {
        NOT_UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int64_t i = 0; i < (int64_t)vectors * LANES; i += LINE_VALUES) {
                __builtin_prefetch(element_at(tile->out, r, 0) + i, 1);
            }
        }
    }
    wki_matrix a = tile->a;
    wki_matrix b = tile->b;
    int64_t left = tile->depth;
    if (rows == BAND_ROWS && tile->ahead.start) {
        for (int64_t line = 0; left >= LINE_VALUES; left -= LINE_VALUES, line++) {
            const wki_value *ahead = tile->ahead.start + line * tile->ahead.step;
            UNROLLED for (int i = 0; i < BAND_ROWS; i++) {
                __builtin_prefetch(ahead + i * tile->ahead.pitch, 0, 2);
            }
            NOT_UNROLLED for (int i = 0; i < LINE_VALUES; i++) {
                add_products(rows, vectors, sums, &a, &b);
            }
        }
    }
    NOT_UNROLLED for (; left > 0; left--) {
        add_products(rows, vectors, sums, &a, &b);
    }
    finish_tile(rows, vectors, tile, sums);
}

/* A function for each size of tile, since gcc runs out of registers for addresses when they share one. With 16 vector
 * registers the wider ones are empty. */
#define EACH_HEIGHT(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define EACH_TILE_SIZE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#define DEFINE_MICRO_KERNEL(rows, vectors) \
    static void multiply_##rows##_by_##vectors(const tile_product *tile) { \
        if ((vectors) <= PANEL_VECTORS) { \
            multiply_tile(rows, vectors, tile); \
        } \
    }
#define LIST_MICRO_KERNEL(rows, vectors) multiply_##rows##_by_##vectors,

EACH_TILE_SIZE(DEFINE_MICRO_KERNEL)

WKI_INLINE void run_micro_kernel(int64_t rows, int64_t vectors, const tile_product *tile) {
    static void (*const kernels[])(const tile_product *) = {EACH_TILE_SIZE(LIST_MICRO_KERNEL)};
    kernels[(vectors - 1) * BAND_ROWS + rows - 1](tile);
}

#endif
