/* The update rules, parameter groups, and what a step refuses. */
#include <float.h>

#include "tests/support/test.h"

#define SGD(...) (&(wk_sgd_options){.size = sizeof(wk_sgd_options), __VA_ARGS__})
#define ADAM(...) (&(wk_adam_options){.size = sizeof(wk_adam_options), __VA_ARGS__})

static wk_optimizer *reference_optimizer(int which, wk_tensors p) {
    const wk_adam_options *unusual = ADAM(.lr = 0.1, .beta1 = 0.5, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.2);
    switch (which) {
    case 0:
        return wk_sgd_new(p, NULL);
    case 1:
        return wk_sgd_new(p, SGD(.lr = 0.1, .weight_decay = 0.2));
    case 2:
        return wk_sgd_new(p, SGD(.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.01));
    case 3:
        return wk_sgd_new(p, SGD(.lr = 0.05, .momentum = 0.8, .nesterov = true, .weight_decay = 0.1));
    case 4:
    case 5:
        return wk_adam_new(p, which == 4 ? NULL : unusual);
    default:
        return wk_adamw_new(p, which == 6 ? NULL : unusual);
    }
}

/* PyTorch 2.14.1 in float64: p = [1, -2, 0.25] after 20 steps of each optimizer above on sum(sin(p + 0.3 * step)). */
static const double pytorch_results[][3] = {
    {1.0006821255651, -2.0006584377872, 0.250909025104683},
    {0.510793610486178, -1.46014451093035, 0.0516333225751501},
    {0.96465922745212, -7.30625782566706, -6.49541169515782},
    {0.472730989226675, -2.98118778487664, 0.0488435188130531},
    {1.00428562878814, -2.00550063770798, 0.248840166053967},
    {0.42796071095028, -1.68712820703611, 0.0547531323489294},
    {1.00408586733553, -2.00509927214569, 0.248790880722623},
    {0.450024069707529, -1.73128753791145, 0.0496121159957298},
};

TEST_EACH(each_rule_follows_pytorch_in_both_dtypes_and_at_any_stride, COUNT_OF(pytorch_results)) {
    wk_tensor *matrix = TENSOR(WK_F64, WK_INTS(3, 2), 1, 7, -2, 7, 0.25, 7);
    wk_tensor *strided = wk_requires_grad_(wk_detach(wk_select(matrix, 1, 0)), true);
    wk_tensors p = WK_TENSORS(LEAF(1, -2, 0.25), strided, wk_requires_grad_(F32(1, -2, 0.25), true));
    wk_optimizer *optimizer = reference_optimizer(_i, p);
    for (int step = 0; step < 20; step++) {
        wk_optimizer_zero_grad(optimizer);
        wk_backward(wk_sum(wk_sin(wk_add_scalar(wk_cat(p, 0), 0.3 * step))));
        wk_optimizer_step(optimizer);
    }
    wk_tensor *expected = wk_from_array(pytorch_results[_i], WK_INTS(3), WK_F64, WK_CPU);
    assert_close(p.v[0], expected, 1e-12);
    assert_close(p.v[1], expected, 1e-12);
    assert_close(p.v[2], expected, 1e-5);
    assert_values(wk_select(matrix, 1, 1), 7, 7, 7);
    wk_optimizer_free(optimizer);
}

TEST(adamw_counts_steps_for_each_parameter_and_decays_only_those_with_a_gradient) {
    wk_tensor *a = LEAF(1);
    wk_tensor *b = LEAF(1);
    wk_adam_options options = WK_ADAMW_DEFAULTS;
    options.lr = 0.1;
    options.weight_decay = 0.5;
    wk_optimizer *optimizer = wk_adamw_new(WK_TENSORS(a, b), &options);
    wk_set_grad(a, F64(0));
    wk_optimizer_step(optimizer);
    assert_values(wk_cat(WK_TENSORS(a, b), 0), 0.95, 1);
    ck_assert_uint_eq(wk_version(b), 0);
    wk_set_grad(a, F64(2));
    wk_set_grad(b, F64(2));
    wk_optimizer_step(optimizer);
    assert_values(wk_cat(WK_TENSORS(a, b), 0), 0.8280863, 0.85);
    wk_optimizer_free(optimizer);
}

