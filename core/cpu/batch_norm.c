/* Batch norm's kernels, which are two passes over x: one that sums for each channel, and one that maps.
 *
 * Both see x as a matrix. Where a channel's values are neighbours in memory (NCHW), a row is a sample and a channel is
 * `plane` columns of it. Otherwise ([N, C] and channels last) a row is a point and a channel is one column. The matrix
 * is cut into tiles by its size alone: bands of rows, times groups of channels. */
#include <math.h>
#include <string.h>

#include "core/backend/batch_norm.h"
#include "core/cpu/batch_norm_loops.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

enum {
    CHANNEL_DIM = 1,
    /* Planes smaller than this cost more to start on than to gather into columns. */
    MIN_PLANE = 16,
    /* Channels in a tile of columns: their sums and terms stay in the first-level cache. */
    GROUP_WIDTH = 256,
    /* The fewest rows in a band of columns: it keeps the partial sums far smaller than x. */
    MIN_BAND_ROWS = 64,
    /* Rows of up to half this many channels are too short for the loops, which then take several as one. */
    SHORT_ROW = 64,
    /* Rows of `width` float64 that a kernel may use for its own ends. */
    WORK_ROWS = 8
};

typedef struct {
    const wki_loops *loops;
    wki_stream x, grad, out;
    bool has_grad, has_out, is_dense;
    int64_t channels, count; /* count is of values a channel */
    int64_t rows, plane;     /* plane is 1 for columns */
    int64_t band_rows, bands, group_width, groups;
    int64_t width;           /* the channels, times the rows that the loops take as one */
    double *work[WORK_ROWS]; /* one allocation, which starts at work[0] and ends with the partials */
    double *partials;        /* [bands, 2, width] */
    const double *centers;
    wki_channel_terms terms;
} channel_pass;

/* `grad` and `out` may be NULL. On success the caller frees pass->work[0]. */
static wk_status begin_pass(channel_pass *pass, const wki_array *x, const wki_array *grad, const wki_array *out) {
    pass->loops = wki_loops_for[x->dtype];
    pass->channels = x->sizes[CHANNEL_DIM];
    pass->count = wki_array_numel(x) / wki_max(pass->channels, 1);

    wki_order order = {0};
    wki_order_by_stride(&order, x, WKI_ALL_DIMS);
    pass->plane = order.count > 0 && order.dims[0] > CHANNEL_DIM ? pass->count / wki_max(x->sizes[0], 1) : 1;
    pass->plane = pass->plane < MIN_PLANE ? 1 : pass->plane;
    unsigned plane_dims = pass->plane > 1 ? WKI_ALL_DIMS << (CHANNEL_DIM + 1) : 0;
    order.count = 0;
    wki_order_by_stride(&order, x, plane_dims);
    order.dims[order.count++] = CHANNEL_DIM;
    wki_order_by_stride(&order, x, ~plane_dims & ~(1U << CHANNEL_DIM));

    pass->has_grad = grad != NULL;
    pass->has_out = out != NULL;
    wki_stream_open(&pass->x, x, x, &order, pass->loops);
    if (grad) {
        wki_stream_open(&pass->grad, grad, x, &order, pass->loops);
    }
    if (out) {
        wki_stream_open(&pass->out, out, x, &order, pass->loops);
    }
    pass->is_dense = pass->x.is_dense && (!grad || pass->grad.is_dense) && (!out || pass->out.is_dense);

    pass->rows = pass->count / pass->plane;
    pass->group_width = pass->plane > 1 ? 1 : wki_max(1, wki_min(GROUP_WIDTH, pass->channels));
    pass->groups = wki_divide_up(pass->channels, pass->group_width);
    pass->band_rows = wki_max(pass->plane > 1 ? 1 : MIN_BAND_ROWS, WKI_CHUNK / (pass->group_width * pass->plane));
    pass->bands = wki_divide_up(pass->rows, pass->band_rows);

    pass->width = pass->channels;
    if (pass->plane == 1 && pass->channels <= SHORT_ROW / 2 && pass->rows >= WKI_BLOCK) {
        /* So many that they fill whole vectors. */
        pass->width *= wki_round_up(SHORT_ROW / pass->channels, WKI_ALIGNMENT / 8);
    }

    double *memory = wki_alloc_array((size_t)(WORK_ROWS + (out ? 0 : 2 * pass->bands)), (size_t)pass->width * 8);
    if (!memory) {
        return WK_ERROR_MEMORY;
    }
    for (int i = 0; i < WORK_ROWS; i++) {
        pass->work[i] = memory + i * pass->width;
    }
    pass->partials = memory + WORK_ROWS * pass->width;
    return WK_OK;
}

