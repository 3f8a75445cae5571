/* The training loop.
 *
 * Resuming is exact because all that belongs to a step (its update, its lines of metrics, its evaluation and its
 * callbacks) depends on the step's number alone and comes before that step's checkpoint. What only a run that stops
 * early does, the closing evaluation, comes after the checkpoint and leaves no trace in any file. */
#include <float.h>
#include <math.h>
#include <string.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/loop/run.h"

static void call_back(wki_run *run, wk_fit_callback callback) {
    if (callback && !wk_error()) {
        wk_scope scope = wk_scope_begin();
        wki_site site = wki_suspend();
        run->callback_said_stop |= !callback(&run->report, run->options.user);
        wki_resume(site);
        wk_scope_end(scope, NULL);
    }
}

typedef struct {
    wk_batch batch;
    wk_tensor *weight;
} weighed_batch;

static weighed_batch next_batch(const wki_run *run) {
    weighed_batch next = {{NULL, NULL}, NULL};
    if (!wk_loader_next(run->loader, &next.batch)) {
        wk_loader_next(run->loader, &next.batch); /* the epoch was used up, and the next has begun */
    }
    if (next.batch.inputs) {
        bool matters = run->options.accumulate > 1 || run->options.weight;
        next.weight = matters ? wki_task_weight(&run->task, next.batch) : wk_scalar_int(wk_size(next.batch.inputs, 0));
    }
    return next;
}

static wk_tensor *as_float64(wk_tensor *weight) {
    return wk_to_dtype(wk_detach(weight), WK_F64);
}

/* A step in which nothing counts has shares of 0. One on the host is a number, which goes with a loss on any device. */
static wk_tensor *share_of(wk_tensor *weight, wk_tensor *total) {
    wk_tensor *share = wk_div(as_float64(weight), wk_clamp(total, wk_scalar(DBL_MIN), NULL));
    return share && wk_device_of(share).type == WK_DEVICE_CPU ? wk_scalar(wk_item(share)) : share;
}

/* Each loss is scaled before its backward, by its share of the step's weight, so all batches are fetched first. Each
 * goes to the device only in its turn, while the one before it runs. */
static void add_gradients(wki_run *run) {
    int64_t accumulate = run->options.accumulate;
    int64_t left = wk_loader_len(run->loader) - run->report.step % run->steps_per_epoch * accumulate;
    int64_t count = left < accumulate ? left : accumulate;
    weighed_batch *batches = wki_scope_alloc((size_t)count, sizeof *batches);
    wk_tensor *total = NULL;
    for (int64_t i = 0; batches && i < count; i++) {
        batches[i] = next_batch(run);
        if (count > 1) {
            total = total ? wk_add(total, as_float64(batches[i].weight)) : as_float64(batches[i].weight);
        }
    }
    for (int64_t i = 0; batches && i < count; i++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *loss = wki_task_run(&run->task, batches[i].batch, batches[i].weight, true, run->report.step);
        if (!run->options.manual_update) {
            wk_backward(total ? wk_mul(loss, share_of(batches[i].weight, total)) : loss);
        }
        wk_scope_end(scope, NULL);
    }
}

/* Returns the gradients' norm. */
static wk_tensor *update(const wki_run *run) {
    double max_norm = run->options.max_grad_norm;
    return run->options.manual_update
               ? wk_get_total_grad_norm(wk_optimizer_parameters(run->optimizer), 2)
               : wk_optimizer_clip_and_step(run->optimizer, max_norm > 0 ? max_norm : INFINITY, NULL);
}

/* Nothing here waits for the device. */
static void take_step(wki_run *run) {
    wk_scope scope = wk_scope_begin();
    wk_module_zero_grad(run->task.model);
    wk_optimizer_zero_grad(run->optimizer); /* which may hold more, such as a loss's own parameters */
    if (run->options.schedule) {
        wk_schedule_apply(run->options.schedule, run->optimizer, run->report.step);
    }
    add_gradients(run);
    wki_tally_add_number(&run->task.tally, WKI_RATE, NULL, wk_optimizer_get(run->optimizer, 0, "lr"));
    wki_tally_add(&run->task.tally, WKI_NORM, NULL, update(run));
    wk_scope_end(scope, NULL);
    run->report.step++;
    wki_report_refresh(run);
}

static void evaluate(wki_run *run) {
    const wk_fit_options *o = &run->options;
    if (wk_error() || (o->ema && wk_ema_apply(o->ema))) {
        return;
    }
    wk_scope scope = wk_scope_begin();
    const wk_evaluation *result = wki_evaluate(&run->task, o->validation, run->report.step);
    wk_metric *metrics = result ? wki_alloc_array(result->metrics.n, sizeof *metrics) : NULL;
    if (metrics) {
        wki_free((void *)run->evaluation.metrics.v);
        run->evaluation = *result;
        run->evaluation.metrics.v = memcpy(metrics, result->metrics.v, result->metrics.n * sizeof *metrics);
        run->report.evaluation = &run->evaluation;
        run->evaluated_step = run->report.step;
    }
    wk_scope_end(scope, NULL);
    wk_ema_restore(o->ema);
}

