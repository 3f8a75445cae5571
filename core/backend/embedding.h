/* The back-end table's kernel for embedding's gradient. Its forward is a gather. */
#ifndef WICK_CORE_BACKEND_EMBEDDING_H
#define WICK_CORE_BACKEND_EMBEDDING_H

#include "core/backend/backend.h"

/* `table` is a row-major [V, D] and `rows` is [N, D], of one floating-point dtype. `indices` is a contiguous int64 [N].
 */
typedef struct {
    wki_array table, indices, rows;
    int64_t padding; /* a row of the table, or -1 */
} wki_embedding_args;

typedef struct wki_embedding_kernels {
    /* table[v] = the sum of rows[n] where indices[n] is v, in the compute type; 0 for the padding. Forward has checked
     * the indices. */
    wk_status (*embedding_backward)(const wki_embedding_args *args);
} wki_embedding_kernels;

#endif
