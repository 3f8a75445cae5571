/* A user's own update rule, as a wki_rule. */
#include <math.h>
#include <string.h>
#include <wick/views.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_optimizer_rule, user);
_Static_assert((int)WK_MAX_OPTIMIZER_STATE == (int)WKI_MAX_STATE, "a job has room for a rule's state");

/* An entry's whole name must fit a wki_text. */
enum { MAX_NAME_LENGTH = 128 };

typedef struct {
    wki_rule rule;
    wki_hyperparameter hyperparameters[WKI_MAX_HYPERPARAMETERS + 1];
    wk_optimizer_rule given; /* its tables and names are not kept */
} custom_rule;

static const wk_optimizer_rule *given_rule(const wki_group *group) {
    return &((const custom_rule *)group->rule)->given;
}

static void update_elements(const void *context, wk_dtype dtype, void *const *values, int64_t count, int64_t step) {
    const wki_group *group = context;
    const wk_optimizer_rule *rule = given_rule(group);
    wk_element_update update = {group->values.v[WKI_LR],
                                &group->values.v[WKI_FIRST_OWN],
                                count,
                                step,
                                values[WKI_PARAMETER],
                                values[WKI_GRAD],
                                &values[WKI_STATE],
                                rule->user};
    (dtype == WK_F64 ? rule->update_doubles : rule->update_floats)(&update);
}

static bool can_update_elements(const wki_group_step *step) {
    const wk_optimizer_rule *rule = given_rule(step->group);
    bool can = step->device.type == WK_DEVICE_CPU;
    for (size_t j = 0; can && j < step->count; j++) {
        can =
            (step->jobs[j].arrays[WKI_PARAMETER].dtype == WK_F64 ? rule->update_doubles : rule->update_floats) != NULL;
    }
    return can;
}

/* What the user's `update` gets, and the copies that go before and after it. */
typedef struct {
    wk_tensor_update update;
    wk_tensors state[WK_MAX_OPTIMIZER_STATE];
    wki_step_job *clips; /* these count the step, and copy the gradients if they are to be clipped */
    /* The host cannot tell in time whether another device skips the step. So all that `update` writes is copied first,
     * and the device copies it back if it does. */
    wki_step_job *backups;
    size_t count, backup_count;
} tensor_step;

static wki_step_job copy_job(const wk_tensor *to, const wk_tensor *from) {
    return (wki_step_job){.arrays = {wki_array_of(to), wki_array_of(from)}};
}

static void prepare_entry(const wki_group_step *step, tensor_step *t, size_t j, wk_tensor **lists) {
    static const int64_t zero = 0;
    const wki_array nothing = {NULL, &zero, &zero, 1, WK_F32, false};
    t->clips[j] = (wki_step_job){{nothing, nothing}, step->jobs[j].step};
    if (wki_partial_shard(step->optimizer, step->indices[j])) {
        return; /* another rank has it, and this one only counts its steps */
    }
    wki_slot *slot = &step->optimizer->slots[step->indices[j]];
    wk_tensor *parameter = step->optimizer->parameters[step->indices[j]];
    wk_tensor *grad = wki_share(wki_grad_of(parameter));
    wk_tensor *clipped = step->clip_factor ? wk_empty_like(grad) : grad;
    if (step->clip_factor) {
        t->clips[j].arrays[WKI_PARAMETER] = wki_array_of(clipped);
        t->clips[j].arrays[WKI_GRAD] = wki_array_of(grad);
    }
    slot->is_private = false; /* the user may keep what they are shown */

    wk_tensor *entries[] = {clipped,        slot->step,     parameter,     slot->state[0],
                            slot->state[1], slot->state[2], slot->state[3]};
    const size_t first_written = 2;
    for (size_t list = 0; list < sizeof entries / sizeof *entries; list++) {
        lists[list * step->count + t->count] = entries[list];
        if (t->backups && list >= first_written && entries[list]) {
            /* The alias keeps the memory, even if `update` gives the tensor other data. */
            t->backups[t->backup_count++] = copy_job(wk_empty_like(entries[list]), wk_detach(entries[list]));
        }
    }
    t->count++;
}