/* Sums or maps the part of a tile that starts at `position`. It is all in place, or fits the buffers. */
static void run_block(const channel_pass *pass, int64_t band, int64_t channel, int64_t position, wki_grid grid) {
    wki_buffer buffers[3];
    int64_t span = (grid.rows - 1) * grid.pitch + grid.columns;
    wki_channel_block block = {grid, pass->plane == 1, wki_stream_read(&pass->x, position, span, &buffers[0]),
                               pass->has_grad ? wki_stream_read(&pass->grad, position, span, &buffers[1]) : NULL};
    if (!pass->has_out) {
        double *sums = pass->partials + band * 2 * pass->width + channel;
        wki_batch_norm_loops_for(pass->loops->dtype)
            ->channel_sums(sums, sums + pass->width, &block, pass->centers + channel);
        return;
    }
    int64_t offset = channel * pass->loops->size;
    wki_channel_terms terms = {(const char *)pass->terms.center + offset, (const char *)pass->terms.scale + offset,
                               (const char *)pass->terms.shift + offset, (const char *)pass->terms.slope + offset,
                               pass->terms.negative_slope};
    void *out = wki_stream_target(&pass->out, position, span, &buffers[2]);
    wki_batch_norm_loops_for(pass->loops->dtype)->channel_map(out, &block, &terms);
    if (out == &buffers[2]) {
        wki_stream_write(&pass->out, position, span, out);
    }
}

/* The same for short rows, which are whole: as many as make long ones, and then the rest. */
static void run_folded(const channel_pass *pass, int64_t band, int64_t position, int64_t count) {
    int64_t rest = count % pass->width;
    if (count > rest) {
        run_block(pass, band, 0, position, (wki_grid){count / pass->width, pass->width, pass->width});
    }
    if (rest > 0) {
        run_block(pass, band, 0, position + count - rest, (wki_grid){1, rest, pass->width});
    }
}

/* Repeats a row's value for each channel to the full width. */
static void widen(const channel_pass *pass, double *row) {
    for (int64_t i = pass->channels; i < pass->width; i++) {
        row[i] = row[i - pass->channels];
    }
}

static void run_tiles(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const channel_pass *pass = context;
    int64_t pitch = pass->channels * pass->plane;
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t channel = tile / pass->bands * pass->group_width;
        int64_t band = tile % pass->bands;
        int64_t rows = wki_min(pass->band_rows, pass->rows - band * pass->band_rows);
        int64_t columns = wki_min(pass->group_width, pass->channels - channel) * pass->plane;
        int64_t corner = band * pass->band_rows * pitch + channel * pass->plane;
        int64_t row_step = pass->is_dense ? rows : (columns == pitch ? wki_max(1, WKI_BLOCK / pitch) : 1);
        int64_t column_step = pass->is_dense ? columns : WKI_BLOCK;
        for (int64_t row = 0; row < rows; row += row_step) {
            for (int64_t column = 0; column < columns; column += column_step) {
                wki_grid grid = {wki_min(row_step, rows - row), wki_min(column_step, columns - column), pitch};
                if (pass->width > pass->channels) {
                    run_folded(pass, band, corner + row * pitch, grid.rows * pitch);
                } else {
                    run_block(pass, band, channel, corner + row * pitch + column, grid);
                }
            }
        }
    }
}

static void run_pass(channel_pass *pass) {
    int64_t tiles = pass->groups * pass->bands;
    wki_parallel(tiles, wki_parts_for(tiles, (double)pass->count * (double)pass->channels), run_tiles, pass);
}

/* See wki_batch_norm_loops. `centers` is a row of `work`. */
static void sum_channels(channel_pass *pass, double *sums, double *products, double *centers) {
    size_t row_bytes = (size_t)pass->width * sizeof(double);
    memset(pass->partials, 0, (size_t)pass->bands * 2 * row_bytes);
    widen(pass, centers);
    pass->centers = centers;
    run_pass(pass);
    for (int64_t c = 0; c < pass->channels; c++) {
        sums[c] = products[c] = 0;
    }
    for (int64_t band = 0; band < pass->bands; band++) {
        for (int64_t first = 0; first < pass->width; first += pass->channels) {
            const double *partial = pass->partials + band * 2 * pass->width + first;
            for (int64_t c = 0; c < pass->channels; c++) {
                sums[c] += partial[c];
                products[c] += partial[pass->width + c];
            }
        }
    }
}

/* A [C] array as float64, in `values`; an absent one is all `fallback`. */
static double *load_channels(const channel_pass *pass, const wki_array *array, double fallback, double *values) {
    if (wki_array_present(array)) {
        wki_array_load(array, WK_F64, values);
    } else {
        wki_loops_for[WK_F64]->load(values, &fallback, WK_F64, 0, pass->channels);
    }
    return values;
}

