/* An optimizer's life: making and combining optimizers, and their groups of parameters. */
#include "optim/optimizer.h"

#include <wick/autograd.h>
#include <wick/elementwise.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/tensor.h"
#include "optim/parameters.h"

wk_status wki_optimizer_check(const wk_optimizer *optimizer, const char *call) {
    return optimizer ? wk_error() : wk_error_set(WK_ERROR_ARGUMENT, "%s(): the optimizer is NULL", call);
}

wk_status wki_optimizer_check_idle(const wk_optimizer *optimizer, const char *call) {
    if (optimizer && optimizer->is_stepping) {
        return wk_error_set(WK_ERROR_ARGUMENT, "%s(): an update rule may not change its own optimizer", call);
    }
    return wki_optimizer_check(optimizer, call);
}

/* Puts the distinct parameters behind those that the optimizer has, without counting them yet. Returns their number. */
static size_t stage_parameters(wk_optimizer *self, wk_tensors parameters, const wki_rule *rule) {
    size_t count = 0;
    wk_tensor **distinct = wki_distinct_parameters(parameters, &count);
    size_t total = self->count + count;
    if (!distinct || count == 0 || wki_reserve(&self->parameters, &self->parameter_capacity, total, sizeof *distinct) ||
        wki_reserve(&self->slots, &self->slot_capacity, total, sizeof *self->slots) ||
        (self->shards && wki_reserve(&self->shards, &self->shard_capacity, total, sizeof *self->shards))) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (!wk_is_leaf(distinct[i])) {
            wki_fail(WK_ERROR_AUTOGRAD, "parameter %zu is not a leaf, so backward would never give it a gradient",
                     self->count + i);
        }
        wki_check_rank(rule, distinct[i], self->count + i);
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

wk_status wki_check_rank(const wki_rule *rule, const wk_tensor *parameter, size_t index) {
    if (rule->is_for_matrices && wk_dim(parameter) != 2) {
        return wki_fail(WK_ERROR_SHAPE,
                        "%s takes matrices only, and parameter %zu has shape %s. Give it to another optimizer, and "
                        "join the two with wk_optimizer_combine.",
                        rule->name, index, wki_ints_text(wk_shape(parameter)).text);
    }
    return WK_OK;
}

static wk_status add_group(wk_optimizer *self, wk_tensors parameters, const wki_rule *rule,
                           const wki_hyperparameters *values) {
    wk_scope scope = wk_scope_begin();
    size_t count = stage_parameters(self, parameters, rule);
    wk_scope_end(scope, NULL);
    if (wk_error() || wki_reserve(&self->groups, &self->group_capacity, self->group_count + 1, sizeof(wki_group *))) {
        return wk_error();
    }
    wki_group *group = wki_alloc(sizeof *group);
    if (!group) {
        return wk_error();
    }
    *group = (wki_group){.rule = rule, .values = *values, .first = self->count, .end = self->count + count};
    for (size_t i = group->first; i < group->end; i++) {
        self->slots[i] = (wki_slot){.checked_moves = wki_ref(self->parameters[i])->moves};
    }
    self->groups[self->group_count++] = group;
    self->count = group->end;
    if (self->shards) {
        wki_shard_last_group(self);
    }
    return WK_OK;
}

static bool is_of_kind(const wki_rule *rule, const wki_rule *model) {
    return model ? rule->hyperparameters == model->hyperparameters : rule->destroy != NULL;
}

wk_status wki_optimizer_add_group(wk_optimizer *optimizer, wk_tensors parameters, const void *options,
                                  wki_group_call call) {
    if (wki_optimizer_check_idle(optimizer, call.call)) {
        return wk_error();
    }
    bool entered = wki_enter(call.call, call.caller);
    size_t p = 0;
    while (p < optimizer->part_count && !is_of_kind(optimizer->parts[p].rule, call.model)) {
        p++;
    }
    if (p == optimizer->part_count) {
        wki_fail(WK_ERROR_ARGUMENT, "the optimizer is %s%s, not %s", optimizer->parts[0].rule->name,
                 optimizer->part_count > 1 ? " and others" : "", call.kind);
    } else {
        const wki_part *part = &optimizer->parts[p];
        wki_hyperparameters values = options ? wki_read_hyperparameters(part->rule, options) : part->defaults;
        wki_check_hyperparameters(part->rule, &values);
        add_group(optimizer, parameters, part->rule, &values);
    }
    wki_leave(entered);
    return wk_error();
}

static void destroy_rule(const wki_rule *rule) {
    if (rule->destroy) {
        rule->destroy(rule);
    }
}

wk_optimizer *wki_optimizer_of(wki_part part, wk_tensors parameters) {
    if (parameters.n == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "the list of parameters is empty");
    }
    wki_check_hyperparameters(part.rule, &part.defaults);
    wk_optimizer *self = wk_error() ? NULL : wki_alloc_zeroed(1, sizeof *self);
    if (!self || wki_reserve(&self->parts, &self->part_capacity, 1, sizeof part) ||
        add_group(self, parameters, part.rule, &part.defaults)) {
        destroy_rule(part.rule);
        wk_optimizer_free(self);
        return NULL;
    }
    self->parts[self->part_count++] = part;
    return self;
}

