/* Running a function on each line of some arrays along one dimension, with every line contiguous and converted. */
#ifndef WICK_CORE_CPU_LINES_H
#define WICK_CORE_CPU_LINES_H

#include "core/cpu/kernels.h"

typedef struct {
    int64_t index; /* row-major over the other dimensions */
    void *out;
    const void *in[2];
    int64_t length; /* of the first input */
    int64_t count;  /* of lines that lie end to end from there: 1, or in groups up to WKI_BLOCK */
} wki_line;

/* The arrays differ at most in their size along `dim`. `out` and the second input may be NULL. */
typedef struct {
    const wki_array *out, *in[2];
    const wki_loops *out_loops, *in_loops; /* of the types to convert to */
    int dim;
    double cycles; /* an element of the first input, roughly */
    void (*body)(const void *context, const wki_line *line);
    const void *context;
    bool in_groups; /* the body takes several short lines at once */
} wki_line_pass;

/* Does nothing if `out` is empty. */
wk_status wki_for_each_line(const wki_line_pass *pass);

#endif
