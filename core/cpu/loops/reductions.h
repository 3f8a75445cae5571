/* Sums and extremes, along a run or down columns. */
#ifndef WICK_CORE_CPU_LOOPS_REDUCTIONS_H
#define WICK_CORE_CPU_LOOPS_REDUCTIONS_H

#include "core/cpu/loops/vector.h"

WKI_INLINE wide_wrapping sum_of(const wki_value *x, int64_t count) {
    wide_wrapping sums[WAYS] = {0};
    FOR_EACH_IN_WAYS(count, sums[way] += (wide_wrapping)x[i]);
    return sum_of_ways(sums);
}

/* The largest or smallest of at least one value; a NaN wins. */
WKI_INLINE wki_value extreme_of(const wki_value *x, int64_t count, bool largest) {
    wki_value best[WAYS];
    for (int way = 0; way < WAYS; way++) {
        best[way] = x[0];
    }
    FOR_EACH_IN_WAYS(count, best[way] = (largest ? wki_formula_maximum : wki_formula_minimum)(best[way], x[i], 0, 0));
    UNROLLED for (int half = WAYS / 2; half > 0; half /= 2) {
        for (int way = 0; way < half; way++) {
            best[way] = (largest ? wki_formula_maximum : wki_formula_minimum)(best[way], best[way + half], 0, 0);
        }
    }
    return best[0];
}

/* Whether a later value takes the place of the best so far. */
WKI_INLINE bool beats(wki_value value, wki_value best, bool largest) {
    return !wki_value_is_nan(best) && !(largest ? value <= best : value >= best);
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
    if (first != 0 && !beats(best, (wki_value)*total, largest)) {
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
        bool wins = beats(row[i], (wki_value)best[i], largest);
        best[i] = wins ? row[i] : best[i];
        positions[i] = wins ? position : positions[i];
    }
}

static void reduce_columns(wki_reduce_kind kind, wki_wide *results, int64_t *positions, const void *values,
                           wki_grid grid, int64_t first) {
    wide *restrict totals = (wide *)results;
    for (int64_t r = 0; r < grid.rows; r++) {
        const wki_value *row = (const wki_value *)values + r * grid.pitch;
        if (first + r == 0) {
            for (int64_t i = 0; i < grid.columns; i++) {
                totals[i] = kind == WKI_REDUCE_SUM ? 0 + row[i] : row[i];
                positions[i] = 0;
            }
        } else if (kind == WKI_REDUCE_SUM) {
            for (int64_t i = 0; i < grid.columns; i++) {
                totals[i] = (wide)((wide_wrapping)totals[i] + (wide_wrapping)row[i]);
            }
        } else if (kind == WKI_REDUCE_MAX || kind == WKI_REDUCE_ARGMAX) {
            extreme_columns(true, totals, positions, row, grid.columns, first + r);
        } else {
            extreme_columns(false, totals, positions, row, grid.columns, first + r);
        }
    }
}

#if WKI_COMPUTE_IS_REAL
static double power_sum(const void *values, int64_t count, int p) {
    const wki_value *x = values;
    double sums[WAYS] = {0};
    if (p == 2) {
        FOR_EACH_IN_WAYS(count, sums[way] = WKI_FMA((double)x[i], (double)x[i], sums[way]));
    } else if (p == 1) {
        FOR_EACH_IN_WAYS(count, sums[way] += fabs((double)x[i]));
    } else {
        FOR_EACH_IN_WAYS(count, sums[way] += (double)x[i] != 0 ? 1.0 : 0.0);
    }
    return sum_of_ways(sums);
}
#endif

#endif
