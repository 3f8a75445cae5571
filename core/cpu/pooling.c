/* Pooling, forward and backward.
 *
 * A row of the result is cut into runs of windows of one shape: those clear of the edges together, and each other one
 * alone. Vectors go across the channels if those lie last, else along the run, and where that is too short across
 * planes. A task is a block of planes, or a sample, times a band of the rows that it writes: the result's forward and
 * the input's backward, so that overlapping windows need no lock and add up in one order. */
#include <string.h>

#include "core/backend/pooling.h"
#include "core/cpu/parallel.h"
#include "core/cpu/pooling_loops.h"
#include "core/cpu/widened.h"

enum {
    /* Lanes that fill a vector, and enough of them that what is left at the edges hardly counts. */
    FEW_LANES = 8,
    MANY_LANES = 128,
    /* Values in a block of small planes: they stay in the first-level cache from one run to the next. */
    BLOCK_VALUES = 4096,
    /* Backward visits a window once for each band that it reaches, so bands are several windows high. */
    MIN_BACKWARD_ROWS = 16
};

typedef struct {
    wki_pool_args args;
    bool is_backward;
    const wki_pooling_loops *loops;
    int64_t value_size, in_plane, out_plane; /* a plane counts its `inner` values */
    int64_t clear_begin, clear_end;          /* the columns of the result whose windows are clear of the edges */
    int64_t block, band_rows, bands;
} pool_pass;

typedef struct {
    int64_t first, count; /* along `outer` */
    int64_t begin, end;   /* the rows that it writes */
} task;

static void pool_run(const pool_pass *pass, const task *t, int64_t row, wki_pool_window rows, int64_t column,
                     int64_t count) {
    const wki_pool *p = &pass->args.pool;
    wki_pool_window columns = wki_pool_window_at(&p->columns, column);
    double divisor = (double)wki_pool_divisor(p, rows, columns);
    if (pass->is_backward) {
        int64_t end = wki_min(rows.first + rows.count, t->end);
        rows.first = wki_max(rows.first, t->begin);
        rows.count = end - rows.first;
    }
    int64_t position = rows.first * p->columns.in + columns.first;
    int64_t out = t->first * pass->out_plane + (row * p->columns.out + column) * p->inner;
    int64_t row_step = rows.count > 1 ? p->rows.dilation * p->columns.in : 0;
    int64_t column_step = columns.count > 1 ? p->columns.dilation : 1;
    int64_t stride = count > 1 ? p->columns.stride : 0;
    wki_pool_steps along = {count, stride * p->inner, p->inner, stride};
    wki_pool_steps across = p->inner > 1 ? (wki_pool_steps){p->inner, 1, 1, 0}
                                         : (wki_pool_steps){t->count, pass->in_plane, pass->out_plane, 0};
    bool goes_along = p->inner < FEW_LANES && count >= wki_min(FEW_LANES, across.count);
    wki_pool_run run = {
        .in = (char *)pass->args.in.data + (t->first * pass->in_plane + position * p->inner) * pass->value_size,
        .out = (char *)pass->args.out.data + out * pass->value_size,
        .indices = wki_array_present(&pass->args.indices) ? (int64_t *)pass->args.indices.data + out : NULL,
        .position = position,
        .repeats = goes_along ? across : along,
        .lanes = goes_along ? along : across,
        .rows = {rows.count, row_step * p->inner, 0, row_step},
        .columns = {columns.count, column_step * p->inner, 0, column_step},
        .divisor = divisor};
    if (row_step == columns.count * column_step) {
        run.columns.count *= rows.count;
        run.rows.count = 1;
    }
    (pass->is_backward ? pass->loops->spread : p->is_max ? pass->loops->max : pass->loops->average)(&run);
}

static void pool_rows(const pool_pass *pass, const task *t, int64_t begin, int64_t end) {
    const wki_pool *p = &pass->args.pool;
    for (int64_t row = begin; row < end; row++) {
        wki_pool_window rows = wki_pool_window_at(&p->rows, row);
        for (int64_t column = 0; column < p->columns.out;) {
            int64_t count = column == pass->clear_begin ? wki_max(1, pass->clear_end - column) : 1;
            pool_run(pass, t, row, rows, column, count);
            column += count;
        }
    }
}

