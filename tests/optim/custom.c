/* Optimizers of the user's own, and combinations of optimizers. */
#include <string.h>

#include "tests/optim/helpers.h"

TEST_EACH(a_users_rule_gets_groups_hyperparameters_steps_and_schedules, 2) {
    wk_tensors p = WK_TENSORS(LEAF(1, 1), LEAF(1));
    wk_optimizer_rule rule = lion_rule(LION_BY_OPS + _i);
    wk_optimizer *optimizer = wk_custom_optimizer_new(WK_TENSORS(p.v[0]), &rule, 0.5);
    wk_custom_optimizer_add_param_group(optimizer, WK_TENSORS(p.v[1]));
    wk_optimizer_set(optimizer, 1, "beta2", 0.5);
    wk_schedule *schedule = wk_exponential_schedule_new(0.5);
    for (int step = 0; step < 2; step++) {
        wk_set_grad(p.v[0], F64(4, -4));
        wk_set_grad(p.v[1], step ? F64(8) : NULL);
        wk_schedule_apply(schedule, optimizer, step);
        wk_optimizer_step(optimizer);
    }
    assert_values(wk_cat(p, 0), 0.5 - 0.25 / sqrt(2), 1.5 + 0.25 / sqrt(2), 0.75);
    wk_state *state = state_of(optimizer);
    assert_values(wk_state_get_tensor(state, "state/0/exp_avg"), 1.75, -1.75);
    assert_values(wk_state_get_tensor(state, "state/1/exp_avg"), 4);
    assert_values(wk_state_get_tensor(state, "param_groups/1/beta1"), 0.9);
    ck_assert_str_eq(wk_state_get_text(state, "type"), "Lion");
    wk_optimizer_set(optimizer, 0, "beta1", 1.5);
    assert_error(WK_ERROR_ARGUMENT, "beta1", "[0, 1]", "1.5");
    wk_state_free(state);
    wk_schedule_free(schedule);
    wk_optimizer_free(optimizer);
}

TEST(a_rule_by_elements_is_the_rule_by_ops_at_any_strides_and_dtypes) {
    wk_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        wk_tensors p = assorted_parameters(WK_CPU);
        optimizers[i] = full_optimizer(LION_BY_OPS + i, p);
        set_wavy_grads(p, 0);
        wk_optimizer_clip_and_step(optimizers[i], 10, NULL);
        set_wavy_grads(p, 0);
        wk_optimizer_step(optimizers[i]);
    }
    assert_optimizers_agree(optimizers[1], optimizers[0], 1e-6, 1e-2);
    wk_optimizer_free(optimizers[0]);
    wk_optimizer_free(optimizers[1]);
}

TEST(a_rule_needs_a_function_for_each_dtype_and_falls_back_on_its_ops) {
    wk_tensor *p = LEAF(1);
    wk_set_grad(p, F64(1));
    wk_optimizer_rule rule = lion_rule(LION_BY_ELEMENTS);
    rule.update_doubles = NULL;
    wk_optimizer *optimizer = wk_custom_optimizer_new(WK_TENSORS(p), &rule, 0.25);
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_UNSUPPORTED, "Lion", "update_doubles");
    ck_assert_uint_eq(wk_version(p), 0);
    wk_optimizer_free(optimizer);
    rule.update = lion_rule(LION_BY_OPS).update;
    optimizer = wk_custom_optimizer_new(WK_TENSORS(p), &rule, 0.25);
    wk_optimizer_step(optimizer);
    assert_values(p, 0.75);
    wk_optimizer_free(optimizer);
}

static wk_status misbehave(const wk_tensor_update *update) {
    wk_optimizer **optimizer = update->user;
    return update->lr > 0 ? wk_optimizer_step(*optimizer) : WK_ERROR_USER;
}

TEST(a_rule_that_fails_or_steps_itself_fails_the_step) {
    wk_tensor *p = LEAF(1);
    wk_set_grad(p, F64(1));
    char name[] = "Odd";
    wk_optimizer_rule rule;
    wk_optimizer_rule_init(&rule, sizeof rule);
    wk_optimizer *optimizer = NULL;
    rule.name = name;
    rule.update = misbehave;
    rule.user = &optimizer;
    optimizer = wk_custom_optimizer_new(WK_TENSORS(p), &rule, 1);
    memset(name, 'x', strlen(name));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_ARGUMENT, "its own optimizer");
    wk_optimizer_set(optimizer, 0, "lr", 0);
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_USER, "Odd failed");
    wk_optimizer_free(optimizer);
}