static double state_value(wk_optimizer *optimizer, const char *name) {
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    double value = wk_item(wk_state_get_tensor(state, name));
    wk_state_free(state);
    return value;
}

TEST_EACH(running_means_decay_to_zero_unless_eps_is_too_small_to_hide_that, 2) {
    wk_dtype dtype = _i ? WK_F64 : WK_F32;
    double least_normal = _i ? DBL_MIN : FLT_MIN;
    wk_tensor *p = wk_requires_grad_(wk_ones(WK_INTS(1), dtype, WK_CPU), true);
    wk_adam_options options = WK_ADAM_DEFAULTS;
    options.beta2 = 0.9;
    wk_optimizer *adam = wk_adam_new(WK_TENSORS(p), &options);
    options.eps = 1e-30;
    wk_optimizer *exact = wk_adam_new(WK_TENSORS(p), &options);
    wk_optimizer *sgd = wk_sgd_new(WK_TENSORS(p), SGD(.lr = 1, .momentum = 0.9));
    wk_set_grad(p, wk_full_like(p, 10 * sqrt(least_normal)));
    for (int step = 0; step < 4000; step++) {
        wk_optimizer_step(adam);
        wk_optimizer_step(exact);
        wk_optimizer_step(sgd);
        if (step == 0) {
            ck_assert(state_value(adam, "state/0/exp_avg_sq") > 9 * least_normal);
            wk_zero_(wk_grad(p));
        }
    }
    ck_assert(state_value(adam, "state/0/exp_avg") == 0 && state_value(adam, "state/0/exp_avg_sq") == 0);
    ck_assert(state_value(sgd, "state/0/momentum_buffer") == 0);
    ck_assert(state_value(exact, "state/0/exp_avg") > 0 && state_value(exact, "state/0/exp_avg_sq") > 0);
    wk_optimizer_free(adam);
    wk_optimizer_free(exact);
    wk_optimizer_free(sgd);
}

TEST(sgd_does_not_dampen_its_first_step) {
    wk_tensor *p = LEAF(1);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(p), SGD(.lr = 0.1, .momentum = 0.5, .dampening = 0.5));
    wk_set_grad(p, F64(2));
    wk_optimizer_step(optimizer);
    assert_values(p, 0.8);
    wk_optimizer_step(optimizer);
    assert_values(p, 0.6);
    wk_optimizer_free(optimizer);
}

TEST(momentum_that_is_turned_on_midway_starts_from_the_gradient) {
    wk_tensor *p = LEAF(1);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(p), SGD(.lr = 0.1, .dampening = 0.5));
    wk_set_grad(p, F64(2));
    wk_optimizer_step(optimizer);
    wk_optimizer_set(optimizer, 0, "momentum", 0.5);
    wk_optimizer_step(optimizer);
    assert_values(p, 0.6);
    wk_optimizer_free(optimizer);
}

TEST_EACH(a_step_bumps_the_parameter_and_leaves_the_gradient, COUNT_OF(pytorch_results)) {
    wk_tensor *p = LEAF(1, 2);
    wk_optimizer *optimizer = reference_optimizer(_i, WK_TENSORS(p));
    wk_tensor *stale = wk_sum(wk_mul(p, p));
    wk_set_grad(p, F64(3, 4));
    uint64_t grad_version = wk_version(wk_grad(p));
    wk_optimizer_step(optimizer);
    wk_optimizer_step(optimizer);
    ck_assert_uint_eq(wk_version(p), 2);
    assert_values(wk_grad(p), 3, 4);
    ck_assert_uint_eq(wk_version(wk_grad(p)), grad_version);
    wk_backward(stale);
    assert_error(WK_ERROR_VERSION, "mul", "optimizer_step");
    wk_optimizer_free(optimizer);
}

TEST(a_parameter_listed_twice_is_stepped_once) {
    wk_tensor *p = LEAF(0, 0);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(p, p), SGD(.lr = 1));
    wk_set_grad(p, F64(3, 4));
    wk_optimizer_step(optimizer);
    assert_values(p, -3, -4);
    ck_assert_uint_eq(wk_optimizer_parameters(optimizer).n, 1);
    wk_optimizer_free(optimizer);
}

