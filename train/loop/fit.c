/* The training loop.
 *
 * Resuming is exact because all that belongs to a step (its update, its lines of metrics, its evaluation and its
 * callbacks) depends on the step's number alone and comes before that step's checkpoint. What only a run that stops
 * early does, the closing evaluation, comes after the checkpoint and leaves no trace in any file. */
#include <inttypes.h>
#include <math.h>
#include <wick/wick.h>

#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/loop/run.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_fit_options, user);

wk_status wk_fit_options_init(wk_fit_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_fit_options)WK_FIT_DEFAULTS, "wk_fit_options");
}

static void require(bool condition, const char *message) {
    if (!condition) {
        wki_fail(WK_ERROR_ARGUMENT, "%s", message);
    }
}

static void check_arguments(const wki_run *run) {
    const wk_fit_options *o = &run->options;
    require(run->model, "the model is NULL");
    require(run->optimizer, "the optimizer is NULL");
    require(run->loader, "the loader is NULL");
    require(o->epochs > 0, "epochs must be at least 1");
    require(run->steps_per_epoch == 0 || o->epochs <= INT64_MAX / run->steps_per_epoch, "there are too many epochs");
    require(o->stop_after >= 0, "stop_after is negative");
    require(o->max_grad_norm >= 0, "max_grad_norm must be 0 or more");
    require(o->evaluate_every >= 0, "evaluate_every is negative");
    require(o->log_every >= 0, "log_every is negative");
    require(o->checkpoint_every >= 0, "checkpoint_every is negative");
    require(o->keep_last >= 0, "keep_last is negative");
    require((unsigned)o->keep_best <= WK_BEST_ACCURACY, "keep_best is not a wk_fit_best");
    require(o->validation || !(o->evaluate_every || o->keep_best),
            "evaluate_every and keep_best need a validation loader");
    require(o->checkpoint_path || !(o->checkpoint_every || o->keep_last || o->keep_best || o->resume),
            "checkpoint_every, keep_last, keep_best and resume need a checkpoint_path");
}

static bool is_due(int64_t step, int64_t every) {
    return every > 0 && step % every == 0;
}

static void call_back(wki_run *run, wk_fit_callback callback) {
    if (callback && !wk_error()) {
        wk_scope scope = wk_scope_begin();
        wki_site site = wki_suspend();
        run->callback_said_stop |= !callback(&run->report, run->options.user);
        wki_resume(site);
        wk_scope_end(scope, NULL);
    }
}

/* Brings up to date what the report derives from the step. */
static void update_report(wki_run *run) {
    wk_fit_report *report = &run->report;
    if (report->step > 0) {
        report->epoch = (report->step - 1) / run->steps_per_epoch + 1;
        report->epoch_loss = run->epoch_loss_sum / (double)((report->step - 1) % run->steps_per_epoch + 1);
    }
}

static wk_batch next_batch(wk_loader *loader) {
    wk_batch batch = {NULL, NULL};
    if (!wk_loader_next(loader, &batch)) {
        wk_loader_next(loader, &batch); /* the epoch was used up, and the next has begun */
    }
    return batch;
}

static double clip_and_measure(const wki_run *run) {
    wk_tensors parameters = wk_optimizer_parameters(run->optimizer);
    double max_norm = run->options.max_grad_norm;
    return wk_item(max_norm > 0 ? wk_clip_grad_norm_(parameters, max_norm, NULL)
                                : wk_get_total_grad_norm(parameters, 2));
}

static void train_one_step(wki_run *run) {
    const wk_fit_options *o = &run->options;
    wk_fit_report *report = &run->report;
    wk_scope scope = wk_scope_begin();
    wk_module_zero_grad(run->model);
    wk_optimizer_zero_grad(run->optimizer); /* which may hold more, such as a loss's own parameters */
    wk_batch batch = next_batch(run->loader);
    wk_tensor *loss = wki_batch_loss(o->loss, o->user, wk_forward(run->model, batch.inputs), batch.targets, "fit");
    wk_backward(loss);
    report->loss = wk_item(loss);
    report->grad_norm = clip_and_measure(run);
    if (o->error_if_nonfinite && !isfinite(report->grad_norm)) {
        wk_error_set(WK_ERROR_NOT_FINITE,
                     "fit(): at step %" PRId64
                     " the loss is %g and the gradients' norm is %g. Lower the learning rate, "
                     "or set WICK_DETECT_NAN=1 to name the op that makes the first NaN.",
                     report->step + 1, report->loss, report->grad_norm);
    }
    if (o->schedule) {
        wk_schedule_apply(o->schedule, run->optimizer, report->step);
    }
    report->lr = wk_optimizer_get(run->optimizer, 0, "lr");
    wk_optimizer_step(run->optimizer);
    if (o->ema) {
        wk_ema_update(o->ema);
    }
    wk_scope_end(scope, NULL);

    run->epoch_loss_sum = (is_due(report->step, run->steps_per_epoch) ? 0 : run->epoch_loss_sum) + report->loss;
    report->step++;
    update_report(run);
}

