/* An optimizer's state: its names, and carrying it into another optimizer. */
#include "tests/optim/helpers.h"

static wk_optimizer *adam_with_rate(wk_tensor *p, double lr) {
    wk_adam_options options = WK_ADAM_DEFAULTS;
    options.lr = lr;
    return wk_adam_new(WK_TENSORS(p), &options);
}

TEST(reloading_restores_moments_steps_and_hyperparameters) {
    wk_tensor *p = LEAF(0);
    wk_optimizer *first = adam_with_rate(p, 0.1);
    wk_set_grad(p, F64(1));
    wk_optimizer_step(first);
    wk_optimizer *second = adam_with_rate(p, 0.7);
    reload(second, first);
    wk_set_grad(p, F64(-3));
    wk_optimizer_step(second);
    ck_assert_double_eq_tol(wk_item(p), -0.05058101, 1e-8);
    wk_optimizer_free(first);
    wk_optimizer_free(second);
}

TEST(state_is_live_under_pytorchs_names_and_a_step_bumps_it) {
    wk_tensor *p = LEAF(0);
    wk_optimizer *optimizer = adam_with_rate(LEAF(0), 0.1);
    wk_adam_add_param_group(optimizer, WK_TENSORS(p), NULL);
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, "o/");
    wk_set_grad(p, F64(2));
    wk_optimizer_step(optimizer);
    const struct {
        const char *name;
        double value;
    } expected[] = {{"o/state/1/step", 1}, {"o/state/1/exp_avg", 0.2},   {"o/state/1/exp_avg_sq", 0.004},
                    {"o/state/0/step", 0}, {"o/param_groups/1/lr", 0.1}, {"o/param_groups/0/betas/1", 0.999}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        wk_tensor *entry = wk_state_get_tensor(state, expected[i].name);
        assert_values(entry, expected[i].value);
        ck_assert(i >= 3 || wk_version(entry) == 1);
    }
    wk_state_free(state);
    wk_optimizer_free(optimizer);
}

TEST(state_of_another_optimizer_or_grouping_is_refused) {
    wk_tensors p = WK_TENSORS(LEAF(0), LEAF(0), LEAF(0));
    wk_optimizer *adam = wk_adam_new(WK_TENSORS(p.v[0]), NULL);
    wk_optimizer *adamw = wk_adamw_new(WK_TENSORS(p.v[0]), NULL);
    reload(adamw, adam);
    assert_error(WK_ERROR_MISMATCH, "AdamW");
    wk_optimizer *regrouped = wk_adam_new(WK_TENSORS(p.v[0], p.v[1]), NULL);
    wk_adam_add_param_group(regrouped, WK_TENSORS(p.v[2]), NULL);
    wk_adam_add_param_group(adam, WK_TENSORS(p.v[1], p.v[2]), NULL);
    reload(regrouped, adam);
    assert_error(WK_ERROR_MISMATCH, "param_count");
    wk_optimizer_free(adam);
    wk_optimizer_free(adamw);
    wk_optimizer_free(regrouped);
}

TEST(a_stored_hyperparameter_out_of_range_is_refused) {
    wk_optimizer *optimizer = adam_with_rate(LEAF(0), 0.1);
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    wk_state *source = wk_state_new();
    wk_state_add_tensor(source, NULL, "param_groups/0/betas/0", wk_ones(WK_NO_DIMS, WK_F64, WK_CPU));
    wk_load_options loose = WK_LOAD_DEFAULTS;
    loose.loose = true;
    wk_state_copy_(state, source, &loose);
    assert_error(WK_ERROR_MISMATCH, "betas/0");
    ck_assert_double_eq(wk_optimizer_get(optimizer, 0, "beta1"), 0.9);
    wk_state_free(source);
    wk_state_free(state);
    wk_optimizer_free(optimizer);
}