static wk_status prepare(wki_group_step *step) {
    const wk_optimizer_rule *rule = given_rule(step->group);
    if (can_update_elements(step)) {
        return WK_OK;
    }
    if (!rule->update) {
        return wki_fail(WK_ERROR_UNSUPPORTED, "the rule %s needs %s", step->group->rule->name,
                        step->device.type != WK_DEVICE_CPU ? "an `update` function on any device but the CPU"
                        : rule->update_floats              ? "`update_doubles` or `update` for float64"
                                                           : "`update_floats` or `update` for float32 and bfloat16");
    }
    size_t n = step->count;
    tensor_step *t = wki_scope_alloc(1, sizeof *t);
    wk_tensor **lists = wki_scope_alloc(n, (3 + WKI_MAX_STATE) * sizeof *lists);
    if (!t || !lists) {
        return wk_error();
    }
    t->clips = wki_scope_alloc(n, sizeof *t->clips);
    if (step->device.type != WK_DEVICE_CPU) {
        t->backups = wki_scope_alloc(n * (1 + rule->state_count), sizeof *t->backups);
    }
    for (size_t j = 0; j < n && !wk_error(); j++) {
        prepare_entry(step, t, j, lists);
    }
    const double *values = step->group->values.v;
    t->update = (wk_tensor_update){values[WKI_LR],
                                   &values[WKI_FIRST_OWN],
                                   .grads = {lists, t->count},
                                   .steps = {lists + n, t->count},
                                   .parameters = {lists + 2 * n, t->count},
                                   .state = t->state,
                                   .user = rule->user};
    for (size_t k = 0; k < rule->state_count; k++) {
        t->state[k] = (wk_tensors){lists + (3 + k) * n, t->count};
    }
    step->prepared = t;
    return wk_error();
}

static void call_user(const wki_group *group, const wk_tensor_update *update) {
    wk_scope scope = wk_scope_begin();
    wki_site site = wki_suspend();
    wk_status status = given_rule(group)->update(update);
    wki_resume(site);
    wk_scope_end(scope, NULL);
    if (status) {
        wki_fail(status, "the rule %s failed and gave no reason", group->rule->name);
    }
}

static wk_status update(const wki_group_step *step) {
    const wki_optimizer_kernels *kernels = step->backend->optimizer;
    wki_step_args args = {WKI_UPDATE_COPY, .clip_factor = step->clip_factor};
    const tensor_step *t = step->prepared;
    if (!t) {
        return kernels->step_with(update_elements, step->group, (int)given_rule(step->group)->state_count, &args,
                                  step->jobs, step->count);
    }
    if (kernels->step(&args, t->clips, step->count) ||
        (!t->backups && step->clip_factor && isnan(*step->clip_factor))) {
        return wk_error();
    }
    args.clipping = WKI_ONLY_IF_SKIPPED;
    if (kernels->step(&args, t->backups, t->backup_count)) {
        return wk_error();
    }
    if (t->count > 0) {
        call_user(step->group, &t->update);
    }
    for (size_t j = 0; t->backups && j < t->backup_count; j++) {
        const wki_array *arrays = t->backups[j].arrays;
        t->backups[j] = (wki_step_job){.arrays = {arrays[WKI_GRAD], arrays[WKI_PARAMETER]}};
    }
    kernels->step(&args, t->backups, t->backup_count);
    return wk_error();
}

static void destroy(const wki_rule *rule) {
    for (int i = WKI_FIRST_OWN; rule->hyperparameters[i].name; i++) {
        wki_free((char *)rule->hyperparameters[i].name);
    }
    for (int k = 0; k < WKI_MAX_STATE; k++) {
        wki_free((char *)rule->state_names[k]);
    }
    wki_free((char *)rule->name);
    wki_free((wki_rule *)rule);
}

/* NULL with an error raised unless the name can stand in a checkpoint. */
static const char *copy_name(const char *name, const char *what) {
    if (!name || !*name || strlen(name) > MAX_NAME_LENGTH || strchr(name, '/')) {
        wki_fail(WK_ERROR_ARGUMENT, "%s needs a name of 1 to %d bytes with no '/' in it", what, MAX_NAME_LENGTH);
    }
    return !name || wk_error() ? NULL : wki_strdup(name);
}

