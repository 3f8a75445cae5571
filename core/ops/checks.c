/* Holding ops to their alias declarations, and finding the first NaN. */
#include "core/ops/checks.h"

#include <math.h>

#include "core/ops/norms.h"
#include "core/runtime/settings.h"
#include "core/runtime/site.h"
#include "core/tensor/overlap.h"

static WKI_THREAD_LOCAL wki_switch check_aliasing, detect_nan;

bool wki_checks_aliasing(void) {
    return wki_switch_get(&check_aliasing, "WICK_CHECK_ALIASING");
}

bool wk_set_check_aliasing(bool on) {
    return wki_switch_set(&check_aliasing, "WICK_CHECK_ALIASING", on);
}

bool wki_detects_nan(void) {
    return wki_switch_get(&detect_nan, "WICK_DETECT_NAN");
}

bool wk_set_detect_nan(bool on) {
    return wki_switch_set(&detect_nan, "WICK_DETECT_NAN", on);
}

wki_place wki_place_of(const wk_tensor *t) {
    return (wki_place){t, t->storage, t->geometry};
}

/* Each of these returns what is wrong, or NULL. */

static const char *fault_in_new_buffer(wk_tensors inputs, wk_tensors outputs, size_t output, bool may_share,
                                       uint64_t era) {
    const wk_tensor *t = outputs.v[output];
    if (t->base) {
        return "it is a view";
    }
    for (size_t i = 0; i < inputs.n; i++) {
        if (inputs.v[i] && (inputs.v[i]->storage == t->storage || wki_may_overlap(inputs.v[i], t))) {
            return "it shares an input's storage";
        }
    }
    if (t->version->era < era || t->storage->era < era) {
        return "it existed before the call";
    }
    for (size_t o = 0; o < outputs.n; o++) {
        const wk_tensor *other = outputs.v[o];
        if (o == output || other->storage != t->storage) {
            continue;
        }
        if (!may_share) {
            return "it shares another output's storage";
        }
        if (other->version == t->version || wki_overlap(other, t)) {
            return "it shares elements, or a version counter, with another output";
        }
    }
    return NULL;
}

static const char *fault_in_view(const wk_tensor *t, const wk_tensor *input) {
    bool is_view = input && t->storage == input->storage && t->version == input->version && (t->base || t == input);
    return is_view ? NULL : "it is not a view of that input";
}

static const char *fault_in_destination(const wk_tensor *t, const wki_place *before) {
    if (t != before->tensor) {
        return "another tensor was returned";
    }
    bool unmoved = t->storage == before->storage && t->geometry.offset == before->geometry.offset &&
                   wki_same_layout(&t->geometry, &before->geometry);
    return unmoved ? NULL : "its data or shape was replaced";
}

wk_status wki_check_alias(wk_alias alias, wk_tensors inputs, wk_tensors outputs, size_t output, const wki_place *before,
                          uint64_t era) {
    static const char *const declared[] = {[WK_ALIAS_FRESH] = "fresh",
                                           [WK_ALIAS_VIEW] = "a view of an input",
                                           [WK_ALIAS_VIEW_OR_FRESH] = "a view of an input, or fresh",
                                           [WK_ALIAS_IN_PLACE] = "an input written in place",
                                           [WK_ALIAS_OUT] = "an out argument",
                                           [WK_ALIAS_SHARED] = "a separate part of a fresh buffer"};
    const wk_tensor *t = outputs.v[output];
    const char *fault = NULL;
    if (alias.kind == WK_ALIAS_IN_PLACE || alias.kind == WK_ALIAS_OUT) {
        fault = fault_in_destination(t, before);
    } else if (alias.kind == WK_ALIAS_VIEW) {
        fault = fault_in_view(t, inputs.v[alias.input]);
    } else if (alias.kind != WK_ALIAS_VIEW_OR_FRESH || fault_in_view(t, inputs.v[alias.input])) {
        fault = fault_in_new_buffer(inputs, outputs, output, alias.kind == WK_ALIAS_SHARED, era);
    }
    if (fault) {
        wki_fail(WK_ERROR_ALIASING, "output %zu is declared to be %s, but %s", output, declared[alias.kind], fault);
    }
    return wk_error();
}

bool wki_any_nan(wk_tensors tensors) {
    bool found = false;
    for (size_t i = 0; i < tensors.n && !found && !wk_error(); i++) {
        if (tensors.v[i] && wki_is_floating(tensors.v[i])) {
            wk_scope scope = wk_scope_begin();
            found = isnan(wk_item(wki_norms((wk_tensors){&tensors.v[i], 1}, INFINITY)));
            wk_scope_end(scope, NULL);
        }
    }
    return found && !wk_error();
}

wk_status wki_fail_made_nan(void) {
    return wki_fail(WK_ERROR_NOT_FINITE, "made a NaN from inputs that held none, at %s",
                    wki_caller_text(wki_current_site()->caller).text);
}
