/* What threads must not change: the bits of any result, and the host's own state. Every size here is split. */
#include <dirent.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/backend/batch_norm.h"
#include "core/backend/loss.h"
#include "core/backend/optimizer.h"
#include "core/cpu/parallel.h"
#include "tests/core/cpu/arrays.h"

enum { ROWS = 301, COLUMNS = 521 };

/* float64, so that no rounding to a narrower result hides a change of order. */
typedef struct {
    const wki_backend *cpu;
    wki_array x, y, images, single, classes;
} inputs;

static inputs make_inputs(const wki_backend *cpu) {
    return (inputs){
        cpu,
        random_array(WK_INTS(ROWS, COLUMNS), WK_F64, ROW_MAJOR, -1, 1),
        random_array(WK_INTS(ROWS, COLUMNS), WK_F64, COLUMN_MAJOR, -1, 1),
        random_array(WK_INTS(70, 2, 28, 28), WK_F64, ROW_MAJOR, -1, 1),
        random_array(WK_INTS(ROWS, COLUMNS), WK_F32, ROW_MAJOR, -1, 1),
        random_array(WK_INTS(ROWS, COLUMNS), WK_I64, ROW_MAJOR, 0, COLUMNS),
    };
}

/* The results of a run, end to end. */
typedef struct {
    wki_array all;
    int64_t used;
} results;

static wki_array take(results *r, wk_ints shape, wk_dtype dtype) {
    wki_array array = new_array(shape, dtype, ROW_MAJOR);
    array.data = (double *)r->all.data + r->used;
    r->used += length_of(&array);
    ck_assert_int_le(r->used, length_of(&r->all));
    return array;
}

static wki_array take_like(results *r, const wki_array *array) {
    return take(r, shape_of(array), array->dtype);
}

static wki_array viewed(wki_array array, wk_ints shape, wk_ints strides) {
    wki_array view = new_array(shape, array.dtype, ROW_MAJOR);
    memcpy((int64_t *)view.strides, strides.v, sizeof strides.v);
    view.data = array.data;
    return view;
}

static void run_elementwise(const inputs *in, results *r) {
    const wki_backend *cpu = in->cpu;
    wki_array out = take_like(r, &in->x);
    cpu->map(WKI_FORMULA_DIV, 0, &(wki_map_job){out, {in->x, in->y}, WK_F64}, 1);
    cpu->map(WKI_FORMULA_TANH, 0, &(wki_map_job){take_like(r, &in->single), {in->single}, WK_F32}, 1);
    wki_step_job job = {{out, in->x, take_like(r, &in->x), take_like(r, &in->x)}, &(int64_t){0}};
    cpu->random(&job.arrays[WKI_STATE], &(wki_random_args){WKI_RANDOM_NORMAL, {1, 2}, .b = 1});
    cpu->random(&job.arrays[WKI_STATE + 1], &(wki_random_args){WKI_RANDOM_UNIFORM, {1, 3}, .b = 1});
    wki_step_args args = {
        WKI_UPDATE_ADAM, 0.1, 0.1, 1e-8, .momentum = 0.9, .smoothing = 0.99, .clip_factor = &(double){0.7}};
    cpu->optimizer->step(&args, &job, 1);
    args.update = WKI_UPDATE_SGD_MOMENTUM;
    cpu->optimizer->step(&args, &job, 1);
    out = take_like(r, &in->x);
    cpu->gather(&out, &in->y, &in->classes, 1);
}

static void run_reductions(const inputs *in, results *r) {
    for (unsigned dims = 1; dims <= 3; dims++) {
        wki_array out = take(r, WK_INTS(dims & 1 ? 1 : ROWS, dims & 2 ? 1 : COLUMNS), WK_F64);
        in->cpu->reduce(WKI_REDUCE_SUM, &out, &in->x, dims, 1);
    }
    for (int p = 1; p <= 3; p++) {
        wki_array out = take(r, WK_INTS(3), WK_F64);
        in->cpu->norms(&out, (wki_array[]){in->x, in->single, in->y}, 3, p);
        out = take(r, WK_NO_DIMS, WK_F64);
        in->cpu->optimizer->measure(&out, (wki_array[]){in->x, in->single, in->y}, 3, &(wki_measure_args){.p = p});
    }
}

static void run_lines(const inputs *in, results *r) {
    wki_array out = take_like(r, &in->x);
    in->cpu->softmax(&out, &in->y, 1, false);
    out = take_like(r, &in->x);
    in->cpu->softmax_backward(&out, &in->x, &in->x, 0, false);
    out = take_like(r, &in->x);
    in->cpu->cumsum(&out, &in->x, 0, false);
    wki_cross_entropy_args loss = {
        .logits = viewed(in->x, WK_INTS(ROWS, COLUMNS, 1), WK_INTS(COLUMNS, 1, 1)),
        .target = viewed(in->classes, WK_INTS(ROWS, 1), WK_INTS(1, 1)),
        .loss = take(r, WK_NO_DIMS, WK_F64),
        .grad_logits = take(r, WK_INTS(ROWS, COLUMNS, 1), WK_F64),
        .saved = take(r, WK_INTS(2 * ROWS + 1), WK_F64),
    };
    in->cpu->loss->cross_entropy(&loss);
    in->cpu->loss->cross_entropy_backward(&loss);
}

