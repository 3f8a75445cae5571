/* Layer and RMS norm, in bands of rows, and the table of this family's kernels. A row is read from memory once: its
 * later passes find it in the cache. */
#include "core/cpu/normalization.h"

#include "core/cpu/parallel.h"
#include "core/cpu/widened.h"
#include "core/runtime/allocator.h"

enum {
    /* A band sums its rows' share of the affine gradients in the compute type, which this many cost hardly a digit. */
    MAX_BAND_ROWS = 64,
    /* With fewer, the bands' sums would take as much memory as x. */
    MIN_BAND_ROWS = 4,
    /* Between those bounds, the rows are cut into this many bands, so that there are some for every thread. */
    WANTED_BANDS = 32,
    ROW_OVERHEAD_CYCLES = 50
};

typedef struct {
    const wki_norm_args *args;
    int64_t value_size, band_rows;
    const void *weight, *bias;
    char *sums; /* [bands, 2, channels], or NULL */
} row_pass;

static void *row_of(const row_pass *pass, const wki_array *array, int64_t row) {
    return wki_array_present(array) ? (char *)array->data + row * pass->args->channels * pass->value_size : NULL;
}

static void run_bands(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const row_pass *pass = context;
    const wki_norm_args *args = pass->args;
    const wki_normalization_loops *loops = wki_normalization_loops_for(args->x.dtype);
    for (int64_t band = begin; band < end; band++) {
        int64_t row = band * pass->band_rows;
        wki_norm_rows rows = {.rows = wki_min(pass->band_rows, args->samples - row),
                              .columns = args->channels,
                              .is_rms = args->is_rms,
                              .eps = args->eps,
                              .x = row_of(pass, &args->x, row),
                              .grad = row_of(pass, &args->grad, row),
                              .weight = pass->weight,
                              .bias = pass->bias,
                              .mean = (double *)args->mean.data + row,
                              .invstd = (double *)args->invstd.data + row,
                              .out = row_of(pass, &args->out, row),
                              .sums = pass->sums ? pass->sums + band * 2 * args->channels * pass->value_size : NULL};
        (rows.grad ? loops->rows_backward : loops->rows)(&rows);
    }
}

wk_status wki_cpu_sum_affine_gradients(const wki_norm_args *args, void *partials, wk_dtype dtype, int64_t count,
                                       int64_t pitch) {
    const wki_array *gradients[] = {&args->grad_weight, &args->grad_bias};
    const int64_t in_sizes[] = {count, args->channels}, out_sizes[] = {1, args->channels}, strides[] = {pitch, 1};
    wk_status status = WK_OK;
    for (size_t i = 0; i < 2 && !status; i++) {
        if (wki_array_present(gradients[i])) {
            char *first = (char *)partials + i * (size_t)args->channels * wk_dtype_size(dtype);
            wki_array in = {.data = first, .sizes = in_sizes, .strides = strides, .rank = 2, .dtype = dtype};
            wki_array out = in;
            out.data = gradients[i]->data;
            out.dtype = gradients[i]->dtype;
            out.sizes = out_sizes;
            status = wki_cpu_reduce(WKI_REDUCE_SUM, &out, &in, 1, 1);
        }
    }
    return status;
}

/* The array's values, or if it is absent `spare`, filled with `fallback`. */
static const void *values_or(const wki_norm_args *args, const wki_array *array, double fallback, void *spare) {
    if (wki_array_present(array)) {
        return array->data;
    }
    wki_loops_for[args->x.dtype]->load(spare, &fallback, WK_F64, 0, args->channels);
    return spare;
}

static wk_status normalise_rows(const void *arguments) {
    const wki_norm_args *args = arguments;
    row_pass pass = {args, wki_loops_for[args->x.dtype]->size,
                     .band_rows = wki_min(MAX_BAND_ROWS, wki_divide_up(args->samples, WANTED_BANDS))};
    bool has_sums = wki_array_present(&args->grad_weight) || wki_array_present(&args->grad_bias);
    pass.band_rows = wki_max(pass.band_rows, has_sums ? MIN_BAND_ROWS : 1);
    int64_t bands = wki_divide_up(args->samples, pass.band_rows);
    int64_t row_bytes = args->channels * pass.value_size;
    char *memory = wki_alloc_array((size_t)(2 + (has_sums ? 2 * bands : 0)), (size_t)row_bytes);
    if (!memory) {
        return WK_ERROR_MEMORY;
    }
    pass.weight = values_or(args, &args->weight, 1, memory);
    pass.bias = wki_array_present(&args->grad) ? NULL : values_or(args, &args->bias, 0, memory + row_bytes);
    pass.sums = has_sums ? memory + 2 * row_bytes : NULL;
    double cycles = (double)args->samples * (double)(args->channels + ROW_OVERHEAD_CYCLES);
    wki_parallel(bands, wki_parts_for(bands, cycles), run_bands, &pass);
    wk_status status =
        wki_cpu_sum_affine_gradients(args, memory + 2 * row_bytes, args->x.dtype, bands, 2 * args->channels);
    wki_free(memory);
    return status;
}

static wk_status run_widened(wk_status (*kernel)(const void *args), wki_norm_args args) {
    return wki_run_widened(kernel, &args, (wki_array *const[]){&args.out, &args.x, &args.grad});
}

static wk_status layer_norm(const wki_norm_args *args) {
    return run_widened(normalise_rows, *args);
}

static wk_status group_norm(const wki_norm_args *args) {
    return run_widened(wki_cpu_group_norm, *args);
}

/* Each goes backward if it is given a gradient. */
const wki_normalization_kernels wki_cpu_normalization = {.layer_norm = layer_norm,
                                                         .group_norm = group_norm,
                                                         .layer_norm_backward = layer_norm,
                                                         .group_norm_backward = group_norm};
