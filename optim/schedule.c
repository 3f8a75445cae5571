/* What all schedules share: checking their numbers, applying them to an optimizer, and their state. */
#include "optim/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

static void free_parts(const wk_schedule *schedule) {
    wk_schedule_free(schedule->first);
    wk_schedule_free(schedule->after);
    wki_free(schedule->milestones);
}

wk_schedule *wki_schedule_new(wk_schedule settings) {
    const wki_schedule_kind *kind = settings.kind;
    bool entered = wki_enter(kind->call, NULL);
    for (int i = 0; kind->numbers[i].name; i++) {
        const wki_range *range = &kind->numbers[i].range;
        wki_check_range(kind->numbers[i].name,
                        range->is_whole ? (double)settings.numbers[i].whole : settings.numbers[i].real, range);
    }
    wk_schedule *schedule = wk_error() ? NULL : wki_alloc(sizeof *schedule);
    if (schedule) {
        *schedule = settings;
    } else {
        free_parts(&settings);
    }
    wki_leave(entered);
    return schedule;
}

void wk_schedule_free(wk_schedule *schedule) {
    if (schedule) {
        free_parts(schedule);
        wki_free(schedule);
    }
}

/* NaNs on failure. */
static wki_schedule_point point_at(const wk_schedule *schedule, int64_t step, const char *call) {
    const wki_schedule_point none = {NAN, NAN};
    if (!schedule) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the schedule is NULL", call);
    } else if (step < 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the step, %" PRId64 ", is negative", call, step);
    }
    wki_schedule_point point = !schedule || wk_error() ? none : schedule->kind->at(schedule, step);
    if (!isfinite(point.factor) || point.factor < 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the factor at step %" PRId64 " must be finite and not negative, not %g",
                     call, step, point.factor);
    }
    return wk_error() ? none : point;
}

double wk_schedule_factor(const wk_schedule *schedule, int64_t step) {
    return point_at(schedule, step, "schedule_factor").factor;
}

static wki_hyperparameters values_at(const wki_group *group, wki_schedule_point point) {
    wki_hyperparameters values = group->values;
    values.v[WKI_LR] = values.v[WKI_INITIAL_LR] * point.factor;
    if (!isnan(point.momentum)) {
        int position = wki_find_hyperparameter(group->rule, "beta1");
        position = position >= 0 ? position : wki_find_hyperparameter(group->rule, "momentum");
        if (position >= 0) {
            values.v[position] = point.momentum;
        } else {
            wki_fail(WK_ERROR_ARGUMENT, "%s has no momentum or beta1 to cycle. Turn cycle_momentum off.",
                     group->rule->name);
        }
    }
    return values;
}

wk_status wk_schedule_apply(const wk_schedule *schedule, wk_optimizer *optimizer, int64_t step) {
    wki_optimizer_check_idle(optimizer, "schedule_apply");
    wki_schedule_point point = point_at(schedule, step, "schedule_apply");
    bool entered = wki_enter("schedule_apply", WKI_CALLER);
    for (size_t g = 0; !wk_error() && g < optimizer->group_count; g++) {
        wki_hyperparameters values = values_at(optimizer->groups[g], point);
        wki_check_hyperparameters(optimizer->groups[g]->rule, &values);
    }
    for (size_t g = 0; !wk_error() && g < optimizer->group_count; g++) {
        optimizer->groups[g]->values = values_at(optimizer->groups[g], point);
    }
    wki_leave(entered);
    return wk_error();
}

/* "cosine/steps". A schedule inside another has its position too, as in "1.cosine/steps". */
static wki_text entry_name(const wk_schedule *schedule, int position, const char *name) {
    wki_text result;
    int length = position > 0 ? snprintf(result.text, sizeof result.text, "%d.", position) : 0;
    snprintf(result.text + length, sizeof result.text - (size_t)length, "%s/%s", schedule->kind->name, name);
    return result;
}

/* Returns the next position. */
static int add_state(wk_schedule *schedule, int position, wk_state *state, const char *prefix) {
    if (!schedule) {
        return position;
    }
    for (int i = 0; schedule->kind->numbers[i].name; i++) {
        const wki_range *range = &schedule->kind->numbers[i].range;
        wki_text name = entry_name(schedule, position, schedule->kind->numbers[i].name);
        if (range->is_whole) {
            wk_state_add_int(state, prefix, name.text, &schedule->numbers[i].whole);
        } else {
            wk_state_add_double(state, prefix, name.text, &schedule->numbers[i].real);
        }
        wk_state_set_range(state, prefix, name.text, range->low, range->high);
    }
    for (size_t i = 0; i < schedule->milestone_count; i++) {
        char milestone[32];
        snprintf(milestone, sizeof milestone, "milestones/%zu", i);
        wki_text name = entry_name(schedule, position, milestone);
        wk_state_add_int(state, prefix, name.text, &schedule->milestones[i]);
        wk_state_set_range(state, prefix, name.text, 0, INFINITY);
    }
    return add_state(schedule->after, add_state(schedule->first, position + 1, state, prefix), state, prefix);
}

wk_status wk_schedule_state(wk_schedule *schedule, wk_state *state, const char *prefix) {
    if (!schedule || !state) {
        return wk_error_set(WK_ERROR_ARGUMENT, "schedule_state(): the %s is NULL", schedule ? "state" : "schedule");
    }
    add_state(schedule, 0, state, prefix);
    return wk_error();
}
