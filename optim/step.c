/* An optimizer's step: check everything, and only then run one kernel a group and bump the versions. */
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

wki_placement wki_placement_of(const wki_array *array) {
    const uint64_t prime = 0x100000001B3U; /* FNV's */
    uint64_t hash = (uint64_t)array->dtype + 1;
    for (int d = 0; d < array->rank; d++) {
        hash = (hash * prime + (uint64_t)array->sizes[d]) * prime + (uint64_t)array->strides[d];
    }
    return (wki_placement){array->data, hash};
}

/* Rules overlap out again, now that a parameter has moved. */
static wk_status check_placements(wk_optimizer *self) {
    if (!wki_check_writable_together((wk_tensors){self->parameters, self->count})) {
        for (size_t i = 0; i < self->count; i++) {
            wki_array array = wki_array_of(self->parameters[i]);
            self->slots[i].checked = wki_placement_of(&array);
            self->slots[i].is_private = false;
        }
    }
    return wk_error();
}

static bool fits(const wki_array *array, const wki_array *parameter) {
    return array->dtype == parameter->dtype && wki_arrays_have_one_shape(array, parameter);
}

static wk_status refuse_misfit(const wk_optimizer *self, size_t index, const char *name, const wk_tensor *misfit) {
    const wk_tensor *parameter = self->parameters[index];
    return wki_fail(WK_ERROR_SHAPE, "parameter %zu is %s %s, but its %s is %s %s. Was one changed in place?", index,
                    wk_dtype_name(wk_dtype_of(parameter)), wki_ints_text(wk_shape(parameter)).text, name,
                    wk_dtype_name(wk_dtype_of(misfit)), wki_ints_text(wk_shape(misfit)).text);
}

static bool has_state(const wki_slot *slot, int state_count) {
    return slot->step && (state_count == 0 || slot->state[state_count - 1]);
}

/* Makes the state if need be, holds it against the parameter, and notes where it lies. */
static wk_status check_state(wk_optimizer *self, size_t index, int state_count, const wki_array *parameter) {
    wki_slot *slot = &self->slots[index];
    slot->is_private = false;
    if (!has_state(slot, state_count) && wki_optimizer_make_state(self, index, state_count)) {
        return wk_error();
    }
    wki_array step = wki_array_of(slot->step);
    if (step.rank != 0 || step.dtype != WK_I64) {
        return refuse_misfit(self, index, "step count", slot->step);
    }
    slot->step_data = step.data;
    bool is_private = wki_is_sole_owner(slot->step);
    for (int k = 0; k < WKI_MAX_STATE_TENSORS && slot->state[k]; k++) {
        slot->state_arrays[k] = wki_array_of(slot->state[k]);
        if (!fits(&slot->state_arrays[k], parameter)) {
            return refuse_misfit(self, index, self->rule->state_names[k], slot->state[k]);
        }
        is_private = is_private && wki_is_sole_owner(slot->state[k]);
    }
    slot->is_private = is_private;
    return WK_OK;
}

static wk_status make_job(wk_optimizer *self, size_t index, int state_count, wki_step_job *job) {
    wki_slot *slot = &self->slots[index];
    job->parameter = wki_array_of(self->parameters[index]);
    job->grad = wki_array_of(self->grads[index]);
    wki_placement placement = wki_placement_of(&job->parameter);
    bool moved = placement.data != slot->checked.data || placement.geometry != slot->checked.geometry;
    if (moved && check_placements(self)) {
        return wk_error();
    }
    if (!fits(&job->grad, &job->parameter)) {
        return refuse_misfit(self, index, "gradient", self->grads[index]);
    }
    bool state_is_known = slot->is_private && has_state(slot, state_count);
    if (!state_is_known && check_state(self, index, state_count, &job->parameter)) {
        return wk_error();
    }
    for (int k = 0; k < WKI_MAX_STATE_TENSORS; k++) {
        job->state[k] = k < state_count ? slot->state_arrays[k] : (wki_array){0};
    }
    job->step = slot->step_data;
    return WK_OK;
}

/* In a short loop of its own, the cache misses of many parameters overlap. */
static wk_status find_grads(wk_optimizer *self) {
    for (size_t i = 0; i < self->count; i++) {
        self->grads[i] = wki_grad_of(self->parameters[i]);
        if (wki_grad_is_incomplete(self->parameters[i])) {
            return wki_fail(WK_ERROR_AUTOGRAD,
                            "the gradient of parameter %zu is incomplete, because a backward pass failed midway. "
                            "Clear the gradients, and run it again.",
                            i);
        }
    }
    return WK_OK;
}

static wk_status prepare_group(wk_optimizer *self, wki_group *group) {
    /* A load checks each value, but not that they go together. */
    wk_status status = wki_check_hyperparameters(self->rule, &group->values);
    int state_count = self->rule->state_count(&group->values);
    group->job_count = 0;
    for (size_t i = group->first; i < group->end && !status; i++) {
        if (self->grads[i]) {
            status = make_job(self, i, state_count, &self->jobs[group->first + group->job_count++]);
        }
    }
    return status;
}

/* The versions move first, while the tensors' handles are still in the cache. */
static wk_status update_group(wk_optimizer *self, const wki_group *group) {
    const wki_backend *backend = wki_backend_for(wk_device_of(self->parameters[group->first]));
    if (!backend) {
        return wk_error();
    }
    int state_count = self->rule->state_count(&group->values);
    for (size_t i = group->first; i < group->end; i++) {
        if (!self->grads[i]) {
            continue;
        }
        wki_bump_version(self->parameters[i]);
        if (!self->slots[i].is_private) {
            wki_bump_version(self->slots[i].step);
            for (int k = 0; k < state_count; k++) {
                wki_bump_version(self->slots[i].state[k]);
            }
        }
    }
    return self->rule->update(backend, &group->values, &self->jobs[group->first], group->job_count);
}

wk_status wk_optimizer_step(wk_optimizer *optimizer) {
    wk_status status = wki_optimizer_check(optimizer, "optimizer_step");
    bool entered = wki_enter("optimizer_step", WKI_CALLER);
    status = status ? status : find_grads(optimizer);
    for (size_t g = 0; !status && g < optimizer->group_count; g++) {
        status = prepare_group(optimizer, optimizer->groups[g]);
    }
    for (size_t g = 0; !status && g < optimizer->group_count; g++) {
        if (optimizer->groups[g]->job_count > 0) {
            status = update_group(optimizer, optimizer->groups[g]);
        }
    }
    wki_leave(entered);
    return status;
}
