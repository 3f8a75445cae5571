/* Cross-entropy and its gradient. */
#include "core/backend/loss.h"
#include "tests/core/cpu/arrays.h"

enum { IGNORED = 200 };

static wki_cross_entropy_args arguments(wki_array logits, wki_array target, wk_reduction reduction) {
    wk_ints loss_shape = reduction == WK_REDUCTION_NONE ? shape_of(&target) : WK_NO_DIMS;
    return (wki_cross_entropy_args){
        .logits = logits,
        .target = target,
        .loss = new_array(loss_shape, logits.dtype, any_layout()),
        .grad_logits = new_array(shape_of(&logits), logits.dtype, any_layout()),
        .saved = new_array(WK_INTS(2 * length_of(&target) + 1), WK_F64, ROW_MAJOR),
        .reduction = reduction,
        .ignore_index = IGNORED,
    };
}

static double weight_of(const wki_cross_entropy_args *args, int64_t c) {
    return wki_array_present(&args->weight) ? get(&args->weight, c) : 1;
}

/* Returns a row's loss, and adds `upstream` times its gradient, class by class, to `grad`. */
static double reference_row(const wki_cross_entropy_args *args, int64_t row, double upstream, const wki_array *grad) {
    int64_t classes = args->logits.sizes[1];
    int64_t step = args->logits.sizes[2];
    int64_t first = row / step * classes * step + row % step;
    int64_t target = (int64_t)get(&args->target, row);
    double sum = 0;
    for (int64_t c = 0; c < classes; c++) {
        sum += exp(get(&args->logits, first + c * step));
    }
    double loss = 0;
    double shares = 0;
    for (int64_t c = 0; c < classes; c++) {
        double smoothing = args->label_smoothing;
        double share = weight_of(args, c) * (smoothing / (double)classes + (c == target) * (1 - smoothing));
        loss -= share * (get(&args->logits, first + c * step) - log(sum));
        shares += share;
        set(grad, first + c * step, -upstream * share);
    }
    for (int64_t i = first; i < first + classes * step; i += step) {
        set(grad, i, get(grad, i) + upstream * shares * exp(get(&args->logits, i)) / sum);
    }
    return loss;
}

static void check_loss(const wki_backend *cpu, wki_cross_entropy_args args) {
    wki_array upstream = random_array(shape_of(&args.loss), args.loss.dtype, any_layout(), 0.5, 1.5);
    wki_array loss = zeros(shape_of(&args.loss));
    wki_array grad = zeros(shape_of(&args.logits));
    double divisor = args.reduction != WK_REDUCTION_MEAN;
    for (int64_t row = 0; row < length_of(&args.target) && args.reduction == WK_REDUCTION_MEAN; row++) {
        divisor += get(&args.target, row) == IGNORED ? 0 : weight_of(&args, (int64_t)get(&args.target, row));
    }
    for (int64_t row = 0; row < length_of(&args.target); row++) {
        int64_t at = args.reduction == WK_REDUCTION_NONE ? row : 0;
        if (get(&args.target, row) != IGNORED) {
            set(&loss, at, get(&loss, at) + reference_row(&args, row, get(&upstream, at) / divisor, &grad) / divisor);
        }
    }
    assert_runs(cpu->loss->cross_entropy(&args));
    assert_array(&args.loss, &loss, tolerance_of(args.logits.dtype));
    args.loss = upstream;
    assert_runs(cpu->loss->cross_entropy_backward(&args));
    assert_array(&args.grad_logits, &grad, tolerance_of(args.logits.dtype));
}

KERNEL_TEST(cross_entropy_matches_its_definition_with_every_option) {
    const wk_ints shapes[] = {WK_INTS(3, 1, 1), WK_INTS(7, 10, 1), WK_INTS(2, 5, 3), WK_INTS(3, 601, 1)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (int variant = 0; variant < 36; variant++) {
            const int64_t *sizes = shapes[s].v;
            wki_array logits = random_array(shapes[s], (wk_dtype)(variant % 3), any_layout(), -4, 4);
            wki_array target = random_array(WK_INTS(sizes[0], sizes[2]), any_number(0, 1) < 0.5 ? WK_I64 : WK_U8,
                                            any_layout(), 0, fmin(IGNORED, (double)sizes[1]));
            set(&target, 1, IGNORED);
            wki_cross_entropy_args args = arguments(logits, target, (wk_reduction)(variant / 3 % 3));
            args.label_smoothing = variant / 9 % 2 ? 0.2 : 0;
            if (variant / 18) {
                args.weight = random_array(WK_INTS(sizes[1]), WK_F32, any_layout(), 0.5, 2);
            }
            check_loss(cpu, args);
        }
    }
}

