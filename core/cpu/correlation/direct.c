/* The direct method, which takes any correlation.
 *
 * A block of the input is staged as it is, with its padding, channels last and in the compute type. There element
 * (i, k) of the patches lies at pixel_offsets[i] + depth_offsets[k], and the weights' gradient is the same product with
 * those two tables exchanged. */
#include <math.h>
#include <stdlib.h>

#include "core/cpu/correlation/pass.h"
#include "core/runtime/allocator.h"

enum {
    /* A block's input and output share a small second-level cache with the weights and the next block's. */
    BLOCK_BYTES = 128 << 10,
    /* Blocks are halved down to this many pixels, so that there are enough for the threads. */
    MAX_BLOCK_PIXELS = 1024,
    /* But for the cache's sake no further than this. */
    MIN_BLOCK_PIXELS = 64,
    /* How many times wider than high a block may be. Memory likes long rows, and squares share least with others. */
    MAX_ASPECT = 4,
    /* Adding up the lanes of a vector and storing the sum takes about as long as this many multiply-adds. */
    ADD_UP_COST = 20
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

/* Planning */

static double share_of_lanes(const wki_pass *p, int64_t columns) {
    return (double)columns / (double)wki_round_up(columns, p->loops->lanes);
}

static void choose_panels(wki_pass *p) {
    /* Unless they run across the outputs, each multiply-add loads a vector of its own, and the copies are slower. */
    const double relative_speed_across_groups = 0.6;
    const double relative_speed_across_inputs = 0.5;
    const wki_correlation *c = &p->c;
    const int64_t lanes = p->loops->lanes;
    const int64_t widest = p->loops->panel_columns;
    double across_outputs = share_of_lanes(p, c->out_channels);
    double across_groups = relative_speed_across_groups * share_of_lanes(p, c->groups);
    double terms = (double)(c->in_channels * c->axes[WKI_HEIGHT].taps * c->axes[WKI_WIDTH].taps) / (double)lanes;
    double across_inputs =
        c->in_channels % lanes == 0 ? terms / (terms / relative_speed_across_inputs + ADD_UP_COST) : 0;
    if (across_inputs > fmax(across_outputs, across_groups)) {
        wki_plan_panels(p, WKI_ACROSS_INPUTS, c->in_channels % widest == 0 ? widest : lanes);
    } else if (across_groups > across_outputs) {
        wki_plan_panels(p, WKI_ACROSS_GROUPS, c->groups > lanes ? widest : lanes);
    } else {
        wki_plan_panels(p, WKI_ACROSS_OUTPUTS, c->out_channels > lanes ? widest : lanes);
    }
}

static bool block_is_too_large(const wki_pass *p) {
    int64_t pixels = p->block_sizes[WKI_BATCH] * p->block_sizes[WKI_HEIGHT] * p->block_sizes[WKI_WIDTH];
    double staged = (double)p->pitch;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        staged *= (double)staged_size(&p->c.axes[a], p->block_sizes[a]);
    }
    double columns = (double)(p->bundle_panels * p->columns);
    double values = staged + (double)pixels * columns;
    /* Each block reads all the weights, so where those are large it should be larger still. */
    double limit = fmax(BLOCK_BYTES / (double)p->value_size, 2 * columns * (double)p->depth);
    return pixels > MAX_BLOCK_PIXELS || (pixels > MIN_BLOCK_PIXELS && values > limit);
}

static void choose_blocks(wki_pass *p) {
    const wki_correlation_axis *axes = p->c.axes;
    int64_t *sizes = p->block_sizes;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        sizes[a] = axes[a].out_size;
    }
    while (block_is_too_large(p)) {
        bool is_wide = sizes[WKI_HEIGHT] * MAX_ASPECT < 2 * sizes[WKI_WIDTH];
        int a = sizes[WKI_BATCH] > 1 ? WKI_BATCH : is_wide ? WKI_WIDTH : WKI_HEIGHT;
        sizes[a] = wki_divide_up(sizes[a], 2);
    }
    p->blocks = p->block_pixels = p->staged_pixels = 1;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        p->blocks *= wki_divide_up(axes[a].out_size, sizes[a]);
        p->block_pixels *= sizes[a];
        p->staged_pixels *= staged_size(&axes[a], sizes[a]);
    }
}

