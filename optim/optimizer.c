/* What all optimizers share, apart from the step: groups, hyperparameters and state. */
#include "optim/optimizer.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <wick/autograd.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "optim/parameters.h"

/* Every range starts at 0. */
static const struct {
    double high;
    const char *text;
} ranges[] = {
    [WKI_NOT_NEGATIVE] = {DBL_MAX, "be finite and not negative"},
    [WKI_UP_TO_ONE] = {1, "lie in [0, 1]"},
    [WKI_BELOW_ONE] = {1 - DBL_EPSILON / 2, "lie in [0, 1)"},
};

wk_status wki_optimizer_check(const wk_optimizer *optimizer, const char *call) {
    return optimizer ? wk_error() : wk_error_set(WK_ERROR_ARGUMENT, "%s(): the optimizer is NULL", call);
}

wk_status wki_check_hyperparameters(const wki_rule *rule, const wki_hyperparameters *values) {
    for (int i = 0; rule->hyperparameters[i].name; i++) {
        const wki_hyperparameter *field = &rule->hyperparameters[i];
        if (!(values->v[i] >= 0 && values->v[i] <= ranges[field->range].high)) {
            return wki_fail(WK_ERROR_ARGUMENT, "%s must %s, not %g", field->name, ranges[field->range].text,
                            values->v[i]);
        }
    }
    return rule->check ? rule->check(values) : wk_error();
}

/* Puts the distinct parameters behind those that the optimizer has, without counting them yet. Returns their number. */
static size_t stage_parameters(wk_optimizer *self, wk_tensors parameters) {
    size_t count = 0;
    wk_tensor **distinct = wki_distinct_parameters(parameters, &count);
    size_t total = self->count + count;
    if (!distinct || count == 0 || wki_reserve(&self->parameters, &self->parameter_capacity, total, sizeof *distinct) ||
        wki_reserve(&self->grads, &self->grad_capacity, total, sizeof *self->grads) ||
        wki_reserve(&self->slots, &self->slot_capacity, total, sizeof *self->slots) ||
        wki_reserve(&self->jobs, &self->job_capacity, total, sizeof *self->jobs)) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (!wk_is_leaf(distinct[i])) {
            wki_fail(WK_ERROR_AUTOGRAD, "parameter %zu is not a leaf, so backward would never give it a gradient",
                     self->count + i);
        }
        self->parameters[self->count + i] = distinct[i];
    }
    wk_tensors all = {self->parameters, total};
    size_t distinct_total = 0;
    if (wki_distinct_parameters(all, &distinct_total) && distinct_total < total) {
        wki_fail(WK_ERROR_ARGUMENT, "%zu of the parameters are in another group already", total - distinct_total);
    }
    wki_check_writable_together(all);
    return count;
}

wk_status wki_optimizer_add_group(wk_optimizer *optimizer, wk_tensors parameters, const wki_hyperparameters *values) {
    values = values ? values : &optimizer->defaults;
    wki_check_hyperparameters(optimizer->rule, values);
    wk_scope scope = wk_scope_begin();
    size_t count = stage_parameters(optimizer, parameters);
    wk_scope_end(scope, NULL);
    if (wk_error() ||
        wki_reserve(&optimizer->groups, &optimizer->group_capacity, optimizer->group_count + 1, sizeof(wki_group *))) {
        return wk_error();
    }
    wki_group *group = wki_alloc(sizeof *group);
    if (!group) {
        return wk_error();
    }
    *group = (wki_group){.values = *values, .first = optimizer->count, .end = optimizer->count + count};
    for (size_t i = group->first; i < group->end; i++) {
        wki_array array = wki_array_of(wki_ref(optimizer->parameters[i]));
        optimizer->slots[i] = (wki_slot){.checked = wki_placement_of(&array)};
    }
    optimizer->groups[optimizer->group_count++] = group;
    optimizer->count = group->end;
    return WK_OK;
}

wk_optimizer *wki_optimizer_new(const wki_rule *rule, wk_tensors parameters, const wki_hyperparameters *values) {
    if (parameters.n == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "the list of parameters is empty");
    }
    wk_optimizer *optimizer = wk_error() ? NULL : wki_alloc(sizeof *optimizer);
    if (!optimizer) {
        return NULL;
    }
    *optimizer = (wk_optimizer){.rule = rule, .defaults = *values};
    if (wki_optimizer_add_group(optimizer, parameters, NULL)) {
        wk_optimizer_free(optimizer);
        return NULL;
    }
    return optimizer;
}

void wk_optimizer_free(wk_optimizer *optimizer) {
    if (!optimizer) {
        return;
    }
    for (size_t i = 0; i < optimizer->count; i++) {
        wki_unref(optimizer->parameters[i]);
        wki_unref(optimizer->slots[i].step);
        for (int k = 0; k < WKI_MAX_STATE_TENSORS; k++) {
            wki_unref(optimizer->slots[i].state[k]);
        }
    }
    for (size_t g = 0; g < optimizer->group_count; g++) {
        wki_free(optimizer->groups[g]);
    }
    wki_free(optimizer->groups);
    wki_free(optimizer->parameters);
    wki_free(optimizer->grads);
    wki_free(optimizer->slots);
    wki_free(optimizer->jobs);
    wki_free(optimizer);
}

size_t wk_optimizer_group_count(const wk_optimizer *optimizer) {
    wki_optimizer_check(optimizer, "optimizer_group_count");
    return optimizer ? optimizer->group_count : 0;
}

