/* The user's own step function and metrics, and mixed precision. */
#include <string.h>
#include <wick/precision.h>

#include "tests/train/loop/trainer.h"

static wk_tensor *usual_step(wk_step *step, void *user) {
    (void)user;
    ck_assert(step->training == wk_is_grad_enabled() && step->training == wk_module_is_training(step->model));
    step->outputs = wk_forward(step->model, step->batch.inputs);
    return wk_cross_entropy(step->outputs, step->batch.targets, NULL);
}

static wk_tensor *updating_step(wk_step *step, void *optimizer) {
    wk_tensor *loss = usual_step(step, NULL);
    if (step->training) {
        wk_backward(loss);
        wk_optimizer_clip_and_step(optimizer, 1, NULL);
    }
    return loss;
}

TEST_EACH(a_step_function_can_do_all_that_the_built_in_step_does, 2) {
    trainer built_in = trainer_make(1, WK_F32);
    const wk_fit_report *expected = trainer_fit(&built_in);
    trainer own = trainer_make(1, WK_F32);
    own.options.step_fn = _i ? updating_step : usual_step;
    own.options.manual_update = _i;
    own.options.max_grad_norm = !_i;
    own.options.user = own.optimizer;
    const wk_fit_report *report = trainer_fit(&own);
    assert_equal(trainer_weights(&own), trainer_weights(&built_in));
    ck_assert(report->grad_norm == expected->grad_norm && report->lr == expected->lr);
    ck_assert_double_eq(report->evaluation->accuracy, expected->evaluation->accuracy);
    trainer_free(&own);
    trainer_free(&built_in);
}

/* Metrics of the data alone, whose values are known whatever the model does. */
static void log_data(wk_step *step, void *user) {
    (void)user;
    ck_assert(!wk_is_grad_enabled() && step->outputs);
    wk_tensor *first = wk_select(step->batch.inputs, 1, 0);
    wk_tensor *is_positive = wk_gt(first, wk_scalar(0));
    wk_step_log(step, "first", wk_mean(first));
    wk_step_log_ratio(step, "positive", wk_sum(wk_relu(first)), wk_sum(is_positive));
    wk_step_log(step, "at", wk_scalar_int(step->step));
}

static void assert_data_metrics(wk_metrics metrics, const char *mean, const char *ratio, uint64_t seed) {
    wk_tensor *first = wk_to_dtype(wk_select(wk_dataset_batch(some_points(seed), 0, SAMPLES).inputs, 1, 0), WK_F64);
    ck_assert_double_eq_tol(wk_metrics_find(metrics, mean), wk_item(wk_mean(first)), 1e-14);
    ck_assert_double_eq_tol(wk_metrics_find(metrics, ratio),
                            wk_item(wk_sum(wk_relu(first))) / wk_item(wk_sum(wk_gt(first, wk_scalar(0)))), 1e-14);
}

TEST_EACH(the_users_metrics_are_over_samples_and_reach_every_output, 2) {
    trainer run = trainer_make(1, WK_F64);
    run.options.accumulate = _i + 1;
    run.options.metrics_fn = log_data;
    run.options.progress = fopen("progress.txt", "w");
    run.options.metrics_path = WICK_WITH_JANSSON ? "run.jsonl" : NULL;
    run.options.tensorboard_path = "run";
    run.options.curves_path = "run.svg";
    const wk_fit_report *report = trainer_fit(&run);
    fclose(run.options.progress);
    assert_data_metrics(report->metrics, "first", "positive", 1);
    assert_data_metrics(report->evaluation->metrics, "val_first", "val_positive", 2);
    ck_assert_double_eq(wk_metrics_find(report->evaluation->metrics, "val_at"), (double)report->step);
    ck_assert_double_nan(wk_metrics_find(report->metrics, "absent"));

    const char *progress = read_text("progress.txt");
    ck_assert(count_of(progress, "  val_first ") == EPOCHS && count_of(progress, "  first ") > EPOCHS);
    const char *events = read_events("run/" EVENT_FILE);
    ck_assert(count_of(events, " first=") == report->step && count_of(events, " val_first=") == EPOCHS);
    ck_assert(strstr(events, "\n2: epoch=1 loss=") && strstr(events, " at=1\n"));
    ck_assert(strstr(read_text("run.svg"), ">positive<") && count_of(read_text("run.svg"), ">validation ") == 5);
    if (WICK_WITH_JANSSON) {
        const char *lines = read_text("run.jsonl");
        ck_assert(count_of(lines, "\"first\":") == report->step && count_of(lines, "\"val_first\":") == EPOCHS);
    }
    trainer_free(&run);
}

