/* The back-end table's kernels for pooling. */
#ifndef WICK_CORE_BACKEND_POOLING_H
#define WICK_CORE_BACKEND_POOLING_H

#include "core/backend/backend.h"

typedef struct wki_pooling_kernels {
    char none;
} wki_pooling_kernels;

#endif