static void assert_refused(wk_optimizer_rule rule, const char *words) {
    ck_assert_ptr_null(wk_custom_optimizer_new(WK_TENSORS(LEAF(1)), &rule, 1));
    assert_error(WK_ERROR_ARGUMENT, "custom_optimizer_new", words);
}

TEST(a_bad_rule_is_refused_with_its_fault) {
    const size_t size = sizeof(wk_optimizer_rule);
    assert_refused((wk_optimizer_rule){size, .name = "A"}, "no update function");
    assert_refused((wk_optimizer_rule){size, .update = misbehave}, "the rule needs a name");
    assert_refused((wk_optimizer_rule){size, "A", .state_count = 5, .update = misbehave}, "at most");
    assert_refused((wk_optimizer_rule){size, "A", .state_count = 1, .update = misbehave}, "NULL");
    const char *const names[][2] = {{"m", "m"}, {"m", "step"}, {"m", "a/b"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_refused((wk_optimizer_rule){size, "A", NULL, 0, names[i], 2, .update = misbehave},
                       i < 2 ? "taken" : "'/'");
    }
    assert_refused((wk_optimizer_rule){size, "A", &(wk_hyperparameter){"lr", 0, 0, 1}, 1, .update = misbehave},
                   "taken");
    assert_refused((wk_optimizer_rule){size, "A", &(wk_hyperparameter){"k", 3, 0, 2}, 1, .update = misbehave},
                   "[0, 2]");
}

TEST(a_combination_steps_as_its_parts_would_under_one_norm) {
    wk_tensors p[] = {assorted_parameters(WK_CPU), assorted_parameters(WK_CPU)};
    wk_optimizer *parts[2][2];
    for (int i = 0; i < 2; i++) {
        parts[i][0] = full_optimizer(MUON, (wk_tensors){p[i].v, 4});
        parts[i][1] = full_optimizer(ADAMW, (wk_tensors){p[i].v + 4, 4});
        set_wavy_grads(p[i], 0);
        wk_optimizer_step(parts[i][1]);
    }
    wk_optimizer *combined = wk_optimizer_combine(parts[0][0], parts[0][1]);
    wk_adam_add_param_group(combined, (wk_tensors){p[0].v + 8, 2}, NULL);
    wk_adam_add_param_group(parts[1][1], (wk_tensors){p[1].v + 8, 2}, NULL);
    ck_assert_double_eq(wk_optimizer_get(combined, 2, "weight_decay"), 0.01);
    assert_equal(wk_optimizer_clip_and_step(combined, 1, NULL), wk_clip_grad_norm_(p[1], 1, NULL));
    wk_optimizer_step(parts[1][0]);
    wk_optimizer_step(parts[1][1]);
    wk_optimizer *late = wk_optimizer_combine(parts[1][0], parts[1][1]);
    assert_optimizers_agree(combined, late, 0, 0);
    wk_sgd_add_param_group(combined, WK_TENSORS(LEAF(1)), NULL);
    assert_error(WK_ERROR_ARGUMENT, "not SGD");
    wk_optimizer_free(combined);
    wk_optimizer_free(late);
}

TEST(bad_combinations_are_refused_without_leaking) {
    wk_tensors p = WK_TENSORS(LEAF(1), LEAF(2));
    ck_assert_ptr_null(wk_optimizer_combine(default_optimizer(LION_BY_OPS, p), wk_sgd_new(WK_TENSORS(p.v[1]), NULL)));
    assert_error(WK_ERROR_ARGUMENT, "optimizer_combine", "another group");
    ck_assert_ptr_null(wk_optimizer_combine(NULL, wk_sgd_new(p, NULL)));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    wk_optimizer *one = wk_sgd_new(p, NULL);
    ck_assert_ptr_null(wk_optimizer_combine(one, one));
    assert_error(WK_ERROR_ARGUMENT, "the same");
    ck_assert_ptr_null(wk_muon_new(p, NULL));
    assert_error(WK_ERROR_SHAPE, "matrices only", "[1]", "wk_optimizer_combine");

    wk_optimizer *a =
        wk_optimizer_combine(wk_adam_new(WK_TENSORS(p.v[0]), NULL), wk_adamw_new(WK_TENSORS(p.v[1]), NULL));
    wk_optimizer *b =
        wk_optimizer_combine(wk_adamw_new(WK_TENSORS(p.v[0]), NULL), wk_adam_new(WK_TENSORS(p.v[1]), NULL));
    reload(a, b);
    assert_error(WK_ERROR_MISMATCH, "param_groups/0/type");
    wk_optimizer_free(a);
    wk_optimizer_free(b);
}
