/* A row vector times a matrix. Each element of the matrix is used once, so it is read in its own order, unpacked. */
#ifndef WICK_CORE_CPU_LOOPS_GEMV_H
#define WICK_CORE_CPU_LOOPS_GEMV_H

#include "core/cpu/loops/gemm.h"

/* This many rows or columns of the matrix are read side by side, for independent sums and fewer stores. */
enum { LINES_AT_ONCE = 4 };

/* out = alpha * sums + beta * addend, for one row. */
WKI_INLINE void finish_row(wki_value *out, const wki_value *sums, const wki_value *addend, int64_t count,
                           wki_value alpha, wki_value beta) {
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_value product = wki_formula_mul(alpha, sums[i], 0, 0);
        out[i] = addend ? WKI_MULTIPLY_ADD(beta, addend[i], product) : product;
    }
}

/* sums[j] += x . column j, for `lines` contiguous columns. */
WKI_INLINE void add_dots(int lines, wki_value *sums, const wki_value *x, wki_matrix b, int64_t depth) {
    vector partial[LINES_AT_ONCE][2];
    UNROLLED for (int j = 0; j < lines; j++) {
        partial[j][0] = partial[j][1] = vector_of(0);
    }
    const int64_t step = 2 * (int64_t)LANES;
    int64_t k = 0;
    for (; k + step <= depth; k += step) {
        UNROLLED for (int j = 0; j < lines; j++) {
            const wki_value *column = element_at(b, 0, j) + k;
            partial[j][0] = vector_multiply_add(vector_load(x + k), vector_load(column), partial[j][0]);
            partial[j][1] = vector_multiply_add(vector_load(x + k + LANES), vector_load(column + LANES), partial[j][1]);
        }
    }
    UNROLLED for (int j = 0; j < lines; j++) {
        vector both = partial[j][0] + partial[j][1];
        wki_wrapping sum = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            sum += both[lane];
        }
        for (int64_t rest = k; rest < depth; rest++) {
            sum = (wki_wrapping)WKI_MULTIPLY_ADD(x[rest], *element_at(b, rest, j), sum);
        }
        sums[j] = (wki_value)((wki_wrapping)sums[j] + sum);
    }
}

/* sums += x[k] * row k, for `lines` contiguous rows. */
WKI_INLINE void add_rows(int lines, wki_value *restrict sums, const wki_value *x, wki_matrix b, int64_t width) {
    int64_t j = 0;
    for (; j + LANES <= width; j += LANES) {
        vector sum = vector_load(sums + j);
        UNROLLED for (int k = 0; k < lines; k++) {
            sum = vector_multiply_add(vector_of(x[k]), vector_load(element_at(b, k, 0) + j), sum);
        }
        vector_store(sums + j, sum);
    }
    for (; j < width; j++) {
        UNROLLED for (int k = 0; k < lines; k++) {
            sums[j] = WKI_MULTIPLY_ADD(x[k], element_at(b, k, 0)[j], sums[j]);
        }
    }
}

/* sums [width] = x [depth] b [depth, width] */
static void vector_times_block(wki_value *sums, const wki_value *x, wki_matrix b, int64_t depth, int64_t width) {
    memset(sums, 0, (size_t)width * sizeof *sums);
    int64_t line = 0;
    if (b.row_stride == 1) {
        for (; line + LINES_AT_ONCE <= width; line += LINES_AT_ONCE) {
            add_dots(LINES_AT_ONCE, sums + line, x, corner(b, 0, line), depth);
        }
        for (; line < width; line++) {
            add_dots(1, sums + line, x, corner(b, 0, line), depth);
        }
    } else {
        for (; line + LINES_AT_ONCE <= depth; line += LINES_AT_ONCE) {
            add_rows(LINES_AT_ONCE, sums, x + line, corner(b, line, 0), width);
        }
        for (; line < depth; line++) {
            add_rows(1, sums, x + line, corner(b, line, 0), width);
        }
    }
}

static void gemv(const wki_gemm *product) {
    /* Slices of k bound each chain of additions, and with it the rounding error of a very long product. */
    const int64_t depth = product->b.row_stride == 1 ? 2 * LANES * SLICE_DEPTH : SLICE_DEPTH;
    wki_value sums[WKI_BLOCK];
    for (int64_t column = 0; column < product->n; column += WKI_BLOCK) {
        int64_t width = wki_min(WKI_BLOCK, product->n - column);
        wki_value *out = element_at(product->out, 0, column);
        for (int64_t k = 0; k < product->k; k += depth) {
            vector_times_block(sums, element_at(product->a, 0, k), corner(product->b, k, column),
                               wki_min(depth, product->k - k), width);
            finish_row(out, sums, k == 0 ? corner(product->addend, 0, column).data : out, width,
                       wki_value_of(product->alpha), k == 0 ? wki_value_of(product->beta) : 1);
        }
    }
}

#endif
