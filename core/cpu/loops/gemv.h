/* Products whose result has only a few rows or columns. Each element of the large operand is used too few times to pay
 * for packing it, so it is read in its own order. */
#ifndef WICK_CORE_CPU_LOOPS_GEMV_H
#define WICK_CORE_CPU_LOOPS_GEMV_H

#include "core/cpu/loops/gemm.h"
#include "core/cpu/loops/lanewise.h"

enum {
    /* This many rows or columns of the large operand are read side by side, for independent sums and fewer stores. */
    LINES_AT_ONCE = 4,
    /* With so many of the small one, the sums take half of the registers. */
    DOT_ROWS = REGISTERS / 2 / LINES_AT_ONCE
};

WKI_INLINE wki_value scaled_sum(wki_value alpha, wki_value sum, wki_value beta, const wki_value *addend) {
    wki_value product = wki_formula_mul(alpha, sum, 0, 0);
    return addend ? WKI_MULTIPLY_ADD(beta, *addend, product) : product;
}

typedef vector dot_sums[DOT_ROWS][LINES_AT_ONCE];

WKI_INLINE void add_dot_terms(int rows, dot_sums sums, wki_matrix a, const wki_value *const *columns, int64_t k,
                              bool is_whole, int64_t count) {
    UNROLLED for (int j = 0; j < LINES_AT_ONCE; j++) {
        vector column = is_whole ? vector_load(columns[j] + k) : vector_load_first(columns[j] + k, count);
        UNROLLED for (int r = 0; r < rows; r++) {
            const wki_value *row = element_at(a, r, 0) + k;
            sums[r][j] =
                vector_multiply_add(is_whole ? vector_load(row) : vector_load_first(row, count), column, sums[r][j]);
        }
    }
}

/* totals[r][j] = row r of a . columns[j] */
WKI_INLINE void dot_tile(int rows, wki_value totals[DOT_ROWS][LINES_AT_ONCE], wki_matrix a,
                         const wki_value *const *columns, int64_t depth) {
    dot_sums sums;
    UNROLLED for (int i = 0; i < rows * LINES_AT_ONCE; i++) {
        sums[i / LINES_AT_ONCE][i % LINES_AT_ONCE] = vector_of(0);
    }
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        add_dot_terms(rows, sums, a, columns, k, true, LANES);
    }
    if (k < depth) {
        add_dot_terms(rows, sums, a, columns, k, false, depth - k);
    }
    UNROLLED for (int i = 0; i < rows * LINES_AT_ONCE; i++) {
        totals[i / LINES_AT_ONCE][i % LINES_AT_ONCE] = sum_of_lanes(sums[i / LINES_AT_ONCE][i % LINES_AT_ONCE]);
    }
}

static void dot_slice(const wki_gemm *slice) {
    const wki_gemm g = *slice;
    const wki_value alpha = wki_value_of(g.alpha);
    const wki_value beta = wki_value_of(g.beta);
    for (int64_t column = 0; column < g.n; column += LINES_AT_ONCE) {
        /* The last column stands in for those that do not exist. */
        const wki_value *columns[LINES_AT_ONCE];
        UNROLLED for (int j = 0; j < LINES_AT_ONCE; j++) {
            columns[j] = element_at(g.b, 0, wki_min(column + j, g.n - 1));
        }
        for (int64_t row = 0; row < g.m; row += DOT_ROWS) {
            const int64_t rows = wki_min(DOT_ROWS, g.m - row);
            wki_value totals[DOT_ROWS][LINES_AT_ONCE] = {{0}};
            /* Unrolled, this is a switch over a kernel for each height. */
            UNROLLED for (int height = DOT_ROWS; height > 0; height--) {
                if (rows == height) {
                    dot_tile(height, totals, corner(g.a, row, 0), columns, g.k);
                }
            }
            NOT_UNROLLED for (int64_t r = 0; r < rows; r++) {
                UNROLLED for (int j = 0; j < LINES_AT_ONCE; j++) {
                    if (column + j < g.n) {
                        *element_at(g.out, row + r, column + j) =
                            scaled_sum(alpha, totals[r][j], beta, corner(g.addend, row + r, column + j).data);
                    }
                }
            }
        }
    }
}

static void dots(const wki_gemm *product) {
    /* The transposed product has the same bits, and takes the many lines as b. */
    wki_gemm whole = product->m <= product->n ? *product : wki_transposed_gemm(product);
    /* Slices of k bound each chain of additions, and with it the rounding error of a very long product. */
    const int64_t depth = (int64_t)LANES * SLICE_DEPTH;
    wki_gemm slice = whole;
    for (int64_t k = 0; k < whole.k; k += depth) {
        slice.k = wki_min(depth, whole.k - k);
        slice.a = corner(whole.a, 0, k);
        slice.b = corner(whole.b, k, 0);
        dot_slice(&slice);
        slice.addend = slice.out;
        slice.beta = 1;
    }
}

/* sums += x[k] * row k, for `lines` contiguous rows. `sums` has room for whole vectors. */
WKI_INLINE void add_rows(int lines, wki_value *restrict sums, const wki_value *x, wki_matrix b, int64_t width) {
    int64_t j = 0;
    for (; j + LANES <= width; j += LANES) {
        vector sum = vector_load(sums + j);
        UNROLLED for (int k = 0; k < lines; k++) {
            sum = vector_multiply_add(vector_of(x[k]), vector_load(element_at(b, k, 0) + j), sum);
        }
        vector_store(sums + j, sum);
    }
    if (j < width) {
        vector sum = vector_load(sums + j);
        UNROLLED for (int k = 0; k < lines; k++) {
            sum = vector_multiply_add(vector_of(x[k]), vector_load_first(element_at(b, k, 0) + j, width - j), sum);
        }
        vector_store(sums + j, sum);
    }
}

/* sums [width] = x [depth] b [depth, width] */
static void vector_times_block(wki_value *sums, const wki_value *x, wki_matrix b, int64_t depth, int64_t width) {
    memset(sums, 0, (size_t)wki_round_up(width, LANES) * sizeof *sums);
    int64_t line = 0;
    for (; line + LINES_AT_ONCE <= depth; line += LINES_AT_ONCE) {
        add_rows(LINES_AT_ONCE, sums, x + line, corner(b, line, 0), width);
    }
    for (; line < depth; line++) {
        add_rows(1, sums, x + line, corner(b, line, 0), width);
    }
}

static void gemv(const wki_gemm *product) {
    _Alignas(vector) wki_value sums[WKI_BLOCK];
    const wki_value alpha = wki_value_of(product->alpha);
    for (int64_t column = 0; column < product->n; column += WKI_BLOCK) {
        const int64_t width = wki_min(WKI_BLOCK, product->n - column);
        wki_value *out = element_at(product->out, 0, column);
        for (int64_t k = 0; k < product->k; k += SLICE_DEPTH) {
            vector_times_block(sums, element_at(product->a, 0, k), corner(product->b, k, column),
                               wki_min(SLICE_DEPTH, product->k - k), width);
            const wki_value *addend = k == 0 ? corner(product->addend, 0, column).data : out;
            const wki_value beta = k == 0 ? wki_value_of(product->beta) : 1;
            INDEPENDENT for (int64_t i = 0; i < width; i++) {
                out[i] = scaled_sum(alpha, sums[i], beta, addend ? addend + i : NULL);
            }
        }
    }
}

#endif
