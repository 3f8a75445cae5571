/* Batch norm's kernels, against their formulas in long double. */
#include "core/backend/batch_norm.h"
#include "tests/core/cpu/arrays.h"

static const double eps = 1e-5;
static const double momentum = 0.25;

static int64_t channel_of(const wki_array *x, int64_t position) {
    return position / step_along(x, 1) % x->sizes[1];
}

static wki_array channel_result(const wki_array *x) {
    return new_array(WK_INTS(x->sizes[1]), WK_F64, ROW_MAJOR);
}

static wki_array channel_operand(const wki_array *x) {
    return random_array(WK_INTS(x->sizes[1]), (wk_dtype)any_number(0, WK_BF16 + 1), any_layout(), 0.5, 1.5);
}

/* For each channel, the sum of factor * (x - center). A NULL x leaves the bracket out, and a NULL factor repeats it. */
static wki_array channel_sums(const wki_array *factor, const wki_array *x, const wki_array *center, double scale) {
    const wki_array *shape = x ? x : factor;
    wki_array sums = channel_result(shape);
    int64_t plane = step_along(shape, 1);
    for (int64_t c = 0; c < shape->sizes[1]; c++) {
        long double sum = 0;
        for (int64_t j = 0; j < shape->sizes[0] * plane; j++) {
            int64_t i = (j / plane * shape->sizes[1] + c) * plane + j % plane;
            long double deviation = x ? (long double)get(x, i) - get(center, c) : 1;
            sum += (factor ? get(factor, i) : deviation) * deviation;
        }
        set(&sums, c, (double)(sum * scale));
    }
    return sums;
}

static void check_stats(const wki_backend *cpu, wki_batch_norm_args *args, double count) {
    args->running_mean = channel_operand(&args->x);
    args->running_var = channel_operand(&args->x);
    wki_array running_mean = copy_of(&args->running_mean);
    wki_array running_var = copy_of(&args->running_var);
    wki_array mean = channel_sums(&args->x, NULL, NULL, 1 / count);
    wki_array variance = channel_sums(NULL, &args->x, &mean, 1 / count);
    wki_array invstd = channel_result(&args->x);
    for (int64_t c = 0; c < length_of(&mean); c++) {
        set(&invstd, c, 1 / sqrt(get(&variance, c) + eps));
        double unbiased = get(&variance, c) * count / (count - 1);
        set(&running_mean, c, get(&running_mean, c) * (1 - momentum) + momentum * get(&mean, c));
        set(&running_var, c, get(&running_var, c) * (1 - momentum) + momentum * unbiased);
    }
    assert_runs(cpu->batch_norm->stats(args));
    assert_array(&args->mean, &mean, 1e-14);
    assert_array(&args->invstd, &invstd, args->x.dtype == WK_F64 ? 1e-14 : 1e-11);
    assert_array(&args->running_mean, &running_mean, tolerance_of(args->running_mean.dtype));
    assert_array(&args->running_var, &running_var, fmax(1e-11, tolerance_of(args->running_var.dtype)));
}

static double value_or(const wki_array *array, int64_t c, double fallback) {
    return wki_array_present(array) ? get(array, c) : fallback;
}

static void check_backward(const wki_backend *cpu, wki_batch_norm_args args, double count) {
    const wki_array *x = &args.x;
    wki_array sum_dy = channel_sums(&args.grad, NULL, NULL, 1);
    wki_array sum_dy_xmu = channel_sums(&args.grad, x, &args.mean, 1);
    wki_array grad_weight = channel_result(x);
    for (int64_t c = 0; c < x->sizes[1]; c++) {
        set(&grad_weight, c, get(&sum_dy_xmu, c) * get(&args.invstd, c));
    }
    assert_runs(cpu->batch_norm->backward_reduce(&args));
    assert_array(&args.sum_dy, &sum_dy, 1e-12);
    assert_array(&args.sum_dy_xmu, &sum_dy_xmu, 1e-12);
    assert_array(&args.grad_weight, &grad_weight, 1e-12);

    if (any_number(0, 1) < 0.5) {
        count *= 3;
        args.count = vector_of(VALUES(count), WK_F64);
    }
    wki_array expected = zeros(shape_of(x));
    for (int64_t i = 0; i < length_of(x); i++) {
        int64_t c = channel_of(x, i);
        double invstd = get(&args.invstd, c);
        double pull = get(&sum_dy, c) + (get(x, i) - get(&args.mean, c)) * invstd * invstd * get(&sum_dy_xmu, c);
        set(&expected, i, (get(&args.grad, i) - pull / count) * invstd * value_or(&args.weight, c, 1));
    }
    assert_runs(cpu->batch_norm->backward_elemt(&args));
    assert_array(&args.out, &expected, tolerance_of(x->dtype));
}

static void check_forward(const wki_backend *cpu, wki_batch_norm_args args) {
    wki_array expected = zeros(shape_of(&args.x));
    for (int64_t i = 0; i < length_of(&args.x); i++) {
        int64_t c = channel_of(&args.x, i);
        double normalised = (get(&args.x, i) - get(&args.mean, c)) * get(&args.invstd, c);
        double y = normalised * value_or(&args.weight, c, 1) + value_or(&args.bias, c, 0);
        set(&expected, i, y > 0 ? y : y * args.negative_slope);
    }
    assert_runs(cpu->batch_norm->elemt(&args));
    assert_array(&args.out, &expected, tolerance_of(args.x.dtype));
    args.out = args.x;
    assert_runs(cpu->batch_norm->elemt(&args));
    assert_array(&args.x, &expected, tolerance_of(args.x.dtype));
}

