/* The p-norms of many arrays in one pass, with no overflow or underflow on the way. */
#include "core/cpu/norms.h"

#include "core/backend/power_sums.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

typedef struct {
    const wki_array *in;
    double p;
    int64_t *first_chunks; /* for each array and one more: where its chunks start */
    wki_power_sum *chunks;
} norm_pass;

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

static wki_power_sum scaled_sum(const wki_array *array, int64_t begin, int64_t end, double p) {
    const wki_loops *loops = wki_loops_for[WK_F64];
    wki_stream stream;
    open_in_memory_order(&stream, array, loops);
    wki_buffer magnitudes;
    wki_power_sum total = wki_empty_sum(p);
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        const void *x = wki_stream_read(&stream, first, count, &magnitudes);
        loops->map[WKI_FORMULA_ABS](&magnitudes, &x, 0, count);
        wki_wide scale;
        loops->reduce_run(p > 0 ? WKI_REDUCE_MAX : WKI_REDUCE_MIN, &scale, NULL, &magnitudes, count, 0);
        wki_power_sum block = {scale.real, 0};
        for (int64_t i = 0; i < count && wki_is_ordinary(block.scale) && isfinite(p); i++) {
            block.sum += wki_scaled_power(magnitudes.f64[i], block.scale, p);
        }
        total = wki_merge_sums(total, block, p);
    }
    return total;
}

static wki_power_sum chunk_sum(const wki_array *array, int64_t begin, int64_t end, double p) {
    if (wki_sums_unscaled(p)) {
        double sum = unscaled_sum(array, begin, end, (int)p);
        if (wki_is_safe_sum(sum, p, array->dtype)) {
            return wki_unscaled_sum(sum, p);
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

static double combine_chunks(const wki_power_sum *chunks, int64_t count, double p) {
    wki_power_sum total = wki_empty_sum(p);
    for (int64_t i = 0; i < count; i++) {
        total = wki_merge_sums(total, chunks[i], p);
    }
    return wki_norm_of(total, p);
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
    pass->chunks = wki_alloc_array((size_t)pass->first_chunks[count], sizeof(wki_power_sum));
    if (!pass->chunks) {
        return WK_ERROR_MEMORY;
    }
    double cycles = wki_sums_unscaled(pass->p) || isinf(pass->p) ? 0.5 : 50;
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
