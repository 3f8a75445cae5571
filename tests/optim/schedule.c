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

static void assert_factors(wk_schedule *schedule, const int64_t *steps, test_values expected) {
    for (size_t i = 0; i < expected.n; i++) {
        ck_assert_double_eq_tol(wk_schedule_factor(schedule, steps[i]), expected.v[i], 1e-15);
    }
    wk_schedule_free(schedule);
}

TEST(schedules_hold_at_the_edges_of_their_phases) {
    const int64_t steps[] = {0, 1, 2, 3, INT64_MAX};
    wk_warmup_stable_decay_options root = WK_WARMUP_STABLE_DECAY_DEFAULTS;
    root.anneal_strategy = WK_ANNEAL_SQRT;
    assert_factors(wk_warmup_stable_decay_schedule_new(2, 0, 4, &root), steps, VALUES(0, 0.5, 1, 0.5, 0));
    assert_factors(wk_warmup_stable_decay_schedule_new(0, 2, 0, NULL), steps, VALUES(1, 1, 0, 0, 0));
    assert_factors(wk_warmup_stable_decay_schedule_new(1, INT64_MAX, 1, NULL), steps, VALUES(0, 1, 1, 1, 1));
    assert_factors(wk_cosine_restarts_schedule_new(2, INT64_MAX, 0), steps, VALUES(1, 0.5, 1, 1, 0));
    assert_factors(wk_multi_step_schedule_new(NULL, 0, 0.5), steps, VALUES(1, 1, 1, 1, 1));
    /* The rise has no length here. */
    wk_one_cycle_options cycle = WK_ONE_CYCLE_DEFAULTS;
    cycle.pct_start = 0.5;
    assert_factors(wk_one_cycle_schedule_new(2, &cycle), steps, VALUES(1, 4e-6, 4e-6, 4e-6, 4e-6));
}

TEST(a_momentum_that_one_group_cannot_take_changes_no_group) {
    wk_optimizer *optimizer =
        wk_optimizer_combine(wk_sgd_new(WK_TENSORS(LEAF(0)), NULL), wk_adagrad_new(WK_TENSORS(LEAF(0)), NULL));
    wk_schedule *schedule = wk_one_cycle_schedule_new(10, NULL);
    wk_schedule_apply(schedule, optimizer, 0);
    assert_error(WK_ERROR_ARGUMENT, "Adagrad", "cycle_momentum");
    ck_assert(wk_optimizer_get(optimizer, 0, "lr") == 1e-3 && wk_optimizer_get(optimizer, 0, "momentum") == 0);
    wk_schedule_free(schedule);
    wk_optimizer_free(optimizer);
}

TEST(a_plateau_lowers_the_rate_that_a_schedule_scales) {
    wk_plateau_options options;
    wk_plateau_options_init(&options, sizeof options);
    options.patience = 0;
    wk_plateau *plateau = wk_plateau_new(&options);
    wk_schedule *schedule = wk_exponential_schedule_new(0.5);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(LEAF(0)), NULL);
    wk_schedule_apply(schedule, optimizer, 1);
    wk_plateau_step(plateau, optimizer, NAN);
    ck_assert_double_eq_tol(wk_optimizer_get(optimizer, 0, "lr"), 5e-5, 1e-18);
    wk_schedule_apply(schedule, optimizer, 2);
    ck_assert_double_eq_tol(wk_optimizer_get(optimizer, 0, "lr"), 2.5e-5, 1e-18);
    options.factor = 1;
    ck_assert_ptr_null(wk_plateau_new(&options));
    assert_error(WK_ERROR_ARGUMENT, "plateau_new", "factor", "[0, 1)");
    wk_optimizer_free(optimizer);
    wk_schedule_free(schedule);
    wk_plateau_free(plateau);
}

TEST(nested_schedules_keep_their_numbers_apart) {
    wk_schedule *schedule = wk_sequential_schedule_new(wk_warmup_schedule_new(1, 0, wk_step_schedule_new(2, 0.5)), 9,
                                                       wk_multi_step_schedule_new((int64_t[]){4, 7}, 2, 0.5));
    wk_state *state = wk_state_new();
    wk_schedule_state(schedule, state, NULL);
    assert_values(wk_state_get_tensor(state, "sequential/steps"), 9);
    assert_values(wk_state_get_tensor(state, "2.step/step_size"), 2);
    assert_values(wk_state_get_tensor(state, "3.multi_step/milestones/1"), 7);
    wk_state_free(state);
    ck_assert_ptr_null(wk_sequential_schedule_new(schedule, 1, schedule));
    assert_error(WK_ERROR_ARGUMENT, "the same");
    ck_assert_ptr_null(
        wk_sequential_schedule_new(wk_multi_step_schedule_new((int64_t[]){-2}, 1, 1), 1, wk_constant_schedule_new(1)));
    assert_error(WK_ERROR_ARGUMENT, "milestone -2");
}
