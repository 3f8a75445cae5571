/* Custom functions. They go through the driver's own steps (the write rule, overlap, versions, history and the alias
 * check), in another order: only forward knows its outputs, so those steps that a plan would allow come after it.
 *
 * History follows what the outputs really alias, not what the function declares, so a wrong declaration can be an error
 * but never a wrong gradient. */
#include <string.h>

#include "core/autograd/accumulator.h"
#include "core/autograd/context.h"
#include "core/autograd/region.h"
#include "core/runtime/allocator.h"
#include "core/tensor/overlap.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_function, aliases);

typedef struct {
    wk_function function;
    wk_tensors inputs;
    wk_tensor **operands; /* what forward gets */
    uint64_t *versions;   /* theirs, before it runs */
    wk_tensor **outputs;
    bool recording;
    uint64_t era;
    wki_node *node;
    wk_context context;
} application;

wk_status wk_function_init(wk_function *function, size_t size) {
    return wki_options_init(function, size, &(wk_function)WK_FUNCTION_DEFAULTS, "wk_function");
}

/* Before forward */

static bool writes_input(wk_alias alias) {
    return alias.kind == WK_ALIAS_IN_PLACE || alias.kind == WK_ALIAS_OUT;
}

static wk_status check_declaration(const application *a, size_t output) {
    wk_alias alias = a->context.outputs[output].alias;
    bool names_input = alias.kind != WK_ALIAS_FRESH && alias.kind != WK_ALIAS_SHARED;
    if ((unsigned)alias.kind > WK_ALIAS_SHARED ||
        (names_input && (alias.input < 0 || (size_t)alias.input >= a->inputs.n || !a->inputs.v[alias.input]))) {
        return wki_fail(WK_ERROR_ARGUMENT, "output %zu's alias has no valid kind, or names an input that is not there",
                        output);
    }
    return WK_OK;
}

static wk_status admit_write(application *a, size_t output) {
    wki_function_output *info = &a->context.outputs[output];
    size_t index = (size_t)info->alias.input;
    wk_tensor *t = a->inputs.v[index];
    /* With no backward, a gradient that reaches the out argument is an error later, so only the write rule applies. */
    if (info->alias.kind == WK_ALIAS_OUT && a->recording && (a->function.backward || wki_may_write(t, true))) {
        return wki_fail_out_requires_grad();
    }
    if (wki_check_may_write(t, a->recording) || wki_check_destination(t)) {
        return wk_error();
    }
    for (size_t earlier = 0; earlier < output; earlier++) {
        const wk_tensor *other = a->context.outputs[earlier].write.destination;
        if (other && (other == t || wki_overlap(other, t))) {
            return wki_fail(WK_ERROR_IN_PLACE, "two of the tensors that it writes overlap");
        }
    }
    info->write.destination = t;
    if (a->recording && wki_is_floating(t) &&
        ((wki_requires_grad(t) && wki_region_check_recorded_write(t)) || wki_prepare_write(&info->write, t))) {
        return wk_error();
    }
    a->outputs[output] = a->operands[index] = wki_region_skips_write(t) ? wki_snapshot(t) : t;
    if (a->outputs[output]) {
        info->before = wki_place_of(a->outputs[output]);
    }
    return wk_error();
}

/* The output that input i is declared to be written as, or NULL. */
static const wki_function_output *written_as(const application *a, size_t i) {
    for (size_t o = 0; o < a->function.output_count; o++) {
        const wki_function_output *info = &a->context.outputs[o];
        if (writes_input(info->alias) && (size_t)info->alias.input == i) {
            return info;
        }
    }
    return NULL;
}

static wk_status prepare_operand(application *a, size_t i) {
    wk_tensor *t = a->inputs.v[i];
    if (!written_as(a, i)) {
        bool is_spoiled = false;
        for (size_t o = 0; o < a->function.output_count; o++) {
            /* With a shared counter, a write to this input could not be told from the declared one. */
            const wk_tensor *written = a->outputs[o];
            is_spoiled = is_spoiled || (written && (written->version == t->version || wki_overlap(written, t)));
        }
        a->operands[i] = is_spoiled ? wki_snapshot(t) : t;
        wki_region_note_read(t);
    }
    a->versions[i] = a->operands[i] ? a->operands[i]->version->value : 0;
    return wk_error();
}

