/* Checkpoints of a run: stopped, interrupted or killed anywhere, it ends as if it never had been. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/train/loop/trainer.h"

#if WICK_WITH_HDF5 && WICK_WITH_JANSSON

/* Logs "sporadic" in some steps only, and has the gradients of step 6 overflow. */
static wk_tensor *eventful_step(wk_step *step, void *user) {
    (void)user;
    step->outputs = wk_forward(step->model, step->batch.inputs);
    if (step->step % 3 == 1) {
        wk_step_log(step, "sporadic", wk_mean(step->outputs));
    }
    wk_tensor *loss = wk_cross_entropy(step->outputs, step->batch.targets, NULL);
    return step->training && step->step == 5 ? wk_mul_scalar(loss, INFINITY) : loss;
}

/* The same steps from smaller batches, with all else that the loop can do. */
static trainer eventful(trainer run) {
    wk_dtype dtype = wk_dtype_of(wk_get_parameter(run.model, "0.weight"));
    wk_loader_free(run.loader);
    run.loader = loader_of(wk_dataset_cast(some_points(1), dtype), BATCH_SIZE / 2, true);
    wk_plateau_options plateau = WK_PLATEAU_DEFAULTS;
    plateau.patience = 1;
    plateau.threshold = 0.5;
    run.options.plateau = wk_plateau_new(&plateau);
    run.options.accumulate = 2;
    run.options.step_fn = eventful_step;
    run.options.metrics_fn = wk_step_log_accuracy;
    run.options.error_if_nonfinite = false;
    run.options.evaluate_every = 3;
    run.options.read_every = 5;
    run.options.tensorboard_path = "run";
    run.options.curves_path = "run.svg";
    return run;
}

static bool is_eventful; /* each test is a process of its own */

static trainer resuming(uint64_t seed, wk_dtype dtype) {
    trainer run = trainer_make(seed, dtype);
    run.options.checkpoint_path = "run.h5";
    run.options.metrics_path = "run.jsonl";
    run.options.resume = true;
    return is_eventful ? eventful(run) : run;
}

static void run_until(int64_t step, wk_dtype dtype) {
    trainer run = resuming(1, dtype);
    run.options.stop_after = step;
    const wk_fit_report *report = trainer_fit(&run);
    assert_ok();
    ck_assert(report->step == step && report->evaluation);
    trainer_free(&run);
}

/* Finishes the run in run.h5, and holds it against one that never stopped. Returns the step that it went on from. */
static int64_t finish_and_compare(wk_dtype dtype) {
    trainer unbroken = resuming(1, dtype);
    unbroken.options.checkpoint_path = "unbroken.h5";
    unbroken.options.metrics_path = "unbroken.jsonl";
    unbroken.options.tensorboard_path = "unbroken";
    unbroken.options.curves_path = is_eventful ? "unbroken.svg" : NULL;
    unbroken.options.read_every = 1;
    const wk_fit_report *expected = trainer_fit(&unbroken);
    /* Where there is a checkpoint, nothing of how the run is built may matter. */
    trainer resumed = resuming(access("run.h5", F_OK) == 0 ? 99 : 1, dtype);
    const wk_fit_report *report = trainer_fit(&resumed);
    assert_equal(trainer_weights(&resumed), trainer_weights(&unbroken));
    ck_assert_str_eq(read_text("run.jsonl"), read_text("unbroken.jsonl"));
    assert_same_file("run.h5", "unbroken.h5");
    if (is_eventful) {
        assert_same_file("run/" EVENT_FILE, "unbroken/" EVENT_FILE);
        assert_same_file("run.svg", "unbroken.svg");
        ck_assert(report->skipped_steps == 1 && wk_optimizer_get(resumed.optimizer, 0, "initial_lr") < 0.01);
    }
    ck_assert(report->loss == expected->loss && report->epoch_loss == expected->epoch_loss);
    ck_assert(report->phase == WK_FIT_FINISHED && report->evaluation->loss == expected->evaluation->loss);
    trainer_free(&unbroken);
    trainer_free(&resumed);
    return report->resumed_step;
}

TEST_EACH(a_run_stopped_after_any_step_ends_with_the_same_bits, TOTAL_STEPS) {
    wk_dtype dtype = _i % 3 ? WK_F32 : WK_F64;
    is_eventful = _i % 4 != 0;
    run_until(_i + 1, dtype);
    ck_assert_int_eq(finish_and_compare(dtype), _i + 1);
}

