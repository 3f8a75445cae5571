/* What the CPU's kernels for layer and group norm share, and their vector loops. */
#ifndef WICK_CORE_CPU_NORMALIZATION_H
#define WICK_CORE_CPU_NORMALIZATION_H

#include "core/backend/normalization.h"
#include "core/cpu/loops.h"

/* Neighbouring rows of a layer norm. */
typedef struct {
    int64_t rows, columns;
    bool is_rms;
    double eps;
    const void *x, *grad, *weight, *bias;
    double *mean, *invstd;
    void *out;  /* optional in backward */
    void *sums; /* optional: backward stores the rows' share of the weight's gradient, and after it the bias's */
} wki_norm_rows;

/* Part of a group norm, and the terms that map it.
 * Without grad, out = (x - center) * slope + shift.
 * With it,      out = ((x - center) * slope + shift + grad * weight) * scale.
 * Each term has a value for each column, or else for each row. */
typedef struct {
    wki_grid grid;
    bool by_column;
    const void *x, *grad;
    const void *center, *slope, *shift, *weight, *scale;
    void *out;
} wki_norm_tile;

typedef struct {
    void (*rows)(const wki_norm_rows *rows);
    void (*rows_backward)(const wki_norm_rows *rows);
    /* With d = x - center, each row's sum of grad and of grad * d. Without grad, d stands in for it. A row's center and
     * its results lie `step` after the last one's. */
    void (*row_sums)(double *sums, double *products, const wki_norm_tile *tile, const double *centers, int64_t step);
    void (*map)(const wki_norm_tile *tile);
} wki_normalization_loops;
WKI_DECLARE_LOOPS(normalization)

/* Sums of x and x^2 would cancel where the mean is far larger than the spread, so deviations from a guess are summed:
 * the first value. That is at most sqrt(count) deviations out, which costs float32 none of its digits. float64 takes a
 * second round, from the first one's mean. */
static inline int wki_norm_rounds(size_t value_size) {
    return value_size == sizeof(double) ? 2 : 1;
}

/* Corrects the guess in *mean by the means of the deviations and of their squares, and returns the variance. */
static inline double wki_norm_correct(double *mean, double deviation, double square) {
    double variance = square - deviation * deviation;
    *mean += deviation;
    return variance < 0 ? 0 : variance;
}

/* Adds up `count` partial results, `pitch` values apart, into the gradients that are present. Each holds a value a
 * channel for the weight, and then one for the bias. */
wk_status wki_cpu_sum_affine_gradients(const wki_norm_args *args, void *partials, wk_dtype dtype, int64_t count,
                                       int64_t pitch);

/* Forward, or backward if there is a gradient, on wki_norm_args of a compute type. */
wk_status wki_cpu_group_norm(const void *arguments);

#endif
