/* Kernels that read or write where an index says. */
#include <inttypes.h>

#include "core/backend/scalars.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/error.h"

/* The first row-major position whose value is outside [0, bound), or -1. */
static int64_t find_outside(const wki_array *array, int64_t bound, int64_t *value) {
    wki_stream stream;
    wki_stream_open_row_major(&stream, array, wki_loops_for[WK_I64]);
    wki_buffer buffer;
    for (int64_t first = 0, length = wki_array_numel(array); first < length; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, length - first);
        const int64_t *values = wki_stream_read(&stream, first, count, &buffer);
        /* Unlike a search, this vectorises: the top bit is set if any value is below 0 or above the last. */
        uint64_t signs = 0;
        for (int64_t i = 0; i < count; i++) {
            signs |= (uint64_t)values[i] | ((uint64_t)bound - 1 - (uint64_t)values[i]);
        }
        for (int64_t i = 0; i < count && signs > INT64_MAX; i++) {
            if (values[i] < 0 || values[i] >= bound) {
                *value = values[i];
                return first + i;
            }
        }
    }
    return -1;
}

wk_status wki_cpu_check_index(const wki_array *index, int64_t bound) {
    int64_t value = 0;
    /* An index is often repeated along all but one dimension, and those matter only to a bad value's position. */
    int64_t sizes[WK_MAX_RANK];
    wki_array distinct = *index;
    distinct.sizes = sizes;
    for (int d = 0; d < index->rank; d++) {
        sizes[d] = index->strides[d] == 0 ? wki_min(index->sizes[d], 1) : index->sizes[d];
    }
    if (find_outside(&distinct, bound, &value) >= 0) {
        int64_t position = find_outside(index, bound, &value);
        return wki_fail(WK_ERROR_INDEX, "index %" PRId64 " at position %" PRId64 " is out of range for size %" PRId64,
                        value, position, bound);
    }
    return WK_OK;
}

wk_status wki_cpu_check_flags(const wki_array *flags, const char *format) {
    int64_t position = find_outside(flags, 1, &(int64_t){0});
    return position >= 0 ? wki_fail(WK_ERROR_ARGUMENT, format, position) : WK_OK;
}

/* Each element of `plain` pairs with the element of `table` at the same place, but for the index along one dimension.
 * The table's stream stays at 0 along that one. */
typedef struct {
    wki_stream plain, table, index;
    int64_t dim_stride; /* the table's */
    bool scatters;      /* table += plain, rather than plain = table */
} indexed_pass;

WKI_INLINE void add_element(wk_dtype dtype, void *to, const void *from) {
    switch (dtype) {
    case WK_F32:
        *(float *)to += *(const float *)from;
        break;
    case WK_F64:
        *(double *)to += *(const double *)from;
        break;
    case WK_BF16:
        *(uint16_t *)to = wki_float_to_bfloat16(wki_bfloat16_to_float(*(uint16_t *)to) +
                                                wki_bfloat16_to_float(*(const uint16_t *)from));
        break;
    case WK_I64:
        *(uint64_t *)to += *(const uint64_t *)from;
        break;
    case WK_U8:
        *(uint8_t *)to += *(const uint8_t *)from;
        break;
    default:
        *(uint8_t *)to |= *(const uint8_t *)from;
    }
}

/* A shorter row is added sooner than a vector loop is called. */
enum { MIN_VECTOR_ROW = 16 };

