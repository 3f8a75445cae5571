/* Optimizers, clipping and EMA on a GPU. */
#include "tests/cuda/support/helpers.h"
#include "tests/optim/helpers.h"

/* All but the rule that only the CPU can run. */
enum { GPU_KINDS = LION_BY_ELEMENTS };

/* The first steps are clipped in the step, the third in place, and the last not at all. */
static void take_steps(wk_optimizer *optimizer, int first, int end) {
    wk_tensors p = wk_optimizer_parameters(optimizer);
    for (int step = first; step < end; step++) {
        set_wavy_grads(p, step);
        if (step < 2) {
            wk_optimizer_clip_and_step(optimizer, 10, NULL);
        } else {
            wk_clip_grad_norm_(p, step == 2 ? 10 : INFINITY, NULL);
            wk_optimizer_step(optimizer);
        }
    }
}

/* Rounding to bfloat16 in Muon's iteration would magnify the differences between two devices' matrix products. */
static wk_optimizer *exact_optimizer(int kind, wk_tensors parameters) {
    wk_optimizer *optimizer = full_optimizer(kind, parameters);
    if (kind == MUON) {
        wk_optimizer_set(optimizer, 0, "full_precision", 1);
        wk_optimizer_set(optimizer, 0, "ns_steps", 2);
    }
    return optimizer;
}

static void assert_agree_and_free(wk_optimizer *found, wk_optimizer *expected, bool exactly) {
    assert_optimizers_agree(found, expected, exactly ? 0 : 2e-6, exactly ? 0 : 1e-2);
    wk_optimizer_free(found);
    wk_optimizer_free(expected);
}

TEST_EACH(each_optimizer_is_like_the_cpu, GPU_KINDS) {
    wk_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        optimizers[i] = exact_optimizer(_i, assorted_parameters(i ? WK_CPU : WK_CUDA(1)));
        take_steps(optimizers[i], 0, 4);
    }
    assert_agree_and_free(optimizers[0], optimizers[1], false);
}

/* Several blocks with a last pack that is not whole, and a start that is not aligned. */
static wk_tensors long_parameters(wk_device device, wk_dtype dtype) {
    wk_tensor *misaligned = wk_slice(wk_to_device(wavy(WK_INTS(4200), 1, dtype), device), 0, 1, INT64_MAX, 1);
    wk_tensors p = WK_TENSORS(wk_to_device(wavy(WK_INTS(8203), 0, dtype), device), wk_detach(misaligned),
                              wk_to_device(wavy(WK_NO_DIMS, 2, dtype), device));
    for (size_t k = 0; k < p.n; k++) {
        wk_requires_grad_(p.v[k], true);
    }
    return wk_scope_end_many(wk_scope_begin(), p);
}

TEST_EACH(clipping_inside_a_step_of_long_tensors_gives_the_bits_of_clipping_first, WK_BF16 + 1) {
    wk_optimizer *optimizers[3];
    for (int i = 0; i < 3; i++) {
        wk_tensors p = long_parameters(i < 2 ? GPU : WK_CPU, (wk_dtype)_i);
        optimizers[i] = full_optimizer(ADAMW, p);
        set_wavy_grads(p, 0);
        if (i == 0) {
            wk_clip_grad_norm_(p, 3, NULL);
            wk_optimizer_step(optimizers[i]);
        } else {
            wk_optimizer_clip_and_step(optimizers[i], 3, NULL);
        }
    }
    assert_optimizers_agree(optimizers[0], optimizers[2], 2e-6, 1e-2);
    wk_optimizer_free(optimizers[2]);
    assert_agree_and_free(optimizers[0], optimizers[1], true);
}

TEST_EACH(a_norm_that_is_not_finite_or_a_flagged_error_skips_the_step_with_no_wait, GPU_KINDS) {
    wk_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        optimizers[i] = exact_optimizer(_i, assorted_parameters(GPU));
        take_steps(optimizers[i], 0, 1);
    }
    wk_tensors p = wk_optimizer_parameters(optimizers[0]);
    wk_tensor *bad_index = wk_to_device(I64(99), GPU);
    wk_fill_(wk_select(wk_grad(p.v[3]), 0, 1), INFINITY);
    sim_counters start = sim_get_counters();
    wk_tensor *norm = wk_optimizer_clip_and_step(optimizers[0], 1, NULL);
    wk_index_select(wk_grad(p.v[0]), 0, bad_index);
    wk_optimizer_clip_and_step(optimizers[0], 1, NULL);
    wk_zero_(wk_grad(p.v[3]));
    wk_optimizer_clip_and_step(optimizers[0], 1, NULL);
    wk_optimizer_step(optimizers[0]);
    assert_ok();
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_INDEX, "99");
    assert_values(norm, INFINITY);
    assert_values(wk_optimizer_skipped_steps(optimizers[0]), 1);
    assert_agree_and_free(optimizers[0], optimizers[1], true);
}