/* Short rows go in groups, which ignored rows break up. */
KERNEL_TEST(many_short_rows_match_the_definition_wherever_some_are_ignored) {
    const wk_ints shapes[] = {WK_INTS(1100, 1, 1), WK_INTS(131, 10, 1), WK_INTS(13, 17, 5), WK_INTS(5, 256, 1)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (int variant = 0; variant < 12; variant++) {
            const int64_t *sizes = shapes[s].v;
            wki_array logits = random_array(shapes[s], (wk_dtype)(variant % 3), any_layout(), -4, 4);
            wki_array target = random_array(WK_INTS(sizes[0], sizes[2]), WK_I64, any_layout(), 0, (double)sizes[1]);
            for (int64_t row = 0; row < length_of(&target) && variant / 3 % 2; row++) {
                set(&target, row, any_number(0, 1) < 0.3 ? IGNORED : get(&target, row));
            }
            wki_cross_entropy_args args = arguments(logits, target, WK_REDUCTION_NONE);
            args.label_smoothing = variant / 6 ? 0.2 : 0;
            check_loss(cpu, args);
        }
    }
}

static wki_cross_entropy_args two_rows(test_values logits, double first_target, double second_target) {
    wki_cross_entropy_args args = arguments(new_array(WK_INTS(2, 3, 1), WK_F32, ROW_MAJOR),
                                            new_array(WK_INTS(2, 1), WK_I64, ROW_MAJOR), WK_REDUCTION_MEAN);
    for (size_t i = 0; i < logits.n; i++) {
        set(&args.logits, (int64_t)i, logits.v[i]);
    }
    set(&args.target, 0, first_target);
    set(&args.target, 1, second_target);
    return args;
}

KERNEL_TEST(masked_classes_huge_logits_and_ignored_rows_stay_finite) {
    wki_cross_entropy_args args = two_rows(VALUES(1e30, -INFINITY, 1e30, NAN, INFINITY, 0), 0, IGNORED);
    assert_runs(cpu->loss->cross_entropy(&args));
    assert_array_values(&args.loss, 1e-7, M_LN2);
    set(&args.loss, 0, 1);
    assert_runs(cpu->loss->cross_entropy_backward(&args));
    assert_array_values(&args.grad_logits, 1e-7, -0.5, 0, 0.5, 0, 0, 0);
}

KERNEL_TEST(a_mean_over_no_targets_is_nan_with_a_zero_gradient) {
    wki_cross_entropy_args args = two_rows(VALUES(1, 2, 3, 4, 5, 6), IGNORED, IGNORED);
    assert_runs(cpu->loss->cross_entropy(&args));
    assert_array_values(&args.loss, 0, NAN);
    set(&args.loss, 0, 1);
    assert_runs(cpu->loss->cross_entropy_backward(&args));
    assert_array_values(&args.grad_logits, 0, 0, 0, 0, 0, 0, 0);

    args = arguments(zeros(WK_INTS(0, 3, 1)), new_array(WK_INTS(0, 1), WK_I64, ROW_MAJOR), WK_REDUCTION_SUM);
    assert_runs(cpu->loss->cross_entropy(&args));
    assert_array_values(&args.loss, 0, 0);
    assert_runs(cpu->loss->cross_entropy_backward(&args));
}

KERNEL_TEST(a_target_out_of_range_is_reported_before_anything_is_written) {
    wki_cross_entropy_args args = two_rows(VALUES(1, 2, 3, 4, 5, 6), 0, 3);
    set(&args.loss, 0, 7);
    ck_assert_int_eq(cpu->loss->cross_entropy(&args), WK_ERROR_INDEX);
    assert_error(WK_ERROR_INDEX, "target 3", "position 1", "3 classes");
    assert_array_values(&args.loss, 0, 7);
    set(&args.target, 0, -1);
    ck_assert_int_eq(cpu->loss->cross_entropy(&args), WK_ERROR_INDEX);
    assert_error(WK_ERROR_INDEX, "target -1", "position 0");
}

KERNEL_TEST(cross_entropy_makes_no_denormal_gradient_and_drops_only_negligible_ones) {
    enum { CLASSES = 1201 };
    wki_array logits = new_array(WK_INTS(1, CLASSES, 1), WK_F32, ROW_MAJOR);
    for (int64_t c = 0; c < CLASSES; c++) {
        set(&logits, c, c == 0 ? 0 : -30 - (double)c / 16);
    }
    wki_cross_entropy_args args =
        arguments(logits, random_array(WK_INTS(1, 1), WK_I64, ROW_MAJOR, 0, 1), WK_REDUCTION_SUM);
    assert_runs(cpu->loss->cross_entropy(&args));
    set(&args.loss, 0, 0x1p-40);
    assert_runs(cpu->loss->cross_entropy_backward(&args));
    for (int64_t c = 1; c < CLASSES; c++) {
        double weight = exp(get(&logits, c));
        double grad = get(&args.grad_logits, c);
        ck_assert(fpclassify((float)grad) != FP_SUBNORMAL);
        ck_assert(fabs(grad * 0x1p40 / weight - 1) < 1e-6 || (grad == 0 && weight < 0x1p-79));
    }
}
