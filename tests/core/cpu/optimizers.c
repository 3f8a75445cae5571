/* The optimizers' kernels, against PyTorch's documented rules. */
#include "core/backend/optimizer.h"
#include "tests/core/cpu/arrays.h"

enum { JOBS = 12 };

/* One element's parameter, gradient and state. */
typedef struct {
    double p, g, state[2];
} element;

static element adam_reference(const wki_adam_args *args, element e, double step) {
    if (args->decoupled) {
        e.p -= args->lr * args->weight_decay * e.p;
    } else {
        e.g += args->weight_decay * e.p;
    }
    e.state[0] = args->beta1 * e.state[0] + (1 - args->beta1) * e.g;
    e.state[1] = args->beta2 * e.state[1] + (1 - args->beta2) * e.g * e.g;
    double mean = e.state[0] / (1 - pow(args->beta1, step));
    e.p -= args->lr * mean / (sqrt(e.state[1] / (1 - pow(args->beta2, step))) + args->eps);
    return e;
}

static element sgd_reference(const wki_sgd_args *args, element e, double step) {
    e.g += args->weight_decay * e.p;
    if (args->momentum != 0) {
        e.state[0] = step == 1 ? e.g : args->momentum * e.state[0] + (1 - args->dampening) * e.g;
        e.g = args->nesterov ? e.g + args->momentum * e.state[0] : e.state[0];
    }
    e.p -= args->lr * e.g;
    return e;
}

/* One of `adam` and `sgd` is NULL. The jobs have taken different numbers of steps. */
static void check_step(const wki_backend *cpu, const wki_adam_args *adam, const wki_sgd_args *sgd) {
    const wk_ints shapes[] = {WK_INTS(3, 7), WK_INTS(0), WK_NO_DIMS, WK_INTS(5, 230)};
    wki_step_job jobs[JOBS];
    wki_step_job expected[JOBS];
    int64_t steps[JOBS];
    for (int j = 0; j < JOBS; j++) {
        wki_array arrays[4];
        for (int i = 0; i < 4; i++) {
            layout how = j < 4 ? ROW_MAJOR : any_layout();
            arrays[i] = random_array(shapes[j % 4], (wk_dtype)(j % 3), how, i == 3 ? 0.1 : -1, 1);
        }
        steps[j] = j % 5;
        jobs[j] = (wki_step_job){arrays[0], arrays[1], {arrays[2], arrays[3]}, &steps[j]};
        wki_step_job *after = &expected[j];
        *after = (wki_step_job){copy_of(arrays), copy_of(arrays + 1), {copy_of(arrays + 2), copy_of(arrays + 3)}, NULL};
        for (int64_t i = 0; i < length_of(arrays); i++) {
            element e = {get(arrays, i), get(arrays + 1, i), {get(arrays + 2, i), get(arrays + 3, i)}};
            e = adam ? adam_reference(adam, e, j % 5 + 1) : sgd_reference(sgd, e, j % 5 + 1);
            set(&after->parameter, i, e.p);
            set(&after->state[0], i, e.state[0]);
            set(&after->state[1], i, e.state[1]);
        }
    }
    assert_runs(adam ? cpu->optimizer->adam(adam, jobs, JOBS) : cpu->optimizer->sgd(sgd, jobs, JOBS));
    for (int j = 0; j < JOBS; j++) {
        double tolerance = tolerance_of(jobs[j].parameter.dtype);
        assert_array(&jobs[j].parameter, &expected[j].parameter, tolerance);
        assert_array(&jobs[j].grad, &expected[j].grad, 0);
        assert_array(&jobs[j].state[0], &expected[j].state[0], tolerance);
        assert_array(&jobs[j].state[1], &expected[j].state[1], tolerance);
        ck_assert_int_eq(steps[j], j % 5 + 1);
    }
}

KERNEL_TEST(adam_and_adamw_follow_their_rules) {
    check_step(cpu, &(wki_adam_args){0.1, 0.9, 0.999, 1e-8, 0, false}, NULL);
    check_step(cpu, &(wki_adam_args){0.1, 0.3, 0.9, 0.01, 0.2, false}, NULL);
    check_step(cpu, &(wki_adam_args){0.1, 0, 0.99, 0.01, 0.2, true}, NULL);
    assert_runs(cpu->optimizer->adam(&(wki_adam_args){0.1, 0.9, 0.999, 1e-8, 0, false}, NULL, 0));
}

KERNEL_TEST(sgd_follows_its_rule_with_and_without_momentum) {
    check_step(cpu, NULL, &(wki_sgd_args){0.1, 0, 0, 0, false});
    check_step(cpu, NULL, &(wki_sgd_args){0.1, 0, 0, 0.2, false});
    check_step(cpu, NULL, &(wki_sgd_args){0.1, 0.5, 0.25, 0.2, false});
    check_step(cpu, NULL, &(wki_sgd_args){0.1, 0.9, 0, 0.2, true});
}
