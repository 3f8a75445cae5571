/* Keeping a tensor's gradient, and the public calls on it. */
#include "core/autograd/accumulator.h"

#include <pthread.h>
#include <wick/device.h>

#include "core/autograd/history.h"
#include "core/backend/plugin.h"

/* What an optimizer reads comes first, to lie in one cache line. */
typedef struct {
    wk_tensor *grad;
    wki_grad_stage stage;
    atomic_bool is_closed, is_incomplete, is_outdated;
    /* Of a gradient that backward began on a GPU: on which thread, and after how many of that thread's faults. */
    bool is_watched;
    pthread_t thread;
    uint64_t faults;
    /* Threads may reach a shared leaf at once. It is recursive, since an error handler may clear the gradient. */
    pthread_mutex_t lock;
    wki_geometry layout; /* the tensor's order of dimensions, so that an optimizer walks both alike */
    size_t sharers;      /* see the note "Gradients across ranks" */
    const void *ranks;
} accumulator_state;

static void destroy(void *attributes) {
    accumulator_state *state = attributes;
    wki_unref(state->grad);
    pthread_mutex_destroy(&state->lock);
}

static const wki_op accumulate_op = {.name = "leaf", .destroy = destroy};

static accumulator_state *state_of(const wki_node *accumulator) {
    return accumulator->attributes;
}

wki_geometry wki_grad_layout_for(const wki_geometry *geometry) {
    wki_geometry layout;
    wki_make_dense_like(&layout, &geometry->shape, &geometry, 1);
    return layout;
}

static wki_node *new_accumulator(const wki_geometry *geometry, wk_dtype dtype, wk_device device) {
    wki_node *node = wki_node_new(&accumulate_op, 0, 1, NULL, sizeof(accumulator_state));
    if (node) {
        node->output_types[0] = (wki_type){geometry->shape, dtype, device};
        state_of(node)->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
        state_of(node)->layout = wki_grad_layout_for(geometry);
    }
    return node;
}

wki_node *wki_accumulator_of(wk_tensor *t) {
    if (t->accumulator && t->history.node && state_of(t->accumulator)->is_closed) {
        /* t was a frozen leaf before a write gave it a history. Older graphs keep that accumulator. */
        wki_accumulator_abandon(t->accumulator);
        t->accumulator = NULL;
    }
    if (!t->accumulator) {
        t->accumulator = new_accumulator(&t->geometry, t->dtype, t->storage->device);
    }
    return t->accumulator;
}

bool wki_is_accumulator(const wki_node *node) {
    return node->op == &accumulate_op;
}

/* A fault comes to light only after the backward pass that it spoiled has ended. */
static inline bool is_incomplete(const accumulator_state *state) {
    return state->is_incomplete || (state->is_watched && pthread_equal(state->thread, pthread_self()) &&
                                    state->faults != wki_plugin_in_use()->faults_raised());
}

static void watch_for_faults(accumulator_state *state) {
    if (state->is_watched || !state->grad || state->grad->storage->device.type == WK_DEVICE_CPU) {
        return;
    }
    state->is_watched = true;
    state->thread = pthread_self();
    state->faults = wki_plugin_in_use()->faults_raised();
}

static void replace_grad(accumulator_state *state, wk_tensor *grad) {
    pthread_mutex_lock(&state->lock);
    wk_tensor *old = state->grad;
    state->grad = wki_ref(grad);
    atomic_store_explicit(&state->is_incomplete, false, memory_order_release);
    state->is_watched = false;
    if (!grad && state->stage != WKI_GRAD_IN_FLIGHT) {
        state->stage = WKI_GRAD_OWN;
    }
    pthread_mutex_unlock(&state->lock);
    wki_unref(old);
}

wk_tensor *wki_make_private(wk_tensor *grad) {
    bool fills_its_storage = (size_t)wki_numel(wki_shape(grad)) * wk_dtype_size(grad->dtype) == grad->storage->bytes;
    if (!wki_is_sole_owner(grad) || !fills_its_storage || !wki_is_dense(&grad->geometry) || grad->is_number ||
        grad->wants_grad) {
        return wk_clone(grad);
    }
    if (wki_requires_grad(grad)) {
        return wk_is_grad_enabled() && !grad->base ? grad : wk_clone(grad);
    }
    return grad->base ? wki_carve(grad, &grad->geometry, grad->dtype) : grad;
}

static wk_tensor *first_gradient(const accumulator_state *state, wk_tensor *grad) {
    if (wki_same_layout(&grad->geometry, &state->layout)) {
        return wki_make_private(grad);
    }
    return wk_copy_(wki_new(&state->layout, grad->dtype, grad->storage->device), grad);
}

