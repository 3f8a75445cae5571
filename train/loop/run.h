/* One call of wk_fit, as the files of the loop share it. */
#ifndef WICK_TRAIN_LOOP_RUN_H
#define WICK_TRAIN_LOOP_RUN_H

#include <wick/curves.h>
#include <wick/data_parallel.h>

#include "train/loop/step.h"

/* How the evaluations' scores have gone. */
typedef struct {
    const char *name;
    bool is_higher_better;
    double improved_score;     /* the last that was an improvement, or NaN */
    int64_t stale_evaluations; /* since then */
} wki_monitor;

typedef struct {
    wki_model_task task;
    wk_optimizer *optimizer;
    wk_loader *loader;
    wk_fit_options options; /* with `read_every` chosen, no `comm` for one rank, and no outputs beyond rank 0 */
    int64_t steps_per_epoch;

    wk_data_parallel *parallel; /* NULL for one rank */
    size_t replicated_groups;   /* how many the optimizer had when that was made */
    uint64_t own_data_hash;
    uint64_t stream_key; /* of this rank's random numbers */

    wk_fit_report report;
    wk_evaluation evaluation; /* which the report points at, with metrics from wki_alloc */
    wki_monitor monitor;
    wki_means step_means, recent_means, line; /* the last is room for a line of metrics */
    double epoch_loss_sum;
    int64_t epoch_gaps;                 /* its steps whose loss was not finite */
    int64_t saved_step, evaluated_step; /* or -1 */
    bool callback_said_stop;
    bool schedule_changed; /* from the one in the checkpoint */

    wk_metrics_file *metrics;
    wk_tensorboard *tensorboard;
    wk_curves *curves;
    double drawn_at; /* when the curves last were, in seconds */
    wk_progress *progress;
} wki_run;

static inline bool wki_is_due(int64_t step, int64_t every) {
    return every > 0 && step % every == 0;
}

/* plan.c */

/* Checks the arguments and the options, and sets what follows from them. */
wk_status wki_run_plan(wki_run *run, const wk_fit_options *options);
int64_t wki_run_epoch_of(const wki_run *run, int64_t step);
bool wki_run_evaluates_at(const wki_run *run, int64_t step);

/* Fails unless all ranks are about to take the same steps. */
wk_status wki_run_check_ranks(const wki_run *run);

/* monitor.c */

void wki_monitor_plan(wki_run *run);
/* Has the evaluation that was just made count for the best, for early stopping and for the plateau. */
void wki_monitor_score(wki_run *run);
void wki_monitor_state(wki_run *run, wk_state *state);

/* report.c */

/* Opens the files and the bar at the report's step. */
void wki_report_start(wki_run *run);
/* Reads the numbers of the steps since the last read, and writes them where they are due. */
void wki_report_read(wki_run *run);
/* Brings up to date what the report derives from its steps. */
void wki_report_refresh(wki_run *run);
void wki_report_progress(const wki_run *run);
void wki_report_evaluation(wki_run *run);
/* The line that closes an epoch or an evaluation. */
void wki_report_summary(const wki_run *run, bool evaluated);
/* Puts the files on the disk. */
void wki_report_sync(const wki_run *run);
/* Says how the run ended, unless it failed, and closes all. */
void wki_report_end(wki_run *run);

/* resume.c */

/* Makes sure, before any time is spent, that the run can be saved, and resumes it if the options ask. Returns what was
 * loaded, which the scope owns; NULL if nothing was. */
const wk_state *wki_run_resume(wki_run *run);
wk_status wki_run_save(wki_run *run);

#endif