TEST(a_checkpoint_with_no_flags_or_count_of_skipped_steps_loads) {
    const char *const names[] = {"state/0/step",           "state/0/exp_avg",
                                 "state/0/exp_avg_sq",     "param_groups/0/param_count",
                                 "param_groups/0/lr",      "param_groups/0/initial_lr",
                                 "param_groups/0/betas/0", "param_groups/0/betas/1",
                                 "param_groups/0/eps",     "param_groups/0/weight_decay"};
    const double values[] = {1, 0.1, 0.001, 1, 0.1, 0.1, 0.9, 0.999, 1e-8, 0};
    wk_state *stored = wk_state_new();
    wk_state_add_text(stored, NULL, "type", "Adam");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        wk_state_add_tensor(stored, NULL, names[i], F64(values[i]));
    }
    wk_tensor *p = LEAF(-0.1);
    wk_optimizer *optimizer = adam_with_rate(p, 0.7);
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    wk_state_copy_(state, stored, NULL);
    wk_set_grad(p, F64(-3));
    wk_optimizer_step(optimizer);
    assert_values(p, -0.05058101);
    wk_state_free(state);
    wk_state_free(stored);
    wk_optimizer_free(optimizer);
}

TEST_EACH(a_resumed_plateau_gives_the_same_rates_whichever_is_loaded_first, 2) {
    wk_plateau_options options = WK_PLATEAU_DEFAULTS;
    options.patience = 1;
    options.factor = 0.5;
    wk_optimizer *optimizers[] = {adam_with_rate(LEAF(0), 1), adam_with_rate(LEAF(0), 0.7)};
    wk_plateau *plateaus[] = {wk_plateau_new(&options), wk_plateau_new(&options)};
    wk_state *states[] = {wk_state_new(), wk_state_new()};
    for (int i = 0; i < 4; i++) {
        wk_plateau_step(plateaus[0], optimizers[0], 3);
    }
    for (int i = 0; i < 2; i++) {
        wk_plateau_state(plateaus[i], states[i], NULL);
    }
    for (int turn = 0; turn < 2; turn++) {
        if (turn == _i) {
            reload(optimizers[1], optimizers[0]);
        } else {
            wk_state_copy_(states[1], states[0], NULL);
        }
    }
    wk_plateau_step(plateaus[1], optimizers[1], 3);
    ck_assert_double_eq(wk_optimizer_get(optimizers[1], 0, "lr"), 0.25);
    for (int i = 0; i < 2; i++) {
        wk_state_free(states[i]);
        wk_plateau_free(plateaus[i]);
        wk_optimizer_free(optimizers[i]);
    }
}

static wk_schedule *some_schedule(int64_t steps) {
    return wk_warmup_schedule_new(2, 0.1, wk_cosine_schedule_new(steps, 0));
}

TEST_EACH(a_resumed_schedule_gives_the_same_rates_whichever_comes_first, 2) {
    wk_tensor *p = LEAF(0);
    wk_optimizer *unbroken = adam_with_rate(p, 0.1);
    wk_schedule *original = some_schedule(8);
    wk_schedule_apply(original, unbroken, 4);

    wk_optimizer *resumed = adam_with_rate(p, 0.7);
    if (_i == 0) {
        reload(resumed, unbroken);
    }
    wk_schedule *schedule = some_schedule(100);
    wk_state *stored = wk_state_new();
    wk_state *state = wk_state_new();
    wk_schedule_state(original, stored, NULL);
    wk_schedule_state(schedule, state, NULL);
    wk_state_copy_(state, stored, NULL);
    wk_schedule_apply(schedule, resumed, 5);
    if (_i == 1) {
        reload(resumed, unbroken);
    }
    for (int step = 5; step < 12; step++) {
        wk_schedule_apply(original, unbroken, step);
        wk_schedule_apply(schedule, resumed, step);
        ck_assert_double_eq(wk_optimizer_get(resumed, 0, "lr"), wk_optimizer_get(unbroken, 0, "lr"));
    }
    wk_state_free(stored);
    wk_state_free(state);
    wk_schedule_free(original);
    wk_schedule_free(schedule);
    wk_optimizer_free(unbroken);
    wk_optimizer_free(resumed);
}
