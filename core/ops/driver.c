/* The op driver. All that can fail comes before the kernel, and all that follows it cannot, so a refused call changes
 * nothing and a finished one is never half recorded. */
#include "core/ops/driver.h"

#include <string.h>

#include <wick/device.h>

#include "core/autograd/history.h"
#include "core/autograd/region.h"
#include "core/autograd/saved.h"
#include "core/backend/plugin.h"
#include "core/ops/autocast.h"
#include "core/ops/checks.h"
#include "core/runtime/site.h"
#include "core/tensor/overlap.h"

static bool has(unsigned mask, size_t input) {
    return input < WKI_NAMED_INPUTS && (mask & WKI_IN(input));
}

wk_status wki_replace_inputs(wki_call *call, wki_input_rule *rule, const void *context) {
    wk_tensor **replaced = NULL;
    for (size_t i = 0; call->inputs.v && i < call->inputs.n; i++) {
        wk_tensor *t = call->inputs.v[i] ? rule(call, i, context) : NULL;
        if (t == call->inputs.v[i]) {
            continue;
        }
        if (t && !replaced && (replaced = wki_scope_alloc(call->inputs.n, sizeof *replaced)) != NULL) {
            call->inputs.v = memcpy(replaced, call->inputs.v, call->inputs.n * sizeof *replaced);
        }
        if (!t || !replaced) {
            return wk_error();
        }
        replaced[i] = t;
    }
    return WK_OK;
}

/* Checks */

static wk_status check_device(wki_call *call, const wk_tensor *t) {
    if (t->is_number) {
        return WK_OK;
    }
    wk_device device = t->storage->device;
    if (call->backend && (device.type != call->device.type || device.index != call->device.index)) {
        return wki_fail(WK_ERROR_DEVICE, "the tensors are on two devices, %s and %s. Move one with wk_to_device.",
                        wk_device_name(call->device), wk_device_name(device));
    }
    call->device = device;
    call->backend = t->storage->backend;
    return WK_OK;
}

static wk_device first_gpu(wk_device found, wk_tensor *const *tensors, size_t count) {
    for (size_t i = 0; tensors && i < count && found.type == WK_DEVICE_CPU; i++) {
        found = tensors[i] ? tensors[i]->storage->device : found;
    }
    return found;
}

/* Moves to the GPU a number that the kernel could not read, and, as PyTorch's element-wise ops do, a CPU tensor of rank
 * 0, such as the result of arithmetic on numbers. */
static wk_tensor *placed(const wki_call *call, size_t input, const void *gpu) {
    wk_tensor *t = call->inputs.v[input];
    bool is_written = has(call->op->updates, input) || (input == 0 && call->variant == WKI_IN_PLACE);
    bool stays = is_written || t->storage->device.type != WK_DEVICE_CPU || wki_rank(t) > 0 ||
                 t->is_number == call->op->takes_numbers;
    return stays ? t : wk_to_device(t, *(const wk_device *)gpu);
}

static wk_status place_scalars(wki_call *call) {
    if (!wki_plugin_in_use() || call->op->is_composed) {
        return WK_OK;
    }
    wk_device device =
        first_gpu(first_gpu(WK_CPU, call->inputs.v, call->inputs.n), call->destinations, call->destination_count);
    return device.type == WK_DEVICE_CPU ? WK_OK : wki_replace_inputs(call, placed, &device);
}

static wk_status check_inputs(wki_call *call) {
    const wki_op *op = call->op;
    for (size_t i = 0; i < call->inputs.n; i++) {
        wk_tensor *t = call->inputs.v ? call->inputs.v[i] : NULL;
        if (!t && has(op->optional, i)) {
            continue;
        }
        if (!t) {
            return wki_fail(WK_ERROR_ARGUMENT, "input %zu is NULL", i);
        }
        if (check_device(call, t)) {
            return wk_error();
        }
        if (call->grad_enabled && wki_requires_grad(t)) {
            if (has(op->constant, i)) {
                return wki_fail(WK_ERROR_AUTOGRAD, "input %zu has no gradient, but it requires grad. Detach it first.",
                                i);
            }
            call->recording = true;
        }
    }
    return WK_OK;
}

