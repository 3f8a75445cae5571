/* A custom function's context, and the call of its backward. */
#include "core/autograd/context.h"

#include "core/autograd/accumulator.h"
#include "core/autograd/saved.h"
#include "core/runtime/allocator.h"

static bool in_phase(const wk_context *context, bool backward, const char *call) {
    if (!context || (context->backward != NULL) != backward) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): it takes the context of a running %s", call,
                     backward ? "backward" : "forward");
    }
    return context && !wk_error();
}

void *wk_context_data(wk_context *context) {
    if (!context) {
        wk_error_set(WK_ERROR_ARGUMENT, "context_data(): the context is NULL");
        return NULL;
    }
    return wki_function_of(context->node)->data;
}

bool wk_context_needs_grad(const wk_context *context, size_t input) {
    if (!context || input >= context->node->input_count) {
        wk_error_set(WK_ERROR_INDEX, "context_needs_grad(): the function has no input %zu", input);
        return false;
    }
    return context->backward ? context->backward->needs[input] : context->node->edges[input].node != NULL;
}

wk_status wk_context_save(wk_context *context, wk_tensors tensors) {
    if (tensors.n && !tensors.v) {
        return wk_error_set(WK_ERROR_ARGUMENT, "context_save(): the list is NULL");
    }
    if (!in_phase(context, false, "context_save") ||
        wki_reserve(&context->to_save, &context->save_capacity, context->save_count + tensors.n, sizeof(wk_tensor *))) {
        return wk_error();
    }
    for (size_t i = 0; i < tensors.n; i++) {
        context->to_save[context->save_count++] = wki_ref(tensors.v[i]);
    }
    return WK_OK;
}

wk_status wk_context_mark_non_differentiable(wk_context *context, size_t output) {
    if (!in_phase(context, false, "context_mark_non_differentiable")) {
        return wk_error();
    }
    if (output >= context->node->output_count) {
        return wk_error_set(WK_ERROR_INDEX, "context_mark_non_differentiable(): the function has no output %zu",
                            output);
    }
    wki_function_of(context->node)->has_no_gradient[output] = true;
    return WK_OK;
}

wk_tensor *wk_context_saved(wk_context *context, size_t index) {
    if (!in_phase(context, true, "context_saved")) {
        return NULL;
    }
    const wki_node *node = context->node;
    if (index >= node->saved_count) {
        wk_error_set(WK_ERROR_INDEX, "context_saved(): %s saved %zu tensors, so there is none with index %zu",
                     node->op->name, node->saved_count, index);
        return NULL;
    }
    wk_tensor *t = context->backward->saved[index];
    if (t && context->backward->recording && node->saved[index].role == WKI_SAVED_INTERMEDIATE && wki_is_floating(t)) {
        wk_error_set(WK_ERROR_AUTOGRAD,
                     "context_saved(): tensor %zu of %s is neither an input nor an output, so it has no history for "
                     "gradients of gradients. Compute it again in backward.",
                     index, node->op->name);
        return NULL;
    }
    /* The node's own handle stays private. */
    return !t || t->history.node ? wki_share(t) : wki_alias(t, &t->geometry);
}

wk_status wki_function_backward(const wki_backward *b) {
    const wki_node *node = b->node;
    for (size_t o = 0; o < node->output_count; o++) {
        const wki_type *type = &node->output_types[o];
        bool counts = b->grads[o] && !wki_function_of(node)->has_no_gradient[o];
        b->grads[o] = counts ? wki_make_private(b->grads[o]) : wk_zeros(type->shape, type->dtype, type->device);
    }
    if (wk_error()) {
        return wk_error();
    }
    wk_context context = {.node = node, .backward = b};
    wki_site site = wki_suspend();
    wk_dtype autocast = wk_set_autocast(wki_function_of(node)->autocast);
    wk_status status =
        wki_function_of(node)->backward(&context, (wk_tensors){b->grads, node->output_count}, b->results);
    wk_set_autocast(autocast);
    wk_set_grad_enabled(b->recording);
    wki_resume(site);
    return status ? wki_fail(status, "it failed and left no message") : wk_error();
}
