/* Embedding's gradient. The positions are sorted by their index, so that each row of the table is
 * summed by one thread, in the order of the positions, and written once. */
#include "core/backend/embedding.h"

#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

typedef struct {
    wki_stream table, rows;
    int64_t table_rows, width;
    /* The positions of row v are order[starts[v]] up to order[starts[v + 1]]. */
    int64_t *starts, *order;
} backward_pass;

/* A counting sort. `starts` comes zeroed, with one entry to spare, so that the last loop leaves it right. */
static void sort_positions(const backward_pass *pass, const int64_t *indices, int64_t count, int64_t padding) {
    int64_t *next = pass->starts + 1;
    for (int64_t n = 0; n < count; n++) {
        next[indices[n] + 1] += indices[n] != padding;
    }
    for (int64_t v = 1; v <= pass->table_rows; v++) {
        next[v] += next[v - 1];
    }
    for (int64_t n = 0; n < count; n++) {
        if (indices[n] != padding) {
            pass->order[next[indices[n]]++] = n;
        }
    }
}

static void sum_row(const backward_pass *pass, int64_t v) {
    const wki_loops *loops = pass->table.loops;
    wki_buffer sum_buffer;
    wki_buffer term_buffer;
    for (int64_t first = 0; first < pass->width; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, pass->width - first);
        void *sum = wki_stream_target(&pass->table, v * pass->width + first, count, &sum_buffer);
        loops->load(sum, &(double){0}, WK_F64, 0, count);
        for (int64_t i = pass->starts[v]; i < pass->starts[v + 1]; i++) {
            const void *term = wki_stream_read(&pass->rows, pass->order[i] * pass->width + first, count, &term_buffer);
            loops->map[WKI_FORMULA_ADD](sum, (const void *const[]){sum, term}, 0, count);
        }
        wki_stream_write(&pass->table, v * pass->width + first, count, sum);
    }
}

/* A unit of work is writing a row or adding a position to it, so threads share evenly however often each row is used.
 */
static int64_t work_before(const backward_pass *pass, int64_t v) {
    return v + pass->starts[v];
}

static void sum_rows(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const backward_pass *pass = context;
    for (int64_t v = 0; work_before(pass, v) < end; v++) {
        if (work_before(pass, v) >= begin) {
            sum_row(pass, v);
        }
    }
}

static wk_status embedding_backward(const wki_embedding_args *args) {
    enum { ROW_OVERHEAD_CYCLES = 30 };
    backward_pass pass = {.table_rows = args->table.sizes[0], .width = args->table.sizes[1]};
    int64_t count = args->indices.sizes[0];
    /* A write that bumped no version may have changed them since. */
    wk_status status = wki_cpu_check_index(&args->indices, pass.table_rows);
    if (status || wki_array_numel(&args->table) == 0) {
        return status;
    }
    pass.starts = wki_alloc_zeroed((size_t)(pass.table_rows + 2 + count), sizeof(int64_t));
    if (!pass.starts) {
        return WK_ERROR_MEMORY;
    }
    pass.order = pass.starts + pass.table_rows + 2;
    sort_positions(&pass, args->indices.data, count, args->padding);
    wki_stream_open_row_major(&pass.table, &args->table, wki_loops_for[args->table.dtype]);
    wki_stream_open_row_major(&pass.rows, &args->rows, wki_loops_for[args->table.dtype]);
    int64_t work = work_before(&pass, pass.table_rows);
    wki_parallel(work, wki_parts_for(work, (double)work * ((double)pass.width / 2 + ROW_OVERHEAD_CYCLES)), sum_rows,
                 &pass);
    wki_free(pass.starts);
    return WK_OK;
}

const wki_embedding_kernels wki_cpu_embedding = {.embedding_backward = embedding_backward};
