/* The training loop, apart from checkpoints. */
#include <string.h>

#include "tests/train/loop/trainer.h"

TEST_EACH(fit_is_the_loop_that_one_would_write, 2) {
    wk_dtype dtype = _i ? WK_F64 : WK_F32;
    trainer by_hand = trainer_make(1, dtype);
    double last_loss = 0;
    double last_norm = 0;
    double epoch_sum = 0;
    wk_batch batch;
    for (int64_t step = 0; step < TOTAL_STEPS;) {
        for (epoch_sum = 0; wk_loader_next(by_hand.loader, &batch); step++) {
            wk_tensor *loss = wk_cross_entropy(wk_forward(by_hand.model, batch.inputs), batch.targets, NULL);
            wk_optimizer_zero_grad(by_hand.optimizer);
            wk_backward(loss);
            last_norm = wk_item(wk_clip_grad_norm_(wk_optimizer_parameters(by_hand.optimizer), 1, NULL));
            wk_schedule_apply(by_hand.options.schedule, by_hand.optimizer, step);
            wk_optimizer_step(by_hand.optimizer);
            wk_ema_update(by_hand.options.ema);
            epoch_sum += last_loss = wk_item(loss);
        }
        assert_ok();
    }
    trainer looped = trainer_make(1, dtype);
    const wk_fit_report *report = trainer_fit(&looped);
    assert_equal(trainer_weights(&looped), trainer_weights(&by_hand));
    ck_assert(report->phase == WK_FIT_FINISHED && report->step == TOTAL_STEPS && report->epoch == EPOCHS);
    ck_assert(report->loss == last_loss && report->grad_norm == last_norm && report->resumed_step == -1);
    ck_assert_double_eq(report->epoch_loss, epoch_sum / STEPS_PER_EPOCH);
    ck_assert_double_eq(report->lr, wk_optimizer_get(by_hand.optimizer, 0, "lr"));
    wk_ema_apply(by_hand.options.ema);
    ck_assert_double_eq(report->evaluation->loss, wk_evaluate(by_hand.model, by_hand.options.validation, NULL)->loss);
    trainer_free(&by_hand);
    trainer_free(&looped);
}

static wk_tensor *reconstruction_error(wk_tensor *outputs, wk_tensor *targets, void *goal) {
    ck_assert_ptr_null(targets);
    return wk_mean(wk_pow_scalar(wk_sub_scalar(outputs, *(double *)goal), 2));
}

TEST(a_users_loss_trains_on_data_with_no_targets) {
    wk_module *model = wk_linear_new(1, 1, NULL);
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(model), NULL);
    wk_optimizer_set(optimizer, 0, "lr", 0.5);
    wk_loader *loader = loader_of(wk_tensor_dataset(TENSOR(WK_F32, WK_INTS(2, 1), -1, 1), NULL), 2, false);
    ck_assert_ptr_null(wk_fit(model, optimizer, loader, NULL));
    assert_error(WK_ERROR_ARGUMENT, "no targets");
    double goal = 3;
    wk_fit_options options;
    wk_fit_options_init(&options, sizeof options);
    options.loss_fn = reconstruction_error;
    options.user = &goal;
    ck_assert_ptr_null(wk_fit(model, optimizer, loader, &options)->evaluation);
    assert_values(wk_get_parameter(model, "weight"), 0);
    assert_values(wk_get_parameter(model, "bias"), 3);
    wk_loader_free(loader);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

TEST_EACH(the_built_in_loss_refuses_a_single_output_which_it_could_never_train, 3) {
    wk_tensor *inputs = wk_ones(_i == 2 ? WK_INTS(4, 3, 2) : WK_INTS(4, 2), WK_F32, WK_CPU);
    wk_tensor *targets[] = {wk_ones(WK_INTS(4, 1), WK_F32, WK_CPU), wk_zeros(WK_INTS(4), WK_I64, WK_CPU),
                            wk_zeros(WK_INTS(4, 3), WK_I64, WK_CPU)};
    wk_module *model = wk_linear_new(2, 1, NULL);
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(model), NULL);
    wk_loader *loader = loader_of(wk_tensor_dataset(inputs, targets[_i]), 4, false);
    ck_assert_ptr_null(wk_fit(model, optimizer, loader, NULL));
    assert_error(WK_ERROR_SHAPE, "fit()", "one class", "loss_fn");
    ck_assert_ptr_null(wk_evaluate(model, loader, NULL));
    assert_error(WK_ERROR_SHAPE, "evaluate()", "one class");
    wk_loader_free(loader);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

static wk_tensor *tempered_loss(wk_tensor *outputs, wk_tensor *targets, void *temperature) {
    return wk_cross_entropy(wk_div(outputs, temperature), targets, NULL);
}