wk_tensors wk_optimizer_parameters(const wk_optimizer *optimizer) {
    if (wki_optimizer_check(optimizer, "optimizer_parameters")) {
        return WK_NO_TENSORS;
    }
    return wki_share_list((wk_tensors){optimizer->parameters, optimizer->count});
}

void wk_optimizer_zero_grad(wk_optimizer *optimizer) {
    wki_optimizer_check(optimizer, "optimizer_zero_grad");
    for (size_t i = 0; optimizer && i < optimizer->count; i++) {
        wk_set_grad(optimizer->parameters[i], NULL);
    }
}

/* The hyperparameter's position, or -1 with an error raised. */
static int find_hyperparameter(const wk_optimizer *optimizer, size_t group, const char *name, const char *call) {
    if (wki_optimizer_check(optimizer, call)) {
        return -1;
    }
    if (group >= optimizer->group_count) {
        wk_error_set(WK_ERROR_INDEX, "%s(): there is no group %zu, only 0 to %zu", call, group,
                     optimizer->group_count - 1);
        return -1;
    }
    for (int i = 0; name && optimizer->rule->hyperparameters[i].name; i++) {
        if (strcmp(optimizer->rule->hyperparameters[i].name, name) == 0) {
            return i;
        }
    }
    wk_error_set(WK_ERROR_NOT_FOUND, "%s(): %s has no hyperparameter '%s'", call, optimizer->rule->name,
                 name ? name : "");
    return -1;
}

double wk_optimizer_get(const wk_optimizer *optimizer, size_t group, const char *name) {
    int position = find_hyperparameter(optimizer, group, name, "optimizer_get");
    return position < 0 ? NAN : optimizer->groups[group]->values.v[position];
}

wk_status wk_optimizer_set(wk_optimizer *optimizer, size_t group, const char *name, double value) {
    int position = find_hyperparameter(optimizer, group, name, "optimizer_set");
    if (position < 0) {
        return wk_error();
    }
    wki_hyperparameters values = optimizer->groups[group]->values;
    values.v[position] = value;
    if (position == WKI_LR) {
        values.v[WKI_INITIAL_LR] = value;
    }
    bool entered = wki_enter("optimizer_set", WKI_CALLER);
    if (!wki_check_hyperparameters(optimizer->rule, &values)) {
        optimizer->groups[group]->values = values;
    }
    wki_leave(entered);
    return wk_error();
}

wk_status wki_optimizer_make_state(wk_optimizer *optimizer, size_t index, int state_count) {
    wki_slot *slot = &optimizer->slots[index];
    wk_tensor *parameter = optimizer->parameters[index];
    wk_scope scope = wk_scope_begin();
    if (!slot->step) {
        slot->step = wki_ref(wk_zeros(WK_NO_DIMS, WK_I64, wk_device_of(parameter)));
    } else if (state_count > 0 && !slot->state[0]) {
        /* Momentum was turned on midway, and a kernel fills a new buffer at step 0. */
        wk_zero_(slot->step);
    }
    for (int k = 0; k < state_count; k++) {
        if (!slot->state[k]) {
            slot->state[k] = wki_ref(wk_zeros_like(parameter));
        }
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

/* "section/index/name". */
static wki_text entry_name(const char *section, size_t index, const char *name) {
    wki_text result;
    snprintf(result.text, sizeof result.text, "%s/%zu/%s", section, index, name);
    return result;
}

static void add_parameter_state(wk_optimizer *optimizer, size_t index, wk_state *state, const char *prefix) {
    wki_slot *slot = &optimizer->slots[index];
    slot->is_private = false;
    wki_text step = entry_name("state", index, "step");
    wk_state_add_tensor(state, prefix, step.text, slot->step);
    wk_state_set_range(state, prefix, step.text, 0, 0x1p62 /* far from overflowing */);
    for (int k = 0; k < WKI_MAX_STATE_TENSORS && slot->state[k]; k++) {
        wk_state_add_tensor(state, prefix, entry_name("state", index, optimizer->rule->state_names[k]).text,
                            slot->state[k]);
    }
}

static void add_group_state(wk_optimizer *optimizer, size_t index, wk_state *state, const char *prefix) {
    wki_group *group = optimizer->groups[index];
    wk_state_require_int(state, prefix, entry_name("param_groups", index, "param_count").text,
                         (int64_t)(group->end - group->first), "make the groups that the run began with");
    for (int i = 0; optimizer->rule->hyperparameters[i].name; i++) {
        const wki_hyperparameter *field = &optimizer->rule->hyperparameters[i];
        wki_text name = entry_name("param_groups", index, field->state_name ? field->state_name : field->name);
        wk_state_add_double(state, prefix, name.text, &group->values.v[i]);
        wk_state_set_range(state, prefix, name.text, 0, ranges[field->range].high);
    }
    /* A load writes into live tensors, so every parameter needs its state now. */
    int state_count = optimizer->rule->state_count(&group->values);
    for (size_t i = group->first; i < group->end && !wk_error(); i++) {
        wki_optimizer_make_state(optimizer, i, state_count);
        add_parameter_state(optimizer, i, state, prefix);
    }
}

wk_status wk_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix) {
    if (wki_optimizer_check(optimizer, "optimizer_state")) {
        return wk_error();
    }
    bool entered = wki_enter("optimizer_state", WKI_CALLER);
    wk_state_require_text(state, prefix, "type", optimizer->rule->name, "use the optimizer that the run began with");
    for (size_t g = 0; g < optimizer->group_count; g++) {
        add_group_state(optimizer, g, state, prefix);
    }
    wki_leave(entered);
    return wk_error();
}
