/* Cutting a correlation into blocks and panels, and listing where their elements lie. */
#include "core/cpu/correlation.h"

#include <stdlib.h>
#include <string.h>

#include "core/cpu/kernels.h"
#include "core/runtime/allocator.h"

enum { BATCH, HEIGHT, WIDTH };

enum {
    /* A staged block shares a small second-level cache with what it is multiplied into. */
    STAGED_BYTES = 256 << 10,
    /* Blocks are halved down to this many pixels, so that there are enough for the threads. */
    MAX_BLOCK_PIXELS = 1024,
    /* But for the cache's sake no further than this, since each reads all the weights. */
    MIN_BLOCK_PIXELS = 64,
    /* How many times wider than high a block may be. Memory likes long rows, and squares share least with others. */
    MAX_ASPECT = 4
};

/* Along an axis, `count` outputs need all of the input that their taps span. With large strides or dilations that is
 * mostly gaps, and it takes less to stage each tap of each output. */
static int64_t span_of(const wki_correlation_axis *axis, int64_t count) {
    return (count - 1) * axis->stride + wki_max(axis->taps - 1, 0) * llabs(axis->dilation) + 1;
}

static bool stages_each_tap(const wki_correlation_axis *axis, int64_t count) {
    return (double)count * (double)axis->taps < (double)span_of(axis, count);
}

static int64_t staged_size(const wki_correlation_axis *axis, int64_t count) {
    return stages_each_tap(axis, count) ? count * axis->taps : span_of(axis, count);
}

/* The lowest input position that output 0 meets, counted from the one that its tap 0 meets. */
static int64_t lowest_tap(const wki_correlation_axis *axis) {
    return wki_min(0, wki_max(axis->taps - 1, 0) * axis->dilation);
}

static int64_t value_size(const wki_correlation *c) {
    return wki_loops_for[c->dtype]->size;
}

static double share_of_lanes(const wki_correlation *c, int64_t columns) {
    return (double)columns / (double)wki_round_up(columns, c->loops->lanes);
}

static void choose_panels(wki_correlation *c) {
    /* Across groups, each multiply-add loads a vector of its own, and the copies are slower. */
    const double relative_speed_across_groups = 0.6;
    int64_t columns = c->loops->panel_columns;
    c->across_groups = relative_speed_across_groups * share_of_lanes(c, c->groups) > share_of_lanes(c, c->out_channels);
    c->bundles = c->across_groups ? wki_divide_up(c->groups, columns) : c->groups;
    c->bundle_panels = c->across_groups ? c->out_channels : wki_divide_up(c->out_channels, columns);
    c->panels = c->bundles * c->bundle_panels;
    c->depth = c->in_channels * c->axes[HEIGHT].taps * c->axes[WIDTH].taps;

    /* Pixels that lie a power of two apart would compete for a few sets of the cache. */
    int64_t line = WKI_ALIGNMENT / value_size(c);
    c->pitch = c->in_channels * (c->across_groups ? columns : 1);
    c->pitch += c->pitch % (4 * line) == 0 ? line : 0;
}

static bool block_is_too_large(const wki_correlation *c) {
    int64_t pixels = c->block_sizes[BATCH] * c->block_sizes[HEIGHT] * c->block_sizes[WIDTH];
    double bytes = (double)(c->pitch * value_size(c));
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        bytes *= (double)staged_size(&c->axes[a], c->block_sizes[a]);
    }
    /* Where the weights are far larger, it is they that should be read only once. */
    double weight_bytes = (double)(c->bundle_panels * c->loops->panel_columns * value_size(c)) * (double)c->depth;
    return pixels > MAX_BLOCK_PIXELS || (pixels > MIN_BLOCK_PIXELS && bytes > STAGED_BYTES && bytes > weight_bytes / 4);
}

