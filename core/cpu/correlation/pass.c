/* Choosing a correlation's method, and sharing its blocks and panels among threads.
 *
 * An element of the output is summed by one thread. The weights' gradient sums over all pixels, so it is split into
 * chunks of blocks, by the sizes alone, and the chunks' sums are added in order. */
#include "core/cpu/correlation/pass.h"

#include <math.h>
#include <string.h>

#include "core/cpu/parallel.h"
#include "core/runtime/allocator.h"

enum {
    /* Reading or writing a vector takes about as long as this many multiply-adds. */
    COPY_COST = 16,
    /* More chunks would serve more threads, but each has a copy of the weights to fill and to add up. */
    MAX_CHUNKS = 64,
    CHUNK_PIXELS = 768,
    /* Chunks shrink as far as this, if there would be too few items for the threads. */
    MIN_CHUNK_PIXELS = 128,
    FEW_ITEMS = 8,
    MAX_CHUNK_SUMS = 1 << 19,
    /* With this many blocks in a chunk, one more makes little difference to the threads. */
    MANY_BLOCKS = 8,
    /* What is fetched for the next block must stay in the second-level cache until then. */
    MAX_BYTES_AHEAD = 256 << 10,
    /* A block's taps and tiles reach about this far beyond its even share of an array. */
    ROWS_AHEAD = 2
};

/* Panels */

void wki_plan_panels(wki_pass *p, wki_lanes lanes, int64_t columns) {
    const wki_correlation *c = &p->c;
    p->lanes = lanes;
    p->columns = columns;
    p->bundle_panels = wki_divide_up(c->out_channels, lanes == WKI_ACROSS_OUTPUTS ? columns : 1);
    p->panels = wki_divide_up(c->groups, lanes == WKI_ACROSS_GROUPS ? columns : 1) * p->bundle_panels;
    const int64_t taps = c->axes[WKI_HEIGHT].taps * c->axes[WKI_WIDTH].taps;
    p->depth = c->in_channels / (lanes == WKI_ACROSS_INPUTS ? columns : 1) * taps;
    p->packed_rows = p->depth;
    p->multiply_adds = (double)p->depth;
}

wki_listed_rows wki_panel_channels(const wki_pass *p, const wki_channels *array, int64_t panel) {
    int64_t group = panel / p->bundle_panels;
    int64_t channel = panel % p->bundle_panels;
    wki_listed_rows list = {.dtype = p->c.dtype, .columns = 1, .column_stride = 1};
    if (p->lanes == WKI_ACROSS_OUTPUTS) {
        channel *= p->columns;
        list.columns = wki_min(p->columns, p->c.out_channels - channel);
        list.column_stride = array->channel_step;
    } else if (p->lanes == WKI_ACROSS_GROUPS) {
        group *= p->columns;
        list.columns = wki_min(p->columns, p->c.groups - group);
        list.column_stride = array->group_step;
    }
    int64_t offset = group * array->group_step + channel * array->channel_step;
    list.data = array->data ? array->data + offset * (int64_t)wk_dtype_size(p->c.dtype) : NULL;
    return list;
}

wki_listed_rows wki_panel_weights(const wki_pass *p, int64_t panel) {
    wki_listed_rows list = wki_panel_channels(p, &p->c.weight, panel);
    list.offsets = p->weight_offsets;
    list.rows = p->depth;
    if (p->lanes == WKI_ACROSS_INPUTS) {
        list.columns = p->columns;
        list.column_stride = p->c.weight_in_step;
    }
    return list;
}

int64_t wki_panel_pitch(const wki_pass *p, int64_t panel) {
    return wki_round_up(wki_panel_weights(p, panel).columns, p->loops->lanes);
}

void wki_move_weight_rows(const wki_pass *p, const wki_listed_rows *rows, char *values) {
    int64_t pitch = wki_round_up(rows->columns, p->loops->lanes);
    if (p->c.fills_weights) {
        p->loops->scatter(rows, values, pitch);
    } else {
        p->loops->gather(values, pitch, rows);
    }
}

void wki_move_plain_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed) {
    (void)w;
    wki_listed_rows rows = wki_panel_weights(p, panel);
    wki_move_weight_rows(p, &rows, packed);
}

