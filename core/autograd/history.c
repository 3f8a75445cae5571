/* Note [Views]
 *
 * Every in-place write is recorded as a pure update. For a tensor that is not a view, the write's node simply becomes
 * its history. For a view, one more node follows it, the splice: "the base as it was, with these elements replaced".
 * That becomes the history of the base, which counts the rewrite.
 *
 * A view starts with the history of the op that made it. When it is next used and finds that the count has moved, it
 * takes a new one: "these elements of the base, as it is now". A restricted view may not, because that would put back a
 * gradient that was off, or go around a backward that someone wrote or that serves several outputs. */
#include "core/autograd/history.h"

#include <pthread.h>

#include "core/autograd/hooks.h"
#include "core/ops/strided.h"
#include "core/tensor/overlap.h"

static WKI_THREAD_LOCAL bool grad_is_off;

bool wk_set_grad_enabled(bool on) {
    bool before = !grad_is_off;
    grad_is_off = !on;
    return before;
}

bool wk_is_grad_enabled(void) {
    return !grad_is_off;
}

bool wk_requires_grad(const wk_tensor *t) {
    if (!t) {
        wk_error_set(WK_ERROR_ARGUMENT, "requires_grad(): the tensor is NULL");
    }
    return t && wki_requires_grad(t);
}

bool wk_is_leaf(const wk_tensor *t) {
    if (!t) {
        wk_error_set(WK_ERROR_ARGUMENT, "is_leaf(): the tensor is NULL");
        return false;
    }
    bool follows_its_base = t->base && !t->restriction && wki_requires_grad(t->base);
    return !follows_its_base && !t->history.node;
}

wki_edge wki_edge_of(const wk_tensor *t) {
    return t->wants_grad ? (wki_edge){t->accumulator, 0} : t->history;
}

void wki_set_history(wk_tensor *t, wki_node *node, size_t output) {
    wki_edge old = t->history;
    t->history = (wki_edge){wki_node_ref(node), output};
    if (old.node && t->accumulator) {
        wki_move_retained(t->accumulator, old.node, t->history);
    }
    wki_node_unref(old.node);
}

void wki_retarget_retained(wk_tensor *t, wki_node *accumulator) {
    wki_hook *hook = t->history.node ? *wki_find_retained(t->history.node, t->accumulator) : NULL;
    if (hook) {
        wki_node_unref(hook->accumulator);
        hook->accumulator = wki_node_ref(accumulator);
    }
}

static const char *restriction_text(wki_restriction restriction) {
    return restriction == WKI_MADE_WITHOUT_GRAD ? "was made with gradients off"
           : restriction == WKI_ONE_OF_SEVERAL  ? "is one of several outputs of a call such as split or unbind"
                                                : "was returned by a custom function";
}

static wk_status check_restricted_view(const wk_tensor *t) {
    if (t->version->value != t->version_at_creation) {
        wki_site writer = wki_last_writer(t->version);
        return wki_fail(WK_ERROR_IN_PLACE,
                        "a view of shape %s %s, and its base has since been written by %s (%s), which its history "
                        "cannot follow. Clone it first, or take the view again.",
                        wki_shape_text(t).text, restriction_text(t->restriction), wki_site_text(writer).text,
                        wki_caller_text(writer.caller).text);
    }
    if (t->rewrites != t->base->rewrites && !t->history.node && t->restriction != WKI_MADE_WITHOUT_GRAD) {
        return wki_fail(WK_ERROR_IN_PLACE,
                        "a view of shape %s %s, and its base has since been made to require grad. Take the view again.",
                        wki_shape_text(t).text, restriction_text(t->restriction));
    }
    return WK_OK;
}

static wk_status check_same_data(const wk_tensor *view) {
    if (view->rebinds == view->base->rebinds) {
        return WK_OK;
    }
    return wki_fail(WK_ERROR_IN_PLACE,
                    "the base of a view of shape %s was given other data by set_data. Take the view again.",
                    wki_shape_text(view).text);
}

static wk_status retake_view(wk_tensor *t) {
    if (!wki_requires_grad(t->base)) {
        return WK_OK;
    }
    wki_placement placement = {t->base->geometry, t->geometry};
    wki_node *node = check_same_data(t) ? NULL : wki_node_new(&wki_view_of_base_op, 1, 1, &placement, sizeof placement);
    if (!node) {
        return wk_error();
    }
    wki_node_connect(node, 0, wki_edge_of(t->base));
    node->input_types[0] = wki_type_of(t->base);
    node->output_types[0] = wki_type_of(t);
    wki_set_history(t, node, 0);
    wki_node_unref(node);
    return WK_OK;
}

