/* Kernels whose every element is a function of its row-major position: ranges and random draws. */
#include "core/cpu/parallel.h"
#include "core/cpu/random_loops.h"
#include "core/cpu/stream.h"

/* Roughly, an element. */
enum { ARANGE_CYCLES = 2, REAL_CYCLES = 8, INTEGER_CYCLES = 30 };

/* `first` is a multiple of WKI_BLOCK. */
typedef void block_filler(const void *context, wki_buffer *block, int64_t first, int64_t count);

typedef struct {
    wki_stream out;
    block_filler *filler;
    const void *context;
} fill_pass;

static void fill_range(void *context, size_t job, int64_t begin, int64_t end) {
    (void)job;
    const fill_pass *pass = context;
    wki_buffer block;
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        pass->filler(pass->context, &block, first, count);
        wki_stream_write(&pass->out, first, count, &block);
    }
}

static wk_status fill(const wki_array *out, wk_dtype compute, double cycles, block_filler *filler,
                      const void *context) {
    fill_pass pass = {.filler = filler, .context = context};
    wki_stream_open_row_major(&pass.out, out, wki_loops_for[compute]);
    wki_parallel_jobs(&(wki_job_list){out, sizeof *out, 1, 1, cycles, WKI_BLOCK}, fill_range, &pass);
    return WK_OK;
}

typedef struct {
    double start, step;
} progression;

static void fill_progression(const void *context, wki_buffer *block, int64_t first, int64_t count) {
    const progression *range = context;
    for (int64_t i = 0; i < count; i++) {
        block->f64[i] = range->start + (double)(first + i) * range->step;
    }
}

wk_status wki_cpu_arange(const wki_array *out, double start, double step) {
    return fill(out, WK_F64, ARANGE_CYCLES, fill_progression, &(progression){start, step});
}

static void fill_integers(const void *context, wki_buffer *block, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        block->i64[i] = wki_draw_integer(context, (uint64_t)(first + i));
    }
}

static void fill_reals(const void *context, wki_buffer *block, int64_t first, int64_t count) {
    wki_random_loops_for(WK_F64)->reals(block->f64, context, first, count);
}

wk_status wki_cpu_random(const wki_array *out, const wki_random_args *args) {
    if (args->kind == WKI_RANDOM_INTEGER) {
        return fill(out, WK_I64, INTEGER_CYCLES, fill_integers, args);
    }
    wki_real_draw draw = wki_real_draw_for(args, out->dtype);
    return fill(out, WK_F64, REAL_CYCLES, fill_reals, &draw);
}
