/* Kernels whose every element is a function of its row-major position: ranges and random draws. */
#include <float.h>

#include "core/backend/distributions.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"

/* Roughly, an element. */
enum { ARANGE_CYCLES = 2, RANDOM_CYCLES = 30 };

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

/* Values are clamped between two that the dtype holds exactly, so rounding cannot take them outside. */
typedef struct {
    wki_random_args args;
    double lowest, highest;
} real_draw;

static void fill_reals(const void *context, wki_buffer *block, int64_t first, int64_t count) {
    const real_draw draw = *(const real_draw *)context;
    for (int64_t i = 0; i < count; i += 2) {
        double *pair = &block->f64[i];
        wki_draw_pair(&draw.args, (uint64_t)(first + i) / 2, pair);
        for (int j = 0; j < 2; j++) {
            pair[j] = pair[j] < draw.lowest ? draw.lowest : (pair[j] > draw.highest ? draw.highest : pair[j]);
        }
    }
}

/* The least value of a floating-point dtype that is not below x. */
static double round_up_to(wk_dtype dtype, double x) {
    if (dtype == WK_F64) {
        return x;
    }
    float single = (float)x;
    single = single < x ? nextafterf(single, INFINITY) : single;
    if (dtype == WK_F32) {
        return single;
    }
    return wki_float_from_bits((wki_float_bits(single) + (single > 0 ? 0xFFFFU : 0U)) & 0xFFFF0000U);
}

wk_status wki_cpu_random(const wki_array *out, const wki_random_args *args) {
    if (args->kind == WKI_RANDOM_INTEGER) {
        return fill(out, WK_I64, RANDOM_CYCLES, fill_integers, args);
    }
    real_draw draw = {*args, -INFINITY, INFINITY};
    if (args->kind == WKI_RANDOM_EXPONENTIAL) {
        draw.lowest = round_up_to(out->dtype, DBL_MIN);
    } else if (args->kind == WKI_RANDOM_UNIFORM) {
        draw.lowest = round_up_to(out->dtype, args->a);
        draw.highest = -round_up_to(out->dtype, -nextafter(args->b, -INFINITY));
        if (draw.lowest > draw.highest) {
            draw.lowest = draw.highest = args->a;
        }
    }
    return fill(out, WK_F64, RANDOM_CYCLES, fill_reals, &draw);
}
