/* The method for one input and one output channel a group, with the channels last.
 *
 * So few multiply-adds for each value leave it waiting for memory. It therefore stages nothing, and has one panel of
 * all the channels, so that it goes through both arrays in order. A block is a band of the output's rows.
 *
 * It skips the taps that meet padding, where the other methods multiply zeros. Only an infinity or a NaN can tell. */
#include <string.h>

#include "core/cpu/correlation/pass.h"

enum {
    /* Enough for the threads to share, and few enough to be summed one after another for the weights' gradient. */
    BLOCK_PIXELS = 64
};

static int64_t rows_in_block(const wki_pass *p) {
    return wki_divide_up(BLOCK_PIXELS, p->c.axes[WKI_WIDTH].out_size);
}

static int64_t all_rows(const wki_pass *p) {
    return p->c.axes[WKI_BATCH].out_size * p->c.axes[WKI_HEIGHT].out_size;
}

static bool plan(wki_pass *p) {
    const wki_correlation *c = &p->c;
    if (c->in_channels != 1 || c->out_channels != 1 || c->groups == 1 || c->dtype == WK_BF16 || c->in.group_step != 1 ||
        c->out.group_step != 1 || c->axes[WKI_HEIGHT].in_size == 0 || c->axes[WKI_WIDTH].in_size == 0) {
        return false;
    }
    wki_plan_panels(p, WKI_ACROSS_GROUPS, wki_round_up(c->groups, p->loops->lanes));
    p->blocks = wki_divide_up(all_rows(p), rows_in_block(p));
    p->block_pixels = rows_in_block(p) * c->axes[WKI_WIDTH].out_size;
    return true;
}

/* The taps of one output position that meet the input, and where the first of them lies in that. */
typedef struct {
    int64_t first, count, offset;
} window;

static bool meets_input(const wki_correlation_axis *axis, int64_t position) {
    return position >= 0 && position < axis->in_size;
}

static window window_at(const wki_correlation_axis *axis, int64_t output) {
    int64_t start = axis->first + output * axis->stride;
    int64_t first = 0;
    int64_t end = axis->taps;
    while (first < end && !meets_input(axis, start + first * axis->dilation)) {
        first++;
    }
    while (first < end && !meets_input(axis, start + (end - 1) * axis->dilation)) {
        end--;
    }
    return first == end ? (window){0} : (window){first, end - first, (start + first * axis->dilation) * axis->in_step};
}

/* How many outputs from this one on have all their taps, given that it has. */
static int64_t whole_windows(const wki_correlation_axis *axis, int64_t output) {
    int64_t highest = axis->first + wki_max(0, (axis->taps - 1) * axis->dilation);
    return wki_min(axis->out_size, (axis->in_size - 1 - highest) / axis->stride + 1) - output;
}

static wki_tap_steps steps_in(window taps, const wki_correlation_axis *axis, int64_t weights) {
    return (wki_tap_steps){taps.count, taps.count > 1 ? axis->dilation * axis->in_step : 0, weights};
}

static void run_row(const wki_pass *p, wki_workspace *w, int64_t image, int64_t row, char *packed, const char *start) {
    const wki_correlation *c = &p->c;
    const wki_correlation_axis *batch = &c->axes[WKI_BATCH];
    const wki_correlation_axis *height = &c->axes[WKI_HEIGHT];
    const wki_correlation_axis *width = &c->axes[WKI_WIDTH];
    const window rows = window_at(height, row);
    for (int64_t column = 0, pixels = 0; column < width->out_size; column += pixels) {
        window columns = window_at(width, column);
        pixels = columns.count == width->taps && columns.count > 0 ? whole_windows(width, column) : 1;
        int64_t in = image * batch->in_step + rows.offset + columns.offset;
        int64_t out = image * batch->out_step + row * height->out_step + column * width->out_step;
        p->loops->depthwise(&(wki_depthwise_run){.in = c->in.data + in * p->value_size,
                                                 .out = c->out.data + out * p->value_size,
                                                 .weights = packed + (rows.first * width->taps + columns.first) *
                                                                         p->columns * p->value_size,
                                                 .start = start,
                                                 .channels = c->groups,
                                                 .pixels = pixels,
                                                 .in_step = pixels > 1 ? width->stride * width->in_step : 0,
                                                 .out_step = width->out_step,
                                                 .rows = steps_in(rows, height, width->taps * p->columns),
                                                 .columns = steps_in(columns, width, p->columns),
                                                 .ahead = &w->ahead});
    }
}

static void run_block(const wki_pass *p, wki_workspace *w, char *packed, const char *start) {
    const int64_t height = p->c.axes[WKI_HEIGHT].out_size;
    const int64_t end = wki_min(all_rows(p), (w->block + 1) * rows_in_block(p));
    for (int64_t row = w->block * rows_in_block(p); row < end; row++) {
        run_row(p, w, row / height, row % height, packed, start);
    }
}

static void fill_output(const wki_pass *p, wki_workspace *w, int64_t panel, const char *packed) {
    (void)panel;
    run_block(p, w, (char *)packed, w->start);
}

static void add_to_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed, bool is_first) {
    (void)panel;
    if (is_first) {
        memset(packed, 0, (size_t)(p->packed_rows * p->columns * p->value_size));
    }
    run_block(p, w, packed, NULL);
}

const wki_correlation_method wki_depthwise_method = {
    .plan = plan, .move_weights = wki_move_plain_weights, .fill_output = fill_output, .add_to_weights = add_to_weights};
