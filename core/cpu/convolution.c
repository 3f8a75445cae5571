/* Convolution's three kernels, each as one or more correlations (correlation.h) that threads share by block and panel.
 *
 * An element of x or y is summed by one thread. The weights' gradient sums over all pixels, so it is split into chunks
 * of blocks, by the sizes alone, and the chunks' sums are added in order. */
#include "core/backend/convolution.h"

#include <math.h>
#include <string.h>

#include "core/cpu/correlation.h"
#include "core/cpu/parallel.h"
#include "core/runtime/allocator.h"

enum {
    /* Multiply-adds a cycle, roughly. */
    RATE = 12,
    /* Reading or writing an element takes about as long as this many of them. */
    COPY_COST = 16,
    /* More chunks would serve more threads, but each has a copy of the weights to fill and to add up. */
    MAX_CHUNKS = 64,
    MIN_CHUNK_PIXELS = 768,
    MAX_CHUNK_SUMS = 1 << 19,
    /* With this many blocks in a chunk, one more makes little difference to the threads. */
    MANY_BLOCKS = 8
};

typedef struct {
    wki_staged_block block;
    char *pixels;  /* a panel with a row for each */
    char *start;   /* one row of a panel */
    char *weights; /* a panel with `depth` rows, where the pass has only one block */
} workspace;

typedef struct {
    wki_correlation c;
    bool fills_weights; /* from c.in and c.out, where otherwise it fills c.out */
    int64_t chunks;     /* an item of work is a panel of a chunk */
    int64_t row_bytes;  /* of a panel */
    int parts;
    workspace *workspaces;
    int64_t *depth_offsets, *weight_offsets;
    /* Every panel of the weights, or of each chunk's sums for them. With one block each is used once, so a thread keeps
     * it in its workspace and in its cache. */
    char *weights;
} pass;

static double cycles_of(const wki_correlation *c) {
    double steps = (double)c->blocks * (double)c->block_pixels * (double)c->panels * (double)(c->depth + COPY_COST);
    return steps * (double)c->loops->panel_columns / RATE;
}

static int64_t chunks_for(const wki_correlation *c) {
    int64_t sums = wki_max(1, c->panels * c->loops->panel_columns * c->depth);
    int64_t chunks = wki_min(c->blocks * c->block_pixels / MIN_CHUNK_PIXELS, MAX_CHUNK_SUMS / sums);
    chunks = wki_max(1, wki_min(wki_min(chunks, MAX_CHUNKS), c->blocks));
    while (c->blocks % chunks != 0 && c->blocks / chunks < MANY_BLOCKS) {
        chunks--;
    }
    return chunks;
}

static pass plan_pass(wki_correlation c, bool fills_weights, int most_parts) {
    wki_plan_correlation(&c);
    pass p = {.c = c, .fills_weights = fills_weights, .chunks = fills_weights ? chunks_for(&c) : c.blocks};
    p.row_bytes = c.loops->panel_columns * wki_loops_for[c.dtype]->size;
    p.parts = (int)wki_min(most_parts, p.chunks * c.panels);
    return p;
}

/* Memory */

/* Hands out pieces of one allocation, or with no memory only adds up their sizes. A float64 cannot overflow, and is
 * exact for any size that could be allocated. */
typedef struct {
    char *memory;
    double used;
} arena;

static void *take(arena *a, int64_t rows, int64_t row_bytes) {
    void *piece = a->memory ? a->memory + (size_t)a->used : NULL;
    a->used += ceil((double)rows * (double)row_bytes / WKI_ALIGNMENT) * WKI_ALIGNMENT;
    return piece;
}

static double lay_out(pass *p, char *memory) {
    const wki_correlation *c = &p->c;
    const int64_t offset_size = sizeof(int64_t);
    arena a = {memory, 0};
    p->workspaces = take(&a, p->parts, sizeof(workspace));
    p->depth_offsets = take(&a, c->depth, offset_size);
    p->weight_offsets = take(&a, c->depth, offset_size);
    p->weights = take(&a, c->blocks > 1 ? (p->fills_weights ? p->chunks : 1) * c->panels * c->depth : 0, p->row_bytes);
    for (int part = 0; part < p->parts; part++) {
        workspace counted;
        workspace *w = memory ? &p->workspaces[part] : &counted;
        w->block.pixel_offsets = take(&a, c->block_pixels, offset_size);
        w->block.out_offsets = take(&a, c->block_pixels, offset_size);
        w->block.in_offsets = take(&a, c->staged_pixels + 1, offset_size);
        w->block.staged = take(&a, c->staged_pixels, c->pitch * wki_loops_for[c->dtype]->size);
        w->pixels = take(&a, c->block_pixels, p->row_bytes);
        w->start = take(&a, 1, p->row_bytes);
        w->weights = take(&a, c->blocks > 1 ? 0 : c->depth, p->row_bytes);
    }
    return a.used;
}