TEST(an_optimizer_of_other_parameters_is_refused_unless_the_loss_reaches_them) {
    trainer run = trainer_make(1, WK_F64);
    wk_tensor *temperature = LEAF(1);
    wk_optimizer *other = wk_sgd_new(WK_TENSORS(temperature), NULL);
    wk_fit_options options = WK_FIT_DEFAULTS;
    ck_assert_ptr_null(wk_fit(run.model, other, run.loader, &options));
    assert_error(WK_ERROR_ARGUMENT, "nothing would be trained");
    options.loss_fn = tempered_loss;
    options.user = temperature;
    ck_assert_ptr_nonnull(wk_fit(run.model, other, run.loader, &options));
    ck_assert_double_ne(wk_item(temperature), 1);
    wk_optimizer_free(other);
    trainer_free(&run);
}

typedef struct {
    char events[64];
    size_t count;
    int64_t last_step;
} diary;

static bool note(diary *log, char event, const wk_fit_report *report) {
    log->events[log->count++] = event;
    return report->step != log->last_step;
}

static bool note_start(const wk_fit_report *report, void *user) {
    return note(user, '(', report);
}

static bool note_step(const wk_fit_report *report, void *user) {
    return note(user, '.', report);
}

static bool note_evaluation(const wk_fit_report *report, void *user) {
    ck_assert_int_eq(report->evaluation->samples, SAMPLES);
    return note(user, 'v', report);
}

static bool note_epoch(const wk_fit_report *report, void *user) {
    return note(user, '|', report);
}

TEST_EACH(callbacks_come_in_order_and_can_stop_the_run, 4) {
    const struct {
        int64_t evaluate_every, last_step;
        const char *events;
    } cases[] = {{0, -1, "(....v|....v|....v|"}, {5, -1, "(....|.v...|..v..v|"}, {0, 4, "(....v|"}, {0, 0, "("}};
    diary log = {.last_step = cases[_i].last_step};
    trainer run = trainer_make(1, WK_F32);
    run.options.evaluate_every = cases[_i].evaluate_every;
    run.options.on_start = note_start;
    run.options.on_step = note_step;
    run.options.on_evaluation = note_evaluation;
    run.options.on_epoch = note_epoch;
    run.options.user = &log;
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert_str_eq(log.events, cases[_i].events);
    ck_assert_int_eq(report->phase, log.last_step < 0 ? WK_FIT_FINISHED : WK_FIT_STOPPED);
    ck_assert_ptr_nonnull(report->evaluation);
    trainer_free(&run);
}

static wk_tensor *poisoned_loss(wk_tensor *outputs, wk_tensor *targets, void *user) {
    (void)user;
    return wk_mul_scalar(wk_cross_entropy(outputs, targets, NULL), NAN);
}

TEST_EACH(gradients_that_are_not_finite_are_never_applied, 2) {
    trainer run = trainer_make(1, WK_F32);
    wk_tensor *weight = wk_get_parameter(run.model, "4.weight");
    wk_tensor *before = wk_clone(weight);
    run.options.loss_fn = poisoned_loss;
    run.options.read_every = _i ? 3 : 0;
    run.options.max_grad_norm = _i;
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_NOT_FINITE, "at step 1 ", "WICK_DETECT_NAN");
    ck_assert_int_eq(wk_loader_position(run.loader), _i ? 3 : 1);
    run.options.error_if_nonfinite = false;
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert(isnan(report->loss) && isnan(report->epoch_loss) && report->skipped_steps == TOTAL_STEPS);
    assert_equal(weight, before);
    trainer_free(&run);
}

TEST(a_run_by_steps_goes_through_epochs_and_ends_with_an_evaluation) {
    diary log = {.last_step = -1};
    trainer run = trainer_make(1, WK_F32);
    run.options.steps = 6;
    run.options.evaluate_batches = 1;
    run.options.on_step = note_step;
    run.options.on_epoch = note_epoch;
    run.options.user = &log;
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert_str_eq(log.events, "....|..");
    ck_assert(report->phase == WK_FIT_FINISHED && report->epoch == 2 && report->evaluation->samples == 16);
    ck_assert(report->best_step == 6 && wk_fit_total_steps(run.loader, &run.options) == 6);
    run.options.steps = 0;
    run.options.accumulate = 3;
    ck_assert_int_eq(wk_fit_total_steps(run.loader, &run.options), 2 * (int64_t)EPOCHS);
    trainer_free(&run);
}

static bool note_read_step(const wk_fit_report *report, void *user) {
    return note(user, (char)('a' + report->read_step), report);
}

