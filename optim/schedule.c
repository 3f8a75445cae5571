/* Learning-rate schedules: pure functions from the step to a factor. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <wick/schedule.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "optim/optimizer.h"

typedef struct {
    const char *name;
    double (*at)(const wk_schedule *self, int64_t step);
    const char *factor_name; /* what `factor` is called, or NULL if the kind has none */
    int64_t min_steps;       /* the least that `steps` may be, or -1 if the kind has none */
} schedule_kind;

struct wk_schedule {
    const schedule_kind *kind;
    int64_t steps;
    double factor;
    wk_schedule *after;
    wk_schedule_fn function;
    void *user;
};

static double constant_at(const wk_schedule *self, int64_t step) {
    (void)step;
    return self->factor;
}

static double cosine_at(const wk_schedule *self, int64_t step) {
    if (step >= self->steps) {
        return self->factor;
    }
    return self->factor + (1 - self->factor) * (1 + cos(M_PI * (double)step / (double)self->steps)) / 2;
}

static double warmup_at(const wk_schedule *self, int64_t step) {
    int64_t since = step > self->steps ? step - self->steps : 0;
    double target = self->after ? self->after->kind->at(self->after, since) : 1;
    return step >= self->steps ? target : self->factor + (target - self->factor) * (double)step / (double)self->steps;
}

static double lambda_at(const wk_schedule *self, int64_t step) {
    return self->function(step, self->user);
}

static const schedule_kind constant = {"constant", constant_at, "factor", -1};
static const schedule_kind cosine = {"cosine", cosine_at, "final_factor", 1};
static const schedule_kind warmup = {"warmup", warmup_at, "start_factor", 0};
static const schedule_kind lambda = {"lambda", lambda_at, NULL, -1};

static wk_schedule *make(wk_schedule settings) {
    const schedule_kind *kind = settings.kind;
    if (settings.steps < kind->min_steps) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s_schedule_new(): steps must be at least %" PRId64 ", not %" PRId64,
                     kind->name, kind->min_steps, settings.steps);
    } else if (!isfinite(settings.factor) || settings.factor < 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s_schedule_new(): %s must be finite and not negative, not %g", kind->name,
                     kind->factor_name, settings.factor);
    }
    wk_schedule *schedule = wk_error() ? NULL : wki_alloc(sizeof *schedule);
    if (schedule) {
        *schedule = settings;
    } else {
        wk_schedule_free(settings.after);
    }
    return schedule;
}

wk_schedule *wk_constant_schedule_new(double factor) {
    return make((wk_schedule){.kind = &constant, .factor = factor});
}

wk_schedule *wk_cosine_schedule_new(int64_t steps, double final_factor) {
    return make((wk_schedule){.kind = &cosine, .steps = steps, .factor = final_factor});
}

wk_schedule *wk_warmup_schedule_new(int64_t steps, double start_factor, wk_schedule *after) {
    return make((wk_schedule){.kind = &warmup, .steps = steps, .factor = start_factor, .after = after});
}

wk_schedule *wk_lambda_schedule_new(wk_schedule_fn factor, void *user) {
    if (!factor) {
        wk_error_set(WK_ERROR_ARGUMENT, "lambda_schedule_new(): the function is NULL");
    }
    return make((wk_schedule){.kind = &lambda, .function = factor, .user = user});
}

void wk_schedule_free(wk_schedule *schedule) {
    if (schedule) {
        wk_schedule_free(schedule->after);
        wki_free(schedule);
    }
}

static double factor_at(const wk_schedule *schedule, int64_t step, const char *call) {
    if (!schedule) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the schedule is NULL", call);
    } else if (step < 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the step, %" PRId64 ", is negative", call, step);
    }
    double factor = !schedule || wk_error() ? NAN : schedule->kind->at(schedule, step);
    if (!isfinite(factor) || factor < 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the factor at step %" PRId64 " must be finite and not negative, not %g",
                     call, step, factor);
    }
    return wk_error() ? NAN : factor;
}

double wk_schedule_factor(const wk_schedule *schedule, int64_t step) {
    return factor_at(schedule, step, "schedule_factor");
}

wk_status wk_schedule_apply(const wk_schedule *schedule, wk_optimizer *optimizer, int64_t step) {
    wki_optimizer_check(optimizer, "schedule_apply");
    double factor = factor_at(schedule, step, "schedule_apply");
    for (size_t g = 0; !wk_error() && g < optimizer->group_count; g++) {
        double *values = optimizer->groups[g]->values.v;
        values[WKI_LR] = values[WKI_INITIAL_LR] * factor;
    }
    return wk_error();
}

/* "cosine/steps". A schedule that follows another has its position too, as in "1.cosine/steps". */
static wki_text entry_name(const wk_schedule *schedule, int position, const char *name) {
    wki_text result;
    int length = position > 0 ? snprintf(result.text, sizeof result.text, "%d.", position) : 0;
    snprintf(result.text + length, sizeof result.text - (size_t)length, "%s/%s", schedule->kind->name, name);
    return result;
}

wk_status wk_schedule_state(wk_schedule *schedule, wk_state *state, const char *prefix) {
    if (!schedule || !state) {
        return wk_error_set(WK_ERROR_ARGUMENT, "schedule_state(): the %s is NULL", schedule ? "state" : "schedule");
    }
    for (int position = 0; schedule; schedule = schedule->after, position++) {
        const schedule_kind *kind = schedule->kind;
        if (kind->min_steps >= 0) {
            wki_text name = entry_name(schedule, position, "steps");
            wk_state_add_int(state, prefix, name.text, &schedule->steps);
            wk_state_set_range(state, prefix, name.text, (double)kind->min_steps, INFINITY);
        }
        if (kind->factor_name) {
            wki_text name = entry_name(schedule, position, kind->factor_name);
            wk_state_add_double(state, prefix, name.text, &schedule->factor);
            wk_state_set_range(state, prefix, name.text, 0, DBL_MAX);
        }
    }
    return wk_error();
}