static void move_running_average(const wki_array *running, const double *values, double scale, double momentum,
                                 double *average) {
    wki_array_load(running, WK_F64, average);
    for (int64_t c = 0; c < running->sizes[0]; c++) {
        average[c] = (1 - momentum) * average[c] + momentum * scale * values[c];
    }
    wki_array_store(running, WK_F64, average);
}

/* From the mean, which is in place, and the variance of `count` values a channel. `spare` is room for one more row. */
static void finish_stats(const wki_batch_norm_args *args, const double *variance, double count, double *spare) {
    for (int64_t c = 0; c < args->invstd.sizes[0]; c++) {
        spare[c] = variance[c] + args->eps;
    }
    wki_loops_for[WK_F64]->map[WKI_FORMULA_RSQRT](args->invstd.data, (const void *[]){spare}, 0, args->invstd.sizes[0]);
    if (count > 0 && wki_array_present(&args->running_mean)) {
        int64_t batches = wki_array_present(&args->batches) ? ++*(int64_t *)args->batches.data : 1;
        double momentum = args->cumulative ? 1 / (double)batches : args->momentum;
        move_running_average(&args->running_mean, args->mean.data, 1, momentum, spare);
        if (count > 1) {
            move_running_average(&args->running_var, variance, count / (count - 1), momentum, spare);
        }
    }
}

/* Sums of x and x^2 would cancel where the mean is far larger than the spread, so deviations from a first guess are
 * summed: the channel's first value. That is at most sqrt(count) deviations out, which costs a narrower dtype none of
 * its digits. float64 takes a second pass, from the mean itself. */
static void find_mean_and_variance(channel_pass *pass, const wki_array *x, double *mean, double *variance) {
    double *sums = pass->work[1];
    double *guess = pass->work[2];
    double share = 1 / (double)pass->count;
    wki_loops_for[WK_F64]->load(mean, x->data, x->dtype, x->strides[CHANNEL_DIM], pass->channels);
    for (int round = 0; round < (x->dtype == WK_F64 ? 2 : 1); round++) {
        for (int64_t c = 0; c < pass->channels; c++) {
            guess[c] = fabs(mean[c]) < INFINITY ? mean[c] : 0;
        }
        sum_channels(pass, sums, variance, guess);
        for (int64_t c = 0; c < pass->channels; c++) {
            double correction = sums[c] * share;
            double spread = variance[c] * share - correction * correction;
            mean[c] = guess[c] + correction;
            variance[c] = spread < 0 ? 0 : spread;
        }
    }
}

static wk_status batch_norm_stats(const wki_batch_norm_args *args) {
    channel_pass pass;
    if (begin_pass(&pass, &args->x, NULL, NULL) != WK_OK) {
        return WK_ERROR_MEMORY;
    }
    double *mean = args->mean.data;
    double *variance = pass.work[0];
    if (pass.count > 0) {
        find_mean_and_variance(&pass, &args->x, mean, variance);
    } else {
        for (int64_t c = 0; c < pass.channels; c++) {
            mean[c] = variance[c] = 0;
        }
    }
    finish_stats(args, variance, (double)pass.count, pass.work[1]);
    wki_free(pass.work[0]);
    return WK_OK;
}

static wk_status batch_norm_merge_stats(const wki_batch_norm_args *args, const wki_shard_stats *shards) {
    double *variance = wki_alloc_array((size_t)shards->channels, 2 * sizeof(double));
    if (!variance) {
        return WK_ERROR_MEMORY;
    }
    double total = wki_total_count(shards);
    for (int64_t c = 0; c < shards->channels; c++) {
        wki_moments whole = wki_merge_shards(shards, c, total, args->eps);
        ((double *)args->mean.data)[c] = whole.mean;
        variance[c] = whole.variance;
    }
    finish_stats(args, variance, total, variance + shards->channels);
    wki_free(variance);
    return WK_OK;
}

static wk_status batch_norm_backward_reduce(const wki_batch_norm_args *args) {
    channel_pass pass;
    if (begin_pass(&pass, &args->x, &args->grad, NULL) != WK_OK) {
        return WK_ERROR_MEMORY;
    }
    double *sum_dy_xmu = args->sum_dy_xmu.data;
    sum_channels(&pass, args->sum_dy.data, sum_dy_xmu, load_channels(&pass, &args->mean, 0, pass.work[0]));
    const double *invstd = load_channels(&pass, &args->invstd, 0, pass.work[1]);
    for (int64_t c = 0; c < pass.channels; c++) {
        ((double *)args->grad_weight.data)[c] = sum_dy_xmu[c] * invstd[c];
    }
    wki_free(pass.work[0]);
    return WK_OK;
}