TEST(overlapping_parameters_are_refused_and_interleaved_ones_are_not) {
    wk_tensor *flat = F64(1, 2, 3, 4);
    wk_tensor *even = wk_slice(flat, 0, 0, 4, 2);
    ck_assert_ptr_null(wk_sgd_new(WK_TENSORS(wk_slice(flat, 0, 2, 4, 1), LEAF(1), even), NULL));
    assert_error(WK_ERROR_IN_PLACE, "sgd_new", "0 and 2 overlap");
    ck_assert_ptr_null(wk_adam_new(WK_TENSORS(flat, wk_detach(flat)), NULL));
    assert_error(WK_ERROR_IN_PLACE, "overlap");
    ck_assert_ptr_null(wk_adam_new(WK_TENSORS(wk_expand(F64(1), WK_INTS(2))), NULL));
    assert_error(WK_ERROR_IN_PLACE, "adam_new");
    wk_tensor *empty = wk_slice(flat, 0, 1, 1, 1);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(even, wk_slice(flat, 0, 1, 4, 2), empty), NULL);
    ck_assert_ptr_nonnull(optimizer);
    wk_optimizer_free(optimizer);
}

TEST(a_step_follows_a_parameter_that_moved_and_refuses_one_that_now_overlaps) {
    wk_tensor *a = LEAF(1);
    wk_tensor *b = LEAF(2);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(a, b), SGD(.lr = 1));
    wk_tensor *home = F64(10);
    wk_set_data(b, home);
    wk_set_grad(a, F64(1));
    wk_set_grad(b, F64(1));
    wk_optimizer_step(optimizer);
    assert_values(home, 9);
    wk_set_data(a, home);
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_IN_PLACE, "overlap");
    assert_values(home, 9);
    wk_optimizer_free(optimizer);
}

/* Each change comes after a step whose jobs the next could otherwise reuse. */
TEST(a_step_notices_whatever_changed_since_the_last) {
    wk_tensor *a = wk_requires_grad_(wk_zeros(WK_INTS(2, 2), WK_F64, WK_CPU), true);
    wk_tensor *b = wk_requires_grad_(wk_zeros_like(a), true);
    wk_tensor *grad = TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 4);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(a, b), SGD(.lr = 1));
    wk_set_grad(a, grad);
    wk_set_grad(b, grad);
    wk_optimizer_step(optimizer);

    wk_tensor *old_grad = wk_grad(a); /* held, so that the new one lies elsewhere */
    wk_set_grad(a, wk_mul_scalar(old_grad, -2));
    assert_values(wk_optimizer_clip_and_step(optimizer, INFINITY, NULL), sqrt(150));
    assert_values(a, 1, 2, 3, 4);

    wk_set_grad(a, NULL);
    wk_optimizer_step(optimizer);
    assert_values(a, 1, 2, 3, 4);
    assert_values(b, -3, -6, -9, -12);

    wk_transpose_(wk_grad(b), 0, 1);
    wk_optimizer_step(optimizer);
    assert_values(b, -4, -9, -11, -16);
    wk_set_grad(b, grad);
    wk_optimizer_step(optimizer);
    assert_values(b, -5, -11, -14, -20);

    wk_set_data(b, wk_zeros_like(grad));
    wk_optimizer_step(optimizer);
    assert_values(b, -1, -2, -3, -4);

    wk_set_data(wk_grad(b), wk_to_dtype(grad, WK_F32));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_SHAPE, "parameter 1", "gradient is float32");
    wk_set_grad(b, grad);
    wk_optimizer_step(optimizer);
    wk_set_data(wk_grad(b), wk_flatten(grad, 0, 1));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_SHAPE, "parameter 1", "[4]");
    assert_values(b, -2, -4, -6, -8);
    wk_optimizer_free(optimizer);
}

