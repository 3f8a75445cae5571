/* The back-end table's kernels for normalization. */
#ifndef WICK_CORE_BACKEND_NORMALIZATION_H
#define WICK_CORE_BACKEND_NORMALIZATION_H

#include "core/backend/backend.h"

typedef struct wki_normalization_kernels {
    char none;
} wki_normalization_kernels;

#endif