static char *allocate(double bytes) {
    return wki_alloc(bytes < 0x1p62 ? (size_t)bytes : SIZE_MAX);
}

/* Panels */

/* Columns that fill up the last vector are multiplied too, and must not hold what is slow to multiply. */
static void gather_panel(const pass *p, char *values, wki_listed_rows from) {
    if (from.columns % p->c.loops->lanes != 0) {
        memset(values, 0, (size_t)(from.rows * p->row_bytes));
    }
    p->c.loops->gather(values, p->c.loops->panel_columns, &from);
}

static char *weight_panel(const pass *p, int64_t chunk, int64_t panel) {
    return p->weights + (chunk * p->c.panels + panel) * p->c.depth * p->row_bytes;
}

static void pack_weights(const pass *p, int64_t panel, char *values) {
    if (p->c.depth > 0) {
        gather_panel(p, values, wki_panel_rows(&p->c, &p->c.weight, panel, p->weight_offsets, p->c.depth));
    }
}

static void unpack_weights(const pass *p, int64_t panel, const char *values) {
    wki_listed_rows to = wki_panel_rows(&p->c, &p->c.weight, panel, p->weight_offsets, p->c.depth);
    p->c.loops->scatter(&to, values, p->c.loops->panel_columns);
}

static void pack_panels(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    for (int64_t panel = begin; panel < end; panel++) {
        pack_weights(context, panel, weight_panel(context, 0, panel));
    }
}

static void add_up_panels(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const pass *p = context;
    wki_map_loop *add = wki_loops_for[p->c.dtype]->map[WKI_FORMULA_ADD];
    for (int64_t panel = begin; panel < end; panel++) {
        char *total = weight_panel(p, 0, panel);
        for (int64_t chunk = 1; chunk < p->chunks; chunk++) {
            add(total, (const void *[WKI_MAP_MAX_INPUTS]){total, weight_panel(p, chunk, panel)}, 1,
                p->c.depth * p->c.loops->panel_columns);
        }
        unpack_weights(p, panel, total);
    }
}

/* Products */

static void multiply_into_output(const pass *p, const workspace *w, int64_t panel) {
    const wki_correlation *c = &p->c;
    if (c->blocks == 1) {
        pack_weights(p, panel, w->weights);
    }
    if (c->bias.data) {
        gather_panel(p, w->start, wki_panel_rows(c, &c->bias, panel, &(int64_t){0}, 1));
    }
    wki_listed_rows out = wki_output_rows(c, &w->block, panel);
    bool in_place = c->dtype != WK_BF16 && out.column_stride == 1 &&
                    (out.columns == c->loops->lanes || out.columns == c->loops->panel_columns);
    c->loops->multiply(&(wki_listed_product){.out = in_place ? out.data : w->pixels,
                                             .out_rows = in_place ? out.offsets : NULL,
                                             .start = w->start,
                                             .a = w->block.staged,
                                             .a_rows = w->block.pixel_offsets,
                                             .a_steps = p->depth_offsets,
                                             .a_has_columns = c->across_groups,
                                             .b = c->blocks == 1 ? w->weights : weight_panel(p, 0, panel),
                                             .rows = out.rows,
                                             .steps = c->depth,
                                             .columns = out.columns});
    if (!in_place) {
        c->loops->scatter(&out, w->pixels, c->loops->panel_columns);
    }
}

/* The cache lines of a staged block that the taps of one channel touch, for each output pixel. */
static double lines_per_pixel(const wki_correlation *c) {
    double lines = fmin(1, (double)(c->pitch * wki_loops_for[c->dtype]->size) / WKI_ALIGNMENT);
    return lines * (double)c->staged_pixels / (double)c->block_pixels;
}