TEST(a_run_can_be_stopped_again_and_again) {
    for (int step = 1; step < TOTAL_STEPS; step += 3) {
        run_until(step, WK_F32);
    }
    ck_assert_int_eq(finish_and_compare(WK_F32), 10);
}

typedef struct {
    int64_t step;
    int signal;
} ambush;

static bool raise_at_step(const wk_fit_report *report, void *user) {
    const ambush *plan = user;
    return report->step != plan->step || raise(plan->signal) == 0;
}

TEST_EACH(a_run_killed_at_any_step_and_mid_line_ends_with_the_same_bits, TOTAL_STEPS) {
    is_eventful = _i % 2 == 1;
    pid_t child = fork();
    if (child == 0) {
        trainer run = resuming(1, WK_F32);
        run.options.checkpoint_every = 3;
        run.options.on_step = raise_at_step;
        run.options.user = &(ambush){_i + 1, SIGKILL};
        trainer_fit(&run);
        _exit(EXIT_FAILURE);
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    /* An eventful run writes its lines late, and may have none beyond its checkpoint. */
    off_t lost = is_eventful ? 0 : 5 * (off_t)_i;
    ck_assert_int_eq(truncate("run.jsonl", (off_t)strlen(read_text("run.jsonl")) - lost), 0);
    ck_assert_int_eq(finish_and_compare(WK_F32), _i < 3 ? -1 : _i / 3 * 3);
}

static void handle_signal(int signal) {
    (void)signal;
    wk_request_stop();
}

TEST(a_signal_handler_can_have_the_run_saved_and_stopped) {
    struct sigaction previous;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal}, &previous);
    trainer run = resuming(1, WK_F32);
    run.options.on_step = raise_at_step;
    run.options.user = &(ambush){2, SIGUSR1};
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert(report->phase == WK_FIT_INTERRUPTED && report->step == 2 && !report->evaluation);
    ck_assert(wk_stop_requested());
    ck_assert_int_eq(trainer_fit(&run)->step, 2);
    trainer_free(&run);
    wk_clear_stop_request();
    sigaction(SIGUSR1, &previous, NULL);
    ck_assert_int_eq(finish_and_compare(WK_F32), 2);
}

TEST_EACH(other_data_or_another_batch_size_is_refused_and_nothing_is_lost, 2) {
    run_until(5, WK_F32);
    trainer run = resuming(2, WK_F32);
    wk_loader_free(run.loader);
    run.loader = loader_of(some_points(_i ? 7 : 1), _i ? BATCH_SIZE : 5, true);
    wk_tensor *before = trainer_weights(&run);
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_MISMATCH, _i ? "data" : "batch size");
    assert_equal(trainer_weights(&run), before);
    trainer_free(&run);
    ck_assert_int_eq(finish_and_compare(WK_F32), 5);
}

TEST(other_accumulation_is_refused_but_curves_can_come_and_go) {
    trainer run = resuming(1, WK_F32);
    const char *paths[] = {NULL, "run.svg", NULL};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        run.options.curves_path = paths[i];
        run.options.stop_after++;
        ck_assert_ptr_nonnull(trainer_fit(&run));
    }
    run.options.accumulate = 2;
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_MISMATCH, "loop/accumulate");
    trainer_free(&run);
}

TEST(a_damaged_checkpoint_is_an_error_and_no_fresh_start) {
    write_text("run.h5", "rubbish", 7);
    trainer run = resuming(1, WK_F32);
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_FORMAT, "run.h5");
    ck_assert_str_eq(read_text("run.h5"), "rubbish");
    trainer_free(&run);
}

TEST(more_epochs_follow_the_new_schedule_and_each_start_says_what_it_does) {
    trainer run = resuming(1, WK_F32);
    run.options.progress = fopen("progress.txt", "w");
    trainer_fit(&run);
    trainer_fit(&run);
    run.options.epochs++;
    wk_schedule_free(run.options.schedule);
    run.options.schedule = wk_warmup_schedule_new(2, 0.5, wk_cosine_schedule_new(100, 0));
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert_int_eq(report->step, TOTAL_STEPS + STEPS_PER_EPOCH);
    ck_assert_double_gt(report->lr, 0.04);
    fclose(run.options.progress);
    const char *text = read_text("progress.txt");
    ck_assert_int_eq(count_of(text, "there is no checkpoint 'run.h5': starting afresh"), 1);
    ck_assert_int_eq(count_of(text, "resuming from 'run.h5' at step 12"), 2);
    ck_assert_int_eq(count_of(text, "the schedule differs"), 1);
    trainer_free(&run);
}

