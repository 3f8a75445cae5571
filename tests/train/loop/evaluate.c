/* Evaluation on its own. */
#include "tests/train/loop/trainer.h"

static const wk_evaluation *evaluate_outputs(wk_tensor *outputs, wk_tensor *targets, int64_t batch_size,
                                             wk_loss_fn loss) {
    wk_module *model = wk_identity_new();
    wk_loader *loader = loader_of(wk_tensor_dataset(outputs, targets), batch_size, false);
    wk_evaluate_options options;
    wk_evaluate_options_init(&options, sizeof options);
    options.loss_fn = loss;
    const wk_evaluation *result = wk_evaluate(model, loader, &options);
    wk_loader_free(loader);
    wk_module_free(model);
    return result;
}

TEST_EACH(loss_and_accuracy_are_over_samples_whatever_the_batches, 5) {
    wk_tensor *logits = TENSOR(WK_F64, WK_INTS(5, 2), 0, 1, 2, 0, 5, 9, 1, 4, 3, 0);
    wk_tensor *targets = I64(1, 1, -100, 1, 0);
    const wk_evaluation *result = evaluate_outputs(logits, targets, _i + 1, NULL);
    ck_assert_int_eq(result->samples, 5);
    ck_assert_double_eq_tol(result->loss, wk_item(wk_cross_entropy(logits, targets, NULL)), 1e-14);
    ck_assert_double_eq(result->accuracy, 0.75);
}

TEST(accuracy_counts_each_position_of_a_dense_target) {
    wk_tensor *logits = TENSOR(WK_F32, WK_INTS(1, 2, 4), 1, 0, 1, 1, 0, 1, 0, 0);
    ck_assert_double_eq(evaluate_outputs(logits, TENSOR(WK_U8, WK_INTS(1, 4), 0, 1, 0, 1), 2, NULL)->accuracy, 0.75);
}

TEST_EACH(a_language_models_logits_have_their_classes_last, 2) {
    wk_tensor *logits = wk_randn(WK_INTS(5, 3, 4), WK_F64, WK_CPU, NULL);
    wk_tensor *targets = wk_argmax_dim(logits, 2, false);
    wk_copy_(wk_select(targets, 0, 0), I64(-100, -100, -100));
    wk_copy_(wk_select(targets, 0, 1), wk_argmin_dim(wk_select(logits, 0, 1), 1, false));
    const wk_evaluation *result =
        evaluate_outputs(logits, _i ? wk_to_dtype(wk_relu(targets), WK_U8) : targets, 2, NULL);
    wk_tensor *expected = wk_cross_entropy(wk_transpose(logits, 1, 2), _i ? wk_relu(targets) : targets, NULL);
    ck_assert_double_eq_tol(result->loss, wk_item(expected), 1e-14);
    ck_assert(_i || result->accuracy == 0.75);
}

TEST(where_both_dimensions_fit_the_option_must_choose) {
    wk_tensor *logits = wk_randn(WK_INTS(2, 3, 3), WK_F64, WK_CPU, NULL);
    wk_tensor *targets = wk_argmax_dim(logits, 2, false);
    wk_module *model = wk_identity_new();
    wk_loader *loader = loader_of(wk_tensor_dataset(logits, targets), 2, false);
    ck_assert_ptr_null(wk_evaluate(model, loader, NULL));
    assert_error(WK_ERROR_SHAPE, "[2, 3, 3]", "WK_CLASS_DIM_LAST");
    wk_evaluate_options options = WK_EVALUATE_DEFAULTS;
    options.class_dim = WK_CLASS_DIM_LAST;
    ck_assert_double_eq(wk_evaluate(model, loader, &options)->accuracy, 1);
    options.class_dim = WK_CLASS_DIM_1;
    ck_assert_double_eq(wk_evaluate(model, loader, &options)->loss, wk_item(wk_cross_entropy(logits, targets, NULL)));
    wk_loader_free(loader);

    /* Flattened, these would have as many rows as targets. */
    loader = loader_of(
        wk_tensor_dataset(wk_zeros(WK_INTS(1, 2, 3, 4), WK_F32, WK_CPU), wk_zeros(WK_INTS(1, 3, 2), WK_I64, WK_CPU)), 1,
        false);
    options.class_dim = WK_CLASS_DIM_LAST;
    ck_assert_ptr_null(wk_evaluate(model, loader, &options));
    assert_error(WK_ERROR_SHAPE, "cannot lie along the last");
    wk_loader_free(loader);
    wk_module_free(model);
}

TEST(more_batches_than_one_read_takes_are_all_counted) {
    wk_tensor *logits = wk_randn(WK_INTS(2500, 2), WK_F64, WK_CPU, NULL);
    wk_tensor *targets = wk_zeros(WK_INTS(2500), WK_I64, WK_CPU);
    ck_assert_double_eq_tol(evaluate_outputs(logits, targets, 1, NULL)->loss,
                            wk_item(wk_cross_entropy(logits, targets, NULL)), 1e-12);
}

static wk_tensor *errors(wk_tensor *outputs, wk_tensor *targets, void *user) {
    (void)user;
    return wk_abs(wk_sub(outputs, targets));
}

static wk_tensor *mean_error(wk_tensor *outputs, wk_tensor *targets, void *user) {
    return wk_mean(errors(outputs, targets, user));
}

TEST(a_regression_has_a_loss_and_no_accuracy) {
    const wk_evaluation *result = evaluate_outputs(F64(1, 2, 3, 4, 10), F64(0, 0, 0, 0, 0), 3, mean_error);
    ck_assert_double_eq(result->loss, 4);
    ck_assert_double_nan(result->accuracy);
    ck_assert_ptr_null(evaluate_outputs(F64(1, 2), F64(0, 0), 2, errors));
    assert_error(WK_ERROR_SHAPE, "evaluate()", "one element", "[2]");
    ck_assert(wk_is_grad_enabled());
}

TEST(evaluating_changes_no_weight_mode_or_place) {
    trainer run = trainer_make(1, WK_F32);
    wk_module_eval(wk_get_submodule(run.model, "3"));
    wk_loader_seek(run.loader, 5, 2);
    wk_tensor *before = trainer_weights(&run);
    ck_assert_int_eq(wk_evaluate(run.model, run.loader, NULL)->samples, SAMPLES);
    assert_equal(trainer_weights(&run), before);
    ck_assert(wk_loader_epoch(run.loader) == 5 && wk_loader_position(run.loader) == 2);
    ck_assert(wk_module_is_training(wk_get_submodule(run.model, "1")));
    ck_assert(!wk_module_is_training(wk_get_submodule(run.model, "3")));
    trainer_free(&run);
}
