/* The p-norms of many arrays in one pass, with no overflow or underflow on the way. */
#include "core/cpu/norms.h"

#include <float.h>
#include <math.h>

#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

/* Some elements' sum of |x|^p, as scale^p * sum. Scaling by the magnitude that counts most, the largest for a positive
 * p and the smallest for a negative one, keeps each term within 1. If that magnitude is 0, infinite or NaN, or p is
 * infinite, it is the norm by itself. */
typedef struct {
    double scale, sum;
} power_sum;

typedef struct {
    const wki_array *in;
    double p;
    int64_t *first_chunks; /* for each array and one more: where its chunks start */
    power_sum *chunks;
} norm_pass;

static bool is_ordinary(double magnitude) {
    return magnitude > 0 && magnitude < INFINITY;
}

/* (magnitude / scale)^p. With a small p the power of a ratio that is out of range need not be. */
static double scaled_power(double magnitude, double scale, double p) {
    double ratio = magnitude / scale;
    if (ratio >= DBL_MIN && ratio <= DBL_MAX) {
        return p == 2 ? ratio * ratio : pow(ratio, p);
    }
    return exp(p * (log(magnitude) - log(scale)));
}

static bool counts_more(double magnitude, double other, double p) {
    return isnan(magnitude) || (p > 0 ? magnitude > other : magnitude < other);
}

static power_sum merge(power_sum a, power_sum b, double p) {
    if (a.scale == b.scale) {
        return (power_sum){a.scale, a.sum + b.sum};
    }
    power_sum lead = counts_more(b.scale, a.scale, p) ? b : a;
    power_sum rest = counts_more(b.scale, a.scale, p) ? a : b;
    if (is_ordinary(lead.scale) && isfinite(p)) {
        lead.sum += rest.sum * scaled_power(rest.scale, lead.scale, p);
    }
    return lead;
}

static power_sum empty_sum(double p) {
    return (power_sum){p < 0 ? INFINITY : 0, 0};
}

static double norm_of(power_sum total, double p) {
    if (p == 0) {
        return total.sum;
    }
    if (!is_ordinary(total.scale) || isinf(p)) {
        return total.scale;
    }
    if (p == 1 || p == 2) {
        return total.scale * (p == 1 ? total.sum : sqrt(total.sum));
    }
    double root = pow(total.sum, 1 / p);
    return root >= DBL_MIN && root <= DBL_MAX ? total.scale * root : exp(log(total.scale) + log(total.sum) / p);
}

static void open_in_memory_order(wki_stream *stream, const wki_array *array, const wki_loops *loops) {
    wki_order order = {0};
    wki_order_by_stride(&order, array, WKI_ALL_DIMS);
    wki_stream_open(stream, array, array, &order, loops);
}

/* For p of 0, 1 or 2. */
static double unscaled_sum(const wki_array *array, int64_t begin, int64_t end, int p) {
    const wki_loops *loops = wki_loops_for[array->dtype];
    if (wki_array_is_plain(array, loops)) {
        return loops->power_sum((const char *)array->data + begin * loops->size, end - begin, p);
    }
    wki_stream stream;
    open_in_memory_order(&stream, array, loops);
    if (stream.is_dense) {
        return loops->power_sum(stream.data + begin * loops->size, end - begin, p);
    }
    wki_buffer buffer;
    double sum = 0;
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        sum += loops->power_sum(wki_stream_read(&stream, first, count, &buffer), count, p);
    }
    return sum;
}

