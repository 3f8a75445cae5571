/* The training loop.
 *
 * Resuming is exact because all that belongs to a step (its update, its lines of metrics, its evaluation and its
 * callbacks) depends on the step's number alone and comes before that step's checkpoint. What only a run that stops
 * early does, the closing evaluation, comes after the checkpoint and leaves no trace in any file. */
#include <math.h>
#include <string.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/data/dataset.h"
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
    double weight;
} weighed_batch;

static weighed_batch next_batch(const wki_run *run) {
    weighed_batch next = {{NULL, NULL}, 0};
    if (!wk_loader_next(run->loader, &next.batch)) {
        wk_loader_next(run->loader, &next.batch); /* the epoch was used up, and the next has begun */
    }
    next.weight = wki_task_weight(&run->task, next.batch);
    return next;
}

static void run_backward(const wki_run *run, wk_tensor *loss, double share, bool is_last) {
    if (run->parallel) {
        (is_last ? wk_data_parallel_backward : wk_data_parallel_accumulate)(run->parallel, loss, share);
    } else if (!run->options.manual_update) {
        wk_backward(share == 1 ? loss : wk_mul_scalar(loss, share));
    }
}

/* Each loss is scaled before its backward, by its share of the step's weight on all ranks, so all batches are fetched
 * first. Each goes to the device only in its turn, while the one before it runs. */
static void add_gradients(wki_run *run) {
    int64_t accumulate = run->options.accumulate;
    int64_t left = wk_loader_len(run->loader) - run->report.step % run->steps_per_epoch * accumulate;
    int64_t count = left < accumulate ? left : accumulate;
    weighed_batch *batches = wki_scope_alloc((size_t)count, sizeof *batches);
    double total = 0;
    for (int64_t i = 0; batches && i < count; i++) {
        batches[i] = next_batch(run);
        total += batches[i].weight;
    }
    total = wki_ranks_sum(run->options.comm, "the weight of a step", total);
    for (int64_t i = 0; batches && i < count; i++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *loss = wki_task_run(&run->task, batches[i].batch, batches[i].weight, true, run->report.step);
        if (loss) {
            run_backward(run, loss, total > 0 ? batches[i].weight / total : 0, i == count - 1);
        }
        wk_scope_end(scope, NULL);
    }
}

/* At the start, and again if a callback has added a group, whose parameters may lie outside the model. */
static void replicate(wki_run *run) {
    if (!run->options.comm || wk_error() || run->replicated_groups == wk_optimizer_group_count(run->optimizer)) {
        return;
    }
    wk_data_parallel_free(run->parallel);
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.parameters = wk_optimizer_parameters(run->optimizer);
    run->parallel = wk_error() ? NULL : wk_data_parallel_new(run->task.model, run->options.comm, &options);
    run->replicated_groups = wk_optimizer_group_count(run->optimizer);
}

/* Rank 0 draws from the generator that is saved, as one process would. The others' streams start anew at each step,
 * from their key and the place in the data, so they have no state to save. */
static void seed_rank(const wki_run *run) {
    if (wk_comm_rank(run->options.comm) > 0) {
        const int64_t place[] = {wk_loader_epoch(run->loader), wk_loader_position(run->loader)};
        wk_generator_set(NULL, wki_data_hash(run->stream_key, place, sizeof place), 0);
    }
}

static bool holds(wk_tensors list, const wk_tensor *t) {
    for (size_t i = 0; i < list.n; i++) {
        if (list.v[i] == t) {
            return true;
        }
    }
    return false;
}

/* Another model's optimizer would let the run go by and train nothing. Only a backward tells it from one whose
 * parameters lie outside the model and are reached by the loss. */