TEST(a_step_that_a_later_group_refuses_changes_nothing) {
    wk_tensor *a = LEAF(1);
    wk_tensor *b = LEAF(1);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(a), SGD(.lr = 1, .momentum = 0.5));
    wk_sgd_add_param_group(optimizer, WK_TENSORS(b), NULL);
    wk_backward(wk_add(a, b));
    wk_optimizer_step(optimizer);
    wk_set_data(b, F64(1, 2));
    wk_set_grad(b, F64(1, 1));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_SHAPE, "parameter 1", "momentum_buffer");
    assert_values(a, 0);
    ck_assert_uint_eq(wk_version(a), 1);
    wk_set_grad(b, NULL);
    wk_optimizer_step(optimizer);
    assert_values(a, -1.5);
    wk_optimizer_free(optimizer);
}

static wk_tensor *failing_hook(wk_tensor *grad, void *user) {
    (void)grad;
    (void)user;
    wk_error_set(WK_ERROR_USER, "the hook fails");
    return NULL;
}

TEST(gradients_of_a_failed_backward_are_refused_until_cleared) {
    wk_tensor *p = LEAF(1);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(p), SGD(.lr = 1));
    wk_tensor *branch = wk_exp(p);
    wk_register_hook(branch, failing_hook, NULL);
    wk_backward(wk_add(branch, p));
    ck_assert_int_eq(wk_optimizer_step(optimizer), WK_ERROR_USER);
    wk_error_clear();
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_AUTOGRAD, "incomplete");
    assert_values(p, 1);
    wk_optimizer_zero_grad(optimizer);
    wk_backward(wk_mul_scalar(p, 3));
    wk_optimizer_step(optimizer);
    assert_values(p, -2);
    wk_optimizer_free(optimizer);
}

TEST(each_group_has_its_own_hyperparameters) {
    wk_tensors p = WK_TENSORS(LEAF(0), LEAF(0), LEAF(0));
    wk_optimizer *optimizer = wk_adam_new(WK_TENSORS(p.v[0]), ADAM(.lr = 0.1));
    wk_adam_add_param_group(optimizer, WK_TENSORS(p.v[1]), ADAM(.lr = 0.5));
    wk_adam_add_param_group(optimizer, WK_NO_TENSORS, NULL);
    wk_optimizer_set(optimizer, 0, "lr", 0.2);
    wk_adam_add_param_group(optimizer, WK_TENSORS(p.v[2]), NULL);
    ck_assert_uint_eq(wk_optimizer_group_count(optimizer), 4);
    ck_assert_double_eq(wk_optimizer_get(optimizer, 0, "initial_lr"), 0.2);
    wk_backward(wk_sum(wk_cat(p, 0)));
    wk_optimizer_step(optimizer);
    assert_values(wk_cat(p, 0), -0.2, -0.5, -0.1);

    wk_adam_add_param_group(optimizer, WK_TENSORS(LEAF(1), p.v[1]), NULL);
    assert_error(WK_ERROR_ARGUMENT, "another group");
    wk_sgd_add_param_group(optimizer, WK_TENSORS(LEAF(1)), NULL);
    assert_error(WK_ERROR_ARGUMENT, "Adam, not SGD");
    ck_assert_uint_eq(wk_optimizer_parameters(optimizer).n, 3);
    wk_optimizer_free(optimizer);
}

TEST(bad_parameters_and_hyperparameters_are_named) {
    wk_tensors p = WK_TENSORS(LEAF(1));
    ck_assert_ptr_null(wk_sgd_new(WK_NO_TENSORS, NULL));
    assert_error(WK_ERROR_ARGUMENT, "empty");
    ck_assert_ptr_null(wk_sgd_new(WK_TENSORS(p.v[0], NULL), NULL));
    assert_error(WK_ERROR_ARGUMENT, "parameter 1 is NULL");
    ck_assert_ptr_null(wk_sgd_new(WK_TENSORS(wk_exp(p.v[0])), NULL));
    assert_error(WK_ERROR_AUTOGRAD, "not a leaf");
    ck_assert_ptr_null(wk_sgd_new(WK_TENSORS(I64(1)), NULL));
    assert_error(WK_ERROR_DTYPE, "int64");
    ck_assert_ptr_null(wk_sgd_new(p, SGD(.nesterov = true)));
    assert_error(WK_ERROR_ARGUMENT, "nesterov");
    ck_assert_ptr_null(wk_adamw_new(p, ADAM(.lr = NAN)));
    assert_error(WK_ERROR_ARGUMENT, "adamw_new", "lr");

    wk_optimizer *optimizer = wk_adam_new(p, NULL);
    wk_optimizer_set(optimizer, 0, "beta2", 1);
    assert_error(WK_ERROR_ARGUMENT, "beta2", "[0, 1)");
    ck_assert_double_eq(wk_optimizer_get(optimizer, 0, "beta2"), 0.999);
    ck_assert_double_nan(wk_optimizer_get(optimizer, 0, "momentum"));
    assert_error(WK_ERROR_NOT_FOUND, "Adam has no hyperparameter 'momentum'");
    wk_optimizer_set(optimizer, 1, "lr", 1);
    assert_error(WK_ERROR_INDEX, "group 1");
    wk_optimizer_free(optimizer);
}