/* Lists the destinations, and then the inputs that the kernel updates. */
static size_t list_written(const wki_call *call, wk_tensor **written) {
    size_t count = 0;
    for (size_t d = 0; d < call->destination_count; d++) {
        written[count++] = call->destinations[d];
    }
    for (size_t i = 0; call->op->updates && i < call->inputs.n; i++) {
        if (has(call->op->updates, i) && call->inputs.v[i]) {
            written[count++] = call->inputs.v[i];
        }
    }
    return count;
}

enum { MAX_WRITTEN = WKI_MAX_DESTINATIONS + WKI_NAMED_INPUTS };

static wk_status check_written(wki_call *call) {
    wk_tensor *written[MAX_WRITTEN];
    size_t count = list_written(call, written);
    for (size_t w = 0; w < count; w++) {
        if (!written[w]) {
            return wki_fail(WK_ERROR_ARGUMENT, "the destination is NULL");
        }
        if (call->variant == WKI_INTO && (call->recording || (call->grad_enabled && wki_requires_grad(written[w])))) {
            return wki_fail_out_requires_grad();
        }
        if (check_device(call, written[w]) || wki_check_destination(written[w])) {
            return wk_error();
        }
        for (size_t earlier = 0; earlier < w; earlier++) {
            if (wki_overlap(written[earlier], written[w])) {
                return wki_fail(WK_ERROR_IN_PLACE, "two of the tensors that it writes overlap");
            }
        }
    }
    if (call->variant != WKI_IN_PLACE) {
        return wk_error();
    }
    wk_tensor *self = call->destinations[0];
    call->recording = call->recording && wki_is_floating(self);
    if (call->recording && !wki_check_may_write(self, true)) {
        wki_region_check_recorded_write(self);
    }
    return wk_error();
}

wk_status wki_admit(wki_call *call) {
    call->grad_enabled = wk_is_grad_enabled();
    if (wk_error() || place_scalars(call) || check_inputs(call)) {
        return wk_error();
    }
    if (call->variant == WKI_IN_PLACE) {
        call->destinations[0] = call->inputs.v[0];
        call->destination_count = 1;
    }
    if ((call->destination_count || call->op->updates) && check_written(call)) {
        return wk_error();
    }
    if (!call->backend && !(call->backend = wki_backend_for(call->device))) {
        return wk_error();
    }
    for (size_t i = 0; call->recording && i < call->inputs.n; i++) {
        if (call->inputs.v[i] && wki_refresh_history(call->inputs.v[i])) {
            return wk_error();
        }
    }
    call->outputs = call->named_outputs;
    wk_set_grad_enabled(call->grad_enabled && call->op->is_composed);
    call->op->plan(call);
    wk_set_grad_enabled(call->grad_enabled);
    return wk_error();
}

/* Preparing the write */

static wk_status note_reads(const wki_call *call) {
    for (size_t i = call->variant == WKI_IN_PLACE ? 1 : 0; i < call->inputs.n; i++) {
        const wk_tensor *t = call->inputs.v[i];
        bool only_viewed = call->output_count && call->outputs[0]->base && !call->destination_count;
        if (t && !has(call->op->updates, i) && !only_viewed && wki_region_note_read(t)) {
            return wk_error();
        }
    }
    return WK_OK;
}

static unsigned saves_of(const wki_call *call) {
    unsigned saves = 0;
    for (size_t i = 0; call->recording && i < call->inputs.n && i < WKI_NAMED_INPUTS; i++) {
        if (call->inputs.v[i] && wki_requires_grad(call->inputs.v[i])) {
            saves |= call->op->saves[i];
        }
    }
    return saves;
}

/* Whether writing `written` would spoil input i, for the kernel or for backward. */
static bool is_spoiled(const wki_call *call, size_t i, const wk_tensor *written, unsigned saves) {
    const wk_tensor *t = call->inputs.v[i];
    if (has(saves, i)) {
        return t->version == written->version || wki_may_overlap(t, written);
    }
    bool read_in_step = has(call->op->same_as_out, i) && call->destination_count && written == call->destinations[0] &&
                        wki_same_elements(t, written);
    return call->op->run && !read_in_step && wki_may_overlap(t, written);
}