static wk_status refuse_in_flight(const wki_node *accumulator) {
    return wki_fail(WK_ERROR_AUTOGRAD,
                    "a gradient of shape %s is being summed over the ranks, so a hook or a custom function cannot use "
                    "it or add to it. Do that after wk_data_parallel_backward.",
                    wki_ints_text(accumulator->output_types[0].shape).text);
}

wk_status wki_accumulate(wki_node *accumulator, wk_tensor *grad) {
    accumulator_state *state = state_of(accumulator);
    if (state->is_closed) {
        return WK_OK;
    }
    pthread_mutex_lock(&state->lock);
    wk_tensor *old = wki_share(state->grad);
    wk_tensor *sum = NULL;
    const wki_type *type = &accumulator->output_types[0];
    if (wk_error() || !wki_has_type(grad, type) || (old && !wki_has_type(old, type))) {
        wki_fail(WK_ERROR_AUTOGRAD,
                 "a tensor of shape %s, or its gradient, was given another shape or dtype, or another device",
                 wki_ints_text(type->shape).text);
    } else if (state->stage == WKI_GRAD_IN_FLIGHT) {
        refuse_in_flight(accumulator);
    } else if (old && state->stage == WKI_GRAD_COPY_OF_SUM && !wk_is_grad_enabled()) {
        sum = wk_copy_(old, grad);
    } else if (!old || state->stage == WKI_GRAD_COPY_OF_SUM) {
        sum = first_gradient(state, grad);
    } else if (wk_is_grad_enabled() || wki_requires_grad(old)) {
        sum = wk_add(old, grad); /* a graph may hold the old value, and must not take the new one for it */
    } else {
        sum = wk_add_(old, grad);
    }
    if (sum) {
        state->grad = wki_ref(sum);
        state->stage = state->sharers ? WKI_GRAD_PARTIAL : WKI_GRAD_OWN;
        watch_for_faults(state);
    }
    pthread_mutex_unlock(&state->lock);
    if (sum) {
        wki_unref(old);
    }
    return wk_error();
}

wk_status wki_check_accumulator(const wki_node *accumulator) {
    if (!state_of(accumulator)->is_outdated) {
        return WK_OK;
    }
    return wki_fail(WK_ERROR_AUTOGRAD,
                    "a leaf of shape %s was given another shape or dtype, or another device, after it was used. Run "
                    "the forward again.",
                    wki_ints_text(accumulator->output_types[0].shape).text);
}

void wki_mark_incomplete(wki_node *accumulator) {
    state_of(accumulator)->is_incomplete = !state_of(accumulator)->is_closed;
}

void wki_accumulator_abandon(wki_node *accumulator) {
    state_of(accumulator)->is_closed = true;
    replace_grad(state_of(accumulator), NULL);
    wki_node_unref(accumulator);
}

void wki_set_grad_layout(wk_tensor *t, const wki_geometry *geometry) {
    if (t->accumulator) {
        state_of(t->accumulator)->layout = wki_grad_layout_for(geometry);
    }
}

wki_node *wki_prepare_accumulator(const wk_tensor *t, const wk_tensor *model, wk_tensor *grad) {
    if (!t->accumulator || wk_error()) {
        return NULL;
    }
    wki_node *fitting = wki_node_adopt(new_accumulator(&model->geometry, model->dtype, model->storage->device));
    if (fitting) {
        state_of(fitting)->grad = wki_ref(grad);
    }
    return fitting;
}

void wki_replace_accumulator(wk_tensor *t, wki_node *fitting) {
    if (!fitting) {
        return;
    }
    wki_node *old = t->accumulator;
    state_of(fitting)->is_incomplete = state_of(fitting)->grad && is_incomplete(state_of(old));
    state_of(fitting)->sharers = state_of(old)->sharers;
    state_of(fitting)->ranks = state_of(old)->ranks;
    state_of(fitting)->stage = state_of(old)->stage;
    fitting->hooks = old->hooks;
    old->hooks = NULL;
    state_of(fitting)->is_closed = state_of(old)->is_closed;
    state_of(old)->is_outdated = true;
    wki_retarget_retained(t, fitting);
    t->accumulator = wki_node_ref(fitting);
    wki_accumulator_abandon(old);
}

static wk_status set_requires_grad(wk_tensor *t, bool on) {
    if (wki_check_argument(t, "the tensor")) {
        return wk_error();
    }
    if (!wk_is_leaf(t)) {
        return on ? WK_OK
                  : wki_fail(WK_ERROR_AUTOGRAD, "only a leaf can be frozen. Use wk_detach to cut a tensor's history.");
    }
    if (on && (wki_require_floating(t, "a tensor that requires grad") || !wki_accumulator_of(t))) {
        return wk_error();
    }
    if (on && !t->wants_grad) {
        wki_become_leaf(t);
    }
    if (t->accumulator && on != t->wants_grad) {
        state_of(t->accumulator)->is_closed = !on;
    }
    t->wants_grad = on;
    return WK_OK;
}

