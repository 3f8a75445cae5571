/* What the models' forwards share. */
#ifndef WICK_EXAMPLES_MODELS_CHILDREN_H
#define WICK_EXAMPLES_MODELS_CHILDREN_H

#include <wick/module.h>

/* Runs the child of that name on x. */
static inline wk_tensor *through(wk_module *self, const char *child, wk_tensor *x) {
    return wk_forward(wk_get_submodule(self, child), x);
}

#endif