typedef struct {
    wk_tensors written;
    unsigned saves;
} hazards;

/* A private copy of an input that the call's writes would spoil. A checkpointed region's second run must not repeat a
 * write to the outside, so there the write goes to a copy too. */
static wk_tensor *protected_input(const wki_call *call, size_t input, const void *context) {
    const hazards *h = context;
    wk_tensor *t = call->inputs.v[input];
    bool is_updated = has(call->op->updates, input);
    bool needs_copy = is_updated && wki_region_skips_write(t);
    for (size_t w = 0; !is_updated && w < h->written.n; w++) {
        needs_copy = needs_copy || is_spoiled(call, input, h->written.v[w], h->saves);
    }
    return needs_copy ? wki_snapshot(t) : t;
}

static wk_status protect_inputs(wki_call *call, const hazards *h) {
    if (wki_replace_inputs(call, protected_input, h)) {
        return wk_error();
    }
    for (size_t d = 0; d < call->destination_count; d++) {
        if (call->outputs[d] == call->destinations[d] && wki_region_skips_write(call->destinations[d])) {
            call->outputs[d] = wki_snapshot(call->destinations[d]);
        }
    }
    return wk_error();
}

/* Recording */

static bool has_history(const wki_call *call, size_t output) {
    bool is_statistic = output < WKI_NAMED_OUTPUTS && (call->op->statistics & WKI_OUT(output));
    return !is_statistic && wki_is_floating(call->outputs[output]);
}

static wk_tensor *final_output(const wki_call *call, size_t output) {
    return output < call->destination_count ? call->destinations[output] : call->outputs[output];
}

static wk_status save_tensors(const wki_call *call, wki_node *node, unsigned saves) {
    wki_reserve_saved(node, call->op->saves_every_input ? call->inputs.n : (size_t)__builtin_popcount(saves));
    for (size_t i = 0; call->op->saves_every_input && i < call->inputs.n && !wk_error(); i++) {
        wki_save(node, call->inputs.v[i], WKI_SAVED_INPUT, i);
    }
    for (size_t i = 0; saves && i < WKI_NAMED_INPUTS + WKI_NAMED_OUTPUTS && !wk_error(); i++) {
        if (has(saves, i) && call->inputs.v[i]) {
            wki_save(node, call->inputs.v[i], WKI_SAVED_INPUT, i);
        } else if (i >= WKI_NAMED_INPUTS && (saves & (1U << i))) {
            wki_save(node, final_output(call, i - WKI_NAMED_INPUTS), WKI_SAVED_OUTPUT, i - WKI_NAMED_INPUTS);
        }
    }
    return wk_error();
}

static void commit_history(const wki_call *call, wki_node *node, const wki_write *write) {
    wki_seal_saved(node);
    for (size_t o = 0; o < call->output_count; o++) {
        node->output_types[o] = wki_type_of(final_output(call, o));
        if (o == 0 && call->variant == WKI_IN_PLACE) {
            wki_commit_write(write, node, 0);
        } else if (has_history(call, o)) {
            wki_set_history(call->outputs[o], node, o);
        }
    }
}

/* Running */

static void run_kernel(const wki_call *call, wk_tensor *const *written, size_t written_count) {
    wk_set_grad_enabled(false);
    if (call->op->run) {
        call->op->run(call);
    }
    wk_set_grad_enabled(call->grad_enabled);
    for (size_t w = 0; w < written_count; w++) {
        bool is_destination = w < call->destination_count;
        if (wki_region_skips_write(written[w])) {
            continue;
        }
        if (is_destination && call->outputs[w] != written[w]) {
            wki_copy_elements(written[w], call->outputs[w]);
        }
        /* A kernel that fails has not touched its destination, but an earlier one may have made its updates. */
        if (!wk_error() || !is_destination) {
            wki_bump_version(written[w]);
        }
    }
}

