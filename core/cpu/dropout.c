/* Dropout in one pass, which draws the mask as it goes. */
#include "core/cpu/parallel.h"
#include "core/cpu/random_loops.h"
#include "core/cpu/stream.h"

enum { CYCLES_PER_ELEMENT = 2 };

typedef struct {
    wki_stream out, in;
    wki_draw draw;
    double p;
} dropout_pass;

static void drop_range(void *context, size_t job, int64_t begin, int64_t end) {
    (void)job;
    const dropout_pass *pass = context;
    const wki_random_loops *loops = wki_random_loops_for(pass->in.dtype);
    wki_buffer buffer;
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        const void *in = wki_stream_read(&pass->in, first, count, &buffer);
        void *out = wki_stream_target(&pass->out, first, count, &buffer);
        loops->dropout(out, in, pass->draw, first, count, wki_dropout_threshold(pass->p), wki_dropout_scale(pass->p));
        wki_stream_write(&pass->out, first, count, out);
    }
}

static wk_status dropout(const wki_array *out, const wki_array *in, wki_draw draw, double p) {
    dropout_pass pass = {.draw = draw, .p = p};
    wki_stream_open_row_major(&pass.out, out, wki_loops_for[in->dtype]);
    wki_stream_open_row_major(&pass.in, in, wki_loops_for[in->dtype]);
    wki_parallel_jobs(&(wki_job_list){out, sizeof *out, 1, 1, CYCLES_PER_ELEMENT, WKI_BLOCK}, drop_range, &pass);
    return WK_OK;
}

const wki_dropout_kernels wki_cpu_dropout = {.dropout = dropout};
