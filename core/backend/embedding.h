/* The back-end table's kernels for embedding. */
#ifndef WICK_CORE_BACKEND_EMBEDDING_H
#define WICK_CORE_BACKEND_EMBEDDING_H

#include "core/backend/backend.h"

/* `table` is [V, D] and `rows` is [N, D], of one dtype, floating point in backward; the one that a kernel writes is
 * row-major. `indices` is a contiguous int64 [N]. */
typedef struct {
    wki_array table, indices, rows;
    int64_t padding; /* a row of the table, or -1 */
} wki_embedding_args;

/* Both report an index out of range as check_index does. */
typedef struct wki_embedding_kernels {
    /* rows[n] = table[indices[n]] */
    wk_status (*embedding)(const wki_embedding_args *args);
    /* table[v] = the sum of rows[n] where indices[n] is v, in the compute type; 0 for the padding. */
    wk_status (*embedding_backward)(const wki_embedding_args *args);
} wki_embedding_kernels;

#endif
