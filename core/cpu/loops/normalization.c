/* Layer norm's rows, forward and backward, and group norm's map. */
#include "core/cpu/normalization.h"
#include "core/cpu/loops/vector.h"

/* A row's xhat is (x - center) * scale + shift. The center is the mean rounded to the compute type, which x - center
 * cancels exactly, and the shift holds what that rounding left over. */
typedef struct {
    wki_value center, scale, shift;
} row_terms;

WKI_INLINE row_terms terms_of(const wki_norm_rows *r, int64_t row) {
    wki_value center = (wki_value)r->mean[row];
    return (row_terms){center, (wki_value)r->invstd[row], (wki_value)((center - r->mean[row]) * r->invstd[row])};
}

WKI_INLINE wki_value standardised(wki_value x, row_terms terms) {
    return WKI_MULTIPLY_ADD(x - terms.center, terms.scale, terms.shift);
}

WKI_INLINE void add_deviation(double *sum, double *square, wki_value x, double center) {
    double deviation = (double)x - center;
    *sum += deviation;
    *square = WKI_FMA(deviation, deviation, *square);
}

WKI_INLINE double add_square(double sum, wki_value x, wki_value y) {
    return WKI_FMA((double)x, (double)y, sum);
}

/* Returns the variance. `share` is 1 / count. */
WKI_INLINE double correct_mean(double *mean, const wki_value *x, int64_t count, double share) {
    double center = *mean;
    double sums[WAYS] = {0};
    double squares[WAYS] = {0};
    int64_t i = 0;
    for (; i + WAYS <= count; i += WAYS) {
        NOT_UNROLLED for (int way = 0; way < WAYS; way++) {
            add_deviation(&sums[way], &squares[way], x[i + way], center);
        }
    }
    double sum = sum_of_ways(sums);
    double square = sum_of_ways(squares);
    for (; i < count; i++) {
        add_deviation(&sum, &square, x[i], center);
    }
    return wki_norm_correct(mean, sum * share, square * share);
}

WKI_INLINE void find_statistics(const wki_norm_rows *r, int64_t row, double share) {
    const wki_value *x = (const wki_value *)r->x + row * r->columns;
    double mean = r->is_rms ? 0 : x[0];
    double variance = r->is_rms ? sum_terms(add_square, x, x, r->columns) * share : 0;
    for (int round = 0; !r->is_rms && round < wki_norm_rounds(sizeof *x); round++) {
        variance = correct_mean(&mean, x, r->columns, share);
    }
    r->mean[row] = mean;
    r->invstd[row] = 1 / sqrt(variance + r->eps);
}

static void rows(const wki_norm_rows *r) {
    const wki_value *weight = r->weight;
    const wki_value *bias = r->bias;
    int64_t columns = r->columns;
    double share = 1 / (double)columns;
    /* The statistics run a row ahead, so that nothing waits for a square root and a division. */
    find_statistics(r, 0, share);
    for (int64_t row = 0; row < r->rows; row++) {
        if (row + 1 < r->rows) {
            find_statistics(r, row + 1, share);
        }
        const wki_value *x = (const wki_value *)r->x + row * columns;
        wki_value *out = (wki_value *)r->out + row * columns;
        row_terms terms = terms_of(r, row);
        INDEPENDENT for (int64_t i = 0; i < columns; i++) {
            out[i] = WKI_MULTIPLY_ADD(standardised(x[i], terms), weight[i], bias[i]);
        }
    }
}

WKI_INLINE double sum_of_lanes(vector v) {
    wki_value lanes[LANES];
    vector_store(lanes, v);
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED for (int lane = 0; lane < half; lane++) {
            lanes[lane] += lanes[lane + half];
        }
    }
    return lanes[0];
}

/* With g = grad * weight: out = (g - mean(g) - xhat * mean(g * xhat)) * invstd. */
WKI_INLINE void row_gradient(const wki_norm_rows *r, wki_value *restrict out, const wki_value *grad, const wki_value *x,
                             row_terms terms) {
    const wki_value *weight = r->weight;
    int64_t columns = r->columns;
    double sum = 0;
    double product = 0;
    int64_t i = 0;
    /* Only a block at a time is summed in the compute type, so the error does not grow with the row. */
    while (i + LANES <= columns) {
        vector sums = {0};
        vector products = {0};
        for (int64_t end = wki_min(i + WKI_BLOCK, columns); i + LANES <= end; i += LANES) {
            vector g = vector_load(grad + i) * vector_load(weight + i);
            vector xhat =
                vector_multiply_add(vector_load(x + i) - terms.center, vector_of(terms.scale), vector_of(terms.shift));
            sums += g;
            products = vector_multiply_add(g, xhat, products);
        }
        sum += sum_of_lanes(sums);
        product += sum_of_lanes(products);
    }
    for (; i < columns; i++) {
        sum += grad[i] * weight[i];
        product += grad[i] * weight[i] * standardised(x[i], terms);
    }
    wki_value offset = r->is_rms ? 0 : (wki_value)(sum / (double)columns);
    wki_value slope = (wki_value)(-product / (double)columns);
    for (i = 0; i < columns; i++) {
        out[i] = WKI_MULTIPLY_ADD(standardised(x[i], terms), slope, grad[i] * weight[i] - offset) * terms.scale;
    }
}

static void rows_backward(const wki_norm_rows *r) {
    int64_t columns = r->columns;
    wki_value *sums = r->sums;
    if (sums) {
        memset(sums, 0, 2 * (size_t)columns * sizeof *sums);
    }
    for (int64_t row = 0; row < r->rows; row++) {
        const wki_value *x = (const wki_value *)r->x + row * columns;
        const wki_value *grad = (const wki_value *)r->grad + row * columns;
        row_terms terms = terms_of(r, row);
        if (r->out) {
            row_gradient(r, (wki_value *)r->out + row * columns, grad, x, terms);
        }
        if (sums) {
            INDEPENDENT for (int64_t i = 0; i < columns; i++) {
                sums[i] = WKI_MULTIPLY_ADD(grad[i], standardised(x[i], terms), sums[i]);
                sums[columns + i] += grad[i];
            }
        }
    }
}

WKI_INLINE void map_rows(bool by_column, bool has_grad, const wki_norm_map *m) {
    const wki_value *restrict center = m->center;
    const wki_value *restrict slope = m->slope;
    const wki_value *restrict shift = m->shift;
    const wki_value *restrict weight = m->weight;
    const wki_value *restrict scale = m->scale;
    wki_grid grid = m->grid;
    for (int64_t row = 0; row < grid.rows; row++) {
        const wki_value *x = (const wki_value *)m->x + row * grid.pitch;
        const wki_value *grad = has_grad ? (const wki_value *)m->grad + row * grid.pitch : x;
        wki_value *out = (wki_value *)m->out + row * grid.pitch;
        INDEPENDENT for (int64_t i = 0; i < grid.columns; i++) {
            int64_t c = by_column ? i : row;
            wki_value value = WKI_MULTIPLY_ADD(x[i] - center[c], slope[c], shift[c]);
            out[i] = has_grad ? WKI_MULTIPLY_ADD(grad[i], weight[c], value) * scale[c] : value;
        }
    }
}

static void map(const wki_norm_map *m) {
    if (m->by_column && m->grad) {
        map_rows(true, true, m);
    } else if (m->by_column) {
        map_rows(true, false, m);
    } else if (m->grad) {
        map_rows(false, true, m);
    } else {
        map_rows(false, false, m);
    }
}

WKI_DEFINE_LOOPS(normalization) = {.rows = rows, .rows_backward = rows_backward, .map = map};
