/* Printing a model. */
#ifndef WICK_SUMMARY_H
#define WICK_SUMMARY_H

#include <wick/module.h>

/* For a constructor: sets the text that a summary shows between the brackets of "Linear(in_features=4, ...)". */
WK_API wk_status wk_module_set_extra_repr(wk_module *module, const char *format, ...) WK_PRINTF(2, 3);
/* That text, which lasts as long as the process; "" if none was set, and NULL on failure. */
WK_API const char *wk_module_extra_repr(const wk_module *module);

#endif
