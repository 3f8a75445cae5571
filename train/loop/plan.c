/* What the options make of a run: whether they make sense, how long it is, and what is due when. */
#include "core/runtime/error.h"
#include "train/loop/run.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_fit_options, user);

enum {
    LEAST_STEPS_A_READ = 50,  /* the device idles for part of a step after each, which is then about 1% of its time */
    MOST_STEPS_A_READ = 1000, /* so that a run that has gone wrong does not go on for long */
};

wk_status wk_fit_options_init(wk_fit_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_fit_options)WK_FIT_DEFAULTS, "wk_fit_options");
}

static void require(bool condition, const char *message) {
    if (!condition) {
        wki_fail(WK_ERROR_ARGUMENT, "%s", message);
    }
}

/* Needs only the loader. */
static wk_status plan_length(wki_run *run, const wk_fit_options *options) {
    const wk_fit_options *o = &run->options;
    run->options = (wk_fit_options)WK_FIT_DEFAULTS;
    wki_options_read(&run->options, options, "wk_fit_options");
    require(run->loader, "the loader is NULL");
    require(o->steps >= 0, "steps is negative");
    require(o->epochs > 0 || o->steps > 0, "epochs must be at least 1");
    require(o->accumulate > 0, "accumulate must be at least 1");
    if (wk_error()) {
        return wk_error();
    }
    run->steps_per_epoch = (wk_loader_len(run->loader) - 1) / o->accumulate + 1;
    run->report.total_steps = o->steps;
    require(o->steps || !__builtin_mul_overflow(o->epochs, run->steps_per_epoch, &run->report.total_steps),
            "there are too many epochs");
    return wk_error();
}

int64_t wk_fit_total_steps(const wk_loader *loader, const wk_fit_options *options) {
    bool entered = wki_enter("fit_total_steps", WKI_CALLER);
    wki_run run = {.loader = (wk_loader *)loader};
    plan_length(&run, options);
    wki_leave(entered);
    return wk_error() ? 0 : run.report.total_steps;
}

static void check_options(const wk_fit_options *o) {
    require(o->stop_after >= 0, "stop_after is negative");
    require(o->max_grad_norm >= 0, "max_grad_norm must be 0 or more");
    require(o->evaluate_every >= 0, "evaluate_every is negative");
    require(o->evaluate_batches >= 0, "evaluate_batches is negative");
    require(o->patience >= 0, "patience is negative");
    require(o->min_delta >= 0, "min_delta must be 0 or more");
    require(o->log_every >= 0, "log_every is negative");
    require(o->read_every >= 0, "read_every is negative");
    require(o->checkpoint_every >= 0, "checkpoint_every is negative");
    require(o->keep_last >= 0, "keep_last is negative");
    require((unsigned)o->monitor_mode <= WK_MONITOR_MAX, "monitor_mode is not a wk_monitor_mode");
    require(!o->manual_update || (o->step && o->accumulate == 1 && o->max_grad_norm == 0),
            "manual_update needs a step function, and leaves accumulate and max_grad_norm to it");
    require(o->validation ||
                !(o->evaluate_every || o->evaluate_batches || o->monitor || o->patience || o->plateau || o->keep_best),
            "evaluate_every, evaluate_batches, monitor, patience, plateau and keep_best need a validation loader");
    require(o->checkpoint_path || !(o->checkpoint_every || o->keep_last || o->keep_best || o->resume),
            "checkpoint_every, keep_last, keep_best and resume need a checkpoint_path");
}

static int64_t usual_read_every(wk_device device, int64_t log_every) {
    if (device.type == WK_DEVICE_CPU) {
        return 1;
    }
    if (log_every >= MOST_STEPS_A_READ) {
        return MOST_STEPS_A_READ;
    }
    return log_every ? ((LEAST_STEPS_A_READ - 1) / log_every + 1) * log_every : LEAST_STEPS_A_READ;
}

wk_status wki_run_plan(wki_run *run, const wk_fit_options *options) {
    wk_fit_options *o = &run->options;
    require(run->task.model, "the model is NULL");
    require(run->optimizer, "the optimizer is NULL");
    plan_length(run, options);
    check_options(o);
    run->task.options = (wk_evaluate_options){.size = sizeof(wk_evaluate_options),
                                              .loss = o->loss,
                                              .step = o->step,
                                              .metrics = o->metrics,
                                              .weight = o->weight,
                                              .classes = o->classes,
                                              .precision = o->precision,
                                              .max_batches = o->evaluate_batches,
                                              .user = o->user};
    if (!wki_task_prepare(&run->task)) {
        o->read_every = o->read_every ? o->read_every : usual_read_every(run->task.device, o->log_every);
        wki_monitor_plan(run);
    }
    return wk_error();
}

int64_t wki_run_epoch_of(const wki_run *run, int64_t step) {
    return step > 0 ? (step - 1) / run->steps_per_epoch + 1 : 0;
}

bool wki_run_evaluates_at(const wki_run *run, int64_t step) {
    const wk_fit_options *o = &run->options;
    return o->validation && (wki_is_due(step, o->evaluate_every ? o->evaluate_every : run->steps_per_epoch) ||
                             step == run->report.total_steps);
}
