/* The element-wise kernel: feeds a formula's loop from arrays of any strides and dtypes. */
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"

#define INPUT_COUNT(NAME, function, inputs) inputs,
static const int input_counts[WKI_FORMULA_COUNT] = {WKI_NUMERIC_FORMULAS(INPUT_COUNT) WKI_REAL_FORMULAS(INPUT_COUNT)};

/* An input that lies across the output is read in tiles, whose cache lines stay until all their elements are used. */
enum { TILE_WIDTH = 128, TILE_HEIGHT = 32 };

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
    /* A constant input's buffer is filled once. */
    bool is_constant[WKI_MAP_MAX_INPUTS];
    wki_buffer out_buffer, in_buffers[WKI_MAP_MAX_INPUTS];
} map_streams;

static void map_block(map_streams *s, int64_t position, int64_t count) {
    const void *in[WKI_MAP_MAX_INPUTS] = {NULL};
    for (int i = 0; i < s->inputs; i++) {
        void *buffer = &s->in_buffers[i];
        in[i] = s->is_constant[i] ? buffer : wki_stream_read(&s->in[i], position, count, buffer);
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

/* The positions form rows of `width`. */
static void map_tiles(map_streams *s, int64_t width, int64_t begin, int64_t end) {
    for (int64_t top = begin / width * width; top < end; top += TILE_HEIGHT * width) {
        int64_t bottom = wki_min(top + TILE_HEIGHT * width, end);
        for (int64_t left = 0; left < width; left += TILE_WIDTH) {
            for (int64_t row = top; row < bottom; row += width) {
                int64_t from = wki_max(row + left, begin);
                int64_t to = wki_min(row + wki_min(left + TILE_WIDTH, width), end);
                if (from < to) {
                    map_block(s, from, to - from);
                }
            }
        }
    }
}

/* If the input is contiguous along a dimension that comes later in the order, and far from it along the first, returns
 * the positions between two of its neighbours in memory. Otherwise 0. */
static int64_t crossing_width(const wki_stream *in) {
    int64_t width = in->sizes[0];
    for (int d = 1; d < in->rank && in->strides[0] > 1; d++) {
        if (in->strides[d] == 1) {
            return width;
        }
        width *= in->sizes[d];
    }
    return 0;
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
    int64_t width = 0;
    for (int i = 0; i < s.inputs; i++) {
        wki_stream_open(&s.in[i], &job->in[i], &job->out, &order, loops);
        s.is_constant[i] = s.in[i].rank == 1 && s.in[i].strides[0] == 0;
        if (s.is_constant[i]) {
            wki_stream_load(&s.in[i], 0, wki_min(WKI_BLOCK, end - begin), &s.in_buffers[i]);
        }
        width = wki_max(width, crossing_width(&s.in[i]));
    }
    if (width > TILE_WIDTH) {
        map_tiles(&s, width, begin, end);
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
    case WKI_FORMULA_LOG1P:
    case WKI_FORMULA_SIN:
    case WKI_FORMULA_COS:
        return 20;
    default:
        return formula >= WKI_FORMULA_DIV && formula <= WKI_FORMULA_SILU ? 2 : 0.5;
    }
}

wk_status wki_cpu_map(wki_formula formula, double parameter, const wki_map_job *jobs, size_t count) {
    map_pass pass = {formula, parameter, jobs};
    wki_parallel_jobs(&(wki_job_list){jobs, sizeof *jobs, count, cycles_of(formula), WKI_BLOCK}, map_range, &pass);
    return WK_OK;
}
