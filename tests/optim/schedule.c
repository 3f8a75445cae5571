/* Schedules as functions of the step. */
#include "tests/support/test.h"

TEST(warmup_and_cosine_follow_pytorch_and_then_hold) {
    /* PyTorch 2.14.1: SequentialLR of LinearLR(0.25, 1, 3) and CosineAnnealingLR(5, 0.1), at a rate of 1. */
    const double expected[] = {
        0.25, 0.5, 0.75, 1, 0.9140576474687263, 0.6890576474687263, 0.41094235253127365, 0.1859423525312737, 0.1};
    wk_schedule *schedule = wk_warmup_schedule_new(3, 0.25, wk_cosine_schedule_new(5, 0.1));
    for (int64_t step = COUNT_OF(expected) - 1; step >= 0; step--) {
        ck_assert_double_eq_tol(wk_schedule_factor(schedule, step), expected[step], 1e-15);
    }
    ck_assert_double_eq(wk_schedule_factor(schedule, INT64_MAX), 0.1);
    wk_schedule_free(schedule);
}

TEST(warmup_ends_where_the_next_schedule_starts) {
    wk_schedule *to_half = wk_warmup_schedule_new(2, 0, wk_constant_schedule_new(0.5));
    wk_schedule *none = wk_warmup_schedule_new(0, 0, NULL);
    ck_assert_double_eq(wk_schedule_factor(to_half, 1), 0.25);
    ck_assert_double_eq(wk_schedule_factor(to_half, 9), 0.5);
    ck_assert_double_eq(wk_schedule_factor(none, 0), 1);
    wk_schedule_free(to_half);
    wk_schedule_free(none);
}

static double falling(int64_t step, void *slope) {
    return 1 - *(double *)slope * (double)step;
}

TEST(a_users_schedule_scales_each_groups_initial_rate) {
    double slope = 0.25;
    wk_schedule *schedule = wk_lambda_schedule_new(falling, &slope);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(LEAF(0)), NULL);
    wk_sgd_add_param_group(optimizer, WK_TENSORS(LEAF(0)), NULL);
    wk_optimizer_set(optimizer, 1, "lr", 4);
    wk_schedule_apply(schedule, optimizer, 1);
    wk_schedule_apply(schedule, optimizer, 2);
    ck_assert_double_eq(wk_optimizer_get(optimizer, 0, "lr"), 0.5e-3);
    wk_schedule_apply(schedule, optimizer, 5);
    assert_error(WK_ERROR_ARGUMENT, "step 5", "-0.25");
    ck_assert_double_eq(wk_optimizer_get(optimizer, 1, "lr"), 2);
    wk_schedule_free(schedule);
    wk_optimizer_free(optimizer);
}

TEST(bad_schedules_are_refused_without_leaking) {
    ck_assert_ptr_null(wk_warmup_schedule_new(-1, 0, wk_cosine_schedule_new(5, 0)));
    assert_error(WK_ERROR_ARGUMENT, "warmup_schedule_new", "-1");
    ck_assert_ptr_null(wk_warmup_schedule_new(1, 0, wk_cosine_schedule_new(0, 0)));
    assert_error(WK_ERROR_ARGUMENT, "cosine_schedule_new", "at least 1");
    ck_assert_ptr_null(wk_constant_schedule_new(NAN));
    assert_error(WK_ERROR_ARGUMENT, "factor");
    ck_assert_ptr_null(wk_lambda_schedule_new(NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    wk_schedule *schedule = wk_constant_schedule_new(1);
    ck_assert_double_nan(wk_schedule_factor(schedule, -1));
    assert_error(WK_ERROR_ARGUMENT, "negative");
    wk_schedule_free(schedule);
}
