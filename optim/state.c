/* An optimizer's state: making it, keeping it beside the parameters, and listing it under PyTorch's names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wick/views.h>

#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/state/list.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

unsigned wki_needed_state(const wki_group *group) {
    if (group->rule->needed_state) {
        return group->rule->needed_state(group->values.v);
    }
    unsigned all = 0;
    for (int k = 0; k < WKI_MAX_STATE && group->rule->state_names[k]; k++) {
        all |= 1U << k;
    }
    return all;
}

/* A count is an int64 of rank 0 on the parameter's device. */
static void ready_count(wk_tensor **count, wk_tensor *parameter) {
    if (*count) {
        wki_follow(*count, parameter, WK_I64);
    } else {
        *count = wki_ref(wk_zeros(WK_NO_DIMS, WK_I64, wk_device_of(parameter)));
    }
}

wk_status wki_ready_state(wk_optimizer *optimizer, const wki_group *group, size_t index, unsigned needed) {
    const wki_rule *rule = group->rule;
    wki_slot *slot = &optimizer->slots[index];
    wk_tensor *parameter = optimizer->parameters[index];
    slot->is_private = false;
    if (wki_check_shard(optimizer, index)) {
        return wk_error();
    }
    wk_scope scope = wk_scope_begin();
    if (slot->step && rule->fills_at_step_1 && needed && !slot->state[0]) {
        wk_zero_(slot->step);
    }
    if (!rule->has_no_step) {
        ready_count(&slot->step, parameter);
    }
    for (int k = 0; k < WKI_MAX_STATE; k++) {
        if (slot->state[k]) {
            wki_follow(slot->state[k], parameter, wk_dtype_of(parameter));
        } else if (needed >> k & 1) {
            double value = rule->initial_state ? group->values.v[rule->initial_state] : 0;
            slot->state[k] = wki_ref(wk_full_like(wki_own_view(wki_partial_shard(optimizer, index), parameter), value));
        }
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

wk_tensor *wki_skipped_steps(wk_optimizer *optimizer) {
    wk_scope scope = wk_scope_begin();
    ready_count(&optimizer->skipped, optimizer->parameters[0]);
    wk_scope_end(scope, NULL);
    wk_tensor *skipped = optimizer->skipped;
    if (skipped && wk_dim(skipped) != 0) {
        wki_fail(WK_ERROR_SHAPE, "the count of skipped steps has shape %s. Was it changed in place?",
                 wki_ints_text(wk_shape(skipped)).text);
    }
    return wk_error() ? NULL : skipped;
}

wk_tensor *wk_optimizer_skipped_steps(wk_optimizer *optimizer) {
    if (wki_optimizer_check(optimizer, "optimizer_skipped_steps")) {
        return NULL;
    }
    bool entered = wki_enter("optimizer_skipped_steps", WKI_CALLER);
    wk_tensor *count = wk_clone(wki_skipped_steps(optimizer));
    wki_leave(entered);
    return count;
}

/* "section/index/name". */
static wki_text entry_name(const char *section, size_t index, const char *name) {
    wki_text result;
    snprintf(result.text, sizeof result.text, "%s/%zu/%s", section, index, name);
    return result;
}

static void add_count(wk_state *state, const char *prefix, const char *name, wk_tensor *count) {
    wk_state_add_tensor(state, prefix, name, count);
    wk_state_set_range(state, prefix, name, 0, WKI_MAX_COUNT);
}

/* `whole` is a copy of all ranks' parts, or NULL. */
static void add_tensor(const wk_optimizer *optimizer, size_t index, int k, wk_tensor *whole, wk_state *state,
                       const char *prefix, const char *name) {
    const wki_shard *shard = optimizer->shards ? &optimizer->shards[index] : NULL;
    wk_tensor *own = optimizer->slots[index].state[k];
    if (whole) {
        wki_state_add_copy(state, prefix, name, whole, "load a sharded optimizer through wk_optimizer_state");
    } else if (shard && shard->dim >= 0) {
        wk_ints start = {.n = shard->shape.n};
        start.v[shard->dim] = shard->own_begin;
        wki_state_add_part(state, prefix, name, own, shard->shape, start,
                           "have all ranks call wk_optimizer_consolidated_state, and use rank 0's");
    } else {
        wk_state_add_tensor(state, prefix, name, own);
    }
}

static void add_group_state(wk_optimizer *optimizer, size_t index, wk_tensor *const *wholes, wk_state *state,
                            const char *prefix) {
    wki_group *group = optimizer->groups[index];
    const wki_rule *rule = group->rule;
    const char *advice = "make the groups that the run began with";
    wk_state_require_int(state, prefix, entry_name("param_groups", index, "param_count").text,
                         (int64_t)(group->end - group->first), advice);
    if (optimizer->part_count > 1) {
        wk_state_require_text(state, prefix, entry_name("param_groups", index, "type").text, rule->name, advice);
    }
    for (int i = 0; rule->hyperparameters[i].name; i++) {
        const wki_hyperparameter *field = &rule->hyperparameters[i];
        wki_text name = entry_name("param_groups", index, field->state_name ? field->state_name : field->name);
        wk_state_add_double(state, prefix, name.text, &group->values.v[i]);
        wk_state_set_range(state, prefix, name.text, field->range.low, field->range.high);
        if (field->is_optional) {
            wk_state_set_optional(state, prefix, name.text);
        }
    }
    /* A load writes into live tensors, so every parameter needs its state now. */
    for (size_t i = group->first; i < group->end && !wki_ready_state(optimizer, group, i, wki_needed_state(group));
         i++) {
        const wki_slot *slot = &optimizer->slots[i];
        if (slot->step) {
            add_count(state, prefix, entry_name("state", i, "step").text, slot->step);
        }
        for (int k = 0; k < WKI_MAX_STATE; k++) {
            if (slot->state[k]) {
                add_tensor(optimizer, i, k, wholes ? wholes[i * WKI_MAX_STATE + (size_t)k] : NULL, state, prefix,
                           entry_name("state", i, rule->state_names[k]).text);
            }
        }
    }
}

/* A checkpoint can hold state that this optimizer's hyperparameters do not call for until they are loaded too, such as
 * the momentum that a one-cycle schedule turned on. */
static void add_state_on_demand(wk_state *state, const char *prefix, const char *name, void *user) {
    static const char section[] = "state/";
    wk_optimizer *optimizer = user;
    if (strncmp(name, section, strlen(section)) != 0) {
        return;
    }
    size_t index = strtoull(name + strlen(section), NULL, 10);
    for (size_t g = 0; g < optimizer->group_count; g++) {
        const wki_group *group = optimizer->groups[g];
        const char *const *names = group->rule->state_names;
        for (int k = 0; index >= group->first && index < group->end && k < WKI_MAX_STATE && names[k]; k++) {
            if (strcmp(name, entry_name("state", index, names[k]).text) == 0 &&
                !wki_ready_state(optimizer, group, index, 1U << k)) {
                add_tensor(optimizer, index, k, NULL, state, prefix, name);
            }
        }
    }
}

wk_status wki_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix, wk_tensor *const *wholes) {
    wk_state_require_text(state, prefix, "type",
                          optimizer->part_count > 1 ? "combined" : optimizer->parts[0].rule->name,
                          "use the optimizer that the run began with");
    for (size_t g = 0; g < optimizer->group_count; g++) {
        add_group_state(optimizer, g, wholes, state, prefix);
    }
    add_count(state, prefix, "skipped_steps", wki_skipped_steps(optimizer));
    wk_state_set_optional(state, prefix, "skipped_steps");
    return wk_state_on_unexpected(state, prefix, add_state_on_demand, optimizer);
}

wk_status wk_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix) {
    if (wki_optimizer_check_idle(optimizer, "optimizer_state")) {
        return wk_error();
    }
    bool entered = wki_enter("optimizer_state", WKI_CALLER);
    wki_optimizer_state(optimizer, state, prefix, NULL);
    wki_leave(entered);
    return wk_error();
}
