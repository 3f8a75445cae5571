/* The kernels' scratch memory: it comes from the cache, and running out of it is an error that writes nothing. */
#include "core/backend/batch_norm.h"
#include "core/backend/loss.h"
#include "tests/core/cpu/arrays.h"

typedef struct {
    const wki_backend *cpu;
    int kernel;
    wki_array x, out, result, channels[3];
    wki_cross_entropy_args loss;
} call;

enum { KERNELS = 10, SIDE = 130 };

/* Strided bfloat16, in more than one chunk, so that each kernel takes all the memory that it can. */
static call make_call(int kernel) {
    call c = {
        .cpu = wki_cpu_backend(),
        .kernel = kernel,
        .x = random_array(WK_INTS(SIDE, SIDE), WK_BF16, SPREAD, -1, 1),
        .out = new_array(WK_INTS(SIDE, SIDE), WK_BF16, SPREAD),
        .result = new_array(WK_INTS(1, 1), WK_F64, ROW_MAJOR),
    };
    for (int i = 0; i < 3; i++) {
        c.channels[i] = new_array(WK_INTS(SIDE), WK_F64, ROW_MAJOR);
    }
    c.loss = (wki_cross_entropy_args){
        .logits = random_array(WK_INTS(1, 4, 1), WK_BF16, SPREAD, -1, 1),
        .target = random_array(WK_INTS(1, 1), WK_I64, ROW_MAJOR, 0, 4),
        .loss = c.result,
        .grad_logits = new_array(WK_INTS(1, 4, 1), WK_BF16, SPREAD),
        .saved = zeros(WK_INTS(3)),
    };
    return c;
}

static wk_status run_kernel(const call *c) {
    const wki_batch_norm_args norm = {
        .x = c->x,
        .grad = c->x,
        .out = c->out,
        .mean = c->channels[0],
        .invstd = c->channels[1],
        .sum_dy = c->channels[0],
        .sum_dy_xmu = c->channels[1],
        .grad_weight = c->channels[2],
    };
    switch (c->kernel) {
    case 0:
        return c->cpu->reduce(WKI_REDUCE_SUM, &c->result, &c->x, 3, 1);
    case 1:
        return c->cpu->norms(&c->result, &c->x, 1, 2);
    case 2:
        return c->cpu->softmax(&c->out, &c->x, 0, false);
    case 3:
        return c->cpu->matmul(&(wki_matmul_args){c->out, c->x, c->x, c->x, 1, 1});
    case 4:
        return c->cpu->batch_norm->stats(&norm);
    case 5:
        return c->cpu->batch_norm->elemt(&norm);
    case 6:
        return c->cpu->batch_norm->backward_reduce(&norm);
    case 7:
        return c->cpu->batch_norm->backward_elemt(&norm);
    case 8:
        return c->cpu->loss->cross_entropy(&c->loss);
    default:
        return c->cpu->loss->cross_entropy_backward(&c->loss);
    }
}

static void run_and_check_failure(void *user) {
    const call *c = user;
    wk_status status = run_kernel(c);
    ck_assert_int_eq(status, wk_error());
    bool is_unwritten = isnan(get(&c->out, 0)) && isnan(get(&c->result, 0)) && isnan(get(&c->channels[0], 0));
    ck_assert(status == WK_OK || is_unwritten);
}

TEST_EACH(a_kernel_that_runs_out_of_memory_fails_with_nothing_written, KERNELS) {
    call c = make_call(_i);
    ck_assert_int_gt(test_fail_each_allocation(run_and_check_failure, &c), 0);
}

TEST_EACH(a_repeated_call_asks_the_system_for_nothing, KERNELS) {
    wk_memory_set_caching(true);
    wk_set_num_threads(3);
    call c = make_call(_i);
    assert_runs(run_kernel(&c));
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS);
    assert_runs(run_kernel(&c));
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS), before);
}
