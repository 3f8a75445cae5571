/* What goes by the evaluations' scores: the best step, early stopping and the plateau. */
#include <math.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/list.h"
#include "train/loop/run.h"
#include "train/loop/words.h"

static void forget_scores(wki_run *run) {
    run->report.best_score = run->monitor.improved_score = NAN;
    run->report.best_step = -1;
    run->monitor.stale_evaluations = 0;
}

/* A plateau that looks the other way would lower the rate for as long as the run goes well. */
static void check_plateau(const wki_run *run) {
    wk_state *state = wk_state_new();
    wk_plateau_state(run->options.plateau, state, NULL);
    const char *mode = wk_state_get_text(state, "mode");
    if (mode && (strcmp(mode, "max") == 0) != run->monitor.is_higher_better) {
        wki_fail(WK_ERROR_ARGUMENT, "the plateau's mode is %s, but a %s '%s' is better. Set its mode, or monitor_mode.",
                 mode, run->monitor.is_higher_better ? "higher" : "lower", run->monitor.name);
    }
    wk_state_free(state);
}

void wki_monitor_plan(wki_run *run) {
    const wk_fit_options *o = &run->options;
    const char *name = o->monitor ? o->monitor : "val_loss";
    run->monitor.name = name;
    run->monitor.is_higher_better = o->monitor_mode ? o->monitor_mode == WK_MONITOR_MAX : !!strstr(name, "accuracy");
    forget_scores(run);
    /* What can be told now is not left to the first evaluation, which may be hours away. */
    bool is_built_in = strcmp(name, "val_loss") == 0 || strcmp(name, "val_accuracy") == 0;
    if (!is_built_in && !((o->step_fn || o->metrics_fn) && wki_starts_with(name, WKI_VALIDATION_PREFIX))) {
        wki_fail(WK_ERROR_ARGUMENT,
                 "no evaluation has '%s'. Monitor \"val_loss\", \"val_accuracy\", or \"val_\" and the name of a metric "
                 "that you log.",
                 name);
    }
    if (o->plateau) {
        check_plateau(run);
    }
}

static void refuse_name(const char *name, wk_metrics metrics) {
    wki_string names = {0};
    for (size_t i = 0; i < metrics.n; i++) {
        wki_string_add(&names, "%s%s", i ? ", " : "", metrics.v[i].name);
    }
    wk_error_set(WK_ERROR_NOT_FOUND, "fit(): it is to monitor '%s', but the evaluation has only %s", name,
                 names.text ? names.text : "");
    wki_free(names.text);
}

/* A NaN beats nothing, and anything else beats it. */
static bool beats(const wki_monitor *monitor, double score, double other, double margin) {
    return !isnan(score) && (isnan(other) || (monitor->is_higher_better ? score - other : other - score) > margin);
}

void wki_monitor_score(wki_run *run) {
    wki_monitor *monitor = &run->monitor;
    if (wk_error()) {
        return;
    }
    if (!wki_has_metric(run->evaluation.metrics, monitor->name)) {
        refuse_name(monitor->name, run->evaluation.metrics);
        return;
    }
    double score = wk_metrics_find(run->evaluation.metrics, monitor->name);
    if (beats(monitor, score, run->report.best_score, 0)) {
        run->report.best_score = score;
        run->report.best_step = run->report.step;
    }
    monitor->stale_evaluations++;
    if (beats(monitor, score, monitor->improved_score, run->options.min_delta)) {
        monitor->improved_score = score;
        monitor->stale_evaluations = 0;
    }
    if (run->options.plateau) {
        wk_plateau_step(run->options.plateau, run->optimizer, score);
    }
}

static void describe(wki_string *text, const wki_monitor *monitor) {
    wki_string_add(text, "%s %s", monitor->is_higher_better ? "max" : "min", monitor->name);
}

/* The stored scores say nothing about another metric. */
static void compare_goals(const char *stored, void *user) {
    wki_run *run = user;
    wki_string goal = {0};
    describe(&goal, &run->monitor);
    if (goal.text && strcmp(goal.text, stored) != 0) {
        forget_scores(run);
    }
    wki_free(goal.text);
}

void wki_monitor_state(wki_run *run, wk_state *state) {
    wki_string goal = {0};
    describe(&goal, &run->monitor);
    wki_state_add_live_text(state, "loop/", "monitor", goal.text, compare_goals, run);
    wki_free(goal.text);
    wk_state_add_double(state, "loop/", "best_score", &run->report.best_score);
    wk_state_add_int(state, "loop/", "best_step", &run->report.best_step);
    wk_state_add_double(state, "loop/", "improved_score", &run->monitor.improved_score);
    wk_state_add_int(state, "loop/", "stale_evaluations", &run->monitor.stale_evaluations);
    wk_state_set_range(state, "loop/", "stale_evaluations", 0, 0x1p53);
    if (run->options.plateau) {
        wk_plateau_state(run->options.plateau, state, "plateau/");
    }
}