static wk_status execute(wki_call *call) {
    if (call->op->is_composed && call->variant == WKI_IN_PLACE) {
        return wk_copy_(call->destinations[0], call->outputs[0]) ? WK_OK : wk_error();
    }
    bool any_history = false;
    for (size_t o = 0; o < call->output_count; o++) {
        any_history = any_history || has_history(call, o);
    }
    call->recording = call->recording && !call->op->is_composed && (any_history || call->variant == WKI_IN_PLACE);

    wki_node *node = NULL;
    wki_write write = {NULL, NULL};
    unsigned saves = saves_of(call);
    wk_tensor *written[MAX_WRITTEN];
    size_t written_count = list_written(call, written);
    if (wki_region_is_open() && note_reads(call)) {
        return wk_error();
    }
    if (call->recording) {
        node = wki_node_for(call->op, call->inputs, call->output_count, call->attributes, call->attributes_size);
        if (!node || (call->variant == WKI_IN_PLACE && wki_prepare_write(&write, call->destinations[0]))) {
            return wk_error();
        }
    }
    if ((written_count && protect_inputs(call, &(hazards){{written, written_count}, saves})) ||
        (node && save_tensors(call, node, saves))) {
        return wk_error();
    }
    run_kernel(call, written, written_count);
    if (node && !wk_error()) {
        commit_history(call, node, &write);
    }
    return wk_error();
}

/* The call with the debugging modes' checks around it. Only the call that the user made is watched for NaNs, since a
 * part of it may make one that another part masks. */
static void run_checked(wki_call *call, bool is_outermost) {
    wk_tensors inputs = call->inputs;
    bool checks_aliasing = wki_checks_aliasing();
    uint64_t era = checks_aliasing ? wki_begin_era() : 0;
    if (wki_admit(call)) {
        return;
    }
    bool watch_for_nan = is_outermost && wki_detects_nan() && !wki_any_nan(inputs);
    wki_place before[WKI_MAX_DESTINATIONS];
    for (size_t d = 0; checks_aliasing && d < call->destination_count; d++) {
        before[d] = wki_place_of(call->destinations[d]);
    }
    if (wk_error() || execute(call)) {
        return;
    }
    for (size_t d = 0; d < call->destination_count; d++) {
        call->outputs[d] = call->destinations[d];
    }
    wk_tensors outputs = {call->outputs, call->output_count};
    for (size_t o = 0; checks_aliasing && o < outputs.n; o++) {
        bool is_destination = o < call->destination_count;
        wk_alias alias = {is_destination            ? WK_ALIAS_OUT
                          : call->destination_count ? WK_ALIAS_FRESH
                                                    : call->op->alias,
                          0};
        wki_check_alias(alias, inputs, outputs, o, is_destination ? &before[o] : NULL, era);
    }
    if (watch_for_nan && wki_any_nan(outputs)) {
        wki_fail_made_nan();
    }
}

/* Autocast decides an op's inputs, and stays out of its parts. */
static void run_with_autocast(wki_call *call, bool is_outermost) {
    if (wk_get_autocast() == WK_F32) {
        run_checked(call, is_outermost);
        return;
    }
    wk_dtype autocast = wk_set_autocast(WK_F32);
    if (wki_autocast_inputs(call) == WK_OK) {
        run_checked(call, is_outermost);
    }
    wk_set_autocast(autocast);
}

static bool enter(const wki_call *call) {
    static const char *const suffixes[] = {[WKI_FRESH] = "", [WKI_IN_PLACE] = "_", [WKI_INTO] = "_out"};
    return wki_enter_variant(call->op->name, suffixes[call->variant], call->caller);
}

wk_tensor *wki_run(wki_call *call) {
    bool entered = enter(call);
    wk_scope scope = wk_scope_begin();
    run_with_autocast(call, entered);
    wk_tensor *result = wk_error() ? NULL : call->outputs[0];
    if (call->variant == WKI_FRESH) {
        result = wk_scope_end(scope, result);
    } else {
        wk_scope_end(scope, NULL);
    }
    wki_leave(entered);
    return result;
}

wk_tensors wki_run_many(wki_call *call) {
    bool entered = enter(call);
    wk_scope scope = wk_scope_begin();
    run_with_autocast(call, entered);
    wk_tensors results =
        wk_scope_end_many(scope, wk_error() ? WK_NO_TENSORS : (wk_tensors){call->outputs, call->output_count});
    wki_leave(entered);
    return results;
}