/* The rows of `work` in the two kernels that map. The terms, in the compute type, take the second half. */
enum { MEAN, SCALE, SHIFT, SLOPE, TERMS };

/* Maps with the float64 terms in `work`. The center is the mean rounded to the compute type, which x - center cancels
 * exactly. What the rounding left over goes into the shift, by way of `factor`, which multiplies x - mean. */
static void map_channels(channel_pass *pass, const double *factor, double negative_slope) {
    double *const *work = pass->work;
    int64_t rounded = pass->loops->dtype == WK_F32 ? pass->channels : 0;
    for (int64_t c = 0; c < rounded; c++) {
        double left_over = work[MEAN][c] - (float)work[MEAN][c];
        double correction = left_over * factor[c];
        work[SHIFT][c] -= fabs(left_over) > 0 ? correction : 0;
    }
    for (int i = 0; i < (pass->has_grad ? TERMS : SLOPE); i++) {
        widen(pass, work[i]);
        pass->loops->load(work[TERMS + i], work[i], WK_F64, 1, pass->width);
    }
    pass->terms = (wki_channel_terms){work[TERMS + MEAN], work[TERMS + SCALE], work[TERMS + SHIFT], work[TERMS + SLOPE],
                                      negative_slope};
    run_pass(pass);
}

/* Loads the mean and the scale, invstd * weight, and returns invstd. */
static const double *load_normalisation(const channel_pass *pass, const wki_batch_norm_args *args) {
    load_channels(pass, &args->mean, 0, pass->work[MEAN]);
    const double *invstd = load_channels(pass, &args->invstd, 0, pass->work[TERMS]);
    double *scale = load_channels(pass, &args->weight, 1, pass->work[SCALE]);
    for (int64_t c = 0; c < pass->channels; c++) {
        scale[c] *= invstd[c];
    }
    return invstd;
}

static wk_status batch_norm_elemt(const wki_batch_norm_args *args) {
    channel_pass pass;
    if (begin_pass(&pass, &args->x, NULL, &args->out) != WK_OK) {
        return WK_ERROR_MEMORY;
    }
    load_normalisation(&pass, args);
    load_channels(&pass, &args->bias, 0, pass.work[SHIFT]);
    map_channels(&pass, pass.work[SCALE], args->negative_slope);
    wki_free(pass.work[0]);
    return WK_OK;
}

static wk_status batch_norm_backward_elemt(const wki_batch_norm_args *args) {
    channel_pass pass;
    if (begin_pass(&pass, &args->x, &args->grad, &args->out) != WK_OK) {
        return WK_ERROR_MEMORY;
    }
    double share = 1 / (wki_array_present(&args->count) ? *(const double *)args->count.data : (double)pass.count);
    const double *invstd = load_normalisation(&pass, args);
    double *shift = load_channels(&pass, &args->sum_dy, 0, pass.work[SHIFT]);
    double *slope = load_channels(&pass, &args->sum_dy_xmu, 0, pass.work[SLOPE]);
    for (int64_t c = 0; c < pass.channels; c++) {
        shift[c] *= -share;
        slope[c] = -slope[c] * share * invstd[c] * invstd[c];
    }
    map_channels(&pass, slope, 1);
    wki_free(pass.work[0]);
    return WK_OK;
}

static double value_or(const wki_array *vector, int64_t c, double fallback) {
    if (wki_array_present(vector)) {
        const char *element =
            (const char *)vector->data + c * vector->strides[0] * (int64_t)wk_dtype_size(vector->dtype);
        wki_loops_for[WK_F64]->load(&fallback, element, vector->dtype, 1, 1);
    }
    return fallback;
}

static wk_status batch_norm_check_reversible(const wki_batch_norm_args *args) {
    for (int64_t c = 0; c < args->x.sizes[CHANNEL_DIM]; c++) {
        if (fabs(value_or(&args->weight, c, 1)) <= WKI_LEAST_WEIGHT_TO_BIAS * fabs(value_or(&args->bias, c, 0))) {
            return wki_fail(WK_ERROR_AUTOGRAD, WKI_IRREVERSIBLE_CHANNEL, c);
        }
    }
    return WK_OK;
}

const wki_batch_norm_kernels wki_cpu_batch_norm = {
    .stats = batch_norm_stats,
    .elemt = batch_norm_elemt,
    .backward_reduce = batch_norm_backward_reduce,
    .backward_elemt = batch_norm_backward_elemt,
    .check_reversible = batch_norm_check_reversible,
    .merge_stats = batch_norm_merge_stats,
};
