/* Running the nodes of a graph, newest first. The order, and so the order of every sum, follows from the program. */
#include "core/autograd/engine.h"

#include <string.h>
#include <wick/device.h>

#include "core/autograd/accumulator.h"
#include "core/autograd/history.h"
#include "core/autograd/hooks.h"
#include "core/autograd/saved.h"
#include "core/ops/checks.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"

static wki_task *target_of(const wki_pass *pass, const wki_task *task, size_t input) {
    size_t target = pass->graph.targets[task->first_edge + input];
    return target == WKI_NO_TASK ? NULL : &pass->graph.tasks[target];
}

static bool takes_gradient(const wki_task *task) {
    return task && (task->runs || task->is_wanted);
}

static wk_status check_node(const wki_pass *pass, wki_node *node) {
    if (!node->op->gradient && !node->op->backward) {
        return wki_fail(WK_ERROR_AUTOGRAD,
                        "%s (%s) has no backward. Call it with gradients off, or on detached inputs, if no gradient "
                        "should pass.",
                        wki_site_text(node->site).text, wki_caller_text(node->site.caller).text);
    }
    if (pass->create_graph && node->op->once_differentiable) {
        return wki_fail(WK_ERROR_AUTOGRAD, "%s does not support gradients of gradients, which create_graph asks for",
                        wki_site_text(node->site).text);
    }
    return wki_check_saved(node);
}

wk_status wki_pass_check(wki_pass *pass) {
    for (size_t t = pass->graph.task_count; t-- > 0;) {
        wki_task *task = &pass->graph.tasks[t];
        task->is_wanted = task->is_wanted || pass->to_all_leaves;
        for (size_t i = 0; i < task->node->input_count; i++) {
            task->runs = task->runs || takes_gradient(target_of(pass, task, i));
        }
    }
    for (size_t t = 0; t < pass->graph.task_count && !wk_error(); t++) {
        const wki_task *task = &pass->graph.tasks[t];
        if (task->runs) {
            check_node(pass, task->node);
        } else if (wki_is_accumulator(task->node)) {
            /* Wanted or not: it may be the former self of a chosen input, which would then seem unused. */
            wki_check_accumulator(task->node);
        }
    }
    return wk_error();
}

wk_status wki_pass_deliver(wki_pass *pass, const wki_task *task, size_t output, wk_tensor *grad) {
    wk_tensor **slot = &pass->grads[task->first_output + output];
    wk_tensor *so_far = *slot;
    if (!so_far) {
        *slot = grad;
        return WK_OK;
    }
    wk_scope scope = wk_scope_begin();
    bool in_place = !pass->create_graph && wki_is_sole_owner(so_far) && wki_is_dense(&so_far->geometry);
    *slot = wki_claim(in_place ? wk_add_(so_far, grad) : wk_add(so_far, grad));
    wk_scope_end(scope, NULL);
    wki_unref(so_far);
    wki_unref(grad);
    return wk_error();
}

/* Sums a gradient over the dimensions along which its input was broadcast. */
static wk_tensor *sum_to(wk_tensor *grad, const wk_ints *shape) {
    if (!grad || wki_same_shape(wki_shape(grad), shape)) {
        return grad;
    }
    int extra = wki_rank(grad) - shape->n;
    wk_ints dims = WK_NO_DIMS;
    for (int d = 0; d < wki_rank(grad); d++) {
        if (d < extra || shape->v[d - extra] != wki_shape(grad)->v[d]) {
            dims.v[dims.n++] = d;
        }
    }
    grad = wk_sum_dims(grad, dims, false);
    return dims.n == extra ? grad : wk_reshape(grad, *shape);
}