static bool plan(wki_pass *p) {
    choose_panels(p);
    /* Pixels that lie a power of two apart would compete for a few sets of the cache. */
    int64_t line = WKI_ALIGNMENT / p->value_size;
    p->pitch = p->c.in_channels * (p->lanes == WKI_ACROSS_GROUPS ? p->columns : 1);
    p->pitch += p->pitch % (4 * line) == 0 ? line : 0;
    choose_blocks(p);
    p->offset_count = 2 * p->block_pixels + p->staged_pixels + 1;
    p->staged_values = p->staged_pixels * p->pitch + p->loops->lanes;
    p->product_rows = p->block_pixels;
    return true;
}

/* Tables of offsets */

/* For each pixel of a block, its place among the staged values and in the output, and for each staged pixel its place
 * in the input. Those into the arrays start at the block's first image. */
static int64_t *pixel_offsets(const wki_workspace *w) {
    return w->offsets;
}

static int64_t *out_offsets(const wki_pass *p, const wki_workspace *w) {
    return w->offsets + p->block_pixels;
}

static int64_t *in_offsets(const wki_pass *p, const wki_workspace *w) {
    return w->offsets + 2 * p->block_pixels;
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

/* The taps of a channel come together, as in the weights, and so find their input in the cache. */
static void list_depth(const wki_pass *p) {
    if (p->depth == 0) {
        return;
    }
    p->depth_offsets[0] = 0;
    int64_t count = 1;
    int64_t pitch = p->pitch;
    for (int a = WKI_WIDTH; a > WKI_BATCH; a--) {
        const wki_correlation_axis *axis = &p->c.axes[a];
        bool each_tap = stages_each_tap(axis, p->block_sizes[a]);
        count = repeat(p->depth_offsets, count, axis->taps, each_tap ? 0 : -lowest_tap(axis) * pitch,
                       scaled_step(axis->taps, each_tap ? 1 : axis->dilation, pitch));
        pitch *= staged_size(axis, p->block_sizes[a]);
    }
    repeat(p->depth_offsets, count, p->depth / count, 0, p->lanes == WKI_ACROSS_OUTPUTS ? 1 : p->columns);
}

/* Extends the table of staged pixels along an axis, for the `size` outputs from `start` on. */
static int64_t repeat_input(int64_t *table, int64_t count, const wki_correlation_axis *axis, int64_t start,
                            int64_t size) {
    bool each_tap = stages_each_tap(axis, size);
    int64_t positions = staged_size(axis, size);
    for (int64_t i = positions - 1; i >= 0; i--) {
        int64_t position = axis->first + start * axis->stride;
        position += each_tap ? i / axis->taps * axis->stride + i % axis->taps * axis->dilation : lowest_tap(axis) + i;
        place_copy(table, count, i, position >= 0 && position < axis->in_size ? position * axis->in_step : WKI_PADDING);
    }
    return count * positions;
}

/* The blocks that share their images. */
static int64_t places_of(const wki_pass *p) {
    return p->blocks / wki_divide_up(p->c.axes[WKI_BATCH].out_size, p->block_sizes[WKI_BATCH]);
}

static int64_t first_image(const wki_pass *p, int64_t block) {
    return block / places_of(p) * p->block_sizes[WKI_BATCH];
}

static int64_t images_in(const wki_pass *p, int64_t block) {
    return wki_min(p->block_sizes[WKI_BATCH], p->c.axes[WKI_BATCH].out_size - first_image(p, block));
}

/* A block at the edge has fewer pixels, but is staged like the others, so that one table of the depth serves all. */
static void list_block(const wki_pass *p, wki_workspace *w) {
    int64_t place = w->block % places_of(p);
    wki_correlation_axis batch = p->c.axes[WKI_BATCH];
    batch.in_size = batch.out_size = images_in(p, w->block);
    if (w->staged_block >= 0 && w->staged_block % places_of(p) == place &&
        images_in(p, w->staged_block) == batch.out_size) {
        return;
    }
    pixel_offsets(w)[0] = out_offsets(p, w)[0] = in_offsets(p, w)[0] = 0;
    w->pixels = 1;
    int64_t staged = 1;
    for (int a = WKI_WIDTH; a >= WKI_BATCH; a--) {
        const wki_correlation_axis *axis = a == WKI_BATCH ? &batch : &p->c.axes[a];
        int64_t size = p->block_sizes[a];
        int64_t blocks = wki_divide_up(axis->out_size, size);
        int64_t start = place % blocks * size;
        int64_t outputs = wki_min(size, axis->out_size - start);
        int64_t stride = stages_each_tap(axis, size) ? axis->taps : axis->stride;
        repeat(pixel_offsets(w), w->pixels, outputs, 0, scaled_step(outputs, stride, staged * p->pitch));
        w->pixels = repeat(out_offsets(p, w), w->pixels, outputs, start * axis->out_step, axis->out_step);
        staged = repeat_input(in_offsets(p, w), staged, axis, start, size);
        place /= blocks;
    }
}

/* Products */

static void stage(const wki_pass *p, wki_workspace *w, int64_t bundle) {
    const wki_correlation *c = &p->c;
    const int64_t element_size = (int64_t)wk_dtype_size(c->dtype);
    list_block(p, w);
    if (p->depth == 0) {
        return;
    }
    wki_listed_rows from = wki_panel_channels(p, &c->in, bundle * p->bundle_panels);
    from.data += first_image(p, w->block) * c->axes[WKI_BATCH].in_step * element_size;
    from.offsets = in_offsets(p, w);
    from.rows = p->staged_pixels;
    if (p->lanes != WKI_ACROSS_GROUPS) {
        from.columns = c->in_channels;
        from.column_stride = c->in.channel_step;
        p->loops->gather(w->staged, p->pitch, &from);
        return;
    }
    for (int64_t channel = 0; channel < c->in_channels; channel++, from.data += c->in.channel_step * element_size) {
        p->loops->gather(w->staged + channel * p->columns * p->value_size, p->pitch, &from);
    }
}

static wki_listed_rows output_rows(const wki_pass *p, const wki_workspace *w, int64_t panel) {
    wki_listed_rows list = wki_panel_channels(p, &p->c.out, panel);
    list.data += first_image(p, w->block) * p->c.axes[WKI_BATCH].out_step * (int64_t)wk_dtype_size(p->c.dtype);
    list.offsets = out_offsets(p, w);
    list.rows = w->pixels;
    return list;
}

static void fill_output(const wki_pass *p, wki_workspace *w, int64_t panel, const char *packed) {
    wki_listed_rows out = output_rows(p, w, panel);
    int64_t pitch = wki_panel_pitch(p, panel);
    bool in_place = p->c.dtype != WK_BF16 && out.column_stride == 1 && p->lanes != WKI_ACROSS_INPUTS;
    p->loops->multiply(&(wki_listed_product){.out = in_place ? out.data : w->products,
                                             .out_rows = in_place ? out.offsets : NULL,
                                             .start = w->start,
                                             .a = w->staged,
                                             .a_rows = pixel_offsets(w),
                                             .a_steps = p->depth_offsets,
                                             .a_has_columns = p->lanes != WKI_ACROSS_OUTPUTS,
                                             .b = packed,
                                             .rows = out.rows,
                                             .steps = p->depth,
                                             .columns = in_place ? out.columns : pitch,
                                             .ahead = &w->ahead});
    if (p->lanes == WKI_ACROSS_INPUTS) {
        p->loops->add_up_rows(w->products, (wki_grid){out.rows, pitch, pitch});
        pitch = 1;
    }
    if (!in_place) {
        p->loops->scatter(&out, w->products, pitch);
    }
}

/* The cache lines of a staged block that the taps of one channel touch, for each output pixel. */
static double lines_per_pixel(const wki_pass *p) {
    double lines = fmin(1, (double)(p->pitch * p->value_size) / WKI_ALIGNMENT);
    return lines * (double)p->staged_pixels / (double)p->block_pixels;
}

static void add_to_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed, bool is_first) {
    wki_listed_rows out = output_rows(p, w, panel);
    int64_t pitch = wki_panel_pitch(p, panel);
    if (p->lanes == WKI_ACROSS_INPUTS) {
        out.columns = pitch;
        out.column_stride = 0;
    }
    p->loops->gather(w->products, pitch, &out);
    p->loops->multiply(&(wki_listed_product){.out = packed,
                                             .start = is_first ? w->start : NULL,
                                             .a = w->staged,
                                             .a_rows = p->depth_offsets,
                                             .a_steps = pixel_offsets(w),
                                             .a_has_columns = p->lanes != WKI_ACROSS_OUTPUTS,
                                             .b = w->products,
                                             .rows = p->depth,
                                             .steps = w->pixels,
                                             .lines_per_step = lines_per_pixel(p),
                                             .columns = pitch,
                                             .ahead = &w->ahead});
}

const wki_correlation_method wki_direct_method = {.plan = plan,
                                                  .list_depth = list_depth,
                                                  .stage = stage,
                                                  .move_weights = wki_move_plain_weights,
                                                  .fill_output = fill_output,
                                                  .add_to_weights = add_to_weights};
