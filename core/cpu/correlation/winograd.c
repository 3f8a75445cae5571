/* Winograd's method for 3 x 3 taps of stride 1, in float32 with the channels last.
 *
 * It makes a tile of 2 x 2 outputs with 16 multiplications where the direct method takes 36 (loops/winograd.c). Larger
 * tiles would save more, but lose digits; this one's transforms only add, subtract and halve.
 *
 * Their differences would turn an infinity into NaN, and their sums can overflow sooner. But no value that is not
 * finite can become finite again, so a finite result met none, and any other is found afresh by the direct method. */
#include <stdlib.h>

#include "core/cpu/correlation/pass.h"
#include "core/cpu/winograd_loops.h"
#include "core/runtime/allocator.h"

enum {
    TAPS = WKI_TILE_TAPS * WKI_TILE_TAPS,
    TILE_PIXELS = WKI_TILE_OUTPUTS * WKI_TILE_OUTPUTS,
    LINE = WKI_ALIGNMENT / sizeof(float),
    /* In multiply-adds: transforming a vector of inputs or outputs for one plane, and one of weights for all. */
    PLANE_COST = 4,
    WEIGHT_COST = 64,
    /* Tiles in a block: few, so that it stays in a near cache. But each block reads and writes all the sums for the
     * weights' gradient, and so takes more where those outgrow a small second-level cache. */
    FEW_TILES = 2 * WKI_SQUARE,
    MANY_TILES = 4 * WKI_SQUARE,
    CACHED_SUM_BYTES = 256 << 10
};

static const wki_winograd_loops *loops(void) {
    return wki_winograd_loops_for(WK_F32);
}

static int64_t tiles_along(const wki_correlation_axis *axis) {
    return wki_divide_up(axis->out_size, WKI_TILE_OUTPUTS);
}

static int64_t all_tiles(const wki_correlation *c) {
    return c->axes[WKI_BATCH].out_size * tiles_along(&c->axes[WKI_HEIGHT]) * tiles_along(&c->axes[WKI_WIDTH]);
}

/* A dilation of -1, which the input's gradient has, only flips the taps. */
static bool fits(const wki_correlation *c) {
    const wki_correlation_axis *height = &c->axes[WKI_HEIGHT];
    const wki_correlation_axis *width = &c->axes[WKI_WIDTH];
    return c->dtype == WK_F32 && c->in.channel_step == 1 && c->out.channel_step == 1 && height->taps == WKI_TILE_TAPS &&
           width->taps == WKI_TILE_TAPS && height->stride == 1 && width->stride == 1 &&
           height->dilation == width->dilation && llabs(width->dilation) == 1;
}

/* Counts multiply-adds of vectors. With few output channels the direct method fills its vectors in other ways. */
static bool pays(const wki_correlation *c, int64_t lanes) {
    double pixels = 1;
    for (int a = 0; a < WKI_CORRELATION_AXES; a++) {
        pixels *= (double)c->axes[a].out_size;
    }
    double in_vectors = (double)wki_round_up(c->in_channels, WKI_SQUARE) / (double)lanes;
    double out_vectors = (double)wki_divide_up(c->out_channels, lanes);
    double weights = (double)c->in_channels * out_vectors;
    double own = (double)all_tiles(c) * WKI_PLANES * (weights + PLANE_COST * (in_vectors + out_vectors));
    return 2 * c->out_channels >= lanes && own + WEIGHT_COST * weights < pixels * TAPS * weights;
}

static int64_t block_tiles(const wki_pass *p) {
    return p->block_pixels / TILE_PIXELS;
}

/* The extra line keeps the planes from competing for the same sets of the cache. */
static int64_t in_plane(const wki_pass *p) {
    return block_tiles(p) * wki_round_up(p->c.in_channels, WKI_SQUARE) + LINE;
}

static int64_t out_plane(const wki_pass *p) {
    return block_tiles(p) * p->columns + LINE;
}

static bool plan(wki_pass *p) {
    const wki_correlation *c = &p->c;
    const int64_t lanes = p->loops->lanes;
    if (!fits(c) || !pays(c, lanes)) {
        return false;
    }
    wki_plan_panels(p, WKI_ACROSS_OUTPUTS, c->out_channels > lanes ? 2 * lanes : lanes);
    p->packed_rows = WKI_PLANES * wki_round_up(c->in_channels, WKI_SQUARE);
    int64_t weight_bytes = p->panels * p->packed_rows * p->columns * p->value_size;
    int64_t tiles = c->fills_weights && weight_bytes > CACHED_SUM_BYTES ? MANY_TILES : FEW_TILES;
    /* Where the weights are the larger, it is they that should be transformed and used at once. */
    if (all_tiles(c) <= wki_max(tiles, c->out_channels)) {
        tiles = wki_round_up(all_tiles(c), WKI_SQUARE);
    }
    p->blocks = wki_divide_up(all_tiles(c), tiles);
    p->block_pixels = tiles * TILE_PIXELS;
    p->multiply_adds = (double)(c->in_channels * WKI_PLANES) / TILE_PIXELS;
    int64_t sides = tiles_along(&c->axes[WKI_HEIGHT]) + tiles_along(&c->axes[WKI_WIDTH]);
    p->offset_count =
        (tiles * (int64_t)sizeof(wki_tile) + sides * (int64_t)sizeof(wki_tile_side)) / (int64_t)sizeof(int64_t);
    p->staged_values = WKI_PLANES * in_plane(p);
    p->product_rows = wki_divide_up(WKI_PLANES * out_plane(p), p->columns);
    return true;
}

