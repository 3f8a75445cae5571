/* Softmax and its gradient. A long line that is contiguous fills vectors by itself. Other lines go side by side, as the
 * columns of a panel, with a vector lane each. */
#include "core/cpu/lines.h"
#include "core/cpu/parallel.h"
#include "core/cpu/softmax_loops.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

enum {
    SOFTMAX_CYCLES = 3, /* roughly, an element */
    /* Fewer values than these leave too much of the widest vector empty, or cost more to find than to fetch. */
    FEW = 16,
    /* A copied panel stays in the second-level cache, unless its rows would be shorter than a few cache lines. */
    PANEL_VALUES = 32 << 10,
    MIN_PANEL_WIDTH = 4 * FEW
};

enum { OUT, IN, RESULT, OPERANDS };

typedef struct {
    const wki_array *arrays[OPERANDS]; /* forward has no result */
    const wki_loops *loops;
    int dim;
    bool logarithm;

    wki_stream firsts[OPERANDS]; /* the first element of each line */
    int64_t lines, length, width;
    char *scratch;
    int64_t panel_bytes;
} softmax_pass;

static void run_line(const void *context, const wki_line *line) {
    const softmax_pass *pass = context;
    if (line->in[1]) {
        pass->loops->softmax_backward(line->out, line->in[0], line->in[1], line->length, pass->logarithm);
    } else {
        pass->loops->softmax(line->out, line->in[0], line->length, pass->logarithm);
    }
}

/* Between a panel and the lines of one array from `first` on. */
static void transfer(const softmax_pass *pass, int operand, int64_t first, char *panel, wki_grid grid) {
    wki_stream row = pass->firsts[operand];
    int64_t step = pass->arrays[operand]->strides[pass->dim] * row.element_size;
    for (int64_t i = 0; i < grid.rows; i++) {
        char *values = panel + i * grid.pitch * pass->loops->size;
        row.data = pass->firsts[operand].data + i * step;
        if (operand == OUT) {
            wki_stream_write(&row, first, grid.columns, values);
        } else {
            wki_stream_load(&row, first, grid.columns, values);
        }
    }
}

static int panel_count(const softmax_pass *pass) {
    return pass->arrays[RESULT] ? 2 : 1;
}

static void run_panel(const softmax_pass *pass, const wki_matrix *operands, int64_t columns) {
    const wki_softmax_loops *loops = wki_softmax_loops_for(pass->loops->dtype);
    wki_softmax_panel panel = {operands[OUT], operands[IN], operands[RESULT], pass->length, columns, pass->logarithm};
    (pass->arrays[RESULT] ? loops->backward : loops->forward)(&panel);
}

static void run_panels_in_place(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const softmax_pass *pass = context;
    for (int64_t first = begin, columns = 0; first < end; first += columns) {
        wki_matrix operands[OPERANDS] = {{0}};
        columns = wki_min(WKI_BLOCK, end - first);
        for (int i = 0; i < OPERANDS && pass->arrays[i]; i++) {
            int64_t run = 0;
            operands[i] =
                (wki_matrix){wki_stream_locate(&pass->firsts[i], first, &run), pass->arrays[i]->strides[pass->dim], 1};
            columns = wki_min(columns, run);
        }
        run_panel(pass, operands, columns);
    }
}

static void run_copied_panels(void *context, int64_t begin, int64_t end, int part) {
    const softmax_pass *pass = context;
    char *values = pass->scratch + pass->panel_bytes * panel_count(pass) * part;
    wki_matrix operands[OPERANDS] = {
        {values, pass->width, 1}, {values, pass->width, 1}, {values + pass->panel_bytes, pass->width, 1}};
    for (int64_t first = begin; first < end; first += pass->width) {
        wki_grid grid = {pass->length, wki_min(pass->width, end - first), pass->width};
        for (int i = IN; i < OPERANDS && pass->arrays[i]; i++) {
            transfer(pass, i, first, operands[i].data, grid);
        }
        run_panel(pass, operands, grid.columns);
        transfer(pass, OUT, first, values, grid);
    }
}

/* The lines as they lie in memory, unless that gives short runs: then along the longest dimension first. */
static wki_order order_of_lines(const softmax_pass *pass) {
    const wki_array *in = pass->arrays[IN];
    wki_order order = {0};
    wki_stream stream;
    wki_order_by_stride(&order, in, ~(1U << pass->dim));
    wki_stream_open(&stream, in, in, &order, pass->loops);
    for (int i = 1; i < order.count && stream.sizes[0] < FEW; i++) {
        int dim = order.dims[i];
        if (in->sizes[dim] > in->sizes[order.dims[0]]) {
            order.dims[i] = order.dims[0];
            order.dims[0] = dim;
        }
    }
    return order;
}

static wk_status run_in_panels(softmax_pass *pass) {
    wki_order order = order_of_lines(pass);
    bool in_place = true;
    for (int i = 0; i < OPERANDS && pass->arrays[i]; i++) {
        wki_stream *firsts = &pass->firsts[i];
        wki_stream_open(firsts, pass->arrays[i], pass->arrays[IN], &order, pass->loops);
        in_place =
            in_place && firsts->dtype == pass->loops->dtype && firsts->strides[0] == 1 && firsts->sizes[0] >= FEW;
    }
    int parts = wki_parts_for(pass->lines / FEW, (double)(pass->lines * pass->length) * SOFTMAX_CYCLES);
    if (in_place) {
        wki_parallel(pass->lines, parts, run_panels_in_place, pass);
        return WK_OK;
    }
    pass->width = wki_min(WKI_BLOCK, wki_max(MIN_PANEL_WIDTH, PANEL_VALUES / pass->length / FEW * FEW));
    pass->width = wki_min(pass->width, wki_divide_up(pass->lines, parts));
    pass->panel_bytes = wki_round_up(pass->length * pass->width * pass->loops->size, WKI_ALIGNMENT);
    pass->scratch = wki_alloc_array((size_t)parts * (size_t)panel_count(pass), (size_t)pass->panel_bytes);
    if (!pass->scratch) {
        return WK_ERROR_MEMORY;
    }
    wki_parallel(pass->lines, parts, run_copied_panels, pass);
    wki_free(pass->scratch);
    return WK_OK;
}

static wk_status run(const wki_array *out, const wki_array *in, const wki_array *result, int dim, bool logarithm) {
    softmax_pass pass = {{out, in, result}, wki_loops_for[in->dtype], dim, .logarithm = logarithm};
    if (wki_array_numel(in) == 0) {
        return WK_OK;
    }
    pass.length = in->sizes[dim];
    pass.lines = wki_array_numel(in) / pass.length;
    if (pass.lines >= FEW && (pass.length < FEW || in->strides[dim] > 1 || out->strides[dim] > 1)) {
        return run_in_panels(&pass);
    }
    return wki_for_each_line(
        &(wki_line_pass){out, {in, result}, pass.loops, pass.loops, dim, SOFTMAX_CYCLES, run_line, .context = &pass});
}

wk_status wki_cpu_softmax(const wki_array *out, const wki_array *in, int dim, bool logarithm) {
    return run(out, in, NULL, dim, logarithm);
}

wk_status wki_cpu_softmax_backward(const wki_array *out, const wki_array *grad, const wki_array *result, int dim,
                                   bool logarithm) {
    return run(out, grad, result, dim, logarithm);
}