static void multiply_into_weights(const pass *p, const workspace *w, int64_t chunk, int64_t panel, bool is_first) {
    const wki_correlation *c = &p->c;
    wki_listed_rows out = wki_output_rows(c, &w->block, panel);
    gather_panel(p, w->pixels, out);
    c->loops->multiply(&(wki_listed_product){.out = c->blocks == 1 ? w->weights : weight_panel(p, chunk, panel),
                                             .start = is_first ? w->start : NULL,
                                             .a = w->block.staged,
                                             .a_rows = p->depth_offsets,
                                             .a_steps = w->block.pixel_offsets,
                                             .a_has_columns = c->across_groups,
                                             .b = w->pixels,
                                             .rows = c->depth,
                                             .steps = w->block.pixels,
                                             .lines_per_step = lines_per_pixel(c),
                                             .columns = out.columns});
    if (c->blocks == 1) {
        unpack_weights(p, panel, w->weights);
    }
}

static int64_t first_block(const pass *p, int64_t chunk) {
    return p->c.blocks / p->chunks * chunk + p->c.blocks % p->chunks * chunk / p->chunks;
}

static void run_items(void *context, int64_t begin, int64_t end, int part) {
    const pass *p = context;
    const wki_correlation *c = &p->c;
    workspace w = p->workspaces[part];
    w.block.images = 0;
    memset(w.start, 0, (size_t)p->row_bytes);
    for (int64_t chunk = begin / c->panels; chunk * c->panels < end; chunk++) {
        int64_t first_panel = wki_max(0, begin - chunk * c->panels);
        int64_t end_panel = wki_min(c->panels, end - chunk * c->panels);
        for (int64_t block = first_block(p, chunk); block < first_block(p, chunk + 1); block++) {
            wki_list_block(c, block, &w.block);
            for (int64_t panel = first_panel; panel < end_panel; panel++) {
                if (panel == first_panel || panel % c->bundle_panels == 0) {
                    wki_stage_bundle(c, panel / c->bundle_panels, &w.block);
                }
                if (p->fills_weights) {
                    multiply_into_weights(p, &w, chunk, panel, block == first_block(p, chunk));
                } else {
                    multiply_into_output(p, &w, panel);
                }
            }
        }
    }
}

static void run_pass(pass *p, char *memory) {
    const wki_correlation *c = &p->c;
    double weights = (double)c->panels * (double)c->depth * (double)c->loops->panel_columns;
    lay_out(p, memory);
    wki_list_depth(c, p->depth_offsets, p->weight_offsets);
    if (c->blocks > 1 && !p->fills_weights) {
        wki_parallel(c->panels, wki_parts_for(c->panels, weights), pack_panels, p);
    }
    wki_parallel(p->chunks * c->panels, wki_parts_for(p->parts, cycles_of(c)), run_items, p);
    if (c->blocks > 1 && p->fills_weights) {
        wki_parallel(c->panels, wki_parts_for(c->panels, weights * (double)p->chunks), add_up_panels, p);
    }
}

/* The three kernels */

static wki_channels channels_of(const wki_array *array, int dim, int64_t groups) {
    if (!wki_array_present(array)) {
        return (wki_channels){0};
    }
    return (wki_channels){array->data, array->sizes[dim] / groups * array->strides[dim], array->strides[dim]};
}

/* From x to y. */
static wki_correlation forward_correlation(const wki_convolution_args *args) {
    const wki_array *x = &args->x;
    const wki_array *y = &args->y;
    const wki_array *weight = &args->weight;
    const wki_convolution_window *window = &args->window;
    wki_correlation c = {.dtype = x->dtype,
                         .axes = {{x->sizes[0], y->sizes[0], 1, x->strides[0], y->strides[0], 0, 0, 1, 1}},
                         .groups = window->groups,
                         .in_channels = weight->sizes[1],
                         .out_channels = weight->sizes[0] / window->groups,
                         .in = channels_of(x, 1, window->groups),
                         .out = channels_of(y, 1, window->groups),
                         .weight = channels_of(weight, 0, window->groups),
                         .bias = channels_of(&args->bias, 0, window->groups),
                         .weight_in_step = weight->strides[1]};
    for (int i = 0, d = 2; i < 2; i++, d++) {
        c.axes[1 + i] = (wki_correlation_axis){.in_size = x->sizes[d],
                                               .out_size = y->sizes[d],
                                               .taps = wki_array_numel(weight) > 0 ? weight->sizes[d] : 0,
                                               .in_step = x->strides[d],
                                               .out_step = y->strides[d],
                                               .weight_step = weight->strides[d],
                                               .first = -window->padding[i],
                                               .stride = window->stride[i],
                                               .dilation = window->dilation[i]};
    }
    return c;
}