/* The depth is in the order of a row-major weight. */
static void list_weights(const wki_pass *p) {
    const wki_correlation_axis *rows = &p->c.axes[WKI_HEIGHT];
    const wki_correlation_axis *columns = &p->c.axes[WKI_WIDTH];
    int64_t channels_at_once = p->lanes == WKI_ACROSS_INPUTS ? p->columns : 1;
    for (int64_t i = 0, channel = 0; i < p->depth; channel += channels_at_once) {
        for (int64_t row = 0; row < rows->taps; row++) {
            for (int64_t column = 0; column < columns->taps; column++) {
                p->weight_offsets[i++] =
                    channel * p->c.weight_in_step + row * rows->weight_step + column * columns->weight_step;
            }
        }
    }
}

/* Planning */

static int64_t chunks_for(const wki_pass *p) {
    int64_t sums = wki_max(1, p->panels * p->columns * p->packed_rows);
    int64_t pixels = p->blocks * p->block_pixels;
    /* A method may have more sums than it does multiply-adds for a pixel. */
    double work = (double)pixels * p->multiply_adds / (double)wki_max(1, p->packed_rows);
    int64_t chunks = wki_max((int64_t)work / CHUNK_PIXELS, wki_min(pixels / MIN_CHUNK_PIXELS, FEW_ITEMS / p->panels));
    chunks = wki_max(1, wki_min(wki_min(chunks, MAX_CHUNK_SUMS / sums), wki_min(MAX_CHUNKS, p->blocks)));
    while (p->blocks % chunks != 0 && p->blocks / chunks < MANY_BLOCKS) {
        chunks--;
    }
    return chunks;
}

static bool plan_pass(wki_pass *p, const wki_correlation *c, const wki_correlation_method *method) {
    *p = (wki_pass){.c = *c,
                    .method = method,
                    .loops = wki_convolution_loops_for(c->dtype),
                    .value_size = wki_loops_for[c->dtype]->size};
    if (!method->plan(p)) {
        return false;
    }
    p->chunks = c->fills_weights ? chunks_for(p) : p->blocks;
    p->parts = (int)wki_min(c->most_parts, p->chunks * p->panels);
    return true;
}

/* Hands out pieces of one allocation, or with no memory only adds up their sizes. */
typedef struct {
    char *memory;
    double used;
} arena;

static void *take(arena *a, int64_t rows, int64_t row_bytes) {
    void *piece = a->memory ? a->memory + (size_t)a->used : NULL;
    a->used += ceil((double)rows * (double)row_bytes / WKI_ALIGNMENT) * WKI_ALIGNMENT;
    return piece;
}

static double lay_out(wki_pass *p, char *memory) {
    const int64_t offset_size = sizeof(int64_t);
    const int64_t row_bytes = p->columns * p->value_size;
    const int64_t shared_panels = p->blocks == 1 ? 0 : (p->c.fills_weights ? p->chunks : 1) * p->panels;
    arena a = {memory, 0};
    p->workspaces = take(&a, p->parts, sizeof(wki_workspace));
    p->weight_offsets = take(&a, p->depth, offset_size);
    p->depth_offsets = take(&a, p->depth, offset_size);
    p->weights = take(&a, shared_panels * p->packed_rows, row_bytes);
    for (int part = 0; part < p->parts; part++) {
        wki_workspace w = {.staged_block = -1};
        w.offsets = take(&a, p->offset_count, offset_size);
        w.staged = take(&a, p->staged_values, p->value_size);
        w.products = take(&a, p->product_rows, row_bytes);
        w.start = take(&a, 1, row_bytes);
        w.weights = take(&a, p->blocks == 1 ? p->packed_rows : 0, row_bytes);
        if (memory) {
            p->workspaces[part] = w;
        }
    }
    return a.used;
}

/* Running */

static char *packed_panel(const wki_pass *p, int64_t chunk, int64_t panel) {
    return p->weights + (chunk * p->panels + panel) * p->packed_rows * p->columns * p->value_size;
}