static int64_t offset_of(int64_t position, int64_t size, int64_t step) {
    return position >= 0 && position < size ? position * step : WKI_PADDING;
}

/* Returns the end of the list. */
static wki_tile_side *list_sides(wki_tile_side *side, const wki_correlation_axis *axis) {
    const int64_t first = axis->first + (axis->dilation < 0 ? 1 - WKI_TILE_TAPS : 0);
    for (int64_t output = 0; output < axis->out_size; output += WKI_TILE_OUTPUTS, side++) {
        for (int i = 0; i < WKI_TILE_INPUTS; i++) {
            side->in[i] = offset_of(first + output + i, axis->in_size, axis->in_step);
        }
        for (int i = 0; i < WKI_TILE_OUTPUTS; i++) {
            side->out[i] = offset_of(output + i, axis->out_size, axis->out_step);
        }
    }
    return side;
}

/* A workspace's offsets are the tiles of a block, and then the sides of all tiles, along the height and the width. */
static void list_block(const wki_pass *p, wki_workspace *w) {
    static const wki_tile_side outside = {{WKI_PADDING, WKI_PADDING, WKI_PADDING, WKI_PADDING},
                                          {WKI_PADDING, WKI_PADDING}};
    const wki_correlation_axis batch = p->c.axes[WKI_BATCH];
    const int64_t height = tiles_along(&p->c.axes[WKI_HEIGHT]);
    const int64_t width = tiles_along(&p->c.axes[WKI_WIDTH]);
    wki_tile *tile = (wki_tile *)w->offsets;
    wki_tile *end = tile + block_tiles(p);
    wki_tile_side *sides = (wki_tile_side *)end;
    if (w->staged_block < 0) {
        list_sides(list_sides(sides, &p->c.axes[WKI_HEIGHT]), &p->c.axes[WKI_WIDTH]);
    }
    const int64_t first = w->block * block_tiles(p);
    int64_t column = first % width;
    int64_t row = first / width % height;
    for (int64_t image = first / width / height; image < batch.out_size && tile < end; image++, row = 0) {
        for (; row < height && tile < end; row++, column = 0) {
            for (; column < width && tile < end; column++) {
                *tile++ =
                    (wki_tile){image * batch.in_step, image * batch.out_step, &sides[row], &sides[height + column]};
            }
        }
    }
    while (tile < end) {
        *tile++ = (wki_tile){0, 0, &outside, &outside};
    }
}

static wki_tile_block block_of(const wki_pass *p, wki_workspace *w, int64_t columns, const char *packed) {
    return (wki_tile_block){.tiles = (const wki_tile *)w->offsets,
                            .count = wki_min(block_tiles(p), all_tiles(&p->c) - w->block * block_tiles(p)),
                            .channels = p->c.in_channels,
                            .columns = columns,
                            .inputs = (float *)w->staged,
                            .outputs = (float *)w->products,
                            .weights = (float *)packed,
                            .in_plane = in_plane(p),
                            .out_plane = out_plane(p),
                            .ahead = &w->ahead};
}

static void stage(const wki_pass *p, wki_workspace *w, int64_t bundle) {
    if (w->staged_block != w->block) {
        list_block(p, w);
    }
    wki_tile_block block = block_of(p, w, 0, NULL);
    loops()->transform_input(&block, (const float *)p->c.in.data + bundle * p->c.in.group_step);
}

/* The taps of a square's channels pass through the room for products, which is larger. */
static void move_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed) {
    wki_listed_rows taps = wki_panel_weights(p, panel);
    wki_tile_block block = block_of(p, w, taps.columns, packed);
    for (int64_t first = 0; first < block.channels; first += WKI_SQUARE) {
        int64_t count = wki_min(WKI_SQUARE, block.channels - first);
        taps.offsets = p->weight_offsets + first * TAPS;
        taps.rows = count * TAPS;
        if (p->c.fills_weights) {
            w->met_nonfinite |= !loops()->recover_weights(&block, block.outputs, first, count);
            wki_move_weight_rows(p, &taps, w->products);
        } else {
            wki_move_weight_rows(p, &taps, w->products);
            loops()->transform_weights(&block, block.outputs, first, count, p->c.axes[WKI_WIDTH].dilation < 0);
        }
    }
}

static void fill_output(const wki_pass *p, wki_workspace *w, int64_t panel, const char *packed) {
    wki_listed_rows out = wki_panel_channels(p, &p->c.out, panel);
    wki_tile_block block = block_of(p, w, out.columns, packed);
    w->met_nonfinite |= !loops()->fill_output(&block, (float *)out.data, (const float *)w->start);
}

static void add_to_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed, bool is_first) {
    wki_listed_rows out = wki_panel_channels(p, &p->c.out, panel);
    wki_tile_block block = block_of(p, w, out.columns, packed);
    loops()->add_to_weights(&block, (const float *)out.data, is_first);
}

const wki_correlation_method wki_winograd_method = {.plan = plan,
                                                    .stage = stage,
                                                    .move_weights = move_weights,
                                                    .fill_output = fill_output,
                                                    .add_to_weights = add_to_weights};