/* Gives a formula's result the shape and dtype of the input that it belongs to. */
static wk_tensor *conform(wk_tensor *grad, const wki_type *type, size_t input) {
    if (!wki_broadcasts_to(&type->shape, wki_shape(grad))) {
        wki_fail(WK_ERROR_AUTOGRAD, "the gradient for input %zu has shape %s, but the input has shape %s", input,
                 wki_shape_text(grad).text, wki_ints_text(type->shape).text);
        return NULL;
    }
    if (wki_require_floating(grad, "a gradient")) {
        return NULL;
    }
    if (!grad->is_number && !wk_device_equal(grad->storage->device, type->device)) {
        wki_fail(WK_ERROR_DEVICE, "the gradient for input %zu is on %s, but the input is on %s", input,
                 wk_device_name(grad->storage->device), wk_device_name(type->device));
        return NULL;
    }
    grad = sum_to(grad, &type->shape);
    if (grad && grad->is_number) {
        grad = wki_copy_elements(wk_empty(WK_NO_DIMS, type->dtype, type->device), grad);
    }
    return grad && grad->dtype != type->dtype ? wk_to_dtype(grad, type->dtype) : grad;
}

/* A number stays one, since only as such can it be the gradient of a tensor on a GPU. */
static wk_tensor *without_nan(wk_tensor *grad) {
    if (grad->is_number) {
        return wk_item(wk_isnan(grad)) == 1 ? wk_scalar(0) : grad;
    }
    return wk_where(wk_isnan(grad), wk_scalar_int(0), grad);
}

static wk_status unpack_all(wki_node *node, wki_backward *backward) {
    wki_hold_saved(node);
    for (size_t i = 0; i < node->saved_count && !wk_error(); i++) {
        const wki_saved *saved = &node->saved[i];
        backward->saved[i] = wki_unpack(node, i, backward->recording);
        if (saved->role == WKI_SAVED_INPUT && saved->index < WKI_NAMED_INPUTS) {
            backward->in[saved->index] = backward->saved[i];
        } else if (saved->role == WKI_SAVED_OUTPUT && saved->index < WKI_NAMED_OUTPUTS) {
            backward->out[saved->index] = backward->saved[i];
        }
    }
    return wk_error();
}

/* A task needs room for the outputs' gradients, the inputs' gradients, the saved tensors, and a flag for each input. */
static size_t room_for(const wki_node *node) {
    return (node->output_count + node->input_count + node->saved_count) * sizeof(wk_tensor *) + node->input_count;
}

/* Leaves in `results` a reference to each input's gradient, or NULL. */
static void differentiate(const wki_pass *pass, const wki_task *task, wk_tensor **grads, wk_tensor **results) {
    wki_node *node = task->node;
    wk_tensor **saved = results + node->input_count;
    bool *needs = (bool *)(saved + node->saved_count);
    for (size_t i = 0; i < node->input_count; i++) {
        needs[i] = takes_gradient(target_of(pass, task, i));
    }
    wki_backward backward = {.node = node,
                             .attributes = node->attributes,
                             .grad = grads[0],
                             .grads = grads,
                             .saved = saved,
                             .needs = needs,
                             .results = results,
                             .recording = pass->create_graph};
    bool watch_for_nan = wki_detects_nan() && !wki_any_nan((wk_tensors){grads, node->output_count});
    if (unpack_all(node, &backward) == WK_OK && node->op->backward) {
        node->op->backward(&backward);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        wk_tensor *result = !needs[i] || wk_error() ? NULL
                            : node->op->backward    ? results[i]
                                                    : node->op->gradient(&backward, i);
        if (result && pass->drops_nan) {
            result = without_nan(result);
        }
        results[i] = result ? wki_claim(conform(result, &node->input_types[i], i)) : NULL;
    }
    if (watch_for_nan && wki_any_nan((wk_tensors){results, node->input_count})) {
        wki_fail(WK_ERROR_NOT_FINITE, "made a NaN from a gradient that held none. The forward call was at %s.",
                 wki_caller_text(node->site.caller).text);
    }
}

/* Moves the task's gradients into the scope and through their hooks, and hands them to whoever asked for them. Returns
 * whether there are any. */