wk_optimizer *wki_optimizer_new(const wki_rule *rule, wk_tensors parameters, const void *options, const char *call,
                                const void *caller) {
    bool entered = wki_enter(call, caller);
    wk_optimizer *optimizer = wki_optimizer_of((wki_part){rule, wki_read_hyperparameters(rule, options)}, parameters);
    wki_leave(entered);
    return optimizer;
}

/* Leaves `other` with nothing but its references to the parameters. On failure both are fit only to be freed. */
static void absorb(wk_optimizer *self, wk_optimizer *other) {
    size_t first = self->count;
    wki_reserve(&self->parts, &self->part_capacity, self->part_count + other->part_count, sizeof *self->parts);
    for (size_t g = 0; g < other->group_count && !wk_error(); g++) {
        const wki_group *group = other->groups[g];
        add_group(self, (wk_tensors){&other->parameters[group->first], group->end - group->first}, group->rule,
                  &group->values);
    }
    if (wk_error() || (other->skipped && !wk_add_(wki_skipped_steps(self), wki_skipped_steps(other)))) {
        return;
    }
    for (size_t i = 0; i < other->count; i++) {
        self->slots[first + i] = other->slots[i];
        other->slots[i] = (wki_slot){0};
    }
    for (size_t p = 0; p < other->part_count; p++) {
        self->parts[self->part_count++] = other->parts[p];
    }
    other->part_count = 0;
}

wk_optimizer *wk_optimizer_combine(wk_optimizer *first, wk_optimizer *second) {
    bool entered = wki_enter("optimizer_combine", WKI_CALLER);
    if (!wki_optimizer_check(first, "optimizer_combine") && !wki_optimizer_check(second, "optimizer_combine")) {
        if (first == second) {
            wki_fail(WK_ERROR_ARGUMENT, "the two optimizers are the same one");
        } else if (first->shards || second->shards) {
            wki_fail(WK_ERROR_ARGUMENT, "one of the two is sharded. Combine them first, and shard the result.");
        } else {
            absorb(first, second);
        }
    }
    if (second != first) {
        wk_optimizer_free(second);
    }
    wki_leave(entered);
    if (wk_error()) {
        wk_optimizer_free(first);
        return NULL;
    }
    return first;
}

void wk_optimizer_free(wk_optimizer *optimizer) {
    if (!optimizer) {
        return;
    }
    for (size_t i = 0; i < optimizer->count; i++) {
        wki_unref(optimizer->parameters[i]);
        wki_unref(optimizer->slots[i].step);
        for (int k = 0; k < WKI_MAX_STATE; k++) {
            wki_unref(optimizer->slots[i].state[k]);
        }
    }
    for (size_t g = 0; g < optimizer->group_count; g++) {
        wki_free(optimizer->groups[g]);
    }
    for (size_t p = 0; p < optimizer->part_count; p++) {
        destroy_rule(optimizer->parts[p].rule);
    }
    wki_unref(optimizer->skipped);
    wki_free(optimizer->plan);
    wki_free(optimizer->parts);
    wki_free(optimizer->groups);
    wki_free(optimizer->parameters);
    wki_free(optimizer->slots);
    wki_free(optimizer->shards);
    wki_free(optimizer->loads);
    wki_free(optimizer);
}

size_t wk_optimizer_group_count(const wk_optimizer *optimizer) {
    wki_optimizer_check(optimizer, "optimizer_group_count");
    return optimizer ? optimizer->group_count : 0;
}

wk_tensors wk_optimizer_parameters(const wk_optimizer *optimizer) {
    if (wki_optimizer_check(optimizer, "optimizer_parameters")) {
        return wki_failed_list();
    }
    return wki_share_list((wk_tensors){optimizer->parameters, optimizer->count});
}

void wk_optimizer_zero_grad(wk_optimizer *optimizer) {
    wki_optimizer_check_idle(optimizer, "optimizer_zero_grad");
    bool entered = wki_enter("optimizer_zero_grad", WKI_CALLER);
    for (size_t i = 0; optimizer && !optimizer->is_stepping && i < optimizer->count; i++) {
        wk_set_grad(optimizer->parameters[i], NULL);
    }
    wki_leave(entered);
}
