/* What goes by the evaluations' scores: early stopping, the best checkpoint and the plateau. */
#include <string.h>

#include "tests/train/loop/trainer.h"

static void log_score(wk_step *step, void *scores) {
    if (!step->training) {
        wk_step_log(step, "score", wk_scalar(((const double *)scores)[step->step - 1]));
    }
}

/* Evaluates after each step, with the next of the scores. */
static trainer scripted(const double *scores) {
    trainer run = trainer_make(1, WK_F32);
    run.options.evaluate_every = run.options.evaluate_batches = 1;
    run.options.metrics_fn = log_score;
    run.options.monitor = "val_score";
    run.options.user = (void *)scores;
    return run;
}

TEST_EACH(patience_counts_evaluations_in_a_row_that_do_not_improve_enough, 5) {
    const struct {
        wk_monitor_mode mode;
        double min_delta, scores[TOTAL_STEPS];
        int64_t last_step, best_step;
    } cases[] = {
        {WK_MONITOR_AUTO, 0, {5, 6, 4, 4, 7}, 5, 3},
        {WK_MONITOR_MAX, 0, {5, 6, 4, 4}, 4, 2},
        {WK_MONITOR_MIN, 1, {5, 4.25, 3.5, 3, 2.5}, 5, 5}, /* small gains add up, and exactly min_delta is too little */
        {WK_MONITOR_MIN, 0, {NAN, INFINITY, 9, NAN, NAN}, 5, 3},
        {WK_MONITOR_MIN, 0, {NAN, NAN}, 2, -1}};
    trainer run = scripted(cases[_i].scores);
    run.options.monitor_mode = cases[_i].mode;
    run.options.min_delta = cases[_i].min_delta;
    run.options.patience = 2;
    run.options.progress = fopen("progress.txt", "w");
    const wk_fit_report *report = trainer_fit(&run);
    fclose(run.options.progress);
    ck_assert(report->phase == WK_FIT_STOPPED_EARLY && report->step == cases[_i].last_step);
    ck_assert_int_eq(report->best_step, cases[_i].best_step);
    ck_assert(report->best_step < 0 || report->best_score == cases[_i].scores[report->best_step - 1]);
    ck_assert_ptr_nonnull(strstr(read_text("progress.txt"), "val_score has not improved in 2 evaluations"));
    trainer_free(&run);
}

TEST(a_plateau_lowers_the_rate_under_the_schedule) {
    trainer run = scripted((const double[]){3, 2, 2, 2, 1, 1});
    wk_plateau_options plateau = WK_PLATEAU_DEFAULTS;
    plateau.patience = 1;
    run.options.plateau = wk_plateau_new(&plateau);
    run.options.steps = 6;
    ck_assert_double_eq_tol(trainer_fit(&run)->lr, 0.005 * wk_schedule_factor(run.options.schedule, 5), 1e-15);
    run.options.monitor = "val_accuracy";
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_ARGUMENT, "mode is min", "higher 'val_accuracy'");
    trainer_free(&run);
}

TEST(a_monitor_that_names_nothing_is_an_error_as_soon_as_that_shows) {
    trainer run = scripted((const double[]){1});
    run.options.monitor = "score";
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_ARGUMENT, "'score'", "\"val_\"");
    ck_assert_int_eq(wk_loader_position(run.loader), 0);
    run.options.monitor = "val_scor";
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(WK_ERROR_NOT_FOUND, "'val_scor'", "val_loss, val_score, val_accuracy");
    trainer_free(&run);
}

#if WICK_WITH_HDF5
static const wk_fit_report *go_on(int64_t stop_after, int64_t patience, wk_monitor_mode mode) {
    static const double scores[TOTAL_STEPS] = {5, 3, 4, 4, 4, 4, 6, 5, 5, 5, 5};
    trainer run = scripted(scores);
    run.options.checkpoint_path = "run.h5";
    run.options.resume = run.options.keep_best = true;
    run.options.stop_after = stop_after;
    run.options.patience = patience;
    run.options.monitor_mode = mode;
    const wk_fit_report *report = trainer_fit(&run);
    trainer_free(&run);
    assert_ok();
    ck_assert_int_eq(stored_step("run.best.h5"), report->best_step);
    return report;
}

TEST(early_stopping_survives_resuming_until_the_patience_or_the_goal_changes) {
    ck_assert_int_eq(go_on(3, 3, WK_MONITOR_MIN)->phase, WK_FIT_STOPPED);
    for (int again = 0; again < 2; again++) {
        const wk_fit_report *report = go_on(0, 3, WK_MONITOR_MIN);
        ck_assert(report->phase == WK_FIT_STOPPED_EARLY && report->step == 5 && report->best_step == 2);
    }
    ck_assert_int_eq(go_on(0, 4, WK_MONITOR_MIN)->step, 6);
    const wk_fit_report *report = go_on(0, 4, WK_MONITOR_MAX);
    ck_assert(report->step == 11 && report->best_step == 7);
}
#endif
