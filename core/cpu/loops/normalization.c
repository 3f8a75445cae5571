/* Layer norm's rows, forward and backward, and group norm's sums and map. */
#include "core/cpu/normalization.h"
#include "core/cpu/loops/lanewise.h"

/* A row's xhat is (x - center) * scale + shift. The center is the mean rounded to the compute type, which x - center
 * cancels exactly, and the shift holds what that rounding left over. */
typedef struct {
    wki_value center, scale, shift;
} row_terms;

WKI_INLINE row_terms terms_of(double mean, double invstd) {
    wki_value center = (wki_value)mean;
    return (row_terms){center, (wki_value)invstd, (wki_value)((center - mean) * invstd)};
}

WKI_INLINE wki_value standardised(wki_value x, row_terms terms) {
    return WKI_MULTIPLY_ADD(x - terms.center, terms.scale, terms.shift);
}

/* Of some factors, and of their products with x's deviations. */
typedef struct {
    double sum, product;
} sum_pair;

enum { WIDE_VECTORS = WAYS / WIDE_LANES };

/* The factors are the deviations themselves. All is in float64, where no square of a float32 overflows. */
WKI_INLINE sum_pair sum_deviations(const wki_value *x, int64_t count, double center) {
    wide_vector sums[WIDE_VECTORS] = {{0}};
    wide_vector squares[WIDE_VECTORS] = {{0}};
    int64_t i = 0;
    for (; i + WAYS <= count; i += WAYS) {
        double values[WAYS];
        NOT_UNROLLED for (int way = 0; way < WAYS; way++) {
            values[way] = x[i + way] - center;
        }
        UNROLLED for (int v = 0; v < WIDE_VECTORS; v++) {
            wide_vector deviations;
            memcpy(&deviations, &values[(size_t)v * WIDE_LANES], sizeof deviations);
            sums[v] += deviations;
            squares[v] += deviations * deviations;
        }
    }
    UNROLLED for (int v = 1; v < WIDE_VECTORS; v++) {
        sums[0] += sums[v];
        squares[0] += squares[v];
    }
    sum_pair total = {sums[0][0], squares[0][0]};
    UNROLLED for (int lane = 1; lane < WIDE_LANES; lane++) {
        total.sum += sums[0][lane];
        total.product += squares[0][lane];
    }
    for (; i < count; i++) {
        total.sum += x[i] - center;
        total.product += (x[i] - center) * (x[i] - center);
    }
    return total;
}

WKI_INLINE void find_statistics(const wki_norm_rows *r, int64_t row, double share) {
    const wki_value *x = (const wki_value *)r->x + row * r->columns;
    double mean = r->is_rms ? 0 : x[0];
    double variance = r->is_rms ? sum_deviations(x, r->columns, 0).product * share : 0;
    for (int round = 0; !r->is_rms && round < wki_norm_rounds(sizeof *x); round++) {
        sum_pair total = sum_deviations(x, r->columns, mean);
        variance = wki_norm_correct(&mean, total.sum * share, total.product * share);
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
        row_terms terms = terms_of(r->mean[row], r->invstd[row]);
        INDEPENDENT for (int64_t i = 0; i < columns; i++) {
            out[i] = WKI_MULTIPLY_ADD(standardised(x[i], terms), weight[i], bias[i]);
        }
    }
}

/* The factors are grad * weight, and the deviations xhat. Only a block at a time is summed in the compute type, so the
 * error does not grow with the row. */
WKI_INLINE sum_pair sum_gradients(bool has_weight, const wki_value *grad, const wki_value *weight, const wki_value *x,
                                  int64_t count, row_terms terms) {
    sum_pair total = {0, 0};
    int64_t i = 0;
    while (i + LANES <= count) {
        vector sums = {0};
        vector products = {0};
        for (int64_t end = wki_min(i + WKI_BLOCK, count); i + LANES <= end; i += LANES) {
            vector g = has_weight ? vector_load(grad + i) * vector_load(weight + i) : vector_load(grad + i);
            vector xhat =
                vector_multiply_add(vector_load(x + i) - terms.center, vector_of(terms.scale), vector_of(terms.shift));
            sums += g;
            products = vector_multiply_add(g, xhat, products);
        }
        total.sum += sum_of_lanes(sums);
        total.product += sum_of_lanes(products);
    }
    for (; i < count; i++) {
        wki_value g = has_weight ? grad[i] * weight[i] : grad[i];
        total.sum += g;
        total.product += g * standardised(x[i], terms);
    }
    return total;
}

/* With g = grad * weight: out = (g - mean(g) - xhat * mean(g * xhat)) * invstd. */
WKI_INLINE void row_gradient(const wki_norm_rows *r, wki_value *restrict out, const wki_value *grad, const wki_value *x,
                             row_terms terms) {
    const wki_value *weight = r->weight;
    int64_t columns = r->columns;
    double share = 1 / (double)columns;
    sum_pair total = sum_gradients(true, grad, weight, x, columns, terms);
    wki_value offset = r->is_rms ? 0 : (wki_value)(total.sum * share);
    wki_value slope = (wki_value)(-total.product * share);
    for (int64_t i = 0; i < columns; i++) {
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
        row_terms terms = terms_of(r->mean[row], r->invstd[row]);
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

static void row_sums(double *sums, double *products, const wki_norm_tile *tile, const double *centers, int64_t step) {
    for (int64_t row = 0; row < tile->grid.rows; row++) {
        const wki_value *x = (const wki_value *)tile->x + row * tile->grid.pitch;
        double center = centers[row * step];
        sum_pair total = tile->grad ? sum_gradients(false, (const wki_value *)tile->grad + row * tile->grid.pitch, NULL,
                                                    x, tile->grid.columns, terms_of(center, 1))
                                    : sum_deviations(x, tile->grid.columns, center);
        sums[row * step] = total.sum;
        products[row * step] = total.product;
    }
}

WKI_INLINE void map_rows(bool by_column, bool has_grad, const wki_norm_tile *m) {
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

static void map(const wki_norm_tile *m) {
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

WKI_DEFINE_LOOPS(normalization) = {.rows = rows, .rows_backward = rows_backward, .row_sums = row_sums, .map = map};
