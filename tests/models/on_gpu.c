/* Small versions of the three models on the simulated GPU. */
#include "tests/cuda/support/helpers.h"
#include "tests/models/trial.h"

static const char *const MODELS[] = {"mlp", "resnet", "gpt"};

static trial small(const char *name, wk_dtype dtype, wk_device device) {
    trial t = trial_begin(name, TRIAL_SMALL, dtype, device, 0.1);
    wk_manual_seed(3); /* dropout draws the same masks on every device */
    return t;
}

static wk_tensor *losses_of(const trial *t, int steps) {
    wk_tensor *losses = wk_empty(WK_INTS(steps), t->dtype, t->device);
    for (int step = 0; step < steps; step++) {
        wk_copy_(wk_select(losses, 0, step), trial_step(t, trial_next_batch(t)));
    }
    return losses;
}

static wk_tensor *all_gradients(const trial *t) {
    wk_tensors parameters = wk_parameters(t->model);
    wk_tensor *all = wk_empty(WK_INTS(0), t->dtype, WK_CPU);
    for (size_t i = 0; i < parameters.n; i++) {
        all = wk_cat(WK_TENSORS(all, wk_flatten(wk_to_device(wk_grad(parameters.v[i]), WK_CPU), 0, -1)), 0);
    }
    return all;
}

static void assert_trains_like_the_cpu(const char *name, wk_dtype dtype, int steps, double tolerance) {
    trial cpu = small(name, dtype, WK_CPU);
    wk_tensor *expected = losses_of(&cpu, steps);
    trial gpu = small(name, dtype, GPU);
    assert_close(losses_of(&gpu, steps), expected, tolerance);
    assert_close(all_gradients(&gpu), all_gradients(&cpu), tolerance);
    trial_end(&gpu);
    trial_end(&cpu);
}

TEST_EACH(a_model_follows_the_cpu_for_three_steps_in_float64, COUNT_OF(MODELS)) {
    assert_trains_like_the_cpu(MODELS[_i], WK_F64, 3, 1e-9);
}

TEST_EACH(a_models_first_step_is_the_cpus_in_float32, COUNT_OF(MODELS)) {
    assert_trains_like_the_cpu(MODELS[_i], WK_F32, 1, 1e-5);
}

TEST_EACH(a_models_first_loss_under_autocast_is_the_cpus_to_bfloat16s_precision, COUNT_OF(MODELS)) {
    trial cpu = small(MODELS[_i], WK_F32, WK_CPU);
    wk_set_autocast(WK_BF16);
    wk_tensor *expected = losses_of(&cpu, 1);
    trial gpu = small(MODELS[_i], WK_F32, GPU);
    assert_close(losses_of(&gpu, 1), expected, 0x1p-8);
    trial_end(&gpu);
    trial_end(&cpu);
}

static sim_counters cost_of_a_step(const trial *t) {
    sim_counters start = sim_get_counters();
    wk_scope scope = wk_scope_begin();
    trial_step(t, trial_next_batch(t));
    wk_scope_end(scope, NULL);
    sim_counters cost = sim_counters_since(start);
    wk_device_synchronize(GPU);
    return cost;
}

TEST_EACH(a_steady_step_neither_waits_nor_allocates, 2 * COUNT_OF(MODELS)) {
    bool was_caching = wk_memory_set_caching(true);
    trial t = small(MODELS[_i / 2], WK_F32, GPU);
    wk_set_autocast(_i % 2 ? WK_BF16 : WK_F32);
    ck_assert_uint_gt(cost_of_a_step(&t).allocations, 0);
    cost_of_a_step(&t);
    sim_counters steady = cost_of_a_step(&t);
    ck_assert_uint_gt(steady.launches, 0);
    ck_assert_uint_eq(steady.synchronizations, 0);
    ck_assert_uint_eq(steady.allocations, 0);
    ck_assert_uint_eq(steady.downloads, 0);
    trial_end(&t);
    wk_memory_set_caching(was_caching);
}