TEST(init_calls_give_the_defaults) {
    wk_adam_options adam;
    wk_adam_options_init(&adam, sizeof adam);
    ck_assert(adam.beta2 == 0.999 && adam.weight_decay == 0);
    wk_adamw_options_init(&adam, sizeof adam);
    ck_assert_double_eq(adam.weight_decay, 0.01);
    wk_sgd_options sgd;
    wk_sgd_options_init(&sgd, sizeof sgd);
    ck_assert(sgd.size == sizeof sgd && sgd.lr == 1e-3);
}

TEST(options_of_every_type_become_hyperparameters) {
    wk_muon_options muon;
    wk_muon_options_init(&muon, sizeof muon);
    muon.adjust_lr_fn = WK_MUON_SPECTRAL_UNCLAMPED;
    muon.ns_steps = 99;
    wk_rmsprop_options rmsprop;
    wk_rmsprop_options_init(&rmsprop, sizeof rmsprop);
    rmsprop.centered = true;
    wk_adagrad_options adagrad;
    wk_adagrad_options_init(&adagrad, sizeof adagrad);
    adagrad.lr_decay = 0.25;
    wk_adam_options adam = WK_ADAM_DEFAULTS;
    adam.amsgrad = 7;
    wk_tensors matrix = WK_TENSORS(wk_ones(WK_INTS(1, 1), WK_F32, WK_CPU));
    wk_optimizer *optimizer =
        wk_optimizer_combine(wk_muon_new(matrix, NULL), wk_rmsprop_new(WK_TENSORS(LEAF(0)), NULL));
    optimizer = wk_optimizer_combine(optimizer, wk_adagrad_new(WK_TENSORS(LEAF(0)), NULL));
    optimizer = wk_optimizer_combine(optimizer, wk_adam_new(WK_TENSORS(LEAF(0)), &adam));
    wk_muon_add_param_group(optimizer, WK_NO_TENSORS, &muon);
    wk_rmsprop_add_param_group(optimizer, WK_NO_TENSORS, &rmsprop);
    wk_adagrad_add_param_group(optimizer, WK_NO_TENSORS, &adagrad);
    /* A struct that ends where the flags begin. */
    adam.size = offsetof(wk_adam_options, amsgrad);
    wk_adam_add_param_group(optimizer, WK_NO_TENSORS, &adam);
    const struct {
        size_t group;
        const char *name;
        double value;
    } expected[] = {{3, "amsgrad", 1},  {4, "adjust_lr_fn", 2}, {4, "ns_steps", 99},   {4, "nesterov", 1},
                    {5, "centered", 1}, {5, "maximize", 0},     {6, "lr_decay", 0.25}, {7, "amsgrad", 0}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_double_eq(wk_optimizer_get(optimizer, expected[i].group, expected[i].name), expected[i].value);
    }
    wk_optimizer_set(optimizer, 0, "ns_steps", 2.5);
    assert_error(WK_ERROR_ARGUMENT, "ns_steps", "whole number in [0, 99]");
    wk_optimizer_free(optimizer);
}

TEST(a_frozen_parameter_costs_no_state) {
    wk_tensor *frozen = wk_zeros(WK_INTS(100000), WK_F32, WK_CPU);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_optimizer *optimizer = wk_adam_new(WK_TENSORS(frozen), NULL);
    wk_optimizer_step(optimizer);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) - before, 100000);
    wk_optimizer_free(optimizer);
}