static power_sum scaled_sum(const wki_array *array, int64_t begin, int64_t end, double p) {
    const wki_loops *loops = wki_loops_for[WK_F64];
    wki_stream stream;
    open_in_memory_order(&stream, array, loops);
    wki_buffer magnitudes;
    power_sum total = empty_sum(p);
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        const void *x = wki_stream_read(&stream, first, count, &magnitudes);
        loops->map[WKI_FORMULA_ABS](&magnitudes, &x, 0, count);
        wki_wide scale;
        loops->reduce_run(p > 0 ? WKI_REDUCE_MAX : WKI_REDUCE_MIN, &scale, NULL, &magnitudes, count, 0);
        power_sum block = {scale.real, 0};
        for (int64_t i = 0; i < count && is_ordinary(block.scale) && isfinite(p); i++) {
            block.sum += scaled_power(magnitudes.f64[i], block.scale, p);
        }
        total = merge(total, block, p);
    }
    return total;
}

static power_sum chunk_sum(const wki_array *array, int64_t begin, int64_t end, double p) {
    if (p == 0 || p == 1 || p == 2) {
        double sum = unscaled_sum(array, begin, end, (int)p);
        /* Only the squares of float64 can leave float64's range. Within these bounds, those that underflowed do not
         * count, and the sum of all chunks cannot overflow. */
        if (p != 2 || array->dtype != WK_F64 || (sum > 0x1p-900 && sum < 0x1p900)) {
            return (power_sum){1, sum};
        }
    }
    return scaled_sum(array, begin, end, p);
}

static void sum_chunks(void *context, size_t job, int64_t begin, int64_t end) {
    const norm_pass *pass = context;
    for (int64_t first = begin; first < end; first += WKI_CHUNK) {
        pass->chunks[pass->first_chunks[job] + first / WKI_CHUNK] =
            chunk_sum(&pass->in[job], first, wki_min(first + WKI_CHUNK, end), pass->p);
    }
}

static double combine_chunks(const power_sum *chunks, int64_t count, double p) {
    if (count == 0) {
        return norm_of(empty_sum(p), p);
    }
    power_sum total = chunks[0];
    for (int64_t i = 1; i < count; i++) {
        total = merge(total, chunks[i], p);
    }
    return norm_of(total, p);
}

/* Fills in all chunks' sums, which the caller frees, even on failure. */
static wk_status sum_all(norm_pass *pass, size_t count) {
    pass->first_chunks = wki_alloc_array(count + 1, sizeof(int64_t));
    if (!pass->first_chunks) {
        return WK_ERROR_MEMORY;
    }
    pass->first_chunks[0] = 0;
    for (size_t i = 0; i < count; i++) {
        pass->first_chunks[i + 1] = pass->first_chunks[i] + wki_divide_up(wki_array_numel(&pass->in[i]), WKI_CHUNK);
    }
    pass->chunks = wki_alloc_array((size_t)pass->first_chunks[count], sizeof(power_sum));
    if (!pass->chunks) {
        return WK_ERROR_MEMORY;
    }
    double cycles = pass->p == 0 || pass->p == 1 || pass->p == 2 || isinf(pass->p) ? 0.5 : 50;
    wki_parallel_jobs(&(wki_job_list){pass->in, sizeof *pass->in, count, 1, cycles, WKI_CHUNK}, sum_chunks, pass);
    return WK_OK;
}

wk_status wki_cpu_norms(const wki_array *out, const wki_array *in, size_t count, double p) {
    norm_pass pass = {.in = in, .p = p};
    wk_status status = sum_all(&pass, count);
    for (size_t i = 0; i < count && !status; i++) {
        int64_t first = pass.first_chunks[i];
        ((double *)out->data)[i] = combine_chunks(&pass.chunks[first], pass.first_chunks[i + 1] - first, p);
    }
    wki_free(pass.chunks);
    wki_free(pass.first_chunks);
    return status;
}

wk_status wki_cpu_total_norm(double *total, const wki_array *in, size_t count, double p) {
    norm_pass pass = {.in = in, .p = p};
    wk_status status = sum_all(&pass, count);
    if (!status) {
        *total = pass.first_chunks[count] == 0 ? 0 : combine_chunks(pass.chunks, pass.first_chunks[count], p);
    }
    wki_free(pass.chunks);
    wki_free(pass.first_chunks);
    return status;
}
