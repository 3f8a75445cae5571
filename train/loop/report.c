/* All that a run tells: its report, its files of metrics, its curves and its progress. */
#include <inttypes.h>
#include <math.h>

#include "core/runtime/allocator.h"
#include "core/runtime/clock.h"
#include "core/runtime/error.h"
#include "train/loop/run.h"
#include "train/loop/words.h"

static const double REDRAW_SECONDS = 10; /* the curves take some milliseconds and a wait for the disk */

static void draw_curves(wki_run *run, bool is_forced) {
    if (run->curves && (is_forced || wki_seconds() - run->drawn_at >= REDRAW_SECONDS)) {
        wk_curves_write_svg(run->curves, run->options.curves_path);
        run->drawn_at = wki_seconds();
    }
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

void wki_report_start(wki_run *run) {
    const wk_fit_options *o = &run->options;
    const wk_fit_report *report = &run->report;
    wki_report_refresh(run);
    if (o->metrics_path) {
        run->metrics = wk_metrics_file_open(o->metrics_path, report->step);
    }
    if (o->tensorboard_path) {
        run->tensorboard = wk_tensorboard_open(o->tensorboard_path, report->step);
    }
    draw_curves(run, true);
    if (o->progress) {
        int64_t total = report->total_steps > report->step ? report->total_steps : report->step;
        run->progress = wk_progress_new(o->progress, report->step, total);
        say_how_it_starts(run);
    }
}

void wki_report_refresh(wki_run *run) {
    wk_fit_report *report = &run->report;
    int64_t losses = report->read_step > 0 ? (report->read_step - 1) % run->steps_per_epoch + 1 - run->epoch_gaps : 0;
    report->epoch = wki_run_epoch_of(run, report->step);
    report->epoch_loss = losses > 0 ? run->epoch_loss_sum / (double)losses : NAN;
    report->metrics = wki_means_list(&run->recent_means);
}

static void add_to_line(wki_run *run, const char *name, double value) {
    size_t place = wki_means_place(&run->line, name);
    if (place < run->line.count) {
        run->line.values[place].value = value;
    }
}

static void begin_line(wki_run *run) {
    run->line.count = 0;
    add_to_line(run, "epoch", (double)wki_run_epoch_of(run, run->report.read_step));
}

static void extend_line(wki_run *run, wk_metrics metrics) {
    for (size_t i = 0; i < metrics.n; i++) {
        add_to_line(run, metrics.v[i].name, metrics.v[i].value);
    }
}

/* The curves have no use for the epoch. */
static void plot_line(const wki_run *run) {
    if (run->curves && !wk_error()) {
        wk_curves_add(run->curves, run->report.read_step, (wk_metrics){run->line.values + 1, run->line.count - 1});
    }
}

static void write_line(const wki_run *run) {
    if (run->metrics) {
        wk_metrics_file_write(run->metrics, run->report.read_step, (wk_metrics){run->line.values, run->line.count});
    }
    if (run->tensorboard) {
        wk_tensorboard_write(run->tensorboard, run->report.read_step, (wk_metrics){run->line.values, run->line.count});
    }
}

static void log_step(wki_run *run) {
    const wk_fit_report *report = &run->report;
    int64_t every = run->options.log_every;
    begin_line(run);
    add_to_line(run, "loss", report->loss);
    add_to_line(run, "lr", report->lr);
    add_to_line(run, "grad_norm", report->grad_norm);
    extend_line(run, wki_means_list(&run->step_means));
    plot_line(run);
    if (report->skipped_steps > 0) {
        add_to_line(run, "skipped_steps", (double)report->skipped_steps);
    }
    if (wki_is_due(report->read_step, every) || (every > 0 && report->read_step == report->total_steps)) {
        write_line(run);
    }
}

/* One value that is not finite would hide all others, so the means leave it out. */
static void add_to_means(wki_run *run) {
    int64_t previous = run->report.read_step - 1;
    bool epoch_begins = wki_is_due(previous, run->steps_per_epoch);
    if (epoch_begins) {
        run->epoch_loss_sum = 0;
        run->epoch_gaps = 0;
    }
    run->epoch_loss_sum += isfinite(run->report.loss) ? run->report.loss : 0;
    run->epoch_gaps += !isfinite(run->report.loss);
    if (epoch_begins || wki_is_due(previous, run->options.evaluate_every)) {
        run->recent_means.count = 0;
    }
    wki_means_place(&run->recent_means, "loss");
    for (size_t i = 0; i < run->step_means.count; i++) {
        wki_sum part = run->step_means.sums[i];
        wki_means_add(&run->recent_means, run->step_means.values[i].name, isfinite(part.sum) ? part : (wki_sum){0});
    }
}

static void note_bad_step(wki_run *run) {
    wk_fit_report *report = &run->report;
    if (run->options.error_if_nonfinite) {
        wk_error_set(WK_ERROR_NOT_FINITE,
                     "fit(): at step %" PRId64
                     " the loss is %g and the gradients' norm is %g. Lower the learning rate, "
                     "or set WICK_DETECT_NAN=1 to name the op that makes the first NaN.",
                     report->read_step, report->loss, report->grad_norm);
    } else if (!run->options.manual_update && ++report->skipped_steps == 1 && run->progress) {
        wk_progress_print(run->progress, "step %" PRId64 " was skipped: its gradients' norm is %g", report->read_step,
                          report->grad_norm);
    }
}

void wki_report_read(wki_run *run) {
    wk_fit_report *report = &run->report;
    wki_step_update update = {NAN, NAN};
    run->step_means.count = 0;
    wki_tally_share(&run->task.tally, run->options.comm);
    for (; wki_tally_take(&run->task.tally, &run->step_means, &update); run->step_means.count = 0) {
        report->read_step++;
        report->loss = wk_metrics_find(wki_means_list(&run->step_means), "loss");
        report->lr = update.lr;
        report->grad_norm = update.grad_norm;
        if (!isfinite(update.grad_norm)) {
            note_bad_step(run);
        }
        add_to_means(run);
        log_step(run);
    }
    wki_report_refresh(run);
    draw_curves(run, false);
}

static wki_text epoch_label(const wki_run *run) {
    wki_text label;
    snprintf(label.text, sizeof label.text, "epoch %" PRId64 "/%" PRId64, run->report.epoch,
             wki_run_epoch_of(run, run->report.total_steps));
    return label;
}

void wki_report_progress(const wki_run *run) {
    const wk_fit_report *report = &run->report;
    if (run->progress) {
        wk_progress_update(run->progress, report->step, epoch_label(run).text, report->metrics);
    }
}

void wki_report_evaluation(wki_run *run) {
    begin_line(run);
    extend_line(run, run->evaluation.metrics);
    plot_line(run);
    write_line(run);
}

static void spell_metrics(wki_string *text, wk_metrics metrics) {
    for (size_t i = 0; i < metrics.n; i++) {
        wki_string_add(text, "  %s %#.4g", metrics.v[i].name, metrics.v[i].value);
    }
}

void wki_report_summary(const wki_run *run, bool evaluated) {
    if (!run->progress) {
        return;
    }
    wki_string text = {0};
    wki_string_add(&text, "%s  step %" PRId64, epoch_label(run).text, run->report.step);
    spell_metrics(&text, run->report.metrics);
    if (evaluated) {
        spell_metrics(&text, run->evaluation.metrics);
    }
    if (run->report.skipped_steps > 0) {
        wki_string_add(&text, "  skipped_steps %" PRId64, run->report.skipped_steps);
    }
    if (text.text) {
        wk_progress_print(run->progress, "%s", text.text);
    }
    wki_free(text.text);
}

void wki_report_sync(const wki_run *run) {
    if (run->metrics) {
        wk_metrics_file_sync(run->metrics);
    }
    if (run->tensorboard) {
        wk_tensorboard_sync(run->tensorboard);
    }
}

static void say_how_it_ends(const wki_run *run) {
    const wk_fit_report *report = &run->report;
    if (report->phase == WK_FIT_STOPPED_EARLY) {
        wk_progress_print(run->progress,
                          "%s has not improved in %" PRId64 " evaluations; its best is %#.4g, at step %" PRId64,
                          run->monitor.name, run->monitor.stale_evaluations, report->best_score, report->best_step);
    }
    wk_progress_print(run->progress, "%s at step %" PRId64 " of %" PRId64 "%s",
                      report->phase == WK_FIT_INTERRUPTED ? "interrupted" : "stopped", report->step,
                      report->total_steps, run->options.checkpoint_path ? ", and saved" : "");
}

void wki_report_end(wki_run *run) {
    draw_curves(run, true);
    if (run->progress && run->report.phase != WK_FIT_FINISHED) {
        say_how_it_ends(run);
    }
    wk_progress_free(run->progress);
    wk_tensorboard_close(run->tensorboard);
    wk_metrics_file_close(run->metrics);
}