static wk_status make_node(application *a, const char *name, const void *data, size_t data_size) {
    static const wki_op placeholder = {.name = "function"};
    if (data_size > SIZE_MAX / 2) {
        return wki_fail(WK_ERROR_ARGUMENT, "the data's size, %zu, is more than any memory", data_size);
    }
    size_t size = sizeof(wki_function_attributes) + data_size + a->function.output_count;
    a->node = a->recording
                  ? wki_node_for(&placeholder, a->inputs, a->function.output_count, NULL, size)
                  : wki_node_adopt(wki_node_new(&placeholder, a->inputs.n, a->function.output_count, NULL, size));
    if (!a->node) {
        return wk_error();
    }
    wki_function_attributes *attributes = a->node->attributes;
    attributes->op =
        (wki_op){.name = name, .once_differentiable = !a->function.differentiable_backward, .is_users = true};
    attributes->has_no_gradient = (bool *)attributes->data + data_size;
    attributes->backward = a->function.backward;
    attributes->autocast = wk_get_autocast();
    if (data) {
        memcpy(attributes->data, data, data_size);
    }
    a->node->op = &attributes->op;
    a->context.node = a->node;
    return WK_OK;
}

static wk_status admit(application *a) {
    size_t count = a->function.output_count;
    a->operands = wki_scope_alloc(a->inputs.n, sizeof *a->operands);
    a->versions = wki_scope_alloc(a->inputs.n, sizeof *a->versions);
    a->outputs = wki_scope_alloc(count, sizeof *a->outputs);
    a->context.outputs = wki_scope_alloc(count, sizeof *a->context.outputs);
    for (size_t i = 0; i < a->inputs.n && !wk_error(); i++) {
        a->recording = a->recording || (a->inputs.v[i] && wk_is_grad_enabled() && wki_requires_grad(a->inputs.v[i]));
    }
    for (size_t i = 0; i < a->inputs.n && a->recording && !wk_error(); i++) {
        if (a->inputs.v[i]) {
            wki_refresh_history(a->inputs.v[i]);
        }
    }
    for (size_t o = 0; o < count && !wk_error(); o++) {
        a->context.outputs[o].alias = a->function.aliases ? a->function.aliases[o] : (wk_alias){WK_ALIAS_FRESH, 0};
        if (check_declaration(a, o) == WK_OK && writes_input(a->context.outputs[o].alias)) {
            admit_write(a, o);
        }
    }
    for (size_t i = 0; i < a->inputs.n && !wk_error(); i++) {
        if (a->inputs.v[i]) {
            prepare_operand(a, i);
        }
    }
    return wk_error();
}

/* After forward */

static bool was_written(const application *a, size_t i) {
    return a->operands[i] && a->operands[i]->version->value != a->versions[i];
}

static void check_undeclared_writes(const application *a) {
    for (size_t i = 0; i < a->inputs.n; i++) {
        if (was_written(a, i) && !written_as(a, i)) {
            wki_fail(WK_ERROR_ALIASING, "forward wrote input %zu, which no output's alias declares", i);
        }
    }
}

static void check_outputs(const application *a) {
    wk_tensors outputs = {a->outputs, a->function.output_count};
    wki_check_list(outputs, "forward's outputs");
    for (size_t o = 0; o < outputs.n && !wk_error(); o++) {
        const wki_function_output *info = &a->context.outputs[o];
        if (wki_checks_aliasing() || writes_input(info->alias)) {
            wki_check_alias(info->alias, (wk_tensors){a->operands, a->inputs.n}, outputs, o, &info->before, a->era);
        }
        a->node->output_types[o] = wki_type_of(outputs.v[o]);
    }
    check_undeclared_writes(a);
}

static size_t position_of(const wk_tensor *t, wk_tensor *const *list, size_t count) {
    size_t i = 0;
    while (i < count && list[i] != t) {
        i++;
    }
    return i;
}

static void save_tensors(const application *a) {
    const wk_context *context = &a->context;
    wki_reserve_saved(a->node, context->save_count);
    for (size_t s = 0; s < context->save_count && !wk_error(); s++) {
        const wk_tensor *t = context->to_save[s];
        size_t input = position_of(t, a->operands, a->inputs.n);
        size_t output = position_of(t, a->outputs, a->function.output_count);
        if (input < a->inputs.n && !written_as(a, input)) {
            wki_save(a->node, t, WKI_SAVED_INPUT, input);
        } else {
            wki_save(a->node, t, output < a->function.output_count ? WKI_SAVED_OUTPUT : WKI_SAVED_INTERMEDIATE, output);
        }
    }
    if (!wk_error()) {
        wki_seal_saved(a->node);
    }
}

/* Even after a failure, an input that was written must not keep the history of its old values. The node then has no
 * backward, so a gradient that reaches it is an error. */
static void commit_writes(const application *a) {
    for (size_t o = 0; a->recording && o < a->function.output_count; o++) {
        const wki_function_output *info = &a->context.outputs[o];
        const wk_tensor *t = info->write.destination;
        if (t && wki_is_floating(t) && was_written(a, (size_t)info->alias.input) &&
            (wki_requires_grad(t) ||
             (!wki_function_of(a->node)->has_no_gradient[o] && !wk_error() && !wki_region_check_recorded_write(t)))) {
            a->node->output_types[o] = wki_type_of(t);
            wki_commit_write(&info->write, a->node, o);
        }
    }
}