static void copy_hyperparameters(custom_rule *self, wki_hyperparameters *defaults) {
    self->hyperparameters[WKI_LR] = (wki_hyperparameter){"lr", .range = WKI_NOT_NEGATIVE};
    self->hyperparameters[WKI_INITIAL_LR] = (wki_hyperparameter){"initial_lr", .range = WKI_NOT_NEGATIVE};
    for (size_t i = 0; i < self->given.hyperparameter_count && !wk_error(); i++) {
        const wk_hyperparameter *given = &self->given.hyperparameters[i];
        const char *name = copy_name(given->name, "a hyperparameter");
        if (name && (wki_find_hyperparameter(&self->rule, name) >= 0 || strcmp(name, "param_count") == 0 ||
                     strcmp(name, "type") == 0)) {
            wki_fail(WK_ERROR_ARGUMENT, "the hyperparameter's name '%s' is taken", name);
        }
        self->hyperparameters[WKI_FIRST_OWN + i] =
            (wki_hyperparameter){name, .range = {given->low, given->high, false, NULL}};
        defaults->v[WKI_FIRST_OWN + i] = given->value;
    }
}

static void copy_state_names(custom_rule *self) {
    const char **names = self->rule.state_names;
    for (size_t k = 0; k < self->given.state_count && !wk_error(); k++) {
        names[k] = copy_name(self->given.state_names[k], "a tensor of state");
        bool is_taken = names[k] && strcmp(names[k], "step") == 0;
        for (size_t other = 0; names[k] && other < k; other++) {
            is_taken = is_taken || (names[other] && strcmp(names[k], names[other]) == 0);
        }
        if (is_taken) {
            wki_fail(WK_ERROR_ARGUMENT, "the state's name '%s' is taken", names[k]);
        }
    }
}

static wk_status check_rule(const wk_optimizer_rule *rule) {
    if (!rule->update && !rule->update_floats && !rule->update_doubles) {
        return wki_fail(WK_ERROR_ARGUMENT, "the rule has no update function");
    }
    if (rule->hyperparameter_count > WK_MAX_HYPERPARAMETERS || rule->state_count > WK_MAX_OPTIMIZER_STATE) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "a rule has at most %d hyperparameters and %d tensors of state, not %zu and %zu",
                        WK_MAX_HYPERPARAMETERS, WK_MAX_OPTIMIZER_STATE, rule->hyperparameter_count, rule->state_count);
    }
    if ((rule->hyperparameter_count && !rule->hyperparameters) || (rule->state_count && !rule->state_names)) {
        return wki_fail(WK_ERROR_ARGUMENT, "the rule counts entries in a table that is NULL");
    }
    return wk_error();
}

wk_status wk_optimizer_rule_init(wk_optimizer_rule *rule, size_t size) {
    return wki_options_init(rule, size, &(wk_optimizer_rule)WK_OPTIMIZER_RULE_DEFAULTS, "wk_optimizer_rule");
}

wk_optimizer *wk_custom_optimizer_new(wk_tensors parameters, const wk_optimizer_rule *rule, double lr) {
    bool entered = wki_enter("custom_optimizer_new", WKI_CALLER);
    wk_optimizer_rule given = WK_OPTIMIZER_RULE_DEFAULTS;
    wki_options_read(&given, rule, "wk_optimizer_rule");
    custom_rule *self = check_rule(&given) ? NULL : wki_alloc_zeroed(1, sizeof *self);
    wk_optimizer *optimizer = NULL;
    if (self) {
        self->given = given;
        self->rule = (wki_rule){copy_name(given.name, "the rule"),
                                self->hyperparameters,
                                .needs_whole_tensors = given.update != NULL,
                                .prepare = prepare,
                                .update = update,
                                .destroy = destroy};
        wki_part part = {&self->rule, {{lr, lr}}};
        copy_hyperparameters(self, &part.defaults);
        copy_state_names(self);
        optimizer = wki_optimizer_of(part, parameters);
    }
    wki_leave(entered);
    return optimizer;
}

wk_status wk_custom_optimizer_add_param_group(wk_optimizer *optimizer, wk_tensors parameters) {
    return wki_optimizer_add_group(
        optimizer, parameters, NULL,
        (wki_group_call){NULL, "a custom one", "custom_optimizer_add_param_group", WKI_CALLER});
}
