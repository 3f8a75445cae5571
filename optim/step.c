/* An optimizer's step: check everything, measure the gradients if it is to clip, and only then write. */
#include <wick/autograd.h>
#include <wick/precision.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/tensor.h"
#include "optim/clip.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

/* The step under way, with an entry in each list for each parameter that has a gradient.
 *
 * The lists last from step to step, and what the kernels read of them is written only where it has changed. So it stays
 * in the caches of the other cores, from which a write would have to fetch it back. */
typedef struct {
    wk_optimizer *optimizer;
    wk_device device;
    size_t count;
    size_t repeated; /* how many of the first entries are for the same parameters as in the last step */
    wki_step_job *jobs;
    wki_array *grads;
    int64_t *lengths; /* the one size of a flat job */
    size_t *indices;
    const wk_tensor **grad_tensors;
} plan;

#define UPDATE(place, value) \
    do { \
        if ((place) != (value)) { \
            (place) = (value); \
        } \
    } while (0)

/* Makes *to the array that lies as `model` does, at `data`. */
static void update_array(wki_array *to, const wki_array *model, void *data) {
    if (to->sizes != model->sizes || to->strides != model->strides || to->rank != model->rank ||
        to->dtype != model->dtype) {
        *to = *model;
    }
    UPDATE(to->data, data);
}

/* Rules overlap out again, now that a parameter has moved. */
static wk_status check_placements(wk_optimizer *self) {
    if (!wki_check_writable_together((wk_tensors){self->parameters, self->count})) {
        for (size_t i = 0; i < self->count; i++) {
            self->slots[i].checked_moves = self->parameters[i]->moves;
            self->slots[i].is_private = false;
        }
    }
    return wk_error();
}

static wk_status refuse_misfit(const wk_optimizer *self, size_t index, const char *name, const wk_tensor *misfit) {
    const wk_tensor *parameter = self->parameters[index];
    return wki_fail(WK_ERROR_SHAPE, "parameter %zu is %s %s, but its %s is %s %s. Was one changed in place?", index,
                    wk_dtype_name(wk_dtype_of(parameter)), wki_ints_text(wk_shape(parameter)).text, name,
                    wk_dtype_name(wk_dtype_of(misfit)), wki_ints_text(wk_shape(misfit)).text);
}

/* For arrays of one shape. */
static bool lie_alike(const wki_array *a, const wki_array *b) {
    bool alike = true;
    for (int d = 0; d < a->rank; d++) {
        alike = alike && (a->strides[d] == b->strides[d] || a->sizes[d] == 1);
    }
    return alike;
}

/* The number of elements of an array that does not overlap itself, if they fill their span, and otherwise 0. */
static int64_t flat_length(const wki_array *array) {
    uint64_t length = 1;
    uint64_t span = 1;
    for (int d = 0; d < array->rank; d++) {
        length *= (uint64_t)array->sizes[d];
        span += (uint64_t)(array->sizes[d] - 1) * (uint64_t)array->strides[d];
    }
    return length == span ? (int64_t)length : 0;
}

/* Makes or moves the state if need be, holds it against the parameter, and notes where it lies. */
static wk_status check_state(wk_optimizer *self, const wki_group *group, size_t index, unsigned needed) {
    wki_slot *slot = &self->slots[index];
    if (wki_check_rank(group->rule, self->parameters[index], index) || wki_ready_state(self, group, index, needed)) {
        return wk_error();
    }
    if (slot->step && wk_dim(slot->step) != 0) {
        return refuse_misfit(self, index, "step count", slot->step);
    }
    slot->step_data = wki_array_of(slot->step).data;
    wki_array parameter = wki_own_array(wki_partial_shard(self, index), wki_array_of(self->parameters[index]));
    bool is_private = !slot->step || wki_is_sole_owner(slot->step);
    slot->is_flat = flat_length(&parameter) > 0;
    for (int k = 0, used = 0; k < WKI_MAX_STATE; k++) {
        if (needed >> k & 1) {
            wki_array state = wki_array_of(slot->state[k]);
            if (!wki_arrays_have_one_shape(&state, &parameter)) {
                return refuse_misfit(self, index, group->rule->state_names[k], slot->state[k]);
            }
            slot->state_data[used++] = state.data;
            slot->is_flat = slot->is_flat && lie_alike(&state, &parameter);
            is_private = is_private && wki_is_sole_owner(slot->state[k]);
        }
    }
    slot->noted_state = needed;
    slot->is_private = is_private;
    return WK_OK;
}