static void pass_back(const pool_pass *pass, const task *t) {
    const wki_pool *p = &pass->args.pool;
    int64_t begin = wki_pool_first_over(&p->rows, t->begin);
    int64_t end = wki_pool_end_over(&p->rows, t->end - 1);
    int64_t row_bytes = p->columns.in * p->inner * pass->value_size;
    for (int64_t plane = t->first; plane < t->first + t->count; plane++) {
        char *in = (char *)pass->args.in.data + plane * pass->in_plane * pass->value_size;
        memset(in + t->begin * row_bytes, 0, (size_t)((t->end - t->begin) * row_bytes));
        if (p->is_max && begin < end) {
            int64_t out = plane * pass->out_plane + begin * p->columns.out * p->inner;
            pass->loops->route(in, (const char *)pass->args.out.data + out * pass->value_size,
                               (const int64_t *)pass->args.indices.data + out,
                               (wki_grid){(end - begin) * p->columns.out, p->inner, p->inner}, t->begin * p->columns.in,
                               t->end * p->columns.in);
        }
    }
    if (!p->is_max) {
        pool_rows(pass, t, begin, end);
    }
}

static int64_t rows_written(const pool_pass *pass) {
    return pass->is_backward ? pass->args.pool.rows.in : pass->args.pool.rows.out;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const pool_pass *pass = context;
    for (int64_t i = begin; i < end; i++) {
        task t = {.first = i / pass->bands * pass->block, .begin = i % pass->bands * pass->band_rows};
        t.count = wki_min(pass->block, pass->args.pool.outer - t.first);
        t.end = wki_min(t.begin + pass->band_rows, rows_written(pass));
        if (pass->is_backward) {
            pass_back(pass, &t);
        } else {
            pool_rows(pass, &t, t.begin, t.end);
        }
    }
}

static wk_status run_pass(const void *context) {
    pool_pass pass = *(const pool_pass *)context;
    wki_pool *p = &pass.args.pool;
    /* A sequence with many channels is stood upright, since only rows are shared among threads. */
    if (p->rows.in == 1 && p->rows.out == 1 && p->inner >= MANY_LANES) {
        wki_pool_axis single = p->rows;
        p->rows = p->columns;
        p->columns = single;
    }
    const wki_pool_axis *columns = &p->columns;
    int64_t last_start = columns->in + columns->padding - (columns->kernel - 1) * columns->dilation - 1;
    if (!columns->is_adaptive && last_start >= 0) {
        pass.clear_begin = wki_divide_up(columns->padding, columns->stride);
        pass.clear_end = wki_min(columns->out, last_start / columns->stride + 1);
    }
    pass.loops = wki_pooling_loops_for(pass.args.in.dtype);
    pass.value_size = wki_loops_for[pass.args.in.dtype]->size;
    pass.in_plane = p->rows.in * columns->in * p->inner;
    pass.out_plane = p->rows.out * columns->out * p->inner;
    bool has_lanes = p->inner > 1 || pass.clear_end - pass.clear_begin >= MANY_LANES;
    pass.block = has_lanes ? 1 : wki_round_up(wki_divide_up(BLOCK_VALUES, pass.in_plane), FEW_LANES);

    int64_t rows = rows_written(&pass);
    int64_t row_values = wki_divide_up(pass.in_plane, rows) * pass.block;
    pass.band_rows = wki_max(pass.is_backward ? MIN_BACKWARD_ROWS : 1, WKI_CHUNK / row_values);
    pass.bands = wki_divide_up(rows, pass.band_rows);
    int64_t tasks = wki_divide_up(p->outer, pass.block) * pass.bands;
    double cycles = (double)p->outer * (double)(pass.in_plane + pass.out_plane);
    wki_parallel(tasks, wki_parts_for(tasks, cycles), run_tasks, &pass);
    return WK_OK;
}

static wk_status pool_forward(const wki_pool_args *args) {
    pool_pass pass = {.args = *args};
    return wki_run_widened(run_pass, &pass, (wki_array *const[]){&pass.args.out, &pass.args.in, NULL});
}

static wk_status pool_backward(const wki_pool_args *args) {
    pool_pass pass = {.args = *args, .is_backward = true};
    return wki_run_widened(run_pass, &pass, (wki_array *const[]){&pass.args.in, &pass.args.out, NULL});
}

const wki_pooling_kernels wki_cpu_pooling = {.forward = pool_forward, .backward = pool_backward};
