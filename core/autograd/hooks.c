/* Registering and running hooks, and retaining the gradients of non-leaves. */
#include "core/autograd/hooks.h"

#include <wick/device.h>

#include <inttypes.h>

#include "core/autograd/accumulator.h"
#include "core/autograd/history.h"
#include "core/runtime/allocator.h"

static void append(wki_edge edge, wki_hook *hook) {
    static _Atomic uint64_t last_id;
    wki_hook **link = &edge.node->hooks;
    while (*link) {
        link = &(*link)->next;
    }
    hook->next = NULL;
    hook->id = ++last_id;
    hook->output = edge.output;
    *link = hook;
}

wki_hook **wki_find_retained(wki_node *node, const wki_node *accumulator) {
    wki_hook **link = &node->hooks;
    while (*link && (*link)->accumulator != accumulator) {
        link = &(*link)->next;
    }
    return link;
}

void wki_move_retained(const wki_node *accumulator, wki_node *from, wki_edge to) {
    wki_hook **link = wki_find_retained(from, accumulator);
    wki_hook *hook = *link;
    if (hook) {
        *link = hook->next;
        append(to, hook);
    }
}

static wk_status find_edge(wk_tensor *t, wki_edge *edge) {
    if (wki_check_argument(t, "the tensor") || wki_refresh_history(t)) {
        return wk_error();
    }
    *edge = wki_edge_of(t);
    return edge->node
               ? WK_OK
               : wki_fail(WK_ERROR_AUTOGRAD, "the tensor, of shape %s, does not require grad", wki_shape_text(t).text);
}

/* A checkpointed function's second run builds no graph that anyone walks, and must not hook an outside tensor twice. */
static const uint64_t id_when_recomputing = UINT64_MAX;

uint64_t wk_register_hook(wk_tensor *t, wk_hook hook, void *user) {
    if (wk_is_recomputing()) {
        return id_when_recomputing;
    }
    bool entered = wki_enter("register_hook", WKI_CALLER);
    wki_edge edge = {NULL, 0};
    wki_hook *entry = NULL;
    if (!hook) {
        wki_fail(WK_ERROR_ARGUMENT, "the hook is NULL");
    } else if (find_edge(t, &edge) == WK_OK && edge.node && (entry = wki_alloc(sizeof *entry)) != NULL) {
        *entry = (wki_hook){.function = hook, .user = user};
        append(edge, entry);
    }
    wki_leave(entered);
    return entry ? entry->id : 0;
}

wk_status wk_remove_hook(wk_tensor *t, uint64_t id) {
    if (wk_is_recomputing()) {
        return WK_OK;
    }
    wki_node *node = !t ? NULL : t->history.node ? t->history.node : t->accumulator;
    for (wki_hook **link = node ? &node->hooks : NULL; link && *link; link = &(*link)->next) {
        wki_hook *hook = *link;
        if (hook->id == id && hook->function) {
            *link = hook->next;
            wki_free(hook);
            return WK_OK;
        }
    }
    return wk_error_set(WK_ERROR_NOT_FOUND,
                        "remove_hook(): the tensor has no hook %" PRIu64 ". After an in-place write, hooks stay with "
                        "the values that they were registered on.",
                        id);
}

wk_status wk_retain_grad(wk_tensor *t) {
    bool entered = wki_enter("retain_grad", WKI_CALLER);
    wki_edge edge = {NULL, 0};
    if (find_edge(t, &edge) == WK_OK && edge.node && !t->wants_grad && wki_accumulator_of(t) &&
        !*wki_find_retained(edge.node, t->accumulator)) {
        wki_hook *entry = wki_alloc(sizeof *entry);
        if (entry) {
            *entry = (wki_hook){.accumulator = wki_node_ref(t->accumulator)};
            append(edge, entry);
        }
    }
    wki_leave(entered);
    return wk_error();
}

/* A hook may remove hooks, itself included, so the walk goes by id and holds no pointer across a call. */
static const wki_hook *next_hook(const wki_node *node, size_t output, uint64_t after) {
    const wki_hook *hook = node->hooks;
    while (hook && (hook->id <= after || hook->output != output || !hook->function)) {
        hook = hook->next;
    }
    return hook;
}

wk_tensor *wki_run_hooks(wki_node *node, size_t output, wk_tensor *grad) {
    const wki_type *type = &node->output_types[output];
    uint64_t done = 0;
    for (const wki_hook *hook; (hook = next_hook(node, output, done)) != NULL;) {
        done = hook->id;
        if (!(grad = wki_make_private(grad))) {
            return NULL;
        }
        wki_site site = wki_suspend();
        bool recording = wk_is_grad_enabled();
        wk_tensor *replacement = hook->function(grad, hook->user);
        wk_set_grad_enabled(recording);
        wki_resume(site);
        if (wk_error()) {
            return NULL;
        }
        /* The hook may keep what it returns, and write it before the gradient has been used. */
        grad = replacement && replacement != grad ? wk_clone(replacement) : grad;
        if (grad && !wk_device_equal(grad->storage->device, type->device)) {
            wki_fail(WK_ERROR_DEVICE, "a hook moved a gradient from %s to %s", wk_device_name(type->device),
                     wk_device_name(grad->storage->device));
        } else if (grad && !wki_has_type(grad, type)) {
            wki_fail(WK_ERROR_AUTOGRAD, "a hook turned a %s gradient of shape %s into a %s one of shape %s",
                     wk_dtype_name(type->dtype), wki_ints_text(type->shape).text, wk_dtype_name(grad->dtype),
                     wki_shape_text(grad).text);
        }
        if (wk_error()) {
            return NULL;
        }
    }
    return grad;
}