static wk_status make_job(const plan *p, const wki_group *group, unsigned needed, size_t entry) {
    static const int64_t unit_stride = 1;
    wk_optimizer *self = p->optimizer;
    size_t index = p->indices[entry];
    wki_slot *slot = &self->slots[index];
    wki_array *arrays = p->jobs[entry].arrays;
    const wk_tensor *grad_tensor = p->grad_tensors[entry];
    if (!wk_device_equal(grad_tensor->storage->device, p->device)) {
        return wki_fail(WK_ERROR_DEVICE, "parameter 0 and the gradient of parameter %zu are on different devices",
                        index);
    }
    if (self->parameters[index]->moves != slot->checked_moves && check_placements(self)) {
        return wk_error();
    }
    wki_array parameter = wki_array_of(self->parameters[index]);
    wki_array grad = wki_array_of(grad_tensor);
    if (grad.dtype != parameter.dtype || !wki_arrays_have_one_shape(&grad, &parameter)) {
        return refuse_misfit(self, index, "gradient", grad_tensor);
    }
    if ((!slot->is_private || slot->noted_state != needed) && check_state(self, group, index, needed)) {
        return wk_error();
    }
    UPDATE(p->jobs[entry].step, slot->step_data);
    /* Every rank has all of the gradients, and so finds their norm alone. */
    const wki_shard *shard = self->shards ? wki_partial_shard(self, index) : NULL;
    if (shard) {
        update_array(&p->grads[entry], &grad, grad.data);
        parameter = wki_own_array(shard, parameter);
        grad = wki_own_array(shard, grad);
    }
    bool is_flat = slot->is_flat && !group->rule->is_for_matrices && lie_alike(&grad, &parameter);
    slot->has_flat_job = is_flat && !shard;
    int64_t length = flat_length(&parameter);
    UPDATE(p->lengths[entry], length);
    const wki_array flat = {NULL, &p->lengths[entry], &unit_stride, 1, parameter.dtype, false};
    update_array(&arrays[WKI_PARAMETER], is_flat ? &flat : &parameter, parameter.data);
    update_array(&arrays[WKI_GRAD], is_flat ? &flat : &grad, grad.data);
    if (!shard) {
        update_array(&p->grads[entry], &arrays[WKI_GRAD], grad.data);
    }
    for (int k = 0, used = 0; needed >> k; k++) {
        if (needed >> k & 1) {
            wki_array state = is_flat ? flat : wki_array_of(slot->state[k]);
            update_array(&arrays[WKI_STATE + used], &state, slot->state_data[used]);
            used++;
        }
    }
    return WK_OK;
}

/* From one step to the next, mostly nothing changes but the gradient's address. Returns whether that was so. */
static bool reuse_job(const plan *p, unsigned needed, size_t entry) {
    const wki_slot *slot = &p->optimizer->slots[p->indices[entry]];
    const wk_tensor *parameter = p->optimizer->parameters[p->indices[entry]];
    const wk_tensor *grad = p->grad_tensors[entry];
    if (entry >= p->repeated || !slot->has_flat_job || !slot->is_private || slot->noted_state != needed ||
        parameter->moves != slot->checked_moves || grad->dtype != parameter->dtype ||
        grad->storage->device.type != p->device.type || grad->storage->device.index != p->device.index ||
        !wki_same_layout(&grad->geometry, &parameter->geometry)) {
        return false;
    }
    void *data = wki_array_of(grad).data;
    if (p->grads[entry].data != data) {
        p->grads[entry].data = p->jobs[entry].arrays[WKI_GRAD].data = data;
    }
    return true;
}

/* In a short loop of its own, the cache misses of many parameters overlap. */
static wk_status find_grads(plan *p) {
    const wk_optimizer *self = p->optimizer;
    for (size_t i = 0; i < self->count; i++) {
        if (wki_grad_is_incomplete(self->parameters[i])) {
            return wki_fail(WK_ERROR_AUTOGRAD,
                            "the gradient of parameter %zu is incomplete: a backward pass failed midway, so clear the "
                            "gradients and run it again; or wk_data_parallel_backward has yet to sum it over the ranks",
                            i);
        }
        const wk_tensor *grad = wki_grad_of(self->parameters[i]);
        if (grad) {
            p->repeated = p->count < p->repeated && p->indices[p->count] != i ? p->count : p->repeated;
            p->indices[p->count] = i;
            p->grad_tensors[p->count++] = grad;
        }
    }
    return WK_OK;
}

static wk_status lay_out_lists(plan *p) {
    wk_optimizer *self = p->optimizer;
    if (self->plan_capacity < self->count) {
        wki_free(self->plan);
        self->plan = wki_alloc_zeroed(self->count, sizeof *p->jobs + sizeof *p->grads + sizeof *p->lengths +
                                                       sizeof *p->indices + sizeof *p->grad_tensors);
        self->plan_capacity = self->plan ? self->count : 0;
        self->planned_count = 0;
    }
    if (!self->plan) {
        return WK_ERROR_MEMORY;
    }
    p->jobs = self->plan;
    p->grads = (wki_array *)(p->jobs + self->count);
    p->lengths = (int64_t *)(p->grads + self->count);
    p->indices = (size_t *)(p->lengths + self->count);
    p->grad_tensors = (const wk_tensor **)(p->indices + self->count);
    return WK_OK;
}

