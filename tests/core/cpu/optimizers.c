/* The optimizers' kernels, against PyTorch's documented rules. */
#include "core/backend/optimizer.h"
#include "tests/core/cpu/arrays.h"

enum { JOBS = 12, ARRAYS = WKI_STATE + 3 };

/* One element of each of a job's arrays. */
typedef struct {
    double p, g, state[3];
} element;

static element adam_reference(const wki_step_args *args, element e, double step) {
    e.state[0] = args->momentum * e.state[0] + (1 - args->momentum) * e.g;
    double square = e.state[1] = args->smoothing * e.state[1] + (1 - args->smoothing) * e.g * e.g;
    if (args->update == WKI_UPDATE_AMSGRAD) {
        square = e.state[2] = fmax(e.state[2], square);
    }
    e.g = e.state[0] / (1 - pow(args->momentum, step)) / (sqrt(square / (1 - pow(args->smoothing, step))) + args->eps);
    return e;
}

static element rmsprop_reference(const wki_step_args *args, element e, bool centered, bool has_momentum) {
    double variance = e.state[0] = args->smoothing * e.state[0] + (1 - args->smoothing) * e.g * e.g;
    if (centered) {
        double *mean = &e.state[has_momentum ? 2 : 1];
        *mean = args->smoothing * *mean + (1 - args->smoothing) * e.g;
        variance -= *mean * *mean;
    }
    e.g /= sqrt(variance) + args->eps;
    if (has_momentum) {
        e.g = e.state[1] = args->momentum * e.state[1] + e.g;
    }
    return e;
}

/* Leaves the direction of descent in place of the gradient. */
static element direction_reference(const wki_step_args *args, element e, double step) {
    switch (args->update) {
    case WKI_UPDATE_SGD:
        return e;
    case WKI_UPDATE_SGD_MOMENTUM:
        e.state[0] = step == 1 ? e.g : args->momentum * e.state[0] + (1 - args->dampening) * e.g;
        e.g = args->nesterov ? e.g + args->momentum * e.state[0] : e.state[0];
        return e;
    case WKI_UPDATE_ADAM:
    case WKI_UPDATE_AMSGRAD:
        return adam_reference(args, e, step);
    case WKI_UPDATE_ADAGRAD:
        e.state[0] += e.g * e.g;
        e.g /= (sqrt(e.state[0]) + args->eps) * (1 + (step - 1) * args->lr_decay);
        return e;
    default:
        return rmsprop_reference(args, e, args->update >= WKI_UPDATE_RMSPROP_CENTERED,
                                 args->update == WKI_UPDATE_RMSPROP_MOMENTUM ||
                                     args->update == WKI_UPDATE_RMSPROP_CENTERED_MOMENTUM);
    }
}

static element reference(const wki_step_args *args, element e, double step) {
    e.g *=
        (args->maximize ? -1 : 1) * (args->clip_factor && args->clipping == WKI_CLIP_OR_SKIP ? *args->clip_factor : 1);
    double m = args->momentum;
    if (args->update == WKI_UPDATE_MUON_DIRECTION) {
        e.p = m * e.state[0] + (1 - m) * e.g;
        e.p = args->nesterov ? m * e.p + (1 - m) * e.g : e.p;
    } else if (args->update == WKI_UPDATE_AVERAGE || args->update == WKI_UPDATE_COPY) {
        e.p = args->update == WKI_UPDATE_COPY ? e.g : m * e.p + (1 - m) * e.g;
    } else {
        e.g += args->decoupled ? 0 : args->weight_decay * e.p;
        e = direction_reference(args, e, step);
        e.p -= args->lr * (e.g + (args->decoupled ? args->weight_decay * e.p : 0));
    }
    return e;
}