void wki_plan_correlation(wki_correlation *c) {
    c->loops = wki_convolution_loops_for(c->dtype);
    choose_panels(c);
    int64_t *sizes = c->block_sizes;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        sizes[a] = c->axes[a].out_size;
    }
    while (block_is_too_large(c)) {
        int a = sizes[BATCH] > 1 ? BATCH : sizes[HEIGHT] * MAX_ASPECT >= 2 * sizes[WIDTH] ? HEIGHT : WIDTH;
        sizes[a] = wki_divide_up(sizes[a], 2);
    }
    c->blocks = c->block_pixels = c->staged_pixels = 1;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        c->blocks *= wki_divide_up(c->axes[a].out_size, sizes[a]);
        c->block_pixels *= sizes[a];
        c->staged_pixels *= staged_size(&c->axes[a], sizes[a]);
    }
}

/* A table grows an axis at a time, from the innermost on: its `count` offsets are repeated for each position of the
 * next, from the last position down, so that the originals are the last to change. */
static void place_copy(int64_t *table, int64_t count, int64_t position, int64_t shift) {
    for (int64_t i = 0; i < count; i++) {
        table[position * count + i] = table[i] + shift;
    }
}

static int64_t repeat(int64_t *table, int64_t count, int64_t positions, int64_t first, int64_t step) {
    for (int64_t position = positions - 1; position >= 0; position--) {
        place_copy(table, count, position, first + position * step);
    }
    return count * positions;
}

/* The step along an axis of one position is never taken, and may be too large to scale. */
static int64_t scaled_step(int64_t positions, int64_t step, int64_t scale) {
    return positions > 1 ? step * scale : 0;
}

/* The depth is in the order of a row-major weight, so that the taps of a channel find their input in the cache. */
void wki_list_depth(const wki_correlation *c, int64_t *depth_offsets, int64_t *weight_offsets) {
    if (c->depth == 0) {
        return;
    }
    depth_offsets[0] = weight_offsets[0] = 0;
    int64_t count = 1;
    int64_t pitch = c->pitch;
    for (int a = WIDTH; a > BATCH; a--) {
        const wki_correlation_axis *axis = &c->axes[a];
        bool each_tap = stages_each_tap(axis, c->block_sizes[a]);
        repeat(depth_offsets, count, axis->taps, each_tap ? 0 : -lowest_tap(axis) * pitch,
               scaled_step(axis->taps, each_tap ? 1 : axis->dilation, pitch));
        count = repeat(weight_offsets, count, axis->taps, 0, axis->weight_step);
        pitch *= staged_size(axis, c->block_sizes[a]);
    }
    repeat(depth_offsets, count, c->in_channels, 0, c->across_groups ? c->loops->panel_columns : 1);
    repeat(weight_offsets, count, c->in_channels, 0, c->weight_in_step);
}

/* Extends the table of staged pixels along an axis, for the `size` outputs from `start` on. */
static int64_t repeat_input(int64_t *table, int64_t count, const wki_correlation_axis *axis, int64_t start,
                            int64_t size) {
    /* It stays negative with any real offset added, and one for each axis does not overflow. */
    const int64_t padding = INT64_MIN / 4;
    bool each_tap = stages_each_tap(axis, size);
    int64_t positions = staged_size(axis, size);
    for (int64_t i = positions - 1; i >= 0; i--) {
        int64_t position = axis->first + start * axis->stride;
        position += each_tap ? i / axis->taps * axis->stride + i % axis->taps * axis->dilation : lowest_tap(axis) + i;
        place_copy(table, count, i, position >= 0 && position < axis->in_size ? position * axis->in_step : padding);
    }
    return count * positions;
}

