/* The back-end table's kernels for dropout. */
#ifndef WICK_CORE_BACKEND_DROPOUT_H
#define WICK_CORE_BACKEND_DROPOUT_H

#include "core/backend/backend.h"

typedef struct wki_dropout_kernels {
    char none;
} wki_dropout_kernels;

#endif
