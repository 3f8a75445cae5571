/* The examples' models, against PyTorch's stored losses and against themselves. */
#include <stdlib.h>
#include <string.h>

#include "tests/models/trial.h"
#include "tests/support/test.h"

static const char *const MODELS[] = {"mlp", "resnet", "gpt"};

enum { STORED_STEPS = 20 };

static void read_losses(const char *name, double losses[STORED_STEPS]) {
    FILE *file = fopen(WICK_SOURCE_DIR "/tests/models/losses.txt", "r");
    ck_assert_ptr_nonnull(file);
    char line[1024] = "";
    while (strncmp(line, name, strlen(name)) != 0) {
        ck_assert_msg(fgets(line, sizeof line, file), "no losses for %s: run scripts/parity --update", name);
    }
    fclose(file);
    char *next = line + strlen(name);
    for (int step = 0; step < STORED_STEPS; step++) {
        losses[step] = strtod(next, &next);
    }
}

TEST_EACH(a_model_follows_pytorchs_losses_in_float64, COUNT_OF(MODELS)) {
    double expected[STORED_STEPS];
    read_losses(MODELS[_i], expected);
    trial t = trial_begin(MODELS[_i], TRIAL_SHORT, WK_F64, WK_CPU, 0);
    for (int step = 0; step < STORED_STEPS; step++) {
        ck_assert_double_eq_tol(wk_item(trial_step(&t, trial_next_batch(&t))), expected[step], 1e-9);
    }
    trial_end(&t);
}

TEST_EACH(a_model_gives_pytorchs_first_loss_in_float32_and_nearly_so_under_autocast, COUNT_OF(MODELS)) {
    double expected[STORED_STEPS];
    read_losses(MODELS[_i], expected);
    trial t = trial_begin(MODELS[_i], TRIAL_SHORT, WK_F32, WK_CPU, 0);
    wk_batch batch = trial_next_batch(&t);
    wk_tensor *logits = NULL;
    ck_assert_double_eq_tol(wk_item(trial_differentiate(t.model, batch, &logits)), expected[0], 1e-5);
    wk_tensor *first = wk_parameters(t.model).v[0];
    wk_tensor *exact = wk_grad(first);

    wk_set_autocast(WK_BF16);
    wk_tensor *loss = trial_differentiate(t.model, batch, &logits);
    wk_set_autocast(WK_F32);
    ck_assert_int_eq(wk_dtype_of(logits), WK_BF16);
    ck_assert_int_eq(wk_dtype_of(loss), WK_F32);
    ck_assert_int_eq(wk_dtype_of(wk_grad(first)), WK_F32);
    /* bfloat16 rounds by 0.4%, and each rounding across zero turns a ReLU's gradient on or off. */
    ck_assert_double_eq_tol(wk_item(loss), expected[0], 0.01 * expected[0]);
    ck_assert_double_lt(wk_item(wk_norm(wk_sub(wk_grad(first), exact), 2)), 0.25 * wk_item(wk_norm(exact, 2)));
    trial_end(&t);
}

static trial two_steps_with_dropout(const char *name, int threads) {
    wk_set_num_threads(threads);
    trial t = trial_begin(name, TRIAL_FULL, WK_F32, WK_CPU, 0.1);
    t.batch_shape.v[0] /= 4; /* still many chunks of work */
    wk_manual_seed(7);
    for (int step = 0; step < 2; step++) {
        trial_step(&t, trial_next_batch(&t));
    }
    return t;
}

TEST_EACH(a_model_with_dropout_has_the_same_bits_at_any_thread_count, COUNT_OF(MODELS)) {
    trial one = two_steps_with_dropout(MODELS[_i], 1);
    wk_tensors expected = wk_parameters(one.model);
    for (int threads = 2; threads <= 3; threads++) {
        trial other = two_steps_with_dropout(MODELS[_i], threads);
        wk_tensors parameters = wk_parameters(other.model);
        for (size_t i = 0; i < expected.n; i++) {
            assert_equal(parameters.v[i], expected.v[i]);
            assert_equal(wk_grad(parameters.v[i]), wk_grad(expected.v[i]));
        }
        trial_end(&other);
    }
    trial_end(&one);
}

TEST_EACH(a_steady_step_asks_the_system_for_no_memory, COUNT_OF(MODELS)) {
    bool was_caching = wk_memory_set_caching(true);
    trial t = trial_begin(MODELS[_i], TRIAL_SMALL, WK_F32, WK_CPU, 0.1);
    size_t before = 0;
    for (int step = 0; step < 5; step++) {
        before = step == 3 ? wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS) : before;
        wk_scope scope = wk_scope_begin();
        trial_step(&t, trial_next_batch(&t));
        wk_scope_end(scope, NULL);
    }
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS), before);
    trial_end(&t);
    wk_memory_set_caching(was_caching);
}