static void check_optimizer_is_reached(const wki_run *run) {
    wk_tensors stepped = wk_optimizer_parameters(run->optimizer);
    wk_tensors own = wk_parameters(run->task.model);
    for (size_t i = 0; i < stepped.n; i++) {
        if (wk_grad(stepped.v[i]) || holds(own, stepped.v[i])) {
            return;
        }
    }
    wk_error_set(WK_ERROR_ARGUMENT, "fit(): none of the optimizer's parameters is the model's or got a gradient, so "
                                    "nothing would be trained. Make it from wk_parameters(model).");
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
    replicate(run);
    seed_rank(run);
    add_gradients(run);
    if (run->report.step == 0 && !run->options.manual_update) {
        check_optimizer_is_reached(run);
    }
    wki_tally_add_number(&run->task.tally, WKI_RATE, NULL, wk_optimizer_get(run->optimizer, 0, "lr"));
    wki_tally_add(&run->task.tally, WKI_NORM, NULL, wk_error() ? NULL : update(run));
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

static wk_fit_phase own_phase(const wki_run *run) {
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

/* Whichever rank has a reason to stop, all do. */
static wk_fit_phase phase_of(const wki_run *run) {
    return (wk_fit_phase)wki_ranks_max(run->options.comm, "whether to go on", own_phase(run));
}

static void join_ranks(wki_run *run) {
    wk_comm *comm = run->options.comm;
    if (!comm || wki_run_check_ranks(run)) {
        return;
    }
    int rank = wk_comm_rank(comm);
    int64_t seed = wki_ranks_max(comm, "the seed", rank == 0 ? (int64_t)wk_generator_get_seed(NULL) : INT64_MIN);
    run->stream_key = wki_data_hash((uint64_t)seed, &rank, sizeof rank);
    replicate(run);
}

static void start(wki_run *run) {
    const wk_fit_options *o = &run->options;
    /* A model that trains already may have parts that were left in eval mode on purpose. */
    if (!wk_module_is_training(run->task.model)) {
        wk_module_train(run->task.model, true);
    }
    wk_scope scope = wk_scope_begin();
    run->own_data_hash = wki_task_take_loader(&run->task, run->loader);
    run->curves = o->curves_path ? wk_curves_new() : NULL;
    run->report.state = o->checkpoint_path ? wki_run_resume(run) : NULL;
    if (!run->report.state && wk_loader_position(run->loader) > 0) {
        wk_loader_seek(run->loader, wk_loader_epoch(run->loader) + 1, 0);
    }
    join_ranks(run);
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
    /* No rank returns before rank 0's files are written, or without hearing that they could not be. */
    wki_ranks_max(o->comm, "the end of the run", 0);
}

static void clean_up(wki_run *run) {
    wk_data_parallel_free(run->parallel);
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

static void train(wki_run *run) {
    wki_loader_view view = wki_loader_view_of(run->loader);
    start(run);
    while (!wk_error() && (run->report.phase = phase_of(run)) == WK_FIT_RUNNING) {
        take_step(run);
        finish_step(run);
    }
    conclude(run);
    wki_loader_set_view(run->loader, view);
}

const wk_fit_report *wk_fit(wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                            const wk_fit_options *options) {
    wki_run planned = {.task = {.call = "fit", .model = model},
                       .optimizer = optimizer,
                       .loader = loader,
                       .report = {.resumed_step = -1, .loss = NAN, .lr = NAN, .grad_norm = NAN},
                       .saved_step = -1,
                       .evaluated_step = -1};
    /* Only the checks speak as fit. What follows is the user's own calls, and errors name those. */
    bool entered = wki_enter(planned.task.call, WKI_CALLER);
    wki_run_plan(&planned, options);
    wki_leave(entered);
    wki_run *run = wk_error() ? NULL : wki_scope_own(wki_alloc_zeroed(1, sizeof *run), drop_run);
    if (run) {
        *run = planned;
        train(run);
    }
    if (wk_error()) {
        wk_comm_abort(planned.options.comm, NULL);
    }
    if (run) {
        clean_up(run);
    }
    return run && !wk_error() ? &run->report : NULL;
}
