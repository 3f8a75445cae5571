/* Group and instance norm. Either direction takes three steps: sum each channel, turn a group's sums into terms for
 * its channels, and map x with those.
 *
 * A unit is whole groups that lie together in memory: one or a few, or with channels last all of a sample's.
 * Its points are cut into bands by size alone. Where there are units enough, a thread takes one through all three steps
 * while it is in the cache; otherwise the threads share the bands of each step. Both give the same bits. */
#include <math.h>
#include <string.h>

#include "core/cpu/batch_norm_loops.h"
#include "core/cpu/normalization.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

enum {
    /* The fewest points in a band: they keep its sums far smaller than x, and the runs of a channel long. */
    MIN_BAND_ROWS = 64,
    MIN_BAND_RUN = 1024,
    /* From this many units a thread, one more or less leaves little idle time. */
    UNITS_TO_BALANCE = 4,
    /* Values of which x, the gradient and the result fit the first-level cache. */
    SMALL_UNIT = 2048
};

enum { CENTER, SLOPE, SHIFT, WEIGHT, SCALE, TERMS };

typedef struct {
    const wki_norm_args *args;
    const double *weight, *bias; /* [channels] */
    bool by_column, is_backward, is_mapped;
    int rounds; /* of summing */
    int64_t value_size, group_channels, unit_groups, unit_channels, band_points, bands;
    /* The rest count the channels of all samples together. */
    double *centers;    /* [channels] */
    double *partials;   /* [units, bands, 2, unit_channels]: sums of products, and then plain sums */
    double *totals;     /* [samples, 2, channels], for the weight's gradient and the bias's */
    char *terms[TERMS]; /* [channels] of the compute type */
} group_pass;

/* One band of one unit. */
static wki_norm_tile tile_of(const group_pass *pass, int64_t unit, int64_t band) {
    const wki_norm_args *args = pass->args;
    int64_t point = band * pass->band_points;
    int64_t points = wki_min(pass->band_points, args->points - point);
    int64_t channel = unit * pass->unit_channels;
    int64_t offset = (channel * args->points + point * (pass->by_column ? args->channels : 1)) * pass->value_size;
    int64_t term = channel * pass->value_size;
    return (wki_norm_tile){.grid = pass->by_column ? (wki_grid){points, args->channels, args->channels}
                                                   : (wki_grid){pass->unit_channels, points, args->points},
                           .by_column = pass->by_column,
                           .x = (const char *)args->x.data + offset,
                           .grad = pass->is_backward ? (const char *)args->grad.data + offset : NULL,
                           .center = pass->terms[CENTER] + term,
                           .slope = pass->terms[SLOPE] + term,
                           .shift = pass->terms[SHIFT] + term,
                           .weight = pass->terms[WEIGHT] + term,
                           .scale = pass->terms[SCALE] + term,
                           .out = pass->is_mapped ? (char *)args->out.data + offset : NULL};
}

static void sum_tile(const group_pass *pass, int64_t unit, int64_t band) {
    wk_dtype dtype = pass->args->x.dtype;
    wki_norm_tile tile = tile_of(pass, unit, band);
    double *products = pass->partials + (unit * pass->bands + band) * 2 * pass->unit_channels;
    double *sums = products + pass->unit_channels;
    const double *centers = pass->centers + unit * pass->unit_channels;
    memset(products, 0, 2 * (size_t)pass->unit_channels * sizeof(double));
    if (pass->by_column) {
        wki_channel_block block = {.grid = tile.grid, .by_column = true, .x = tile.x, .grad = tile.grad};
        wki_batch_norm_loops_for(dtype)->channel_sums(sums, products, &block, centers);
        return;
    }
    /* Forward needs only a group's sums, so where its planes are whole they all count as its first channel. */
    int64_t joined = !pass->is_backward && pass->bands == 1 ? pass->group_channels : 1;
    tile.grid = (wki_grid){tile.grid.rows / joined, tile.grid.columns * joined, tile.grid.pitch * joined};
    wki_normalization_loops_for(dtype)->row_sums(sums, products, &tile, centers, joined);
}

static void map_tile(const group_pass *pass, int64_t unit, int64_t band) {
    wki_norm_tile tile = tile_of(pass, unit, band);
    wki_normalization_loops_for(pass->args->x.dtype)->map(&tile);
}

/* One group of one sample. */
typedef struct {
    int64_t index;                 /* among the statistics */
    int64_t first, channel;        /* its first channel, among all samples' and among its own sample's */
    const double *products, *sums; /* of its channels */
} group;

/* Returns the value as the compute type holds it. */
static double set_term(const group_pass *pass, int term, int64_t channel, double value) {
    if (pass->value_size == sizeof(float)) {
        return ((float *)pass->terms[term])[channel] = (float)value;
    }
    return ((double *)pass->terms[term])[channel] = value;
}

