/* Sequential, and the layers that only fit one of its children to the next. */
#ifndef WICK_LAYERS_SEQUENTIAL_H
#define WICK_LAYERS_SEQUENTIAL_H

#include <wick/module.h>

/* Runs its children, named "0", "1" and so on, one after another, and drops each activation once the next is made. It
 * takes them over even on failure. wk_add_module appends one under any name.
 *
 *     wk_sequential_new(WK_MODULES(wk_linear_new(784, 256, NULL), wk_relu_new(NULL), wk_linear_new(256, 10, NULL)))
 */
WK_API wk_module *wk_sequential_new(wk_modules children);

/* wk_flatten, for which PyTorch's defaults are 1 and -1, and wk_unflatten. */
WK_API wk_module *wk_flatten_new(int start_dim, int end_dim);
WK_API wk_module *wk_unflatten_new(int dim, wk_ints sizes);
/* Returns its input. */
WK_API wk_module *wk_identity_new(void);

#endif
