/* Sums and extremes, along a run or down columns. */
#ifndef WICK_CORE_CPU_LOOPS_REDUCTIONS_H
#define WICK_CORE_CPU_LOOPS_REDUCTIONS_H

#include "core/cpu/loops/vector.h"

#define TERM_ADDER(name) WKI_INLINE wide_wrapping name(wide_wrapping sum, wki_value x, WKI_OPERAND y)

TERM_ADDER(add_value) {
    return sum + (wide_wrapping)x;
}

WKI_INLINE wide_wrapping sum_of(const wki_value *x, int64_t count) {
    return sum_terms(add_value, x, x, count);
}

WKI_INLINE wki_value better(wki_value a, wki_value b, bool largest) {
    return largest ? wki_formula_maximum(a, b, 0, 0) : wki_formula_minimum(a, b, 0, 0);
}

/* The largest or smallest of at least one value; a NaN wins. Seeing a value twice does no harm, so the last vector
 * overlaps the one before it. */
WKI_INLINE wki_value extreme_of(const wki_value *x, int64_t count, bool largest) {
    wki_value best[LANES] = {x[0]};
    if (count < LANES) {
        for (int64_t i = 1; i < count; i++) {
            best[0] = better(best[0], x[i], largest);
        }
        return best[0];
    }
    memcpy(best, x + count - LANES, sizeof best);
    for (int64_t i = 0; i + LANES < count; i += LANES) {
        NOT_UNROLLED for (int lane = 0; lane < LANES; lane++) {
            best[lane] = better(best[lane], x[i + lane], largest);
        }
    }
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        NOT_UNROLLED for (int lane = 0; lane < half; lane++) {
            best[lane] = better(best[lane], best[lane + half], largest);
        }
    }
    return best[0];
}

/* Whether a later value takes the place of the best so far. */
WKI_INLINE bool beats(wide value, wide best, bool largest) {
    return !(WKI_COMPUTE_IS_REAL && isnan((double)best)) && !(largest ? value <= best : value >= best);
}

static void reduce_run(wki_reduce_kind kind, wki_wide *result, int64_t *position, const void *values, int64_t count,
                       int64_t first) {
    const wki_value *x = values;
    wide *total = (wide *)result;
    if (kind == WKI_REDUCE_SUM) {
        *total = (wide)((first == 0 ? 0 : (wide_wrapping)*total) + sum_of(x, count));
        return;
    }
    bool largest = kind == WKI_REDUCE_MAX || kind == WKI_REDUCE_ARGMAX;
    wki_value best = largest ? extreme_of(x, count, true) : extreme_of(x, count, false);
    if (first != 0 && !beats(best, *total, largest)) {
        return;
    }
    *total = best;
    if (kind == WKI_REDUCE_ARGMIN || kind == WKI_REDUCE_ARGMAX) {
        int64_t at = 0;
        while (x[at] != best && !wki_value_is_nan(x[at])) {
            at++;
        }
        *position = first + at;
    }
}

WKI_INLINE void extreme_columns(bool largest, wide *restrict best, int64_t *restrict positions, const wki_value *row,
                                int64_t columns, int64_t position) {
    for (int64_t i = 0; i < columns; i++) {
        bool wins = beats(row[i], best[i], largest);
        best[i] = wins ? row[i] : best[i];
        positions[i] = wins ? position : positions[i];
    }
}

WKI_INLINE void add_rows_to(int rows, wide_wrapping *restrict totals, const wki_value *x, wki_grid grid) {
    for (int64_t i = 0; i < grid.columns; i++) {
        UNROLLED for (int r = 0; r < rows; r++) {
            totals[i] += (wide_wrapping)x[r * grid.pitch + i];
        }
    }
}

static void reduce_columns(wki_reduce_kind kind, wki_wide *results, int64_t *positions, const void *values,
                           wki_grid grid, int64_t first) {
    const wki_value *x = values;
    wide *best = (wide *)results;
    for (int64_t i = 0; i < grid.columns && first == 0; i++) {
        best[i] = kind == WKI_REDUCE_SUM ? 0 : x[i];
        positions[i] = 0;
    }
    int64_t r = 0;
    for (; r + ROWS_AT_ONCE <= grid.rows && kind == WKI_REDUCE_SUM; r += ROWS_AT_ONCE) {
        add_rows_to(ROWS_AT_ONCE, (wide_wrapping *)results, x + r * grid.pitch, grid);
    }
    for (; r < grid.rows; r++) {
        if (kind == WKI_REDUCE_SUM) {
            add_rows_to(1, (wide_wrapping *)results, x + r * grid.pitch, grid);
        } else if (kind == WKI_REDUCE_MAX || kind == WKI_REDUCE_ARGMAX) {
            extreme_columns(true, best, positions, x + r * grid.pitch, grid.columns, first + r);
        } else {
            extreme_columns(false, best, positions, x + r * grid.pitch, grid.columns, first + r);
        }
    }
}

#if WKI_COMPUTE_IS_REAL
TERM_ADDER(add_product) {
    return WKI_FMA((double)x, (double)y, sum);
}

TERM_ADDER(add_magnitude) {
    return sum + fabs((double)x);
}

TERM_ADDER(count_nonzero) {
    return sum + ((double)x != 0 ? 1.0 : 0.0);
}

static double power_sum(const void *x, int64_t count, int p) {
    if (p == 2) {
        return sum_terms(add_product, x, x, count);
    }
    return p == 1 ? sum_terms(add_magnitude, x, x, count) : sum_terms(count_nonzero, x, x, count);
}
#endif

#endif
