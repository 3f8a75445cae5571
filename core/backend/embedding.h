/* The back-end table's kernels for embedding. */
#ifndef WICK_CORE_BACKEND_EMBEDDING_H
#define WICK_CORE_BACKEND_EMBEDDING_H

#include "core/backend/backend.h"

typedef struct wki_embedding_kernels {
    char none;
} wki_embedding_kernels;

#endif