/* Each call has a constant dtype, so it becomes loops of its own. */
WKI_INLINE void move_run(wk_dtype dtype, const indexed_pass *pass, char *plain, char *table, const int64_t *index,
                         int64_t count) {
    const int64_t size = dtype == WK_F32 ? 4 : (dtype == WK_BF16 ? 2 : (dtype == WK_U8 || dtype == WK_BOOL ? 1 : 8));
    const int64_t plain_step = pass->plain.strides[0] * size;
    const int64_t table_step = pass->table.strides[0] * size;
    const int64_t index_step = pass->index.strides[0];
    const int64_t dim_step = pass->dim_stride * size;
    const bool scatters = pass->scatters;
    const bool is_row = index_step == 0 && plain_step == size && table_step == size;
    if (is_row && !scatters) {
        memcpy(plain, table + *index * dim_step, (size_t)(count * size));
        return;
    }
    if (is_row && dtype == pass->plain.loops->dtype && count >= MIN_VECTOR_ROW) {
        char *row = table + *index * dim_step;
        pass->plain.loops->map[WKI_FORMULA_ADD](row, (const void *const[]){row, plain}, 0, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        char *chosen = table + i * table_step + index[i * index_step] * dim_step;
        if (scatters) {
            add_element(dtype, chosen, plain + i * plain_step);
        } else {
            memcpy(plain + i * plain_step, chosen, (size_t)size);
        }
    }
}

#define MOVE_CASE(DTYPE) \
    case DTYPE: \
        move_run(DTYPE, pass, plain, table, index, count); \
        break;

static void move_range(void *context, size_t job, int64_t begin, int64_t end) {
    (void)job;
    const indexed_pass *pass = context;
    for (int64_t position = begin, count = 0; position < end; position += count) {
        int64_t runs[3];
        char *plain = wki_stream_locate(&pass->plain, position, &runs[0]);
        char *table = wki_stream_locate(&pass->table, position, &runs[1]);
        const int64_t *index = (const int64_t *)wki_stream_locate(&pass->index, position, &runs[2]);
        count = wki_min(wki_min(runs[0], runs[1]), wki_min(runs[2], end - position));
        switch (pass->plain.dtype) { WKI_EACH_DTYPE(MOVE_CASE) }
    }
}

/* A `dim` of -1 is none. */
static void open_pass(indexed_pass *pass, const wki_array *plain, const wki_array *table, const wki_array *index,
                      int dim, const wki_order *order) {
    int64_t strides[WK_MAX_RANK];
    for (int d = 0; d < table->rank; d++) {
        strides[d] = d == dim ? 0 : table->strides[d];
    }
    wki_array first_slice = *table;
    first_slice.strides = strides;
    pass->dim_stride = dim < 0 ? 0 : table->strides[dim];
    const wki_loops *loops = wki_loops_for[plain->dtype];
    wki_stream_open(&pass->plain, plain, plain, order, loops);
    wki_stream_open(&pass->table, &first_slice, plain, order, loops);
    wki_stream_open(&pass->index, index, plain, order, wki_loops_for[WK_I64]);
}

wk_status wki_cpu_gather(const wki_array *out, const wki_array *in, const wki_array *index, int dim) {
    wki_order order = {0};
    wki_order_by_stride(&order, out, WKI_ALL_DIMS);
    indexed_pass pass = {.scatters = false};
    open_pass(&pass, out, in, index, dim, &order);
    wki_parallel_jobs(&(wki_job_list){out, sizeof *out, 1, 1, 1, WKI_BLOCK}, move_range, &pass);
    return WK_OK;
}

/* Several elements may go to one place, so one thread adds them all, in row-major order. */
static void scatter(const wki_array *out, const wki_array *source, const wki_array *index, int dim) {
    wki_order order = {0};
    wki_order_row_major(&order, source, WKI_ALL_DIMS);
    indexed_pass pass = {.scatters = true};
    open_pass(&pass, source, out, index, dim, &order);
    move_range(&pass, 0, 0, wki_array_numel(source));
}

/* Elements that differ along any dimension but the indexed one never meet, so threads can share out such a one. */
typedef struct {
    const wki_array *out, *source, *index;
    int dim, shared_dim;
} shared_scatter;

static wki_array from_slice(const wki_array *array, int dim, int64_t slice) {
    wki_array rest = *array;
    rest.data = (char *)array->data + slice * array->strides[dim] * (int64_t)wk_dtype_size(array->dtype);
    return rest;
}

static void scatter_slices(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const shared_scatter *s = context;
    int64_t sizes[WK_MAX_RANK];
    memcpy(sizes, s->source->sizes, (size_t)s->source->rank * sizeof *sizes);
    sizes[s->shared_dim] = end - begin;
    wki_array out = from_slice(s->out, s->shared_dim, begin);
    wki_array source = from_slice(s->source, s->shared_dim, begin);
    wki_array index = from_slice(s->index, s->shared_dim, begin);
    source.sizes = sizes;
    scatter(&out, &source, &index, s->dim);
}

wk_status wki_cpu_scatter_add(const wki_array *out, const wki_array *source, const wki_array *index, int dim) {
    /* Threads whose shares lie closer than this would write the same cache lines. */
    enum { MIN_SHARE_BYTES = 512 };
    shared_scatter shared = {out, source, index, dim, -1};
    int64_t shares = 1;
    for (int d = 0; d < source->rank; d++) {
        int64_t bytes = source->sizes[d] * out->strides[d] * (int64_t)wk_dtype_size(out->dtype);
        int64_t along = d == dim ? 0 : wki_min(source->sizes[d], bytes / MIN_SHARE_BYTES);
        shared.shared_dim = along > shares ? d : shared.shared_dim;
        shares = wki_max(shares, along);
    }
    int parts = wki_parts_for(shares, (double)wki_array_numel(source));
    if (parts > 1) {
        wki_parallel(source->sizes[shared.shared_dim], parts, scatter_slices, &shared);
    } else {
        scatter(out, source, index, dim);
    }
    return WK_OK;
}

wk_status wki_cpu_accumulate(const wki_array *out, const wki_array *in) {
    int64_t zero = 0;
    scatter(out, in, &(wki_array){.data = &zero, .sizes = &zero, .strides = &zero, .dtype = WK_I64}, -1);
    return WK_OK;
}