static int most_parts(void) {
    return wki_parts_for(INT64_MAX, INFINITY);
}

static wk_status correlate(wki_correlation c, bool fills_weights) {
    pass p = plan_pass(c, fills_weights, most_parts());
    char *memory = allocate(lay_out(&p, NULL));
    if (!memory) {
        return WK_ERROR_MEMORY;
    }
    run_pass(&p, memory);
    wki_free(memory);
    return WK_OK;
}

static wk_status forward(const wki_convolution_args *args) {
    return wki_array_numel(&args->y) == 0 ? WK_OK : correlate(forward_correlation(args), false);
}

static wk_status backward_weight(const wki_convolution_args *args) {
    if (wki_array_numel(&args->y) > 0 && wki_array_numel(&args->weight) > 0) {
        return correlate(forward_correlation(args), true);
    }
    const int64_t none = 0;
    wki_array zero = {.data = &(double){0}, .sizes = &none, .strides = &none, .dtype = WK_F64};
    return wki_cpu_map(WKI_FORMULA_COPY, 0, &(wki_map_job){args->weight, {zero}, WK_F64}, 1);
}

/* The positions of x that are `phase` plus a multiple of the stride all meet the same taps, which are evenly spaced,
 * and so get a correlation of stride 1 from y. Returns where the first of those taps lies in the weights. */
static int64_t reverse_axis(wki_correlation_axis *axis, int64_t phase) {
    const wki_correlation_axis was = *axis;
    *axis = (wki_correlation_axis){.in_size = was.out_size,
                                   .out_size = wki_divide_up(was.in_size - phase, was.stride),
                                   .in_step = was.out_step,
                                   .stride = 1};
    axis->out_step = axis->out_size > 1 ? was.stride * was.in_step : 0;
    int64_t first_tap = 0;
    for (int64_t tap = 0; tap < was.taps; tap++) {
        int64_t distance = phase - was.first - tap * was.dilation;
        if (distance % was.stride != 0) {
            continue;
        }
        if (axis->taps == 0) {
            first_tap = tap;
            axis->first = distance / was.stride;
        } else if (axis->taps == 1) {
            axis->weight_step = (tap - first_tap) * was.weight_step;
            axis->dilation = distance / was.stride - axis->first;
        }
        axis->taps++;
    }
    return first_tap * was.weight_step;
}

static int64_t phases_along(const wki_correlation_axis *axis) {
    return wki_min(axis->stride, axis->in_size);
}

/* From y to one phase of x. */
static wki_correlation reversed(const wki_correlation *forward, int64_t phase) {
    wki_correlation c = *forward;
    c.in = forward->out;
    c.out = forward->in;
    c.in_channels = forward->out_channels;
    c.out_channels = forward->in_channels;
    c.weight.channel_step = forward->weight_in_step;
    c.weight_in_step = forward->weight.channel_step;
    int64_t element_size = (int64_t)wk_dtype_size(c.dtype);
    for (int a = WKI_CORRELATION_AXES - 1; a >= 0; a--) {
        int64_t phases = phases_along(&c.axes[a]);
        c.out.data += phase % phases * c.axes[a].in_step * element_size;
        c.weight.data += reverse_axis(&c.axes[a], phase % phases) * element_size;
        phase /= phases;
    }
    return c;
}

/* All phases share one allocation, since none may fail after another has written. */
static wk_status backward_input(const wki_convolution_args *args) {
    if (wki_array_numel(&args->x) == 0) {
        return WK_OK;
    }
    const wki_correlation whole = forward_correlation(args);
    const int64_t phases = phases_along(&whole.axes[1]) * phases_along(&whole.axes[2]);
    const int parts = most_parts();
    double bytes = 0;
    for (int64_t phase = 0; phase < phases; phase++) {
        pass p = plan_pass(reversed(&whole, phase), false, parts);
        bytes = fmax(bytes, lay_out(&p, NULL));
    }
    char *memory = allocate(bytes);
    for (int64_t phase = 0; memory && phase < phases; phase++) {
        pass p = plan_pass(reversed(&whole, phase), false, parts);
        run_pass(&p, memory);
    }
    wki_free(memory);
    return memory ? WK_OK : WK_ERROR_MEMORY;
}

const wki_convolution_kernels wki_cpu_convolution = {
    .forward = forward, .backward_input = backward_input, .backward_weight = backward_weight};
