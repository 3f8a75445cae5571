/* Gradient accumulation: several batches a step train as one batch of all their samples would. */
#include "tests/train/loop/trainer.h"

typedef struct {
    wk_tensor *weight;
    double loss, mean_loss, grad_norm;
    int64_t steps;
} outcome;

/* Plain SGD with no clipping, so that the weights show any error in the gradient's size. */
static outcome train(wk_dataset *data, int64_t batch_size, int64_t accumulate, wk_fit_options options) {
    wk_manual_seed(3);
    wk_linear_options linear = WK_LINEAR_DEFAULTS;
    linear.dtype = WK_F64;
    wk_module *model = wk_linear_new(4, 3, &linear);
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(model), NULL);
    wk_optimizer_set(optimizer, 0, "lr", 0.5);
    wk_loader *loader = loader_of(data, batch_size, false);
    options.epochs = 2;
    options.accumulate = accumulate;
    const wk_fit_report *report = wk_fit(model, optimizer, loader, &options);
    assert_ok();
    outcome result = {wk_get_parameter(model, "weight"), report->loss, wk_metrics_find(report->metrics, "loss"),
                      report->grad_norm, report->step};
    wk_loader_free(loader);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
    return result;
}

static void assert_same_training(wk_dataset *data, int64_t batch_size, int64_t accumulate, wk_fit_options options) {
    outcome parts = train(data, batch_size, accumulate, options);
    outcome whole = train(data, batch_size * accumulate, 1, options);
    assert_close(parts.weight, whole.weight, 1e-14);
    ck_assert_double_eq_tol(parts.loss, whole.loss, 1e-14);
    ck_assert_double_eq_tol(parts.mean_loss, whole.mean_loss, 1e-14);
    ck_assert_double_eq_tol(parts.grad_norm, whole.grad_norm, 1e-14);
    ck_assert_int_eq(parts.steps, whole.steps);
}

/* Of 30 samples, the last step has batches of 4 and 2; one of 2; and 7, 7, 7, 7 and 2. */
TEST_EACH(uneven_batches_and_an_epochs_tail_count_by_their_samples, 3) {
    const int64_t shapes[][2] = {{4, 3}, {7, 2}, {7, 100}};
    assert_same_training(wk_dataset_cast(some_points(1), WK_F64), shapes[_i][0], shapes[_i][1],
                         (wk_fit_options)WK_FIT_DEFAULTS);
}

/* Sequences of 2 tokens. In batches of 2, they have 0, 1, 4, 3, 0 and 0 tokens that count, and then 1 and 4. */
static wk_dataset *padded_sequences(void) {
    enum { P = -100 };
    wk_tensor *targets = TENSOR(WK_I64, WK_INTS(16, 2), P, P, P, P, 1, P, P, P, 0, 1, 2, 0, 1, 1, 2, P, P, P, P, P, P,
                                P, P, P, P, 2, P, P, 0, 0, 1, 2);
    return wk_tensor_dataset(wk_randn(WK_INTS(16, 2, 4), WK_F64, WK_CPU, NULL), targets);
}

TEST_EACH(ignored_targets_do_not_count_even_where_a_batch_or_a_step_has_no_other, 2) {
    assert_same_training(padded_sequences(), 2, _i ? 2 : 4, (wk_fit_options)WK_FIT_DEFAULTS);
}

static wk_tensor *token_loss(wk_tensor *outputs, wk_tensor *targets, void *user) {
    (void)user;
    return wk_cross_entropy(wk_transpose(outputs, 1, 2), targets, NULL);
}

static wk_tensor *count_tokens(wk_batch batch, void *user) {
    (void)user;
    return wk_sum(wk_ge(batch.targets, wk_scalar_int(0)));
}

TEST(a_users_loss_counts_by_the_users_weight) {
    wk_fit_options options = WK_FIT_DEFAULTS;
    options.loss_fn = token_loss;
    options.weight_fn = count_tokens;
    assert_same_training(padded_sequences(), 2, 4, options);
}