wk_status wki_refresh_history(wk_tensor *t) {
    if (!t->base) {
        return WK_OK;
    }
    if (t->restriction) {
        return wki_requires_grad(t) ? check_restricted_view(t) : WK_OK;
    }
    if (t->rewrites == t->base->rewrites) {
        return WK_OK;
    }
    /* Using a view is a read, which threads may do at once. Freeing the old history can run a user's release callback,
     * so that waits until the lock is free. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    wki_node *old = wki_node_ref(t->history.node);
    wk_status status = t->rewrites == t->base->rewrites ? WK_OK : retake_view(t);
    if (status == WK_OK) {
        t->rewrites = t->base->rewrites;
    }
    pthread_mutex_unlock(&lock);
    wki_node_unref(old);
    return status;
}

wki_write_verdict wki_may_write(const wk_tensor *t, bool operands_require_grad) {
    if (grad_is_off || !wki_is_floating(t) || !(operands_require_grad || wki_requires_grad(t))) {
        return WKI_WRITE_YES;
    }
    if (t->restriction) {
        return WKI_WRITE_RESTRICTED;
    }
    const wk_tensor *root = t->base ? t->base : t;
    if (root->wants_grad || root->leaf_views || root->former_base) {
        return t->base && root->wants_grad ? WKI_WRITE_VIEW_OF_LEAF : WKI_WRITE_LEAF;
    }
    return WKI_WRITE_YES;
}

wk_status wki_check_may_write(const wk_tensor *t, bool operands_require_grad) {
    wki_write_verdict verdict = wki_may_write(t, operands_require_grad);
    if (verdict == WKI_WRITE_YES) {
        return WK_OK;
    }
    if (verdict == WKI_WRITE_RESTRICTED) {
        return wki_fail(WK_ERROR_IN_PLACE,
                        "a view of shape %s %s, so it cannot be written while recording. Clone it first.",
                        wki_shape_text(t).text, restriction_text(t->restriction));
    }
    return wki_fail(WK_ERROR_IN_PLACE,
                    "%sa leaf that requires grad is used in an in-place operation (shape %s). Turn gradients off with "
                    "wk_set_grad_enabled to update it, or clone it first.",
                    verdict == WKI_WRITE_VIEW_OF_LEAF ? "a view of " : "", wki_shape_text(t).text);
}

wk_status wki_check_destination(const wk_tensor *t) {
    if ((t->base ? t->base : t)->is_number) {
        return wki_fail(WK_ERROR_IN_PLACE, "a wk_scalar is a constant. Make a tensor to write to with wk_full.");
    }
    return wki_check_writable(t);
}

wk_status wki_fail_out_requires_grad(void) {
    return wki_fail(WK_ERROR_AUTOGRAD, "functions with out=... arguments don't support automatic differentiation, but "
                                       "one of the arguments requires grad.");
}

wk_status wki_prepare_write(wki_write *write, wk_tensor *destination) {
    *write = (wki_write){destination, NULL};
    wk_tensor *base = destination->base;
    if (!base) {
        return WK_OK;
    }
    if (wki_overlaps_itself(&base->geometry)) {
        return wki_fail(WK_ERROR_IN_PLACE,
                        "the destination is a view of a tensor of shape %s that overlaps itself, so a write to it "
                        "cannot be recorded. Clone it first.",
                        wki_shape_text(base).text);
    }
    if (wk_error() || check_same_data(destination)) {
        return wk_error();
    }
    wki_placement placement = {base->geometry, destination->geometry};
    write->splice = wki_node_adopt(wki_node_new(&wki_splice_op, 2, 1, &placement, sizeof placement));
    return wk_error();
}

void wki_commit_write(const wki_write *write, wki_node *node, size_t output) {
    wk_tensor *root = wki_root(write->destination);
    wki_node *splice = write->splice;
    if (splice) {
        wki_node_connect(splice, 0, wki_edge_of(root));
        wki_node_connect(splice, 1, (wki_edge){node, output});
        splice->input_types[0] = splice->output_types[0] = wki_type_of(root);
        splice->input_types[1] = wki_type_of(write->destination);
    }
    wki_set_history(root, splice ? splice : node, splice ? 0 : output);
    root->rewrites++;
}

void wki_become_leaf(wk_tensor *t) {
    t->is_number = false;
    if (t->base) {
        /* Gradients now end here, so views of t are t's own. From here on neither t nor the
         * base could pass a recorded write on to the other's history, so both count as leaves. */
        t->former_base = t->base;
        t->former_base->leaf_views++;
        t->base = NULL;
        t->restriction = WKI_UNRESTRICTED;
    }
    t->rewrites++;
}

void wki_forget_base(wk_tensor *t) {
    if (t->former_base) {
        t->former_base->leaf_views--;
    }
    wki_unref(t->base ? t->base : t->former_base);
    t->base = t->former_base = NULL;
    t->restriction = WKI_UNRESTRICTED;
}