/* Whether anything but this output can reach its elements. */
static bool is_aliased(const application *a, size_t output) {
    const wk_tensor *t = a->outputs[output];
    bool aliased = t->base || t->storage->era < a->era;
    for (size_t i = 0; i < a->inputs.n; i++) {
        aliased = aliased || (a->operands[i] && wki_may_overlap(a->operands[i], t));
    }
    for (size_t o = 0; o < a->function.output_count; o++) {
        aliased = aliased || (o != output && wki_overlap(a->outputs[o], t));
    }
    return aliased;
}

/* New handles, because forward's own may be the user's, with a history or a purpose of their own. */
static wk_tensor **wrap_outputs(const application *a) {
    wk_tensor **results = wki_scope_alloc(a->function.output_count, sizeof *results);
    for (size_t o = 0; o < a->function.output_count && !wk_error(); o++) {
        const wki_function_output *info = &a->context.outputs[o];
        wk_tensor *t = a->outputs[o];
        if (info->write.destination) {
            results[o] = info->write.destination;
            continue;
        }
        results[o] =
            is_aliased(a, o) ? wki_new_view(t, &t->geometry, WKI_FROM_CUSTOM_FUNCTION) : wki_alias(t, &t->geometry);
        if (results[o] && a->recording && wki_is_floating(t) && !wki_function_of(a->node)->has_no_gradient[o]) {
            wki_set_history(results[o], a->node, o);
        }
    }
    return results;
}

static wk_tensor **run_forward(application *a, bool watch_for_nan) {
    wk_tensors operands = {a->operands, a->inputs.n};
    watch_for_nan = watch_for_nan && !wki_any_nan(operands);
    a->era = wki_begin_era();
    wki_site site = wki_suspend();
    bool was_enabled = wk_set_grad_enabled(false);
    bool was_detecting = wk_set_detect_nan(false); /* as in a composed op, a part may make a NaN that another masks */
    wk_status status = a->function.forward(&a->context, operands, a->outputs);
    wk_set_detect_nan(was_detecting);
    wk_set_grad_enabled(was_enabled);
    wki_resume(site);
    if (status) {
        wki_fail(status, "forward failed and left no message");
    }
    for (size_t i = 0; i < a->inputs.n; i++) {
        if (written_as(a, i) && !was_written(a, i)) {
            wki_bump_version(a->operands[i]); /* it wrote through a pointer, or may have before it failed */
        }
    }
    if (!wk_error()) {
        check_outputs(a);
    }
    if (a->recording && !wk_error()) {
        save_tensors(a);
    }
    if (a->function.backward && !wk_error()) {
        wki_function_of(a->node)->op.backward = wki_function_backward;
    }
    commit_writes(a);
    if (watch_for_nan && wki_any_nan((wk_tensors){a->outputs, a->function.output_count})) {
        wki_fail_made_nan();
    }
    return wk_error() ? NULL : wrap_outputs(a);
}

static const char *read_function(wk_function *function, const wk_function *given, wk_tensors inputs) {
    bool entered = wki_enter("function_apply", NULL);
    const char *name = NULL;
    if (!given || (inputs.n && !inputs.v)) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", given ? "list of inputs" : "function");
    } else if (!wk_error() && wki_options_read(function, given, "wk_function") == WK_OK) {
        if (function->name && function->forward && function->output_count > 0) {
            name = wki_intern(function->name);
        } else {
            wki_fail(WK_ERROR_ARGUMENT, "a function needs a name, a forward and at least one output");
        }
    }
    wki_leave(entered);
    return name;
}

wk_tensors wk_function_apply(const wk_function *function, wk_tensors inputs, const void *data, size_t data_size) {
    application a = {.function = WK_FUNCTION_DEFAULTS, .inputs = inputs};
    const char *name = read_function(&a.function, function, inputs);
    if (!name) {
        return wki_failed_list();
    }
    bool entered = wki_enter(name, WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_tensor **results = NULL;
    if (admit(&a) == WK_OK && make_node(&a, name, data, data_size) == WK_OK) {
        results = run_forward(&a, wki_detects_nan());
    }
    for (size_t s = 0; s < a.context.save_count; s++) {
        wki_unref(a.context.to_save[s]);
    }
    wki_free(a.context.to_save);
    wk_tensors kept =
        wk_scope_end_many(scope, wk_error() ? WK_NO_TENSORS : (wk_tensors){results, a.function.output_count});
    wki_leave(entered);
    return kept;
}
