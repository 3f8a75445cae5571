/* bfloat16 for the kernels that work on dense arrays of a compute type. */
#ifndef WICK_CORE_CPU_WIDENED_H
#define WICK_CORE_CPU_WIDENED_H

#include "core/cpu/kernels.h"

enum { WKI_MAX_WIDENED = 3 };

/* Runs the kernel with float32 stand-ins for those of `arrays` that are bfloat16. They are dense, may be absent or
 * NULL, and lie inside `args`. The kernel writes the first and reads the others. */
wk_status wki_run_widened(wk_status (*kernel)(const void *args), void *args, wki_array *const arrays[WKI_MAX_WIDENED]);

#endif