static wk_status make_plan(plan *p) {
    wk_optimizer *self = p->optimizer;
    const wki_backend *backend = wki_backend_for(p->device);
    wk_status status = lay_out_lists(p);
    p->repeated = self->planned_count;
    status = status ? status : find_grads(p);
    size_t entry = 0;
    for (size_t g = 0; g < self->group_count && !status; g++) {
        wki_group *group = self->groups[g];
        group->step =
            (wki_group_step){self, group, backend, p->device, .jobs = &p->jobs[entry], .indices = &p->indices[entry]};
        /* A load checks each value, but not that they go together. */
        status = wki_check_hyperparameters(group->rule, &group->values);
        unsigned needed = wki_needed_state(group);
        for (; entry < p->count && p->indices[entry] < group->end && !status; entry++, group->step.count++) {
            status = reuse_job(p, needed, entry) ? WK_OK : make_job(p, group, needed, entry);
        }
    }
    self->planned_count = status ? 0 : p->count;
    return status;
}

static void bump_versions(const wki_group_step *step) {
    for (size_t j = 0; j < step->count; j++) {
        const wki_slot *slot = &step->optimizer->slots[step->indices[j]];
        wki_bump_version(step->optimizer->parameters[step->indices[j]]);
        if (!slot->is_private && slot->step) {
            wki_bump_version(slot->step);
        }
        for (int k = 0; !slot->is_private && k < WKI_MAX_STATE; k++) {
            if (slot->noted_state >> k & 1) {
                wki_bump_version(slot->state[k]);
            }
        }
    }
}

/* The versions move first, while the tensors' handles are still in the cache. */
static void update_group(const wki_group *group) {
    const wki_group_step *step = &group->step;
    bump_versions(step);
    if (group->rule->kernel_args) {
        wki_step_args args = group->rule->kernel_args(group->values.v);
        args.clip_factor = step->clip_factor;
        step->backend->optimizer->step(&args, step->jobs, step->count);
    } else {
        group->rule->update(step);
    }
}

static void update_all(const plan *p, const double *clip_factor) {
    wk_optimizer *self = p->optimizer;
    for (size_t g = 0; g < self->group_count && !wk_error(); g++) {
        wki_group *group = self->groups[g];
        group->step.clip_factor = clip_factor;
        if (group->step.count > 0 && group->rule->prepare) {
            group->rule->prepare(&group->step);
        }
    }
    if (self->shards && wki_agree_on_step(self, p->indices, p->count)) {
        return;
    }
    for (size_t g = 0; g < self->group_count && !wk_error(); g++) {
        if (self->groups[g]->step.count > 0) {
            update_group(self->groups[g]);
        }
    }
    if (self->shards) {
        wki_exchange_parameters(self, p->indices, p->count);
    }
}

/* It clips if `max_norm` is not NULL, and then returns the norm. */
static wk_tensor *step(wk_optimizer *self, const double *max_norm, const wk_clip_options *options, const char *call,
                       const void *caller) {
    /* With an error pending, a sharded optimizer goes on to tell the other ranks. */
    if (wki_optimizer_check_idle(self, call) && (!self || !self->shards || self->is_stepping)) {
        return NULL;
    }
    bool entered = wki_enter(call, caller);
    bool grad_enabled = wk_set_grad_enabled(false);
    wk_dtype autocast = wk_set_autocast(WK_F32);
    wk_scope scope = wk_scope_begin();
    self->is_stepping = true;

    plan p = {.optimizer = self, .device = wk_device_of(self->parameters[0])};
    wki_clip clip = {NULL, NULL};
    if (!wk_error() && !make_plan(&p) && max_norm && wki_skipped_steps(self)) {
        clip = wki_clip_measure(p.device, p.grads, p.count, *max_norm, options, self->skipped);
    }
    if (clip.norm) {
        wki_bump_version(self->skipped);
    }
    update_all(&p, clip.factor);

    self->is_stepping = false;
    wk_tensor *norm = wk_scope_end(scope, wk_error() ? NULL : clip.norm);
    wk_set_autocast(autocast);
    wk_set_grad_enabled(grad_enabled);
    wki_leave(entered);
    return norm;
}

wk_status wk_optimizer_step(wk_optimizer *optimizer) {
    step(optimizer, NULL, NULL, "optimizer_step", WKI_CALLER);
    return wk_error();
}

wk_tensor *wk_optimizer_clip_and_step(wk_optimizer *optimizer, double max_norm, const wk_clip_options *options) {
    return step(optimizer, &max_norm, options, "optimizer_clip_and_step", WKI_CALLER);
}