/* Short rows go in groups, which start wherever a thread's share does. */
static void run_short_losses(const inputs *in, results *r) {
    enum { CLASSES = 11, SAMPLES = 5003 };
    wki_array target = new_array(WK_INTS(SAMPLES, 1), WK_I64, ROW_MAJOR);
    for (int64_t i = 0; i < SAMPLES; i++) {
        set(&target, i, (double)(i % (CLASSES + 1)));
    }
    wki_cross_entropy_args loss = {
        .logits = viewed(in->x, WK_INTS(SAMPLES, CLASSES, 1), WK_INTS(CLASSES, 1, 1)),
        .target = target,
        .loss = take(r, WK_INTS(SAMPLES, 1), WK_F64),
        .grad_logits = take(r, WK_INTS(SAMPLES, CLASSES, 1), WK_F64),
        .saved = take(r, WK_INTS(2 * SAMPLES + 1), WK_F64),
        .reduction = WK_REDUCTION_NONE,
        .ignore_index = CLASSES,
    };
    assert_runs(in->cpu->loss->cross_entropy(&loss));
    assert_runs(in->cpu->loss->cross_entropy_backward(&loss));
}

static void run_products(const inputs *in, results *r) {
    const int64_t sizes[][2] = {{37, 150}, {ROWS, 7}, {1, ROWS}, {ROWS, 1}, {2, ROWS}, {ROWS, 21}};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        wki_array source = i % 2 ? in->x : in->single;
        int64_t m = sizes[i / 2][0];
        int64_t n = sizes[i / 2][1];
        wki_array a = viewed(source, WK_INTS(m, COLUMNS), WK_INTS(COLUMNS, 1));
        wki_array b = viewed(source, WK_INTS(COLUMNS, n), m == 1 ? WK_INTS(n, 1) : WK_INTS(1, COLUMNS));
        wki_array bias = viewed(source, WK_INTS(n), WK_INTS(1));
        in->cpu->matmul(&(wki_matmul_args){take(r, WK_INTS(m, n), source.dtype), a, b, bias, 0.3, 0.7});
    }
    /* A weight's gradient, whose long sum is cut into stretches. */
    const int64_t samples = (int64_t)ROWS * COLUMNS / 50;
    wki_array grad = viewed(in->single, WK_INTS(41, samples), WK_INTS(1, 50));
    wki_array x = viewed(in->single, WK_INTS(samples, 35), WK_INTS(35, 1));
    ck_assert_int_ge(samples, 1024);
    in->cpu->matmul(&(wki_matmul_args){.out = take(r, WK_INTS(41, 35), WK_F32), .a = grad, .b = x, .alpha = 1});
}

static void run_batch_norms(const inputs *in, results *r) {
    for (int i = 0; i < 2; i++) {
        wki_array x = i ? in->images : in->x;
        wki_batch_norm_args args = {.x = x, .grad = i ? x : in->y, .out = take_like(r, &x), .negative_slope = 1};
        wki_array *filled[] = {&args.mean, &args.invstd, &args.sum_dy, &args.sum_dy_xmu, &args.grad_weight};
        for (size_t j = 0; j < COUNT_OF(filled); j++) {
            *filled[j] = take(r, WK_INTS(x.sizes[1]), WK_F64);
        }
        in->cpu->batch_norm->stats(&args);
        in->cpu->batch_norm->elemt(&args);
        in->cpu->batch_norm->backward_reduce(&args);
        args.out = take_like(r, &x);
        in->cpu->batch_norm->backward_elemt(&args);
    }
}

typedef void kernel_run(const inputs *in, results *r);
static kernel_run *const runs[] = {run_elementwise,  run_reductions, run_lines,
                                   run_short_losses, run_products,   run_batch_norms};

static results run_with(kernel_run *run, const inputs *in, int threads) {
    results r = {new_array(WK_INTS(5LL * ROWS * COLUMNS), WK_F64, ROW_MAJOR), 0};
    wk_set_num_threads(threads);
    run(in, &r);
    return r;
}

static bool same_bits(results a, results b) {
    return a.used == b.used && memcmp(a.all.data, b.all.data, (size_t)a.used * sizeof(double)) == 0;
}

KERNEL_TEST(every_kernel_gives_the_same_bits_at_any_thread_count) {
    inputs in = make_inputs(cpu);
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        results alone = run_with(runs[i], &in, 1);
        for (int threads = 2; threads <= 4; threads++) {
            ck_assert_msg(same_bits(run_with(runs[i], &in, threads), alone), "run %zu, %d threads", i, threads);
        }
    }
}

KERNEL_TEST(workers_take_the_callers_rounding_mode_and_give_it_back) {
    inputs in = make_inputs(cpu);
    results to_nearest = run_with(run_products, &in, 3);
    fesetround(FE_UPWARD);
    results upward = run_with(run_products, &in, 1);
    ck_assert(!same_bits(upward, to_nearest));
    ck_assert(same_bits(run_with(run_products, &in, 3), upward));
    fesetround(FE_TONEAREST);
#if WICK_WITH_OPENMP
    int changed = 0;
#pragma omp parallel num_threads(3) reduction(+ : changed)
    changed += fegetround() != FE_TONEAREST;
    ck_assert_int_eq(changed, 0);
#endif
}