static wk_status add_counter(wk_state *state, void *counter) {
    wk_state_add_text(state, "user/", "note", *(int64_t *)counter ? "under way" : "new");
    return wk_state_add_int(state, "user/", "counter", counter);
}

static bool count_step(const wk_fit_report *report, void *counter) {
    return ++*(int64_t *)counter == report->step;
}

static bool check_note(const wk_fit_report *report, void *counter) {
    (void)counter;
    return report->resumed_step < 0 || strcmp(wk_state_get_text(report->state, "user/note"), "under way") == 0;
}

TEST_EACH(the_users_entries_are_saved_and_resumed_in_both_formats, 2) {
    for (int64_t stop = 3; stop <= 6; stop += 3) {
        int64_t counter = 0;
        trainer run = resuming(1, WK_F32);
        run.options.checkpoint_path = _i ? "run.safetensors" : "run.h5";
        run.options.stop_after = stop;
        run.options.add_state = add_counter;
        run.options.on_start = check_note;
        run.options.on_step = count_step;
        run.options.user = &counter;
        ck_assert_ptr_nonnull(trainer_fit(&run));
        ck_assert_int_eq(counter, stop);
        trainer_free(&run);
    }
}

TEST(the_last_checkpoints_are_kept) {
    trainer run = resuming(1, WK_F32);
    run.options.checkpoint_every = 3;
    run.options.keep_last = 2;
    trainer_fit(&run);
    ck_assert(stored_step("run.step-9.h5") == 9 && stored_step("run.step-12.h5") == 12);
    ck_assert_int_ne(access("run.step-6.h5", F_OK), 0);
    trainer_free(&run);
}

/* Cross-entropy in training. In evaluation, the next of the scripted losses. */
static wk_tensor *scripted_loss(wk_tensor *outputs, wk_tensor *targets, void *script) {
    return wk_is_grad_enabled() ? wk_cross_entropy(outputs, targets, NULL) : wk_scalar(**(const double **)script);
}

static bool advance_script(const wk_fit_report *report, void *script) {
    (void)report;
    ++*(const double **)script;
    return true;
}

static int64_t best_step(const double *script, bool resume, int64_t stop_after) {
    trainer run = resuming(1, WK_F32);
    run.options.resume = resume;
    run.options.stop_after = stop_after;
    run.options.keep_best = true;
    run.options.loss_fn = scripted_loss;
    run.options.on_evaluation = advance_script;
    run.options.user = (void *)&script;
    trainer_fit(&run);
    trainer_free(&run);
    return stored_step("run.best.h5");
}

/* Its data is whole numbers, whose fingerprint is the same with every instruction set. */
static trainer released_run(void) {
    trainer run = eventful(resuming(1, WK_F64));
    wk_tensor *inputs = wk_randint(-3, 4, WK_INTS(SAMPLES, 4), WK_F64, WK_CPU, NULL);
    wk_loader_free(run.loader);
    run.loader =
        loader_of(wk_tensor_dataset(inputs, wk_argmax_dim(wk_narrow(inputs, 1, 0, 3), 1, false)), BATCH_SIZE / 2, true);
    return run;
}

/* The fixture is that run after 7 steps, as Wick 1.0 saved it. It never changes. Results may, by rounding. */
TEST(a_run_that_was_saved_by_the_first_release_resumes) {
    trainer unbroken = released_run();
    unbroken.options.resume = false;
    const wk_fit_report *expected = trainer_fit(&unbroken);
    wk_state *stored = wk_checkpoint_read(WICK_SOURCE_DIR "/tests/train/checkpoint/fixtures/version-1-run.h5", NULL);
    wk_checkpoint_save(stored, "run.h5", NULL);
    wk_state_free(stored);

    trainer resumed = released_run();
    const wk_fit_report *report = trainer_fit(&resumed);
    assert_ok();
    ck_assert_int_eq(report->resumed_step, 7);
    assert_close(trainer_weights(&resumed), trainer_weights(&unbroken), 1e-6);
    ck_assert_double_eq_tol(report->best_score, expected->best_score, 1e-6);
    ck_assert(report->skipped_steps == 1 && report->best_step == expected->best_step);
    trainer_free(&unbroken);
    trainer_free(&resumed);
}

TEST(the_best_checkpoint_is_the_best_of_this_run_across_resumes) {
    ck_assert_int_eq(best_step((const double[]){3, 2, 0}, false, 9), 8);
    ck_assert_int_eq(best_step((const double[]){2.5}, true, 0), 8);
    ck_assert_int_eq(best_step((const double[]){7, NAN, 8}, false, 0), 4);
}

#endif