/* A block at the edge has fewer pixels, but is staged like the others, so that one table of the depth serves all. */
void wki_list_block(const wki_correlation *c, int64_t index, wki_staged_block *block) {
    int64_t places = c->blocks / wki_divide_up(c->axes[BATCH].out_size, c->block_sizes[BATCH]);
    block->first_image = index / places * c->block_sizes[BATCH];
    int64_t images = wki_min(c->block_sizes[BATCH], c->axes[BATCH].out_size - block->first_image);
    if (images == block->images && index % places == block->place) {
        return;
    }
    block->images = images;
    block->place = index %= places;
    wki_correlation_axis batch = c->axes[BATCH];
    batch.in_size = batch.out_size = images;

    block->pixel_offsets[0] = block->out_offsets[0] = block->in_offsets[0] = 0;
    block->pixels = 1;
    int64_t staged = 1;
    for (int a = WIDTH; a >= BATCH; a--) {
        const wki_correlation_axis *axis = a == BATCH ? &batch : &c->axes[a];
        int64_t size = c->block_sizes[a];
        int64_t blocks = wki_divide_up(axis->out_size, size);
        int64_t start = index % blocks * size;
        int64_t outputs = wki_min(size, axis->out_size - start);
        int64_t stride = stages_each_tap(axis, size) ? axis->taps : axis->stride;
        repeat(block->pixel_offsets, block->pixels, outputs, 0, scaled_step(outputs, stride, staged * c->pitch));
        block->pixels = repeat(block->out_offsets, block->pixels, outputs, start * axis->out_step, axis->out_step);
        staged = repeat_input(block->in_offsets, staged, axis, start, size);
        index /= blocks;
    }
}

/* Across groups, the columns are a bundle's groups at that channel. Otherwise they are that channel and those after. */
static wki_listed_rows columns_from(const wki_correlation *c, const wki_channels *array, int64_t bundle,
                                    int64_t channel, int64_t channels) {
    int64_t group = c->across_groups ? bundle * c->loops->panel_columns : bundle;
    int64_t offset = group * array->group_step + channel * array->channel_step;
    return (wki_listed_rows){.data = array->data + offset * (int64_t)wk_dtype_size(c->dtype),
                             .dtype = c->dtype,
                             .columns =
                                 c->across_groups ? wki_min(c->loops->panel_columns, c->groups - group) : channels,
                             .column_stride = c->across_groups ? array->group_step : array->channel_step};
}

void wki_stage_bundle(const wki_correlation *c, int64_t bundle, const wki_staged_block *block) {
    for (int64_t channel = 0; c->depth > 0 && channel < (c->across_groups ? c->in_channels : 1); channel++) {
        wki_listed_rows from = columns_from(c, &c->in, bundle, channel, c->in_channels);
        from.data += block->first_image * c->axes[BATCH].in_step * (int64_t)wk_dtype_size(c->dtype);
        from.offsets = block->in_offsets;
        from.rows = c->staged_pixels;
        if (channel == 0 && c->across_groups && from.columns % c->loops->lanes != 0) {
            memset(block->staged, 0, (size_t)(c->staged_pixels * c->pitch * value_size(c)));
        }
        c->loops->gather(block->staged + channel * c->loops->panel_columns * value_size(c), c->pitch, &from);
    }
}

wki_listed_rows wki_panel_rows(const wki_correlation *c, const wki_channels *array, int64_t panel,
                               const int64_t *offsets, int64_t rows) {
    int64_t channel = panel % c->bundle_panels * (c->across_groups ? 1 : c->loops->panel_columns);
    wki_listed_rows list = columns_from(c, array, panel / c->bundle_panels, channel,
                                        wki_min(c->loops->panel_columns, c->out_channels - channel));
    list.offsets = offsets;
    list.rows = rows;
    return list;
}

wki_listed_rows wki_output_rows(const wki_correlation *c, const wki_staged_block *block, int64_t panel) {
    wki_listed_rows list = wki_panel_rows(c, &c->out, panel, block->out_offsets, block->pixels);
    list.data += block->first_image * c->axes[BATCH].out_step * (int64_t)wk_dtype_size(c->dtype);
    return list;
}