static void count_visits(void *context, size_t job, int64_t begin, int64_t end) {
    const wki_array *jobs = context;
    bool is_cut_well = begin < end && begin % WKI_BLOCK == 0;
    for (int64_t i = begin; i < end; i++) {
        ((double *)jobs[job].data)[i] += is_cut_well;
    }
}

TEST(a_list_of_long_and_short_jobs_visits_each_element_once) {
    const int64_t lengths[] = {3, 2 * WKI_CHUNK + 1, 0, 20000, 700, 4 * WKI_CHUNK + 77, 1, (int64_t)3 * WKI_CHUNK, 513};
    wki_array jobs[COUNT_OF(lengths)];
    for (size_t job = 0; job < COUNT_OF(jobs); job++) {
        jobs[job] = zeros(WK_INTS(lengths[job]));
    }
    for (int threads = 1; threads <= 4; threads++) {
        wk_set_num_threads(threads);
        /* In two lists, so that one of them ends with a long job and the other is a long job among short ones. */
        wki_parallel_jobs(&(wki_job_list){jobs, sizeof *jobs, 6, 1, 10, WKI_BLOCK}, count_visits, jobs);
        wki_parallel_jobs(&(wki_job_list){jobs + 6, sizeof *jobs, 3, 1, 10, WKI_BLOCK}, count_visits, jobs + 6);
    }
    int64_t wrong = 0;
    for (size_t job = 0; job < COUNT_OF(jobs); job++) {
        for (int64_t i = 0; i < lengths[job]; i++) {
            wrong += ((const double *)jobs[job].data)[i] != 4;
        }
    }
    ck_assert_int_eq(wrong, 0);
}

static int threads_in_process(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *entry = tasks ? readdir(tasks) : NULL; entry; entry = readdir(tasks)) {
        count += entry->d_name[0] != '.';
    }
    ck_assert(tasks && closedir(tasks) == 0);
    return count;
}

TEST_EACH(only_large_work_starts_threads, COUNT_OF(runs)) {
    inputs in = make_inputs(use_isa(isa_count() - 1));
    int at_start = threads_in_process();
    wk_set_num_threads(3);
    wk_tensor *x = wk_ones(WK_INTS(32, 64), WK_F32, WK_CPU);
    wk_sum(wk_softmax(wk_relu(wk_matmul(x, wk_ones(WK_INTS(64, 64), WK_F32, WK_CPU))), 1));
    ck_assert_int_eq(threads_in_process(), at_start);
    run_with(runs[_i], &in, 3);
    ck_assert_int_eq(threads_in_process() >= at_start + 2, WICK_WITH_OPENMP);
}

KERNEL_TEST(a_child_forked_after_threads_ran_still_computes) {
    inputs in = make_inputs(cpu);
    results in_parent = run_with(run_reductions, &in, 2);
    pid_t child = fork();
    if (child == 0) {
        alarm(300); /* only against a hang */
        _exit(same_bits(run_with(run_reductions, &in, 2), in_parent) ? 0 : 1);
    }
    int status = 1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

KERNEL_TEST(a_call_from_the_hosts_own_parallel_region_does_all_the_work) {
    inputs in = make_inputs(cpu);
    wki_array sums = zeros(WK_INTS(3, 1));
#if WICK_WITH_OPENMP
#pragma omp parallel for num_threads(2)
#endif
    for (int i = 0; i < 3; i++) {
        wki_array sum = {address_of(&sums, i), (int64_t[]){1, 1}, (int64_t[]){1, 1}, 2, WK_F64, false};
        wk_set_num_threads(i + 1);
        cpu->reduce(WKI_REDUCE_SUM, &sum, &in.x, 3, 1);
    }
    ck_assert(get(&sums, 0) != 0 && get(&sums, 1) == get(&sums, 0) && get(&sums, 2) == get(&sums, 0));
}

#if WICK_WITH_OPENMP
static void keep_the_caller_waiting(void *context, int64_t begin, int64_t end, int part) {
    (void)context;
    (void)begin;
    (void)end;
    usleep(part == 0 ? 0 : 20000);
}

static bool works_alone_within(int passes) {
    for (int i = 0; i < passes; i++) {
        wki_parallel(2, 2, keep_the_caller_waiting, NULL);
        if (wki_parts_for(2, 1e9) == 1) {
            return true;
        }
    }
    return false;
}

TEST(a_team_that_keeps_losing_time_is_rested_and_then_tried_again) {
    wk_set_num_threads(2);
    setenv("WICK_FIXED_THREADS", "1", 1);
    ck_assert(!works_alone_within(8));
    unsetenv("WICK_FIXED_THREADS");
    ck_assert(works_alone_within(1000));
    while (wki_parts_for(2, 1e9) == 1) {
        usleep(10000);
    }
}
#endif
