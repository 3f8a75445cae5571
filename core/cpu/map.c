/* The element-wise kernel: feeds a formula's loop from arrays of any strides and dtypes. */
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"

#define INPUT_COUNT(NAME, function, inputs) inputs,
static const int input_counts[WKI_FORMULA_COUNT] = {WKI_NUMERIC_FORMULAS(INPUT_COUNT) WKI_REAL_FORMULAS(INPUT_COUNT)};

/* An input that is contiguous across the output's rows is read a tile at a time, in its own order, and turned within
 * the first-level cache. Reading it row by row would take a cache line for each element. */
enum { TILE_WIDTH = 64, TILE_HEIGHT = 32, MIN_TILE_SIDE = 16 };

typedef struct {
    wki_formula formula;
    double parameter;
    const wki_map_job *jobs;
} map_pass;

typedef struct {
    wki_map_loop *loop; /* NULL for a copy, which needs none */
    double parameter;
    int inputs;
    wki_stream out, in[WKI_MAP_MAX_INPUTS];
    /* An input that map_block finds in its buffer already: a constant, or a row of a tile. */
    bool is_buffered[WKI_MAP_MAX_INPUTS];
    wki_buffer out_buffer, in_buffers[WKI_MAP_MAX_INPUTS];
} map_streams;

static void map_block(map_streams *s, int64_t position, int64_t count) {
    const void *in[WKI_MAP_MAX_INPUTS] = {NULL};
    for (int i = 0; i < s->inputs; i++) {
        void *buffer = &s->in_buffers[i];
        in[i] = s->is_buffered[i] ? buffer : wki_stream_read(&s->in[i], position, count, buffer);
    }
    if (!s->loop) {
        wki_stream_write(&s->out, position, count, in[0]);
        return;
    }
    void *out = wki_stream_target(&s->out, position, count, &s->out_buffer);
    s->loop(out, in, s->parameter, count);
    if (out == &s->out_buffer) {
        wki_stream_write(&s->out, position, count, out);
    }
}

/* The dimension of the stream, other than the first, along which it is contiguous; or 0. */
static int crossing_dim(const wki_stream *in) {
    for (int d = 1; d < in->rank && in->strides[0] > 1; d++) {
        if (in->strides[d] == 1 && in->sizes[d] >= MIN_TILE_SIDE && in->sizes[0] >= MIN_TILE_SIDE) {
            return d;
        }
    }
    return 0;
}

/* The positions form rows that end where input `crossing` steps along its contiguous dimension. */
static void map_tiles(map_streams *s, int crossing, int64_t begin, int64_t end) {
    const wki_stream *in = &s->in[crossing];
    const wki_loops *loops = in->loops;
    int dim = crossing_dim(in);
    int64_t pitch = 1;
    for (int d = 0; d < dim; d++) {
        pitch *= in->sizes[d];
    }
    s->is_buffered[crossing] = true;
    _Alignas(wki_buffer) char tile[sizeof(wki_wide) * TILE_WIDTH * TILE_HEIGHT];
    for (int64_t top = begin / pitch, height = 0; top * pitch < end; top += height) {
        height = wki_min(wki_min(TILE_HEIGHT, in->sizes[dim] - top % in->sizes[dim]), wki_divide_up(end, pitch) - top);
        for (int64_t left = 0, width = 0; left < pitch; left += width) {
            const char *corner = wki_stream_locate(in, top * pitch + left, &width);
            width = wki_min(width, TILE_WIDTH);
            for (int64_t column = 0; column < width; column++) {
                loops->load(tile + column * TILE_HEIGHT * loops->size,
                            corner + column * in->strides[0] * in->element_size, in->dtype, 1, height);
            }
            for (int64_t row = 0; row < height; row++) {
                int64_t first = (top + row) * pitch + left;
                int64_t skipped = wki_max(begin - first, 0);
                int64_t count = wki_min(width, end - first) - skipped;
                if (count > 0) {
                    loops->load(&s->in_buffers[crossing], tile + (skipped * TILE_HEIGHT + row) * loops->size,
                                loops->dtype, TILE_HEIGHT, count);
                    map_block(s, first + skipped, count);
                }
            }
        }
    }
}

static void map_strided(const map_pass *pass, const wki_map_job *job, const wki_loops *loops, int64_t begin,
                        int64_t end) {
    map_streams s;
    s.loop = pass->formula == WKI_FORMULA_COPY ? NULL : loops->map[pass->formula];
    s.parameter = pass->parameter;
    s.inputs = input_counts[pass->formula];
    wki_order order = {0};
    wki_order_by_stride(&order, &job->out, WKI_ALL_DIMS);
    wki_stream_open(&s.out, &job->out, &job->out, &order, loops);
    int crossing = -1;
    for (int i = 0; i < s.inputs; i++) {
        wki_stream_open(&s.in[i], &job->in[i], &job->out, &order, loops);
        s.is_buffered[i] = s.in[i].rank == 1 && s.in[i].strides[0] == 0;
        if (s.is_buffered[i]) {
            wki_stream_load(&s.in[i], 0, wki_min(WKI_BLOCK, end - begin), &s.in_buffers[i]);
        }
        crossing = crossing_dim(&s.in[i]) > 0 ? i : crossing;
    }
    if (crossing >= 0) {
        map_tiles(&s, crossing, begin, end);
        return;
    }
    for (int64_t position = begin; position < end; position += WKI_BLOCK) {
        map_block(&s, position, wki_min(WKI_BLOCK, end - position));
    }
}

static void map_range(void *context, size_t index, int64_t begin, int64_t end) {
    const map_pass *pass = context;
    const wki_map_job *job = &pass->jobs[index];
    /* A dtype's own compute type holds each of its values exactly, so a copy through it keeps the bits. */
    bool keeps_bits = pass->formula == WKI_FORMULA_COPY && job->in[0].dtype == job->out.dtype;
    const wki_loops *loops = wki_loops_for[keeps_bits ? job->out.dtype : job->compute];

    int inputs = input_counts[pass->formula];
    int64_t length = wki_array_numel(&job->out);
    bool is_plain = wki_array_is_plain(&job->out, loops);
    for (int i = 0; i < inputs && is_plain; i++) {
        is_plain = wki_array_numel(&job->in[i]) == length && wki_array_is_plain(&job->in[i], loops);
    }
    if (!is_plain) {
        map_strided(pass, job, loops, begin, end);
        return;
    }
    const void *in[WKI_MAP_MAX_INPUTS] = {NULL};
    for (int i = 0; i < inputs; i++) {
        in[i] = (const char *)job->in[i].data + begin * loops->size;
    }
    loops->map[pass->formula]((char *)job->out.data + begin * loops->size, in, pass->parameter, end - begin);
}

/* Roughly, an element. */
static double cycles_of(wki_formula formula) {
    switch (formula) {
    case WKI_FORMULA_POW:
        return 20;
    default:
        return (formula >= WKI_FORMULA_DIV && formula <= WKI_FORMULA_SILU) || formula >= WKI_FORMULA_SILU_BACKWARD
                   ? 2
                   : 0.5;
    }
}

wk_status wki_cpu_map(wki_formula formula, double parameter, const wki_map_job *jobs, size_t count) {
    map_pass pass = {formula, parameter, jobs};
    wki_parallel_jobs(
        &(wki_job_list){jobs, sizeof *jobs, count, 1 + input_counts[formula], cycles_of(formula), WKI_BLOCK}, map_range,
        &pass);
    return WK_OK;
}