wk_tensor *wk_requires_grad_(wk_tensor *t, bool on) {
    bool entered = wki_enter("requires_grad_", WKI_CALLER);
    wk_status status = set_requires_grad(t, on);
    wki_leave(entered);
    return status == WK_OK ? t : NULL;
}

wk_tensor *wki_grad_of(const wk_tensor *t) {
    return t->accumulator ? state_of(t->accumulator)->grad : NULL;
}

bool wki_grad_is_incomplete(const wk_tensor *t) {
    return wki_grad_is_spoiled(t) || wki_stage_of_grad(t) == WKI_GRAD_PARTIAL ||
           wki_stage_of_grad(t) == WKI_GRAD_IN_FLIGHT;
}

bool wki_grad_is_spoiled(const wk_tensor *t) {
    return t->accumulator && is_incomplete(state_of(t->accumulator));
}

wk_status wki_share_leaf(wk_tensor *t, const void *ranks) {
    if (!wki_accumulator_of(t)) {
        return wk_error();
    }
    accumulator_state *state = state_of(t->accumulator);
    if (state->sharers > 0 && state->ranks != ranks) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "a parameter of shape %s is data parallel over another communicator already. Use one that "
                        "holds all the ranks, or sum its wk_grad over the second with wk_allreduce_.",
                        wki_shape_text(t).text);
    }
    state->sharers++;
    state->ranks = ranks;
    state->is_closed = !t->wants_grad;
    return WK_OK;
}

void wki_unshare_leaf(wk_tensor *t) {
    accumulator_state *state = t->accumulator ? state_of(t->accumulator) : NULL;
    if (state && state->sharers > 0 && --state->sharers == 0) {
        state->stage = WKI_GRAD_OWN;
    }
}

wki_grad_stage wki_stage_of_grad(const wk_tensor *t) {
    return t->accumulator ? state_of(t->accumulator)->stage : WKI_GRAD_OWN;
}

void wki_place_grad(wk_tensor *t, wk_tensor *grad, wki_grad_stage stage) {
    accumulator_state *state = state_of(t->accumulator);
    pthread_mutex_lock(&state->lock);
    wk_tensor *old = state->grad;
    state->grad = wki_ref(grad);
    state->stage = stage;
    watch_for_faults(state);
    pthread_mutex_unlock(&state->lock);
    wki_unref(old);
}

wk_tensor *wk_grad(wk_tensor *t) {
    if (!t) {
        wk_error_set(WK_ERROR_ARGUMENT, "grad(): the tensor is NULL");
    }
    if (!t || wk_error() || !t->accumulator) {
        return NULL;
    }
    accumulator_state *state = state_of(t->accumulator);
    if (state->stage == WKI_GRAD_IN_FLIGHT) {
        refuse_in_flight(t->accumulator);
        return NULL;
    }
    pthread_mutex_lock(&state->lock);
    wk_tensor *grad = wki_ref(state->grad);
    pthread_mutex_unlock(&state->lock);
    return wki_adopt(grad);
}

static wk_status set_grad(wk_tensor *t, wk_tensor *grad) {
    if (wk_error() || wki_require_floating(t, "a tensor with a gradient") ||
        wki_require_dtype(grad, t->dtype, "the gradient")) {
        return wk_error();
    }
    if (!wki_same_shape(wki_shape(t), wki_shape(grad))) {
        return wki_fail(WK_ERROR_SHAPE, "the gradient has shape %s, and the tensor %s", wki_shape_text(grad).text,
                        wki_shape_text(t).text);
    }
    if (!grad->is_number && !wk_device_equal(grad->storage->device, t->storage->device)) {
        return wki_fail(WK_ERROR_DEVICE, "the gradient is on %s, and the tensor on %s",
                        wk_device_name(grad->storage->device), wk_device_name(t->storage->device));
    }
    wk_tensor *copy = wki_copy_elements(wki_new_like(t, t->dtype), grad);
    if (copy && wki_accumulator_of(t)) {
        replace_grad(state_of(t->accumulator), copy);
    }
    return wk_error();
}

wk_status wk_set_grad(wk_tensor *t, wk_tensor *grad) {
    if (!t) {
        return wk_error_set(WK_ERROR_ARGUMENT, "set_grad(): the tensor is NULL");
    }
    if (!grad) {
        if (t->accumulator) {
            replace_grad(state_of(t->accumulator), NULL);
        }
        return WK_OK;
    }
    bool entered = wki_enter("set_grad", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_status status = set_grad(t, grad);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return status;
}