static void evaluate(wki_run *run) {
    const wk_fit_options *o = &run->options;
    wk_evaluate_options options = WK_EVALUATE_DEFAULTS;
    options.loss = o->loss;
    options.user = o->user;
    if (wk_error() || (o->ema && wk_ema_apply(o->ema))) {
        return;
    }
    wk_scope scope = wk_scope_begin();
    const wk_evaluation *result = wk_evaluate(run->model, o->validation, &options);
    if (result) {
        run->evaluation = *result;
        run->report.evaluation = &run->evaluation;
        run->evaluated_step = run->report.step;
    }
    wk_scope_end(scope, NULL);
    wk_ema_restore(o->ema);
}

static wki_text epoch_label(const wki_run *run) {
    wki_text label;
    snprintf(label.text, sizeof label.text, "epoch %" PRId64 "/%" PRId64, run->report.epoch, run->options.epochs);
    return label;
}

static void report_step(const wki_run *run) {
    const wk_fit_report *report = &run->report;
    int64_t every = run->options.log_every;
    if (run->metrics && every > 0 && (is_due(report->step, every) || report->step == report->total_steps)) {
        wk_metric values[] = {{"epoch", (double)report->epoch},
                              {"loss", report->loss},
                              {"lr", report->lr},
                              {"grad_norm", report->grad_norm}};
        wk_metrics_write(run->metrics, report->step, values, sizeof values / sizeof *values);
    }
    if (run->progress) {
        wk_progress_update(run->progress, report->step, epoch_label(run).text, &(wk_metric){"loss", report->epoch_loss},
                           1);
    }
}

static void log_evaluation(const wki_run *run) {
    const wk_evaluation *result = &run->evaluation;
    wk_metric values[] = {
        {"epoch", (double)run->report.epoch}, {"val_loss", result->loss}, {"val_accuracy", result->accuracy}};
    if (run->metrics) {
        wk_metrics_write(run->metrics, run->report.step, values, isnan(result->accuracy) ? 2 : 3);
    }
}

static void print_summary(const wki_run *run, bool evaluated) {
    const wk_fit_report *report = &run->report;
    const char *format = !evaluated                        ? "%s  step %" PRId64 "  loss %#.4g"
                         : isnan(run->evaluation.accuracy) ? "%s  step %" PRId64 "  loss %#.4g  val_loss %#.4g"
                                                           : "%s  step %" PRId64
                                                             "  loss %#.4g  val_loss %#.4g  val_accuracy %.4f";
    if (run->progress) {
        wk_progress_print(run->progress, format, epoch_label(run).text, report->step, report->epoch_loss,
                          run->evaluation.loss, run->evaluation.accuracy);
    }
}

/* All that follows an update. */
static void finish_step(wki_run *run) {
    const wk_fit_options *o = &run->options;
    int64_t step = run->report.step;
    bool epoch_ends = is_due(step, run->steps_per_epoch);
    bool evaluates = o->evaluate_every ? is_due(step, o->evaluate_every) || step == run->report.total_steps
                                       : epoch_ends && o->validation;
    report_step(run);
    call_back(run, o->on_step);
    if (evaluates) {
        evaluate(run);
        log_evaluation(run);
        call_back(run, o->on_evaluation);
    }
    if (evaluates || epoch_ends) {
        print_summary(run, evaluates);
    }
    if (epoch_ends) {
        call_back(run, o->on_epoch);
    }
    if (is_due(step, o->checkpoint_every) || (evaluates && o->keep_best)) {
        wki_run_save(run, evaluates);
    }
}