static bool receive(wki_pass *pass, const wki_task *task, wk_tensor **grads) {
    wki_node *node = task->node;
    bool any = false;
    for (size_t o = 0; o < node->output_count && !wk_error(); o++) {
        wk_tensor **slot = &pass->grads[task->first_output + o];
        grads[o] = wki_adopt(*slot);
        *slot = NULL;
        if (grads[o] && node->hooks) {
            grads[o] = wki_run_hooks(node, o, grads[o]);
        }
        if (grads[o] && task->is_wanted && !pass->to_all_leaves) {
            *slot = wki_ref(grads[o]);
        }
        any = any || grads[o];
    }
    for (const wki_hook *hook = node->hooks; hook && pass->to_all_leaves && !wk_error(); hook = hook->next) {
        if (hook->accumulator && grads[hook->output]) {
            wki_accumulate(hook->accumulator, wki_share(grads[hook->output]));
        }
    }
    if (any && !wk_error() && pass->to_all_leaves && wki_is_accumulator(node)) {
        wki_accumulate(node, grads[0]);
    }
    return any && !wk_error();
}

static void finish_leaf(wki_pass *pass, wki_task *task) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *grad = NULL;
    receive(pass, task, &grad);
    wk_scope_end(scope, NULL);
    task->is_done = true;
}

/* A gradient can wait long for its node, and meanwhile the user may write a tensor that they have kept. */
static wk_tensor *take_from_user(wk_tensor *grad) {
    wk_scope scope = wk_scope_begin();
    grad = wki_adopt(grad) ? wki_ref(wki_make_private(grad)) : NULL;
    wk_scope_end(scope, NULL);
    return grad;
}

static void run_task(wki_pass *pass, const wki_task *task, void *room) {
    wki_node *node = task->node;
    wk_tensor **grads = memset(room, 0, room_for(node));
    wk_tensor **results = grads + node->output_count;
    wk_scope scope = wk_scope_begin();
    if (receive(pass, task, grads) && task->runs) {
        const char *name = node->site.name ? node->site.name : node->op->name;
        wki_site outer = wki_swap_site((wki_site){name, "_backward", node->site.path, node->site.caller});
        differentiate(pass, task, grads, results);
        wki_restore_site(outer);
    }
    /* Only now can a result turn out to have one owner, and so be added to in place, or kept with no copy. */
    wk_scope_end(scope, NULL);
    if (task->runs && !pass->retain_graph && !wk_error()) {
        wki_free_saved(node);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        if (results[i] && node->op->is_users) {
            results[i] = take_from_user(results[i]);
        }
        if (results[i]) {
            wki_pass_deliver(pass, target_of(pass, task, i), node->edges[i].output, results[i]);
        }
    }

    /* A leaf is older than all that uses it, but need not wait for its turn. */
    for (size_t i = 0; i < node->input_count && !wk_error(); i++) {
        wki_task *target = target_of(pass, task, i);
        if (takes_gradient(target) && --target->waiting == 0 && wki_is_accumulator(target->node)) {
            finish_leaf(pass, target);
        }
    }
}

static void show_watcher(const wki_pass *pass) {
    if (pass->watcher && !wk_error()) {
        pass->watcher->look(pass->watcher, &pass->graph);
    }
}

wk_status wki_pass_run(wki_pass *pass) {
    size_t most_room = 0;
    for (size_t t = 0; t < pass->graph.task_count; t++) {
        size_t bytes = room_for(pass->graph.tasks[t].node);
        most_room = bytes > most_room ? bytes : most_room;
    }
    void *room = wki_alloc(most_room);
    wk_dtype autocast = wk_set_autocast(WK_F32);
    show_watcher(pass);
    for (size_t t = 0; t < pass->graph.task_count && !wk_error(); t++) {
        wki_task *task = &pass->graph.tasks[t];
        if (takes_gradient(task) && !task->is_done) {
            run_task(pass, task, room);
            task->is_done = true;
            show_watcher(pass);
        }
    }
    wk_set_autocast(autocast);
    wki_free(room);
    return wk_error();
}