/* The terms for (x - mean) * slope + shift. What rounding the mean leaves over goes into the shift. */
static void set_terms(const group_pass *pass, int64_t channel, double mean, double slope, double shift) {
    double left_over = mean - set_term(pass, CENTER, channel, mean);
    set_term(pass, SLOPE, channel, slope);
    set_term(pass, SHIFT, channel, shift - left_over * slope);
}

static void settle_forward(const group_pass *pass, const group *g, double share) {
    double sum = 0;
    double square = 0;
    for (int64_t c = 0; c < pass->group_channels; c++) {
        sum += g->sums[c];
        square += g->products[c];
    }
    double mean = pass->centers[g->first];
    double invstd = 1 / sqrt(wki_norm_correct(&mean, sum * share, square * share) + pass->args->eps);
    ((double *)pass->args->mean.data)[g->index] = mean;
    ((double *)pass->args->invstd.data)[g->index] = invstd;
    for (int64_t c = 0; c < pass->group_channels; c++) {
        pass->centers[g->first + c] = mean;
        set_terms(pass, g->first + c, mean, invstd * pass->weight[g->channel + c], pass->bias[g->channel + c]);
    }
}

/* With g = grad * weight: dx = (g - mean(g) - xhat * mean(g * xhat)) * invstd. That last factor stays
 * apart, since the square of invstd can leave the range of float32. */
static void settle_backward(const group_pass *pass, const group *g, double share) {
    double invstd = ((const double *)pass->args->invstd.data)[g->index];
    const double *weight = pass->weight + g->channel;
    double *totals = pass->totals + 2 * g->first - g->channel;
    double sum = 0;
    double product = 0;
    for (int64_t c = 0; c < pass->group_channels; c++) {
        totals[c] = g->products[c] * invstd;
        totals[pass->args->channels + c] = g->sums[c];
        sum += weight[c] * g->sums[c];
        product += weight[c] * totals[c];
    }
    for (int64_t c = 0; c < pass->group_channels; c++) {
        set_terms(pass, g->first + c, pass->centers[g->first], -product * share * invstd, -sum * share);
        set_term(pass, WEIGHT, g->first + c, weight[c]);
        set_term(pass, SCALE, g->first + c, invstd);
    }
}

static void settle_unit(const group_pass *pass, int64_t unit) {
    int64_t width = 2 * pass->unit_channels;
    double *partials = pass->partials + unit * pass->bands * width;
    for (int64_t band = 1; band < pass->bands; band++) {
        for (int64_t i = 0; i < width; i++) {
            partials[i] += partials[band * width + i];
        }
    }
    double share = 1 / ((double)pass->group_channels * (double)pass->args->points);
    int64_t first = unit * pass->unit_channels;
    int64_t channel = first % pass->args->channels;
    int64_t index = unit * pass->unit_groups;
    for (int64_t c = 0; c < pass->unit_channels; c += pass->group_channels) {
        group g = {index++, first + c, channel + c, partials + c, partials + pass->unit_channels + c};
        (pass->is_backward ? settle_backward : settle_forward)(pass, &g, share);
    }
}

/* Deviations are taken from the mean where it is known, and else from the group's first value. */
static void centre_unit(const group_pass *pass, int64_t unit) {
    const wki_norm_args *args = pass->args;
    int64_t first = unit * pass->unit_channels;
    int64_t index = unit * pass->unit_groups;
    for (int64_t c = 0; c < pass->unit_channels; c += pass->group_channels, index++) {
        int64_t at = first * args->points + c * (pass->by_column ? 1 : args->points);
        double center = pass->is_backward         ? ((const double *)args->mean.data)[index]
                        : args->x.dtype == WK_F32 ? ((const float *)args->x.data)[at]
                                                  : ((const double *)args->x.data)[at];
        for (int64_t i = 0; i < pass->group_channels; i++) {
            pass->centers[first + c + i] = center;
        }
    }
}

static void run_units(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const group_pass *pass = context;
    for (int64_t unit = begin; unit < end; unit++) {
        centre_unit(pass, unit);
        for (int round = 0; round < pass->rounds; round++) {
            for (int64_t band = 0; band < pass->bands; band++) {
                sum_tile(pass, unit, band);
            }
            settle_unit(pass, unit);
        }
        for (int64_t band = 0; pass->is_mapped && band < pass->bands; band++) {
            map_tile(pass, unit, band);
        }
    }
}

typedef struct {
    const group_pass *pass;
    void (*run)(const group_pass *pass, int64_t unit, int64_t band);
} tile_step;

static void run_tiles(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const tile_step *step = context;
    for (int64_t tile = begin; tile < end; tile++) {
        step->run(step->pass, tile / step->pass->bands, tile % step->pass->bands);
    }
}

