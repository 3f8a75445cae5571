/* Kernels that work along one dimension, a line at a time: cumulative sums, top k and sorted search. */
#include <math.h>

#include "core/cpu/lines.h"

/* Roughly, an element. */
enum { CUMSUM_CYCLES = 4, TOPK_CYCLES = 10, SEARCH_CYCLES = 50 };

/* What a line's function needs to know. `flag` is the kernel's own: reverse or largest. */
typedef struct {
    const wki_loops *loops;
    bool flag;
    int64_t length; /* of the other array, where the two differ */
} line_options;

static void cumsum_line(const void *context, const wki_line *line) {
    const line_options *options = context;
    const wki_wide *in = line->in[0];
    wki_wide *out = line->out;
    wki_wide sum = {0};
    for (int64_t step = 0; step < line->length; step++) {
        int64_t i = options->flag ? line->length - 1 - step : step;
        if (options->loops->dtype == WK_F64) {
            sum.real += in[i].real;
        } else {
            sum.integer = (int64_t)((uint64_t)sum.integer + (uint64_t)in[i].integer);
        }
        out[i] = sum;
    }
}

wk_status wki_cpu_cumsum(const wki_array *out, const wki_array *in, int dim, bool reverse) {
    const wki_loops *wide = wki_wide_loops_for(in->dtype);
    line_options options = {wide, reverse, 0};
    return wki_for_each_line(
        &(wki_line_pass){out, {in}, wide, wide, dim, CUMSUM_CYCLES, cumsum_line, .context = &options});
}

/* Whether position a comes before position b in top k's order. */
static bool ranks_before(const line_options *options, const wki_wide *values, int64_t a, int64_t b) {
    wki_wide x = values[a];
    wki_wide y = values[b];
    bool is_real = options->loops->dtype == WK_F64;
    bool above = is_real ? !isnan(y.real) && !(x.real <= y.real) : x.integer > y.integer;
    bool below = is_real ? !isnan(x.real) && !(y.real <= x.real) : x.integer < y.integer;
    return above == below ? a < b : above == options->flag;
}

/* Puts `position` into a heap, whose root ranks last, at the free place `at` or below it. */
static void sift_down(const line_options *options, const wki_wide *values, int64_t *heap, int64_t size, int64_t at,
                      int64_t position) {
    for (int64_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
        if (child + 1 < size && ranks_before(options, values, heap[child], heap[child + 1])) {
            child++;
        }
        if (!ranks_before(options, values, position, heap[child])) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = position;
}

/* Keeps the best k so far in a heap, and then sorts that. */
static void topk_line(const void *context, const wki_line *line) {
    const line_options *options = context;
    const wki_wide *values = line->in[0];
    int64_t *heap = line->out;
    int64_t k = options->length;
    for (int64_t i = k - 1; i >= 0; i--) {
        sift_down(options, values, heap, k, i, i);
    }
    for (int64_t i = k; i < line->length; i++) {
        if (ranks_before(options, values, i, heap[0])) {
            sift_down(options, values, heap, k, 0, i);
        }
    }
    for (int64_t size = k - 1; size > 0; size--) {
        int64_t last = heap[0];
        sift_down(options, values, heap, size, 0, heap[size]);
        heap[size] = last;
    }
}

wk_status wki_cpu_topk(const wki_array *indices, const wki_array *in, int dim, bool largest) {
    line_options options = {wki_wide_loops_for(in->dtype), largest, indices->sizes[dim]};
    return wki_for_each_line(&(wki_line_pass){
        indices, {in}, wki_loops_for[WK_I64], options.loops, dim, TOPK_CYCLES, topk_line, .context = &options});
}

static void search_line(const void *context, const wki_line *line) {
    const line_options *options = context;
    const double *values = line->in[0];
    const double *sorted = line->in[1];
    for (int64_t i = 0; i < line->length; i++) {
        int64_t low = 0;
        for (int64_t high = options->length; low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (values[i] < sorted[middle]) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        ((int64_t *)line->out)[i] = low;
    }
}

wk_status wki_cpu_search_sorted(const wki_array *out, const wki_array *sorted, const wki_array *values) {
    line_options options = {wki_loops_for[WK_F64], false, sorted->sizes[1]};
    return wki_for_each_line(&(wki_line_pass){out,
                                              {values, sorted},
                                              wki_loops_for[WK_I64],
                                              options.loops,
                                              1,
                                              SEARCH_CYCLES,
                                              search_line,
                                              .context = &options});
}