/* Packs the weights, or adds up the chunks' sums for them and unpacks those. */
static void move_panels(void *context, int64_t begin, int64_t end, int part) {
    const wki_pass *p = context;
    wki_map_loop *add = wki_loops_for[p->c.dtype]->map[WKI_FORMULA_ADD];
    for (int64_t panel = begin; panel < end; panel++) {
        char *packed = packed_panel(p, 0, panel);
        for (int64_t chunk = 1; p->c.fills_weights && chunk < p->chunks; chunk++) {
            add(packed, (const void *[WKI_MAP_MAX_INPUTS]){packed, packed_panel(p, chunk, panel)}, 1,
                p->packed_rows * wki_panel_pitch(p, panel));
        }
        p->method->move_weights(p, &p->workspaces[part], panel, packed);
    }
}

static void stage(const wki_pass *p, wki_workspace *w, int64_t bundle) {
    if (p->method->stage && (w->staged_block != w->block || w->staged_bundle != bundle)) {
        p->method->stage(p, w, bundle);
        w->staged_block = w->block;
        w->staged_bundle = bundle;
    }
}

static void fill_output(const wki_pass *p, wki_workspace *w, int64_t panel) {
    if (p->blocks == 1) {
        p->method->move_weights(p, w, panel, w->weights);
    }
    if (p->c.bias.data) {
        wki_listed_rows bias = wki_panel_channels(p, &p->c.bias, panel);
        bias.offsets = &(int64_t){0};
        bias.rows = 1;
        p->loops->gather(w->start, p->columns, &bias);
    }
    p->method->fill_output(p, w, panel, p->blocks == 1 ? w->weights : packed_panel(p, 0, panel));
}

static void add_to_weights(const wki_pass *p, wki_workspace *w, int64_t chunk, int64_t panel, bool is_first) {
    p->method->add_to_weights(p, w, panel, p->blocks == 1 ? w->weights : packed_panel(p, chunk, panel), is_first);
    if (p->blocks == 1) {
        p->method->move_weights(p, w, panel, w->weights);
    }
}

static double vectors_of(const wki_pass *p) {
    return (double)p->panels * (double)p->columns / (double)p->loops->lanes;
}

/* The whole of the input or the output, if it is dense with the channels last, so that blocks go through it evenly. */
static wki_stretch stretch_of(const wki_pass *p, bool is_input) {
    const wki_correlation *c = &p->c;
    int64_t length = c->groups * (is_input ? c->in_channels : c->out_channels);
    int64_t row = 0;
    for (int a = WKI_WIDTH; a >= WKI_BATCH; a--) {
        const wki_correlation_axis *axis = &c->axes[a];
        int64_t size = is_input ? axis->in_size : axis->out_size;
        bool has_gaps = size > 1 && (is_input ? axis->in_step : axis->out_step) != length;
        if (has_gaps || (is_input && axis->stride > axis->taps)) {
            return (wki_stretch){0};
        }
        row = a == WKI_HEIGHT ? length : row;
        length *= size;
    }
    const int64_t size = (int64_t)wk_dtype_size(c->dtype);
    const double block_bytes = (double)(length * size) / (double)p->blocks;
    if (block_bytes > MAX_BYTES_AHEAD || p->depth == 0) {
        return (wki_stretch){0};
    }
    return (wki_stretch){.data = is_input ? c->in.data : c->out.data,
                         .next = wki_min(ROWS_AHEAD * row * size, MAX_BYTES_AHEAD),
                         .end = length * size,
                         .pace = (float)(block_bytes / (vectors_of(p) * (double)p->block_pixels * p->multiply_adds))};
}

static wki_stretch share_of(const wki_pass *p, wki_stretch whole, int64_t block) {
    const int64_t bytes = wki_divide_up(whole.end, p->blocks);
    const int64_t start = whole.next + block * bytes;
    return (wki_stretch){whole.data, start, wki_min(start + bytes, whole.end), whole.pace};
}

static int64_t first_block(const wki_pass *p, int64_t chunk) {
    return p->blocks / p->chunks * chunk + p->blocks % p->chunks * chunk / p->chunks;
}