static void run_pass(group_pass *pass, int64_t units) {
    int64_t tiles = units * pass->bands;
    int parts = wki_parts_for(tiles, (double)wki_array_numel(&pass->args->x));
    if (units % parts == 0 || units / parts >= UNITS_TO_BALANCE) {
        wki_parallel(units, parts, run_units, pass);
        return;
    }
    for (int64_t unit = 0; unit < units; unit++) {
        centre_unit(pass, unit);
    }
    for (int round = 0; round < pass->rounds; round++) {
        wki_parallel(tiles, parts, run_tiles, &(tile_step){pass, sum_tile});
        for (int64_t unit = 0; unit < units; unit++) {
            settle_unit(pass, unit);
        }
    }
    if (pass->is_mapped) {
        wki_parallel(tiles, parts, run_tiles, &(tile_step){pass, map_tile});
    }
}

/* `means` and `variances` are room for a value a channel. */
static void move_running_statistics(const wki_norm_args *args, double *means, double *variances) {
    wki_array_load(&args->running_mean, WK_F64, means);
    wki_array_load(&args->running_var, WK_F64, variances);
    double step = args->momentum / (double)args->samples;
    double unbiased = (double)args->points / (double)(args->points - 1);
    for (int64_t c = 0; c < args->channels; c++) {
        double mean_sum = 0;
        double variance_sum = 0;
        for (int64_t i = c; i < args->samples * args->channels; i += args->channels) {
            double invstd = ((const double *)args->invstd.data)[i];
            double variance = 1 / (invstd * invstd) - args->eps;
            mean_sum += ((const double *)args->mean.data)[i];
            variance_sum += variance < 0 ? 0 : variance;
        }
        means[c] = (1 - args->momentum) * means[c] + step * mean_sum;
        variances[c] = (1 - args->momentum) * variances[c] + step * unbiased * variance_sum;
    }
    wki_array_store(&args->running_mean, WK_F64, means);
    wki_array_store(&args->running_var, WK_F64, variances);
}

static const double *load_parameter(const wki_norm_args *args, const wki_array *array, double fallback,
                                    double *values) {
    bool is_present = wki_array_present(array);
    wki_loops_for[WK_F64]->load(values, is_present ? array->data : &fallback, is_present ? array->dtype : WK_F64,
                                is_present, args->channels);
    return values;
}

/* Small groups go together, so that a unit is worth its steps' overhead. */
static int64_t groups_in_unit(int64_t groups, int64_t group_values) {
    int64_t count = wki_max(1, wki_min(groups, SMALL_UNIT / group_values));
    while (groups % count != 0) {
        count--;
    }
    return count;
}

wk_status wki_cpu_group_norm(const void *arguments) {
    const wki_norm_args *args = arguments;
    group_pass pass = {.args = args,
                       .by_column = args->channels_last || args->points == 1,
                       .is_backward = wki_array_present(&args->grad),
                       .is_mapped = wki_array_present(&args->out),
                       .value_size = wki_loops_for[args->x.dtype]->size,
                       .group_channels = args->channels / args->groups};
    pass.rounds = pass.is_backward ? 1 : wki_norm_rounds((size_t)pass.value_size);
    pass.unit_groups = pass.by_column ? args->groups : groups_in_unit(args->groups, pass.group_channels * args->points);
    pass.unit_channels = pass.unit_groups * pass.group_channels;
    pass.band_points = wki_max(pass.by_column ? MIN_BAND_ROWS : MIN_BAND_RUN, WKI_CHUNK / pass.unit_channels);
    pass.bands = wki_divide_up(args->points, pass.band_points);

    int64_t all_channels = args->samples * args->channels;
    int64_t doubles = 2 * args->channels + (1 + 2 + TERMS + 2 * pass.bands) * all_channels;
    double *memory = wki_alloc_array((size_t)doubles, sizeof(double));
    if (!memory) {
        return WK_ERROR_MEMORY;
    }
    pass.weight = load_parameter(args, &args->weight, 1, memory);
    pass.bias = load_parameter(args, &args->bias, 0, memory + args->channels);
    pass.centers = memory + 2 * args->channels;
    pass.totals = pass.centers + all_channels;
    for (int term = 0; term < TERMS; term++) {
        pass.terms[term] = (char *)(pass.totals + (2 + term) * all_channels);
    }
    pass.partials = pass.totals + (2 + TERMS) * all_channels;

    run_pass(&pass, all_channels / pass.unit_channels);
    if (wki_array_present(&args->running_mean)) {
        move_running_statistics(args, memory, memory + args->channels);
    }
    wk_status status = wki_cpu_sum_affine_gradients(args, pass.totals, WK_F64, args->samples, 2 * args->channels);
    wki_free(memory);
    return status;
}
