/* One call of wk_fit, as the loop and its checkpoints share it. */
#ifndef WICK_TRAIN_LOOP_RUN_H
#define WICK_TRAIN_LOOP_RUN_H

#include <wick/fit.h>

typedef struct {
    wk_module *model;
    wk_optimizer *optimizer;
    wk_loader *loader;
    wk_fit_options options;
    int64_t steps_per_epoch;

    wk_fit_report report;
    wk_evaluation evaluation; /* which the report points at */
    double epoch_loss_sum;
    double best_loss, best_accuracy;    /* of the checkpoint that was kept for it, or NaN */
    int64_t saved_step, evaluated_step; /* or -1 */
    bool callback_said_stop;

    wk_metrics *metrics;
    wk_progress *progress;
    bool schedule_changed; /* from the one in the checkpoint */
} wki_run;

/* Makes sure, before any time is spent, that the run can be saved, and resumes it if the options ask. Returns what was
 * loaded, which the scope owns; NULL if nothing was. */
const wk_state *wki_run_resume(wki_run *run);

/* Saves the run. `scored` says that it was evaluated at this step, and so can be the best. */
wk_status wki_run_save(wki_run *run, bool scored);

/* The user's loss, or cross-entropy for NULL, as a tensor of one element. `call` names the caller in errors. */
wk_tensor *wki_batch_loss(wk_loss_fn loss, void *user, wk_tensor *outputs, wk_tensor *targets, const char *call);

#endif