/* Returns the launches of the third run, which may neither wait nor allocate. */
static uint64_t steady_launches(void (*body)(wk_optimizer *, wk_ema *), wk_optimizer *optimizer, wk_ema *ema) {
    sim_counters start = {0};
    for (int run = 0; run < 3; run++) {
        wk_device_synchronize(GPU);
        start = sim_get_counters();
        wk_scope scope = wk_scope_begin();
        body(optimizer, ema);
        wk_scope_end(scope, NULL);
    }
    assert_ok();
    sim_counters counted = sim_counters_since(start);
    ck_assert_uint_eq(counted.synchronizations + counted.downloads, 0);
    ck_assert_uint_eq(counted.allocations + counted.pinned_allocations, 0);
    ck_assert_uint_le(counted.uploads, counted.launches);
    return counted.launches + counted.products + counted.memsets;
}

static void fused_step(wk_optimizer *optimizer, wk_ema *ema) {
    wk_optimizer_clip_and_step(optimizer, 1, NULL);
    if (ema) {
        wk_ema_update(ema);
    }
}

static void separate_calls(wk_optimizer *optimizer, wk_ema *ema) {
    wk_tensors p = wk_optimizer_parameters(optimizer);
    wk_clip_grad_norm_(p, 1, NULL);
    wk_clip_grad_value_(p, 1);
    wk_optimizer_step(optimizer);
    wk_foreach_mul_(wk_ema_averages(ema), WK_TENSORS(wk_scalar(0.5)));
}

static wk_tensors many_parameters(size_t count, wk_tensor **p) {
    for (size_t k = 0; k < count; k++) {
        p[k] = wk_requires_grad_(wk_to_device(wavy(WK_INTS(2, 2 + (int64_t)k % 2), (int)k, WK_F32), GPU), true);
    }
    set_wavy_grads((wk_tensors){p, count}, 0);
    return (wk_tensors){p, count};
}

TEST(a_steady_step_takes_a_few_launches_however_many_tensors_there_are) {
    /* More than one block of the kernel that counts the steps. */
    wk_tensor *room[300];
    wk_tensors p = many_parameters(COUNT_OF(room), room);
    wk_optimizer *optimizer = wk_adamw_new(p, NULL);
    wk_ema *ema = wk_ema_new(p, 0.9);
    ck_assert_uint_eq(steady_launches(fused_step, optimizer, ema), 4 + 1);
    ck_assert_uint_eq(steady_launches(separate_calls, optimizer, ema), 4 + 1 + 2 + 1);
    wk_state *state = state_of(optimizer);
    assert_values(wk_state_get_tensor(state, "state/299/step"), 6);
    wk_state_free(state);
    wk_ema_free(ema);
    wk_optimizer_free(optimizer);
}

TEST(muons_launches_depend_on_the_shapes_and_not_on_the_number_of_matrices) {
    uint64_t launches[2];
    for (size_t i = 0; i < 2; i++) {
        wk_tensor *room[12];
        wk_optimizer *optimizer = wk_muon_new(many_parameters(i ? 12 : 4, room), NULL);
        launches[i] = steady_launches(fused_step, optimizer, NULL);
        wk_optimizer_free(optimizer);
    }
    ck_assert_uint_eq(launches[0], launches[1]);
}

TEST_EACH(state_and_averages_follow_a_module_from_device_to_device, 3) {
    const wk_device route[] = {WK_CPU, GPU, WK_CUDA(1), WK_CPU};
    wk_optimizer *optimizers[2];
    wk_tensor *averages[2];
    for (int i = 0; i < 2; i++) {
        wk_manual_seed(1);
        wk_module *model = wk_linear_new(5, 3, NULL);
        optimizers[i] = full_optimizer((const int[]){SGD, ADAM, LION_BY_OPS}[_i], wk_parameters(model));
        wk_ema *ema = wk_ema_new(wk_parameters(model), 0.5);
        for (int step = 0; step < 4; step++) {
            wk_ema_apply(ema);
            wk_module_to(model, i ? WK_CPU : route[step]);
            wk_ema_restore(ema);
            take_steps(optimizers[i], step, step + 1);
            wk_ema_update(ema);
            ck_assert(i || wk_device_equal(wk_device_of(wk_optimizer_skipped_steps(optimizers[i])), route[step]));
        }
        averages[i] = wk_ema_averages(ema).v[0];
        wk_ema_free(ema);
        wk_module_free(model);
    }
    assert_close(averages[0], averages[1], 2e-6);
    assert_agree_and_free(optimizers[0], optimizers[1], false);
}

TEST(a_rule_by_elements_and_parameters_on_two_devices_are_refused) {
    wk_tensor *room[2];
    wk_tensors p = many_parameters(COUNT_OF(room), room);
    wk_optimizer *optimizer = default_optimizer(LION_BY_ELEMENTS, p);
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_UNSUPPORTED, "Lion", "`update`", "CPU");
    wk_set_data(p.v[1], wk_to_device(wk_detach(p.v[1]), WK_CPU));
    wk_set_grad(p.v[1], wk_detach(p.v[1]));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_DEVICE, "different devices");
    ck_assert_ptr_null(wk_clip_grad_norm_(p, 1, NULL));
    assert_error(WK_ERROR_DEVICE, "different devices");
    wk_optimizer_free(optimizer);
}