/* The jobs have taken different numbers of steps. The first state is large enough to be any rule's mean square. */
static void check_step(const wki_backend *cpu, wki_step_args args, bool runs) {
    const wk_ints shapes[] = {WK_INTS(3, 7), WK_INTS(0), WK_NO_DIMS, WK_INTS(5, 230)};
    const double ranges[ARRAYS][2] = {{-1, 1}, {-1, 1}, {1.5, 2}, {0.1, 1}, {0.1, 1}};
    wki_step_job jobs[JOBS];
    wki_array expected[JOBS][ARRAYS];
    int64_t steps[JOBS];
    for (int j = 0; j < JOBS; j++) {
        wki_array *a = jobs[j].arrays;
        for (int k = 0; k < ARRAYS; k++) {
            layout how = j < 4 ? ROW_MAJOR : any_layout();
            a[k] = random_array(shapes[j % 4], (wk_dtype)(j % 3), how, ranges[k][0], ranges[k][1]);
            expected[j][k] = copy_of(&a[k]);
        }
        steps[j] = j % 5;
        jobs[j].step = &steps[j];
        for (int64_t i = 0; runs && i < length_of(a); i++) {
            element e = {get(a, i), get(a + 1, i), {get(a + 2, i), get(a + 3, i), get(a + 4, i)}};
            e = reference(&args, e, j % 5 + 1);
            set(&expected[j][WKI_PARAMETER], i, e.p);
            for (int k = WKI_STATE; k < ARRAYS; k++) {
                set(&expected[j][k], i, e.state[k - WKI_STATE]);
            }
        }
    }
    assert_runs(cpu->optimizer->step(&args, jobs, JOBS));
    for (int j = 0; j < JOBS; j++) {
        for (int k = 0; k < ARRAYS; k++) {
            double tolerance = runs && k != WKI_GRAD ? tolerance_of(jobs[j].arrays[k].dtype) : 0;
            assert_array(&jobs[j].arrays[k], &expected[j][k], tolerance);
        }
        ck_assert_int_eq(steps[j], j % 5 + runs);
    }
}

KERNEL_TEST(each_update_follows_its_rule) {
    for (int update = 0; update < WKI_UPDATE_COUNT; update++) {
        check_step(cpu, (wki_step_args){update, 0.1, 0, 1e-8, .momentum = 0.9, .smoothing = 0.999}, true);
        check_step(cpu, (wki_step_args){update, 0.1, 0.2, 0.01, 0.25, 0.5, 0.3, 0.9, .maximize = true}, true);
        check_step(cpu,
                   (wki_step_args){update, 0.1, 0.2, 0.01, .momentum = 0.5, .smoothing = 0.99, .decoupled = true,
                                   .nesterov = true, .clip_factor = &(double){0.25}},
                   true);
    }
    assert_runs(cpu->optimizer->step(&(wki_step_args){.update = WKI_UPDATE_ADAM}, NULL, 0));
}

KERNEL_TEST(the_clip_factor_decides_whether_a_kernel_runs) {
    const double skipped = NAN;
    const double half = 0.5;
    for (wki_clipping how = WKI_CLIP_OR_SKIP; how <= WKI_ONLY_IF_SKIPPED; how++) {
        wki_step_args args = {WKI_UPDATE_SGD_MOMENTUM, 0.1, .momentum = 0.9, .clip_factor = &skipped, .clipping = how};
        check_step(cpu, args, how == WKI_ONLY_IF_SKIPPED);
        args.clip_factor = &half;
        check_step(cpu, args, how != WKI_ONLY_IF_SKIPPED);
    }
}

KERNEL_TEST(measuring_gives_the_factor_and_counts_a_norm_that_its_dtype_cannot_hold) {
    wki_array norm = new_array(WK_NO_DIMS, WK_F32, ROW_MAJOR);
    double factor = 0;
    int64_t skipped = 0;
    wki_measure_args args = {2, 6.5, &factor, &skipped};
    wki_array in[] = {vector_of(VALUES(3, 4), WK_BF16), vector_of(VALUES(-12), WK_F32),
                      vector_of(VALUES(3e38, 3e38), WK_F32)};
    assert_runs(cpu->optimizer->measure(&norm, in, 2, &args));
    ck_assert(get(&norm, 0) == 13 && factor == 6.5 / (13 + 1e-6) && skipped == 0);
    assert_runs(cpu->optimizer->measure(&norm, in, 1, &args));
    ck_assert(get(&norm, 0) == 5 && factor == 1 && skipped == 0);
    assert_runs(cpu->optimizer->measure(&norm, in, 3, &args));
    ck_assert(isinf(get(&norm, 0)) && isnan(factor) && skipped == 1);
}