/* `others` is the layout of the gradient and the result. */
static void check_batch_norm(const wki_backend *cpu, wki_array x, layout others) {
    bool is_affine = any_number(0, 1) < 0.7;
    wki_batch_norm_args args = {
        .x = x,
        .grad = random_array(shape_of(&x), x.dtype, others, -1, 1),
        .out = new_array(shape_of(&x), x.dtype, others),
        .mean = channel_result(&x),
        .invstd = channel_result(&x),
        .weight = is_affine ? channel_operand(&x) : (wki_array){0},
        .bias = is_affine ? channel_operand(&x) : (wki_array){0},
        .sum_dy = channel_result(&x),
        .sum_dy_xmu = channel_result(&x),
        .grad_weight = channel_result(&x),
        .momentum = momentum,
        .eps = eps,
        .negative_slope = any_number(0, 1) < 0.5 ? 1 : 0.125,
    };
    double count = (double)(x.sizes[0] * step_along(&x, 1));
    check_stats(cpu, &args, count);
    check_backward(cpu, args, count);
    check_forward(cpu, args);
}

KERNEL_TEST(batch_norm_works_in_any_layout_and_dtype) {
    const wk_ints shapes[] = {WK_INTS(9, 1),    WK_INTS(11, 21),     WK_INTS(1, 3, 19),
                              WK_INTS(5, 3, 2), WK_INTS(3, 5, 6, 7), WK_INTS(4, 0)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (int variant = 0; variant < 3 * LAYOUTS; variant++) {
            wk_dtype dtype = (wk_dtype)(variant / LAYOUTS);
            layout how = (layout)(variant % LAYOUTS);
            check_batch_norm(cpu, random_array(shapes[s], dtype, how, -2, 3), how);
            check_batch_norm(cpu, random_array(shapes[s], dtype, how, -2, 3), any_layout());
        }
    }
}

KERNEL_TEST(batch_norm_works_across_bands_and_groups_of_channels) {
    const wk_ints shapes[] = {WK_INTS(67, 259), WK_INTS(23, 2, 28, 28), WK_INTS(2, 1, 17000)};
    const layout layouts[] = {ROW_MAJOR, CHANNELS_LAST, SPREAD};
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(layouts); i++) {
        check_batch_norm(cpu, random_array(shapes[i / 3], WK_F32, layouts[i % 3], -2, 3), layouts[i % 3]);
    }
}

KERNEL_TEST(batch_norm_works_on_many_rows_of_few_channels) {
    const wk_ints shapes[] = {WK_INTS(517, 1), WK_INTS(7, 3, 29, 31), WK_INTS(3, 32, 15, 13)};
    for (size_t i = 0; i < COUNT_OF(shapes) * 3; i++) {
        check_batch_norm(cpu, random_array(shapes[i / 3], (wk_dtype)(i % 3), CHANNELS_LAST, -2, 3),
                         i % 2 ? ROW_MAJOR : CHANNELS_LAST);
    }
}

/* At these means a float32 steps by 1/16 and a float64 by 1/8192, so a mean rounded to float32 would show at once. */
KERNEL_TEST(a_mean_far_larger_than_the_spread_costs_no_accuracy) {
    for (layout how = ROW_MAJOR; how <= CHANNELS_LAST; how++) {
        check_batch_norm(cpu, random_array(WK_INTS(16, 3, 50), WK_F32, how, 1e6, 1e6 + 2), how);
    }
    wki_array x = new_array(WK_INTS(4000, 1), WK_F64, ROW_MAJOR);
    for (int64_t i = 0; i < 4000; i++) {
        set(&x, i, 1e12 + (double)(i % 4));
    }
    wki_batch_norm_args args = {.x = x, .mean = channel_result(&x), .invstd = channel_result(&x)};
    assert_runs(cpu->batch_norm->stats(&args));
    assert_array_values(&args.mean, 0, 1e12 + 1.5);
    assert_array_values(&args.invstd, 1e-15, 1 / sqrt(1.25));
}

KERNEL_TEST(an_outlier_as_the_first_value_costs_no_accuracy) {
    wki_array x = random_array(WK_INTS(20000, 1), WK_F64, ROW_MAJOR, -1, 1);
    set(&x, 0, 1e3);
    check_batch_norm(cpu, x, ROW_MAJOR);
}

KERNEL_TEST(an_empty_batch_leaves_the_running_statistics_alone) {
    wki_array x = new_array(WK_INTS(0, 2, 20), WK_F32, ROW_MAJOR);
    wki_batch_norm_args args = {
        .x = x,
        .grad = x,
        .out = x,
        .mean = channel_result(&x),
        .invstd = channel_result(&x),
        .running_mean = vector_of(VALUES(1, 2), WK_F32),
        .running_var = vector_of(VALUES(3, 4), WK_F32),
        .sum_dy = channel_result(&x),
        .sum_dy_xmu = channel_result(&x),
        .grad_weight = channel_result(&x),
        .momentum = momentum,
        .eps = 0.25,
    };
    assert_runs(cpu->batch_norm->stats(&args));
    assert_runs(cpu->batch_norm->elemt(&args));
    assert_runs(cpu->batch_norm->backward_reduce(&args));
    assert_runs(cpu->batch_norm->backward_elemt(&args));
    assert_array_values(&args.mean, 0, 0, 0);
    assert_array_values(&args.invstd, 0, 2, 2);
    assert_array_values(&args.running_mean, 0, 1, 2);
    assert_array_values(&args.running_var, 0, 3, 4);
    assert_array_values(&args.grad_weight, 0, 0, 0);
}