TEST(the_report_says_which_step_its_numbers_are_of) {
    diary log = {.last_step = -1};
    trainer run = trainer_make(1, WK_F32);
    run.options.read_every = 3;
    run.options.stop_after = 7;
    run.options.on_step = note_read_step;
    run.options.user = &log;
    ck_assert_int_eq(trainer_fit(&run)->read_step, 7);
    ck_assert_str_eq(log.events, "aadeegg");
    trainer_free(&run);
}

TEST(a_part_left_in_eval_mode_stays_so_unless_the_whole_model_is) {
    trainer run = trainer_make(1, WK_F32);
    wk_module_eval(wk_get_submodule(run.model, "1"));
    trainer_fit(&run);
    assert_values(wk_get_buffer(run.model, "1.num_batches_tracked"), 0);
    wk_module_eval(run.model);
    trainer_fit(&run);
    assert_values(wk_get_buffer(run.model, "1.num_batches_tracked"), TOTAL_STEPS);
    trainer_free(&run);
}

#define assert_refused(field, value, words) \
    do { \
        wk_fit_options bad = WK_FIT_DEFAULTS; \
        bad.field = value; \
        ck_assert_ptr_null(wk_fit(run.model, run.optimizer, run.loader, &bad)); \
        assert_error(WK_ERROR_ARGUMENT, "fit()", words); \
    } while (0)

TEST(options_that_make_no_sense_are_named) {
    trainer run = trainer_make(1, WK_F32);
    assert_refused(epochs, 0, "at least 1");
    assert_refused(epochs, INT64_MAX, "too many epochs");
    assert_refused(steps, -1, "steps is negative");
    assert_refused(accumulate, 0, "accumulate");
    assert_refused(max_grad_norm, NAN, "max_grad_norm");
    assert_refused(resume, true, "checkpoint_path");
    assert_refused(evaluate_every, 2, "validation");
    assert_refused(patience, 2, "validation");
    assert_refused(manual_update, true, "step function");
    assert_refused(precision, WK_F64, "not float64");
    ck_assert_ptr_null(wk_fit(run.model, run.optimizer, NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "loader is NULL");
    trainer_free(&run);
}

TEST(a_run_that_could_not_be_saved_does_not_start) {
    trainer run = trainer_make(1, WK_F32);
    const char *paths[] = {"no/such/run.h5", ".", ""};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        run.options.checkpoint_path = paths[i];
        ck_assert_ptr_null(trainer_fit(&run));
        assert_error(WK_ERROR_IO, "cannot save", paths[i]);
    }
    run.options.checkpoint_path = "run.h5";
    if (!WICK_WITH_HDF5) {
        ck_assert_ptr_null(trainer_fit(&run));
        assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_HDF5");
    }
    assert_values(wk_get_buffer(run.model, "1.num_batches_tracked"), 0);
    trainer_free(&run);
}

TEST(progress_tells_of_each_epoch_and_of_a_stop) {
    trainer run = trainer_make(1, WK_F32);
    run.options.progress = fopen("progress.txt", "w");
    run.options.stop_after = 9;
    trainer_fit(&run);
    fclose(run.options.progress);
    const char *text = read_text("progress.txt");
    ck_assert_int_eq(count_of(text, "val_accuracy"), 2);
    ck_assert_int_eq(count_of(text, "epoch 2/3  step 8  loss "), 1);
    ck_assert_int_eq(count_of(text, "stopped at step 9 of 12\n"), 1);
    trainer_free(&run);
}

#if WICK_WITH_JANSSON
TEST(metrics_have_a_line_for_each_logged_step_and_each_evaluation) {
    trainer run = trainer_make(1, WK_F32);
    run.options.metrics_path = "metrics.jsonl";
    run.options.log_every = 5;
    const wk_fit_report *report = trainer_fit(&run);
    const char *text = read_text("metrics.jsonl");
    ck_assert_int_eq(count_of(text, "\n"), 6);
    ck_assert_int_eq(count_of(text, "grad_norm"), 3);
    ck_assert_int_eq(count_of(text, "{\"step\":10,\"epoch\":3,\"loss\":"), 1);
    char end[256];
    snprintf(end, sizeof end,
             "{\"step\":12,\"epoch\":3,\"loss\":%.15g,\"lr\":%.15g,\"grad_norm\":%.15g}\n"
             "{\"step\":12,\"epoch\":3,\"val_loss\":%.15g,\"val_accuracy\":%.15g}\n",
             report->loss, report->lr, report->grad_norm, report->evaluation->loss, report->evaluation->accuracy);
    ck_assert_str_eq(text + strlen(text) - strlen(end), end);
    trainer_free(&run);
}
#endif
