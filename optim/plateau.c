/* Lowering the rates when a metric stops getting better. */
#include <math.h>
#include <wick/schedule.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_plateau_options, eps);

struct wk_plateau {
    wk_plateau_options options;
    double best;
    int64_t num_bad_epochs, cooldown_counter, last_epoch;
};

wk_status wk_plateau_options_init(wk_plateau_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_plateau_options)WK_PLATEAU_DEFAULTS, "wk_plateau_options");
}

wk_plateau *wk_plateau_new(const wk_plateau_options *options) {
    static const wki_range not_negative = WKI_NOT_NEGATIVE;
    static const wki_range count = WKI_WHOLE(0, INFINITY);
    bool entered = wki_enter("plateau_new", WKI_CALLER);
    wk_plateau_options o = WK_PLATEAU_DEFAULTS;
    wki_options_read(&o, options, "wk_plateau_options");
    wki_check_range("mode", o.mode, &(wki_range)WKI_WHOLE(0, WK_PLATEAU_MAX));
    wki_check_range("threshold_mode", o.threshold_mode, &(wki_range)WKI_WHOLE(0, WK_THRESHOLD_ABS));
    wki_check_range("factor", o.factor, &(wki_range)WKI_BELOW_ONE);
    wki_check_range("patience", (double)o.patience, &count);
    wki_check_range("threshold", o.threshold, &not_negative);
    wki_check_range("cooldown", (double)o.cooldown, &count);
    wki_check_range("min_lr", o.min_lr, &not_negative);
    wki_check_range("eps", o.eps, &not_negative);
    wk_plateau *plateau = wk_error() ? NULL : wki_alloc(sizeof *plateau);
    if (plateau) {
        *plateau = (wk_plateau){.options = o, .best = o.mode == WK_PLATEAU_MIN ? INFINITY : -INFINITY};
    }
    wki_leave(entered);
    return plateau;
}

void wk_plateau_free(wk_plateau *plateau) {
    wki_free(plateau);
}

static bool beats_best(const wk_plateau *self, double metric) {
    bool is_min = self->options.mode == WK_PLATEAU_MIN;
    double margin = is_min ? -self->options.threshold : self->options.threshold;
    double bar = self->options.threshold_mode == WK_THRESHOLD_REL ? self->best * (1 + margin) : self->best + margin;
    return is_min ? metric < bar : metric > bar;
}

static void reduce(const wk_plateau_options *o, wk_optimizer *optimizer) {
    for (size_t g = 0; g < optimizer->group_count; g++) {
        double *v = optimizer->groups[g]->values.v;
        double lower = fmax(v[WKI_INITIAL_LR] * o->factor, o->min_lr);
        if (v[WKI_INITIAL_LR] - lower > o->eps) {
            v[WKI_LR] = lower * (v[WKI_LR] / v[WKI_INITIAL_LR]);
            v[WKI_INITIAL_LR] = lower;
        }
    }
}

wk_status wk_plateau_step(wk_plateau *plateau, wk_optimizer *optimizer, double metric) {
    if (!plateau) {
        return wk_error_set(WK_ERROR_ARGUMENT, "plateau_step(): the plateau is NULL");
    }
    if (wki_optimizer_check_idle(optimizer, "plateau_step")) {
        return wk_error();
    }
    plateau->last_epoch++;
    plateau->num_bad_epochs++;
    if (beats_best(plateau, metric)) {
        plateau->best = metric;
        plateau->num_bad_epochs = 0;
    }
    if (plateau->cooldown_counter > 0) {
        plateau->cooldown_counter--;
        plateau->num_bad_epochs = 0;
    }
    if (plateau->num_bad_epochs > plateau->options.patience) {
        reduce(&plateau->options, optimizer);
        plateau->cooldown_counter = plateau->options.cooldown;
        plateau->num_bad_epochs = 0;
    }
    return WK_OK;
}

wk_status wk_plateau_state(wk_plateau *plateau, wk_state *state, const char *prefix) {
    if (!plateau) {
        return wk_error_set(WK_ERROR_ARGUMENT, "plateau_state(): the plateau is NULL");
    }
    wk_state_require_text(state, prefix, "mode", plateau->options.mode == WK_PLATEAU_MIN ? "min" : "max",
                          "use the mode that the run began with");
    wk_state_add_double(state, prefix, "best", &plateau->best);
    wk_state_set_range(state, prefix, "best", -INFINITY, INFINITY);
    wki_state_add_count(state, prefix, "num_bad_epochs", &plateau->num_bad_epochs);
    wk_state_add_int(state, prefix, "cooldown_counter", &plateau->cooldown_counter);
    wk_state_set_range(state, prefix, "cooldown_counter", 0, INFINITY);
    wki_state_add_count(state, prefix, "last_epoch", &plateau->last_epoch);
    return wk_error();
}