static void run_items(const wki_pass *p, wki_workspace *w, int64_t begin, int64_t end) {
    for (int64_t chunk = begin / p->panels; chunk * p->panels < end; chunk++) {
        int64_t first_panel = wki_max(0, begin - chunk * p->panels);
        int64_t end_panel = wki_min(p->panels, end - chunk * p->panels);
        int64_t first = first_block(p, chunk);
        int64_t end_block = first_block(p, chunk + 1);
        for (w->block = first; w->block < end_block; w->block++) {
            int64_t next = w->block + 1;
            w->ahead = (wki_lookahead){share_of(p, p->arrays.in, next), share_of(p, p->arrays.out, next)};
            for (int64_t panel = first_panel; panel < end_panel; panel++) {
                stage(p, w, panel / p->bundle_panels);
                if (p->c.fills_weights) {
                    add_to_weights(p, w, chunk, panel, w->block == first);
                } else {
                    fill_output(p, w, panel);
                }
            }
        }
    }
}

/* How many items a thread takes at a time: a chunk, or where chunks are few a panel, unless that would mean staging
 * several blocks again for each. */
static int64_t grain_of(const wki_pass *p) {
    if (p->chunks >= (int64_t)MANY_BLOCKS * p->parts) {
        return p->panels;
    }
    return p->chunks == p->blocks ? 1 : wki_divide_up(p->chunks * p->panels, p->parts);
}

/* Each part has an even share of the items. A thread that is done with its own goes on to what is left of the others',
 * because cores are seldom equally fast. */
static void run_part(void *context, int64_t begin, int64_t end, int part) {
    (void)begin;
    (void)end;
    const wki_pass *p = context;
    const int64_t items = p->chunks * p->panels;
    const int64_t grain = grain_of(p);
    const int64_t share = wki_round_up(wki_divide_up(items, p->parts), grain);
    wki_workspace *w = &p->workspaces[part];
    memset(w->start, 0, (size_t)(p->columns * p->value_size));
    for (int i = 0; i < p->parts;) {
        int owner = (part + i) % p->parts;
        int64_t first = owner * share + atomic_fetch_add(&p->workspaces[owner].taken, grain);
        int64_t last = wki_min(first + grain, wki_min(items, (owner + 1) * share));
        if (first < last) {
            run_items(p, w, first, last);
        } else {
            i++;
        }
    }
}

/* Returns whether the result stands. */
static bool run_pass(wki_pass *p, char *memory) {
    const double pixels = (double)p->blocks * (double)p->block_pixels;
    p->parts = wki_parts_for(p->parts, vectors_of(p) * pixels * (p->multiply_adds + COPY_COST) / 2);
    lay_out(p, memory);
    list_weights(p);
    if (p->method->list_depth) {
        p->method->list_depth(p);
    }
    p->arrays = (wki_lookahead){stretch_of(p, true), stretch_of(p, false)};
    const double weight_cycles = vectors_of(p) * (double)p->packed_rows * COPY_COST / 2;
    const int64_t movers = wki_min(p->parts, p->panels);
    if (p->blocks > 1 && !p->c.fills_weights) {
        wki_parallel(p->panels, wki_parts_for(movers, weight_cycles), move_panels, p);
    }
    wki_parallel(p->parts, p->parts, run_part, p);
    if (p->blocks > 1 && p->c.fills_weights) {
        wki_parallel(p->panels, wki_parts_for(movers, weight_cycles * (double)p->chunks), move_panels, p);
    }
    bool stands = true;
    for (int part = 0; part < p->parts; part++) {
        stands = stands && !p->workspaces[part].met_nonfinite;
    }
    return stands;
}

/* In order of preference. */
static const wki_correlation_method *const methods[] = {&wki_depthwise_method, &wki_winograd_method, &wki_direct_method,
                                                        NULL};

double wki_correlation_bytes(const wki_correlation *c) {
    double bytes = 0;
    wki_pass p;
    for (int i = 0; methods[i]; i++) {
        bytes = fmax(bytes, plan_pass(&p, c, methods[i]) ? lay_out(&p, NULL) : 0);
    }
    return bytes;
}

void wki_correlate(const wki_correlation *c, char *memory) {
    wki_pass p;
    for (int i = 0; methods[i]; i++) {
        if (plan_pass(&p, c, methods[i]) && run_pass(&p, memory)) {
            return;
        }
    }
}
