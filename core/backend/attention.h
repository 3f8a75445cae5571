/* The back-end table's kernels for attention. */
#ifndef WICK_CORE_BACKEND_ATTENTION_H
#define WICK_CORE_BACKEND_ATTENTION_H

#include "core/backend/backend.h"

typedef struct wki_attention_kernels {
    char none;
} wki_attention_kernels;

#endif