static void log_as_told(wk_step *step, void *name) {
    wk_step_log(step, name, strcmp(name, "vector") == 0 ? step->batch.targets : wk_scalar(7));
}

static wk_tensor *no_loss(wk_step *step, void *user) {
    (void)step;
    (void)user;
    return NULL;
}

TEST(a_metric_can_replace_the_accuracy_but_not_the_loops_own) {
    trainer run = trainer_make(1, WK_F32);
    run.options.metrics_fn = log_as_told;
    run.options.user = "accuracy";
    ck_assert_double_eq(trainer_fit(&run)->evaluation->accuracy, 7);
    char *const names[] = {"loss", "val_x", "", "vector"};
    const char *const words[] = {"keeps the name 'loss'", "'val_x'", "a name", "one element, not [8]"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        run.options.user = names[i];
        ck_assert_ptr_null(trainer_fit(&run));
        assert_error(i == 3 ? WK_ERROR_SHAPE : WK_ERROR_ARGUMENT, "step_log()", words[i]);
    }
    run.options.step_fn = no_loss;
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_USER, "step function returned NULL");
    ck_assert(wk_is_grad_enabled());
    trainer_free(&run);
}

static wk_tensor *spiking_step(wk_step *step, void *user) {
    wk_tensor *loss = usual_step(step, user);
    return step->training && step->step == TOTAL_STEPS - 2 ? wk_mul_scalar(loss, NAN) : loss;
}

TEST(a_skipped_step_is_told_of_and_spoils_no_mean) {
    trainer run = trainer_make(1, WK_F32);
    run.options.step_fn = spiking_step;
    run.options.error_if_nonfinite = false;
    run.options.progress = fopen("progress.txt", "w");
    run.options.tensorboard_path = "run";
    const wk_fit_report *report = trainer_fit(&run);
    fclose(run.options.progress);
    ck_assert(report->skipped_steps == 1 && wk_item(wk_optimizer_skipped_steps(run.optimizer)) == 1);
    ck_assert(report->epoch_loss > 0 && wk_metrics_find(report->metrics, "loss") > 0);
    ck_assert_int_eq(count_of(read_text("progress.txt"), "step 11 was skipped"), 1);
    ck_assert_int_eq(count_of(read_events("run/" EVENT_FILE), " skipped_steps=1\n"), 2);
    trainer_free(&run);
}

static void expect_bfloat16(wk_step *step, void *count) {
    ck_assert(wk_dtype_of(step->outputs) == WK_BF16 && wk_get_autocast() == WK_F32);
    ((int *)count)[step->training]++;
}

TEST(bfloat16_precision_holds_for_the_forward_alone) {
    trainer full = trainer_make(1, WK_F32);
    double expected = trainer_fit(&full)->evaluation->loss;
    trainer mixed = trainer_make(1, WK_F32);
    int counts[2] = {0, 0};
    mixed.options.precision = WK_BF16;
    mixed.options.metrics_fn = expect_bfloat16;
    mixed.options.user = counts;
    ck_assert_double_eq_tol(trainer_fit(&mixed)->evaluation->loss, expected, 0.02);
    ck_assert(counts[true] == TOTAL_STEPS && counts[false] == 2 * EPOCHS && wk_get_autocast() == WK_F32);
    ck_assert_int_eq(wk_dtype_of(wk_grad(wk_get_parameter(mixed.model, "0.weight"))), WK_F32);
    trainer_free(&full);
    trainer_free(&mixed);
}
