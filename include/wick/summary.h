/* Printing a model. */
#ifndef WICK_SUMMARY_H
#define WICK_SUMMARY_H

#include <stdio.h>
#include <wick/module.h>

/* Writes the tree as PyTorch's print(model) does. */
WK_API wk_status wk_module_print(const wk_module *module, FILE *file);

/* Writes the tree as a table, with each module's parameters and those of its children, and then the totals. A tied
 * parameter counts where it first appears.
 *
 * Unless `inputs` is WK_NO_TENSORS, the model runs on them once to give each module's output shapes. It does so in eval
 * mode with gradients off, on copies of the inputs and of its buffers, and the thread's generator is put back, so
 * nothing changes. No other thread may use the model meanwhile. If the run fails, nothing is written. */
WK_API wk_status wk_module_summary(wk_module *module, wk_tensors inputs, FILE *file);

/* The number of elements in the tree's parameters, tied ones counted once; 0 on failure. */
WK_API int64_t wk_num_parameters(const wk_module *module, bool only_trainable);

/* For a constructor: sets the text that a summary shows between the brackets of "Linear(in_features=4, ...)". */
WK_API wk_status wk_module_set_extra_repr(wk_module *module, const char *format, ...) WK_PRINTF(2, 3);
/* That text, which lasts as long as the process; "" if none was set, and NULL on failure. */
WK_API const char *wk_module_extra_repr(const wk_module *module);

#endif
