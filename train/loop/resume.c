/* A whole run as one state, saved and resumed. */
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/scope.h"
#include "train/loop/run.h"

static void drop_state(void *state) {
    wk_state_free(state);
}

static wk_state *scoped_state(void) {
    return wki_scope_own(wk_state_new(), drop_state);
}

static void add_loop_state(wki_run *run, wk_state *state) {
    wk_state_add_int(state, "loop/", "step", &run->report.step);
    wk_state_set_range(state, "loop/", "step", 0, INFINITY);
    wk_state_require_int(state, "loop/", "accumulate", run->options.accumulate,
                         "resume with as many batches a step as the run began with");
    wk_state_add_double(state, "loop/", "loss", &run->report.loss);
    wk_state_add_double(state, "loop/", "lr", &run->report.lr);
    wk_state_add_double(state, "loop/", "grad_norm", &run->report.grad_norm);
    wk_state_add_int(state, "loop/", "skipped_steps", &run->report.skipped_steps);
    wk_state_set_range(state, "loop/", "skipped_steps", 0, 0x1p53);
    wk_state_add_double(state, "loop/", "epoch_loss_sum", &run->epoch_loss_sum);
    wk_state_add_int(state, "loop/", "epoch_gaps", &run->epoch_gaps);
    wk_state_set_range(state, "loop/", "epoch_gaps", 0, (double)wk_loader_len(run->loader));
    wki_means_state(&run->recent_means, state, "loop/", "metrics");
    wki_monitor_state(run, state);
    if (run->curves) {
        wk_curves_state(run->curves, state, "loop/curves/");
        wk_state_set_optional(state, "loop/curves/", "points");
    }
}

/* All but the schedule. It is built anew for each save, because a callback may have added a group or an entry. */
static wk_state *state_of(wki_run *run, bool is_to_save) {
    const wk_fit_options *o = &run->options;
    wk_state *state = scoped_state();
    wk_module_state(run->task.model, state, "model/");
    if (!wk_error()) {
        (is_to_save ? wk_optimizer_consolidated_state : wk_optimizer_state)(run->optimizer, state, "optimizer/");
    }
    if (o->ema) {
        wk_ema_state(o->ema, state, "ema/");
    }
    wk_generator_state(NULL, state, "generator/");
    if (o->own_data) {
        wki_loader_place_state(run->loader, state, "loader/");
        wk_state_require_int(state, "loader/", "own_data", (int64_t)run->own_data_hash,
                             "resume with as many ranks as the run began with, each with the same data and options");
    } else {
        wk_loader_state(run->loader, state, "loader/");
    }
    add_loop_state(run, state);
    wk_status status = o->add_state && !wk_error() ? o->add_state(state, o->user) : WK_OK;
    if (status) {
        wk_error_set(status, "fit(): add_state failed and gave no reason");
    }
    return state;
}

wk_status wki_run_save(wki_run *run) {
    const wk_fit_options *o = &run->options;
    wk_save_options save = WK_SAVE_DEFAULTS;
    save.step = run->report.step;
    save.keep_last = o->keep_last;
    /* The run compares with its own best, because the file that is there may be left from another run. */
    if (o->keep_best && run->report.best_step == run->report.step) {
        save.keep_best = WK_KEEP_BEST_ALWAYS;
        save.score = run->report.best_score;
    }
    /* After a power cut, the metrics must reach at least as far as the checkpoint. */
    wki_report_sync(run);
    if (wk_error()) {
        return wk_error();
    }
    wk_scope scope = wk_scope_begin();
    wk_state *state = state_of(run, true);
    if (o->schedule) {
        wk_schedule_state(o->schedule, state, "schedule/");
    }
    if (wk_comm_rank(o->comm) > 0 || !wk_checkpoint_save(state, o->checkpoint_path, &save)) {
        run->saved_step = run->report.step;
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

/* The schedule's numbers are loaded into copies and only compared. A run that is given more epochs brings a longer
 * schedule, and the stored one would train the extra steps at its final rate, often 0. */
static void load(wki_run *run, wk_state *state) {
    wk_state *schedule = scoped_state();
    if (run->options.schedule) {
        wk_schedule_state(run->options.schedule, schedule, "schedule/");
    }
    for (size_t i = 0; !wk_error() && i < wk_state_len(schedule); i++) {
        const char *name = wk_state_name(schedule, i);
        wk_state_add_tensor(state, NULL, name, wk_state_get_tensor(schedule, name));
    }
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.ignore = run->curves ? options.ignore : WK_STRINGS("loop/curves/*");
    wk_checkpoint_load(state, run->options.checkpoint_path, &options);
    for (size_t i = 0; !wk_error() && i < wk_state_len(schedule); i++) {
        const char *name = wk_state_name(schedule, i);
        double stored = wk_item(wk_state_get_tensor(state, name));
        run->schedule_changed |= stored != wk_item(wk_state_get_tensor(schedule, name));
    }
    run->report.resumed_step = run->report.read_step = run->saved_step = run->report.step;
}

/* A run that learns only at its end that it cannot be saved is lost. */
static void check_can_save(const char *path) {
    const char *slash = strrchr(path, '/');
    char *folder = wki_strdup(slash ? path : ".");
    if (folder && slash) {
        folder[slash - path + 1] = '\0';
    }
    struct stat status;
    if (!*path || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        wk_error_set(WK_ERROR_IO, "fit(): cannot save to '%s': it does not name a regular file", path);
    } else if (folder && eaccess(folder, W_OK | X_OK) != 0) {
        wk_error_set(WK_ERROR_IO, "fit(): cannot save to '%s': %s", path, strerror(errno));
    }
    wki_free(folder);

    const char *extension = strrchr(path, '.');
    bool safetensors = extension && strcmp(extension, ".safetensors") == 0;
    static const bool format_is_built[] = {WICK_WITH_HDF5, WICK_WITH_JANSSON};
    if (!format_is_built[safetensors]) {
        wk_error_set(WK_ERROR_UNSUPPORTED, "fit(): cannot save to '%s': Wick was built with %s off", path,
                     safetensors ? "WICK_WITH_JANSSON" : "WICK_WITH_HDF5");
    }
}

const wk_state *wki_run_resume(wki_run *run) {
    const char *path = run->options.checkpoint_path;
    if (wk_comm_rank(run->options.comm) == 0) {
        check_can_save(path);
    }
    wk_state *state = state_of(run, false);
    if (wk_error() || !run->options.resume || (access(path, F_OK) != 0 && errno == ENOENT)) {
        return NULL;
    }
    load(run, state);
    return wk_error() ? NULL : state;
}
