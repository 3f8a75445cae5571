/* The kernels for a recurrent layer's step, which share out the rows of the batch. */
#include "core/cpu/recurrent_loops.h"

/* Roughly, a unit. */
enum { STEP_CYCLES = 10, BACKWARD_CYCLES = 5 };

static wk_status for_each_row(wki_range_body *body, const wki_cell_args *args, double cycles) {
    int64_t rows = args->next.sizes[0];
    wki_parallel(rows, wki_parts_for(rows, cycles * (double)wki_array_numel(&args->next)), body, (void *)args);
    return WK_OK;
}

static wk_status step(const wki_cell_args *args) {
    return for_each_row(wki_recurrent_loops_for(args->gates.dtype)->step[args->kind], args, STEP_CYCLES);
}

static wk_status step_backward(const wki_cell_args *args) {
    return for_each_row(wki_recurrent_loops_for(args->gates.dtype)->step_backward[args->kind], args, BACKWARD_CYCLES);
}

const wki_recurrent_kernels wki_cpu_recurrent = {step, step_backward};
