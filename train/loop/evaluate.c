/* A model's mean loss and metrics over a loader. */
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "nn/module.h"
#include "train/loop/step.h"
#include "train/loop/words.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_evaluate_options, comm);

enum { BATCHES_A_READ = 1000 }; /* bounds the tally's memory */

wk_status wk_evaluate_options_init(wk_evaluate_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_evaluate_options)WK_EVALUATE_DEFAULTS, "wk_evaluate_options");
}

/* Returns the number of samples. */
static int64_t add_batches(wki_means *means, wki_model_task *task, wk_loader *loader, int64_t step) {
    int64_t samples = 0;
    int64_t epoch = wk_loader_epoch(loader);
    int64_t position = wk_loader_position(loader);
    wki_loader_view view = wki_loader_view_of(loader);
    wki_task_take_loader(task, loader);
    int64_t limit = task->options.max_batches;
    int64_t count = limit > 0 && limit < wk_loader_len(loader) ? limit : wk_loader_len(loader);
    wk_loader_seek(loader, 0, 0);
    for (int64_t done = 1; done <= count && !wk_error(); done++) {
        wk_scope scope = wk_scope_begin();
        wk_batch batch;
        if (wk_loader_next(loader, &batch)) {
            samples += wk_size(batch.inputs, 0);
            wki_task_run(task, batch, wki_task_weight(task, batch), false, step);
        }
        wk_scope_end(scope, NULL);
        if (done == count || done % BATCHES_A_READ == 0) {
            wki_tally_share(&task->tally, task->options.comm);
            wki_tally_take(&task->tally, means, NULL);
        }
    }
    wki_loader_set_view(loader, view);
    wk_loader_seek(loader, epoch, position);
    return (int64_t)wki_ranks_sum(task->options.comm, "the samples of an evaluation", (double)samples);
}

static const wk_evaluation *result_of(wk_metrics means, int64_t samples) {
    wk_evaluation *result = wk_error() ? NULL : wki_scope_alloc(1, sizeof *result);
    wk_metric *metrics = result ? wki_scope_alloc(means.n, sizeof *metrics) : NULL;
    for (size_t i = 0; metrics && i < means.n; i++) {
        wki_string name = {0};
        wki_string_add(&name, WKI_VALIDATION_PREFIX "%s", means.v[i].name);
        metrics[i] = (wk_metric){name.text ? wki_intern(name.text) : NULL, means.v[i].value};
        wki_free(name.text);
    }
    if (!metrics || wk_error()) {
        return NULL;
    }
    *result = (wk_evaluation){
        samples, wk_metrics_find(means, "loss"), wk_metrics_find(means, "accuracy"), {metrics, means.n}};
    return result;
}

const wk_evaluation *wki_evaluate(wki_model_task *task, wk_loader *loader, int64_t step) {
    wki_means means = {0};
    wk_scope scope = wk_scope_begin();
    const wki_module_modes *modes = wki_module_save_modes(task->model);
    wk_module_eval(task->model);
    wki_means_place(&means, "loss");
    int64_t samples = add_batches(&means, task, loader, step);
    wki_module_restore_modes(modes);
    wk_scope_end(scope, NULL);
    const wk_evaluation *result = result_of(wki_means_list(&means), samples);
    wki_means_free(&means);
    return result;
}

const wk_evaluation *wk_evaluate(wk_module *model, wk_loader *loader, const wk_evaluate_options *options) {
    wki_model_task task = {.call = "evaluate", .model = model, .options = WK_EVALUATE_DEFAULTS};
    /* Only the checks speak as evaluate. What follows is the user's own calls, and errors name those. */
    bool entered = wki_enter(task.call, WKI_CALLER);
    wki_options_read(&task.options, options, "wk_evaluate_options");
    if (!model || !loader) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", model ? "loader" : "model");
    } else if (task.options.max_batches < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "max_batches is negative");
    }
    wki_task_prepare(&task);
    wki_leave(entered);
    const wk_evaluation *result = wk_error() ? NULL : wki_evaluate(&task, loader, 0);
    wki_tally_free(&task.tally);
    if (!result) {
        wk_comm_abort(task.options.comm, NULL);
    }
    return result;
}
