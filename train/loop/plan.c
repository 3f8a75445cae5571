/* What the options make of a run: whether they make sense, how long it is, and what is due when. */
#include <inttypes.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/loop/run.h"
#include "train/loop/words.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_fit_options, comm);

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
    run->options.comm = wk_comm_size(o->comm) > 1 ? o->comm : NULL;
    run->options.own_data = o->own_data && o->comm;
    int64_t batches = wki_ranks_max(o->own_data ? o->comm : NULL, "the length of an epoch", wk_loader_len(run->loader));
    run->steps_per_epoch = (batches - 1) / o->accumulate + 1;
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
    require(!o->manual_update || (o->step_fn && o->accumulate == 1 && o->max_grad_norm == 0),
            "manual_update needs a step function, and leaves accumulate and max_grad_norm to it");
    require(!o->manual_update || !o->comm,
            "manual_update cannot go with several ranks. Write that loop with wk_data_parallel and wk_loader_shard.");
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
                                              .loss_fn = o->loss_fn,
                                              .step_fn = o->step_fn,
                                              .metrics_fn = o->metrics_fn,
                                              .weight_fn = o->weight_fn,
                                              .class_dim = o->class_dim,
                                              .precision = o->precision,
                                              .max_batches = o->evaluate_batches,
                                              .user = o->user,
                                              .own_data = o->own_data,
                                              .comm = o->comm};
    if (wk_comm_rank(o->comm) > 0) {
        o->progress = NULL;
        o->metrics_path = o->tensorboard_path = o->curves_path = NULL;
    }
    if (!wki_task_prepare(&run->task)) {
        o->read_every = o->read_every ? o->read_every : usual_read_every(run->task.device, o->log_every);
        wki_monitor_plan(run);
    }
    return wk_error();
}

/* Only the model is broadcast, so the ranks must bring the same of all else that shapes an update. */
static void describe_updates(wki_string *text, const wki_run *run) {
    const wk_fit_options *o = &run->options;
    wk_state *state = wk_state_new();
    wk_optimizer_state(run->optimizer, state, "optimizer/");
    if (o->schedule) {
        wk_schedule_state(o->schedule, state, "schedule/");
    }
    if (o->ema) {
        wk_ema_state(o->ema, state, "ema/");
    }
    if (o->plateau) {
        wk_plateau_state(o->plateau, state, "plateau/");
    }
    wki_ranks_describe(text, state);
    wk_state_free(state);
}

wk_status wki_run_check_ranks(const wki_run *run) {
    const wk_fit_options *o = &run->options;
    if (!o->comm) {
        return wk_error();
    }
    const wk_metric settings[] = {{"total steps", (double)run->report.total_steps},
                                  {"accumulate", (double)o->accumulate},
                                  {"max_grad_norm", o->max_grad_norm},
                                  {"precision", o->precision},
                                  {"patience", (double)o->patience},
                                  {"min_delta", o->min_delta},
                                  {"a schedule", o->schedule != NULL},
                                  {"an EMA", o->ema != NULL},
                                  {"a plateau", o->plateau != NULL},
                                  {"validation", o->validation != NULL},
                                  {"evaluate_every", (double)o->evaluate_every},
                                  {"evaluate_batches", (double)o->evaluate_batches},
                                  {"read_every", (double)o->read_every},
                                  {"a checkpoint_path", o->checkpoint_path != NULL},
                                  {"checkpoint_every", (double)o->checkpoint_every},
                                  {"keep_best", o->keep_best},
                                  {"the loader's epoch", (double)wk_loader_epoch(run->loader)}};
    bool entered = wki_enter(run->task.call, NULL);
    wki_string text = {0};
    wki_string_add(&text, "step %" PRId64 "\nloss %.17g\ngrad_norm %.17g", run->report.step, run->report.loss,
                   run->report.grad_norm);
    wki_ranks_require_alike(o->comm, "where they start", text.text,
                            "To resume, all must see the same checkpoint file.");
    text.length = 0;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        wki_string_add(&text, "%s %.15g\n", settings[i].name, settings[i].value);
    }
    wki_string_add(&text, "monitor %s %s\n", run->monitor.is_higher_better ? "max" : "min", run->monitor.name);
    describe_updates(&text, run);
    wki_ranks_require_alike(o->comm, "their options", text.text, "Give all the same.");
    wki_free(text.text);
    wki_leave(entered);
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
