/* Batch norm's two passes over its input: sums for each channel, and a map with terms for each channel. */
#include "core/cpu/batch_norm_loops.h"
#include "core/cpu/loops/vector.h"

WKI_INLINE void add_to_sums(double *sum, double *product, bool has_grad, wki_value grad, wki_value x, double center) {
    double deviation = (double)x - center;
    double factor = has_grad ? (double)grad : deviation;
    *sum += factor;
    *product = WKI_FMA(factor, deviation, *product);
}

WKI_INLINE void column_sums(int rows, bool has_grad, double *restrict sums, double *restrict products,
                            const wki_value *grad, const wki_value *x, const double *centers, wki_grid grid) {
    for (int64_t i = 0; i < grid.columns; i++) {
        UNROLLED for (int r = 0; r < rows; r++) {
            add_to_sums(&sums[i], &products[i], has_grad, grad[r * grid.pitch + i], x[r * grid.pitch + i], centers[i]);
        }
    }
}

WKI_INLINE void sums_of_block(bool has_grad, double *sums, double *products, const wki_channel_block *block,
                              const double *centers) {
    wki_grid grid = block->grid;
    const wki_value *x = block->x;
    const wki_value *grad = has_grad ? block->grad : x;
    if (block->by_column) {
        int64_t r = 0;
        for (; r + ROWS_AT_ONCE <= grid.rows; r += ROWS_AT_ONCE) {
            column_sums(ROWS_AT_ONCE, has_grad, sums, products, grad + r * grid.pitch, x + r * grid.pitch, centers,
                        grid);
        }
        for (; r < grid.rows; r++) {
            column_sums(1, has_grad, sums, products, grad + r * grid.pitch, x + r * grid.pitch, centers, grid);
        }
        return;
    }
    double way_sums[WAYS] = {0};
    double way_products[WAYS] = {0};
    double sum = 0;
    double product = 0;
    for (int64_t row = 0; row < grid.rows * grid.pitch; row += grid.pitch) {
        int64_t i = row;
        for (; i + WAYS <= row + grid.columns; i += WAYS) {
            NOT_UNROLLED for (int way = 0; way < WAYS; way++) {
                add_to_sums(&way_sums[way], &way_products[way], has_grad, grad[i + way], x[i + way], *centers);
            }
        }
        for (; i < row + grid.columns; i++) {
            add_to_sums(&sum, &product, has_grad, grad[i], x[i], *centers);
        }
    }
    *sums += sum + sum_of_ways(way_sums);
    *products += product + sum_of_ways(way_products);
}

static void channel_sums(double *sums, double *products, const wki_channel_block *block, const double *centers) {
    if (block->grad) {
        sums_of_block(true, sums, products, block, centers);
    } else {
        sums_of_block(false, sums, products, block, centers);
    }
}

/* Column i is channel i * step. */
WKI_INLINE void map_row(int64_t step, wki_value *out, const wki_value *grad, const wki_value *x, int64_t count,
                        const wki_channel_terms *terms) {
    const wki_value *center = terms->center;
    const wki_value *scale = terms->scale;
    const wki_value *shift = terms->shift;
    const wki_value *slope = terms->slope;
    wki_value negative_slope = (wki_value)terms->negative_slope;
    if (grad) {
        INDEPENDENT for (int64_t i = 0; i < count; i++) {
            int64_t c = i * step;
            out[i] = WKI_MULTIPLY_ADD(x[i] - center[c], slope[c], grad[i] + shift[c]) * scale[c];
        }
    } else {
        INDEPENDENT for (int64_t i = 0; i < count; i++) {
            int64_t c = i * step;
            wki_value normalised = WKI_MULTIPLY_ADD(x[i] - center[c], scale[c], shift[c]);
            out[i] = wki_formula_leaky_relu(normalised, 0, 0, negative_slope);
        }
    }
}

static void channel_map(void *destination, const wki_channel_block *block, const wki_channel_terms *terms) {
    for (int64_t r = 0; r < block->grid.rows; r++) {
        int64_t row = r * block->grid.pitch;
        wki_value *out = (wki_value *)destination + row;
        const wki_value *grad = block->grad ? (const wki_value *)block->grad + row : NULL;
        const wki_value *x = (const wki_value *)block->x + row;
        if (block->by_column) {
            map_row(1, out, grad, x, block->grid.columns, terms);
        } else {
            map_row(0, out, grad, x, block->grid.columns, terms);
        }
    }
}

WKI_DEFINE_LOOPS(batch_norm) = {.channel_sums = channel_sums, .channel_map = channel_map};
