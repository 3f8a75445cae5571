/* Sequential: children that run one after another. */
#include <stdio.h>

#include "core/runtime/scope.h"
#include "core/tensor/access.h"
#include "nn/module.h"

static wk_tensor *sequential_forward(wk_module *self, wk_tensor *x) {
    /* The activation is held by hand, because a scope would keep each one until the last is made. */
    wk_tensor *activation = wki_ref(x);
    for (size_t i = 0; i < self->members[WKI_CHILD].n && activation; i++) {
        wk_scope layer = wk_scope_begin();
        wk_tensor *next = wki_claim(wk_forward(self->members[WKI_CHILD].v[i].child, activation));
        wk_scope_end(layer, NULL);
        wki_unref(activation);
        activation = next;
    }
    return wki_adopt(activation);
}

wk_module *wk_sequential_new(wk_modules children) {
    if (children.n > 0 && !children.v) {
        wk_error_set(WK_ERROR_ARGUMENT, "sequential_new(): the list of children is NULL");
        return NULL;
    }
    wk_module *self = wk_module_new("Sequential", sequential_forward, NULL, 0);
    /* A failure frees the child, which may come again later in the list. */
    for (size_t i = 0; i < children.n; i++) {
        wk_module_retain(children.v[i]);
    }
    for (size_t i = 0; i < children.n; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        wk_add_module(self, name, children.v[i]);
        wk_module_free(children.v[i]);
    }
    return wk_module_finish(self);
}