static wk_fit_phase phase_of(const wki_run *run) {
    int64_t step = run->report.step;
    if (step >= run->report.total_steps) {
        return WK_FIT_FINISHED;
    }
    if (wk_stop_requested()) {
        return WK_FIT_INTERRUPTED;
    }
    bool at_limit = run->options.stop_after > 0 && step >= run->options.stop_after;
    return at_limit || run->callback_said_stop ? WK_FIT_STOPPED : WK_FIT_RUNNING;
}

static void say_how_it_starts(const wki_run *run) {
    const char *path = run->options.checkpoint_path;
    if (run->report.resumed_step >= 0) {
        wk_progress_print(run->progress, "resuming from '%s' at step %" PRId64, path, run->report.step);
    } else if (run->options.resume) {
        wk_progress_print(run->progress, "there is no checkpoint '%s': starting afresh", path);
    }
    if (run->schedule_changed) {
        wk_progress_print(run->progress, "the schedule differs from the checkpoint's: following the new one");
    }
}

static void start(wki_run *run) {
    const wk_fit_options *o = &run->options;
    wk_fit_report *report = &run->report;
    /* A model that trains already may have parts that were left in eval mode on purpose. */
    if (!wk_module_is_training(run->model)) {
        wk_module_train(run->model, true);
    }
    wk_scope scope = wk_scope_begin();
    report->state = o->checkpoint_path ? wki_run_resume(run) : NULL;
    if (!report->state && wk_loader_position(run->loader) > 0) {
        wk_loader_seek(run->loader, wk_loader_epoch(run->loader) + 1, 0);
    }
    update_report(run);
    if (o->metrics_path) {
        run->metrics = wk_metrics_open(o->metrics_path, report->step);
    }
    if (o->progress) {
        int64_t total = report->total_steps > report->step ? report->total_steps : report->step;
        run->progress = wk_progress_new(o->progress, report->step, total);
        say_how_it_starts(run);
    }
    call_back(run, o->on_start);
    report->state = NULL;
    wk_scope_end(scope, NULL);
}

static void conclude(wki_run *run) {
    const wk_fit_options *o = &run->options;
    const wk_fit_report *report = &run->report;
    if (o->checkpoint_path && run->saved_step != report->step) {
        wki_run_save(run, false);
    }
    if (run->progress && report->phase != WK_FIT_FINISHED) {
        wk_progress_print(run->progress, "%s at step %" PRId64 " of %" PRId64 "%s",
                          report->phase == WK_FIT_STOPPED ? "stopped" : "interrupted", report->step,
                          report->total_steps, o->checkpoint_path ? ", and saved" : "");
    }
    if (o->validation && report->phase != WK_FIT_INTERRUPTED && run->evaluated_step != report->step) {
        evaluate(run);
    }
}

const wk_fit_report *wk_fit(wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                            const wk_fit_options *options) {
    wki_run *run = wk_error() ? NULL : wki_scope_alloc(1, sizeof *run);
    if (!run) {
        return NULL;
    }
    *run = (wki_run){.model = model,
                     .optimizer = optimizer,
                     .loader = loader,
                     .options = WK_FIT_DEFAULTS,
                     .steps_per_epoch = loader ? wk_loader_len(loader) : 0,
                     .report = {.resumed_step = -1, .loss = NAN, .lr = NAN, .grad_norm = NAN, .epoch_loss = NAN},
                     .best_loss = NAN,
                     .best_accuracy = NAN,
                     .saved_step = -1,
                     .evaluated_step = -1};
    /* Only the checks speak as fit. What follows is the user's own calls, and errors name those. */
    bool entered = wki_enter("fit", WKI_CALLER);
    wki_options_read(&run->options, options, "wk_fit_options");
    check_arguments(run);
    wki_leave(entered);
    if (wk_error()) {
        return NULL;
    }
    run->report.total_steps = run->options.epochs * run->steps_per_epoch;

    start(run);
    while (!wk_error() && (run->report.phase = phase_of(run)) == WK_FIT_RUNNING) {
        train_one_step(run);
        finish_step(run);
    }
    conclude(run);
    wk_progress_free(run->progress);
    wk_metrics_close(run->metrics);
    return wk_error() ? NULL : &run->report;
}