/* All that follows an update. */
static void finish_step(wki_run *run) {
    const wk_fit_options *o = &run->options;
    int64_t step = run->report.step;
    bool epoch_ends = wki_is_due(step, run->steps_per_epoch);
    bool evaluates = wki_run_evaluates_at(run, step);
    bool sums_up = evaluates || epoch_ends || step == run->report.total_steps;
    bool saves = wki_is_due(step, o->checkpoint_every) || (evaluates && o->keep_best);
    if (sums_up || saves || wki_is_due(step, o->read_every)) {
        wki_report_read(run);
    }
    if (o->ema) {
        wk_ema_update(o->ema);
    }
    wki_report_progress(run);
    call_back(run, o->on_step);
    if (evaluates) {
        evaluate(run);
        wki_report_evaluation(run);
        wki_monitor_score(run);
        call_back(run, o->on_evaluation);
    }
    if (sums_up) {
        wki_report_summary(run, evaluates);
    }
    if (epoch_ends) {
        call_back(run, o->on_epoch);
    }
    if (saves) {
        wki_run_save(run);
    }
}

static wk_fit_phase phase_of(const wki_run *run) {
    const wk_fit_options *o = &run->options;
    int64_t step = run->report.step;
    if (step >= run->report.total_steps) {
        return WK_FIT_FINISHED;
    }
    if (o->patience > 0 && run->monitor.stale_evaluations >= o->patience) {
        return WK_FIT_STOPPED_EARLY;
    }
    if (wk_stop_requested()) {
        return WK_FIT_INTERRUPTED;
    }
    return (o->stop_after > 0 && step >= o->stop_after) || run->callback_said_stop ? WK_FIT_STOPPED : WK_FIT_RUNNING;
}

static void start(wki_run *run) {
    const wk_fit_options *o = &run->options;
    /* A model that trains already may have parts that were left in eval mode on purpose. */
    if (!wk_module_is_training(run->task.model)) {
        wk_module_train(run->task.model, true);
    }
    wk_scope scope = wk_scope_begin();
    run->curves = o->curves_path ? wk_curves_new() : NULL;
    run->report.state = o->checkpoint_path ? wki_run_resume(run) : NULL;
    if (!run->report.state && wk_loader_position(run->loader) > 0) {
        wk_loader_seek(run->loader, wk_loader_epoch(run->loader) + 1, 0);
    }
    wki_report_start(run);
    call_back(run, o->on_start);
    run->report.state = NULL;
    wk_scope_end(scope, NULL);
}

static void conclude(wki_run *run) {
    const wk_fit_options *o = &run->options;
    const wk_fit_report *report = &run->report;
    wki_report_read(run);
    if (o->checkpoint_path && run->saved_step != report->step) {
        wki_run_save(run);
    }
    wki_report_end(run);
    if (o->validation && report->phase != WK_FIT_INTERRUPTED && run->evaluated_step != report->step) {
        evaluate(run);
    }
    wk_curves_free(run->curves);
    wki_tally_free(&run->task.tally);
    wki_means_free(&run->step_means);
    wki_means_free(&run->line);
}

/* What the report points at lasts as long as it does. */
static void drop_run(void *object) {
    wki_run *run = object;
    wki_means_free(&run->recent_means);
    wki_free((void *)run->evaluation.metrics.v);
    wki_free(run);
}

const wk_fit_report *wk_fit(wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                            const wk_fit_options *options) {
    wki_run *run = wk_error() ? NULL : wki_scope_own(wki_alloc_zeroed(1, sizeof *run), drop_run);
    if (!run) {
        return NULL;
    }
    *run = (wki_run){.task = {.call = "fit", .model = model},
                     .optimizer = optimizer,
                     .loader = loader,
                     .report = {.resumed_step = -1, .loss = NAN, .lr = NAN, .grad_norm = NAN},
                     .saved_step = -1,
                     .evaluated_step = -1};
    /* Only the checks speak as fit. What follows is the user's own calls, and errors name those. */
    bool entered = wki_enter(run->task.call, WKI_CALLER);
    wki_run_plan(run, options);
    wki_leave(entered);
    if (wk_error()) {
        return NULL;
    }
    start(run);
    while (!wk_error() && (run->report.phase = phase_of(run)) == WK_FIT_RUNNING) {
        take_step(run);
        finish_step(run);
    }
    conclude(run);
    return wk_error() ? NULL : &run->report;
}
