/* Saving tensors for backward, and refusing those that have changed since. */
#include "core/autograd/saved.h"

#include <stdio.h>

#include "core/autograd/region.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"

wk_status wki_reserve_saved(wki_node *node, size_t count) {
    node->saved = count ? wki_alloc_array(count, sizeof *node->saved) : NULL;
    atomic_init(&node->saved_holds, node->saved != NULL);
    return wk_error();
}

wk_status wki_save(wki_node *node, const wk_tensor *t, wki_saved_role role, size_t index) {
    wki_saved saved = {0};
    if (t) {
        saved = (wki_saved){.role = role, .index = index, .tensor = wki_private_alias(t)};
        if (!saved.tensor) {
            return wk_error();
        }
        saved.tensor->is_number = t->is_number;
    }
    node->saved[node->saved_count++] = saved;
    return t ? wki_region_reserve_slots(node->saved_count) : WK_OK;
}

void wki_seal_saved(wki_node *node) {
    for (size_t i = 0; i < node->saved_count; i++) {
        wki_saved *saved = &node->saved[i];
        if (saved->tensor) {
            saved->version = saved->tensor->version->value;
            wki_region_take(saved);
        }
    }
}

wk_status wki_fail_overwritten(const char *what, const wk_ints *shape, const char *use, const wki_version *version) {
    wki_site writer = wki_last_writer(version);
    const char *advice = "Run backward before that write, or clone it first.";
    if (writer.name && (strcmp(writer.suffix, "_") == 0 || wki_is_out_site(&writer))) {
        advice = "Use an op that returns a new tensor, or clone it first.";
    }
    return wk_error_set(WK_ERROR_VERSION, "backward(): %s, shape %s, was %s and then overwritten by %s (%s). %s", what,
                        wki_ints_text(*shape).text, use, wki_site_text(writer).text,
                        wki_caller_text(writer.caller).text, advice);
}

static wk_status check_version(const wki_node *node, const wki_saved *saved, const wki_version *version,
                               const wk_ints *shape) {
    if (!version || version->value == saved->version) {
        return WK_OK;
    }
    char what[sizeof(wki_text) + 64];
    wki_text op = wki_site_text(node->site);
    bool is_a_part = !node->site.name || strcmp(node->site.name, node->op->name) != 0;
    if (saved->role == WKI_SAVED_INTERMEDIATE || is_a_part) {
        snprintf(what, sizeof what, "a tensor used by %s", op.text);
    } else if (saved->role == WKI_SAVED_INPUT) {
        snprintf(what, sizeof what, "input %zu of %s", saved->index, op.text);
    } else {
        snprintf(what, sizeof what, "%s output of %s", saved->index == 0 ? "the" : "an", op.text);
    }
    return wki_fail_overwritten(what, shape, "saved for its gradient", version);
}

static void let_go(void *object) {
    wki_node *node = object;
    if (atomic_fetch_sub(&node->saved_holds, 1) != 1) {
        return;
    }
    for (size_t i = 0; i < node->saved_count; i++) {
        wki_unref(node->saved[i].tensor);
        if (node->saved[i].region) {
            wki_region_release_slot(node->saved[i].region, node->saved[i].slot);
        }
    }
    wki_free(node->saved);
}

static wk_status hold(wki_node *node) {
    size_t holds = node->saved_were_freed ? 0 : node->saved_holds;
    while (holds && !atomic_compare_exchange_weak(&node->saved_holds, &holds, holds + 1)) {
    }
    if (holds) {
        return WK_OK;
    }
    return wk_error_set(WK_ERROR_AUTOGRAD,
                        "backward(): what %s saved was freed by an earlier backward. To go through a graph twice, set "
                        "retain_graph the first time; to cut it, use wk_detach.",
                        wki_site_text(node->site).text);
}

wk_status wki_hold_saved(wki_node *node) {
    if (node->saved_count && hold(node) == WK_OK) {
        wki_scope_own(node, let_go);
    }
    return wk_error();
}

wk_status wki_check_saved(wki_node *node) {
    if (node->saved_count == 0 || hold(node)) {
        return wk_error();
    }
    wk_status status = WK_OK;
    for (size_t i = 0; status == WK_OK && i < node->saved_count; i++) {
        const wki_saved *saved = &node->saved[i];
        if (saved->region) {
            const wki_saved_slot *slot = wki_region_slot(saved->region, saved->slot);
            status = check_version(node, saved, slot->version, &slot->shape);
            status = status ? status : wki_region_check(saved->region);
        } else if (saved->tensor) {
            status = check_version(node, saved, saved->tensor->version, wki_shape(saved->tensor));
        }
    }
    let_go(node);
    return status;
}

/* A gradient for such an output would run the node's backward with none for its result. */
static bool is_statistic(const wki_node *node, size_t output) {
    return output < WKI_NAMED_OUTPUTS && (node->op->statistics & WKI_OUT(output));
}

wk_tensor *wki_unpack(wki_node *node, size_t position, bool with_history) {
    const wki_saved *saved = &node->saved[position];
    wk_tensor *t = saved->tensor;
    if (saved->region) {
        t = wki_region_recompute(saved->region, saved->slot);
    } else if (t && check_version(node, saved, t->version, wki_shape(t))) {
        return NULL; /* a hook, or a custom backward, wrote it since the graph was checked */
    }
    wki_edge edge = {NULL, 0};
    if (t && with_history && saved->role == WKI_SAVED_INPUT) {
        edge = node->edges[saved->index];
    } else if (t && with_history && saved->role == WKI_SAVED_OUTPUT && wki_is_floating(t) &&
               !is_statistic(node, saved->index)) {
        edge = (wki_edge){node, saved->index};
    }
    if (edge.node && (t = wki_alias(t, &t->geometry)) != NULL) {
        t->history = (wki_edge){wki_node_ref(edge.node), edge.output};
    }
    return t;
}

void wki_free_saved(wki_node *node) {
    if (node->saved && !node->saved_were_freed && !atomic_exchange(&node->saved_were_freed, true)) {
        let_go(node);
    }
}
